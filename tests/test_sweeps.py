"""Families of problems, and batches."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from oracles import relative
from scipy import linalg

import bridge
from bridge import LQBatch, MDPBatch, models, solve, sweep

EXECUTORS = {
    "none": nullcontext,
    "threads": ThreadPoolExecutor,
    "processes": lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn")),
    "dask": lambda: pytest.importorskip("distributed").Client(
        n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    ),
}


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("kind", EXECUTORS)
def test_results_come_in_order_and_one_failure_loses_no_other(kind, capsys):
    discounts = [0.5, 0.6, 1.5, 0.7, 1, 0.8, 0.9]
    with EXECUTORS[kind]() as executor:
        found = sweep(models.two_states, discounts, executor=executor, run_length=3, progress=True, tol=1e-9)
    assert list(found.failures) == [2, 4]
    assert isinstance(found[2], bridge.ModelError)
    assert isinstance(found[4], bridge.NoSolutionError)
    for index in (0, 1, 3, 5, 6):
        np.testing.assert_allclose(found[index].value, solve(models.two_states(discounts[index])).value)
    assert "7/7" in capsys.readouterr().err


def test_warm_starts_save_iterations_and_change_no_answer():
    maze, world = models.maze(30), models.hazard_world()
    for build, parameters, answer in (
        (lambda discount: maze.replace(discount=discount), np.linspace(0.99, 0.991, 5), "initial_value"),
        (lambda limit: world.with_limits({"hazard": limit}), np.linspace(0.5, 1, 5), "objective"),
    ):
        warm, cold = (sweep(build, parameters, run_length=length) for length in (None, 1))
        assert sum(each.iterations for each in warm) < 0.8 * sum(each.iterations for each in cold)
        assert [getattr(each, answer) for each in warm] == pytest.approx([getattr(each, answer) for each in cold])
    assert [len(each.value) for each in sweep(models.forest, [3, 5, 4])] == [3, 5, 4]


@pytest.mark.parametrize(("dt", "oracle"), [(0, linalg.solve_continuous_are), (1, linalg.solve_discrete_are)])
def test_a_batch_of_regulators(dt, oracle):
    rng = np.random.default_rng(0)
    A, B, Q = rng.normal(size=(200, 3, 3)), rng.normal(size=(200, 3, 2)), np.tile(np.eye(3), (200, 1, 1))
    A[7], B[7], Q[8] = 2 * np.eye(3), 0, 0
    with pytest.warns(UserWarning, match="1 of the problems.*number 7"):
        found = solve(batch := LQBatch(A, B, Q, np.diag([1, 5]), dt=dt))
    assert (list(found.failures), np.isnan(found.K[7]).all()) == ([7], True)
    for index in set(range(200)) - {7}:
        own = solve(batch[index])
        assert relative(found.P[index], own.P) <= found.error_estimate[index] + own.error_estimate
        assert relative(found.P[index], oracle(*batch[index].stage[:4])) < 1e-8
        np.testing.assert_allclose(np.poly(found.poles[index]), np.poly(own.poles), atol=1e-8)


def test_a_batch_of_mdps():
    rng = np.random.default_rng(0)
    P, cost = (
        rng.dirichlet(np.full(5, 0.2), (60, 5, 3)),
        rng.normal(size=(60, 5, 3)) * np.logspace(-9, 9, 60)[:, None, None],
    )
    found = solve(MDPBatch(P, cost=cost, discount=0.99))
    for index in range(60):
        own = solve(bridge.MDP(P[index], cost=cost[index], discount=0.99), "lp")
        assert abs(found.value[index] - own.value).max() <= found.error_bound[index] + own.error_bound
        assert found.error_bound[index] < 1e-6 * abs(cost[index]).max()
    P[41, 2, 1, 0] += 0.1
    with pytest.raises(bridge.ModelError, match="model 41, state 2, action 1 sum"):
        MDPBatch(P, cost=cost[0], discount=0.99)


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def awkward(discount):
    if discount == 0.6:
        raise Unpicklable(1, 2)
    return models.two_states(discount)


def test_an_exception_that_cannot_travel_loses_no_other_result():
    with EXECUTORS["processes"]() as pool:
        found = sweep(awkward, [0.5, 0.6, 0.7, 0.8], executor=pool, run_length=2)
    assert {index: str(error) for index, error in found.failures.items()} == {1: "Unpicklable: 1 and 2"}


def test_an_interrupt_stops_the_threads(monkeypatch):
    built = []

    def slow(discount):
        built.append(time.sleep(0.01))
        return models.two_states(discount)

    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("bridge.api.sweeps.wait", interrupted)
    with ThreadPoolExecutor(2) as pool, pytest.raises(KeyboardInterrupt):
        sweep(slow, [0.5] * 400, executor=pool, run_length=200)
    assert len(built) < 100


@pytest.mark.parametrize("executor", [2, ThreadPoolExecutor])
def test_what_is_no_executor_is_named(executor):
    with pytest.raises(bridge.ModelError, match="executor must be"):
        sweep(models.two_states, [0.5], executor=executor)


def test_a_batch_that_is_stopped_has_true_bounds():
    batch = MDPBatch(np.ones((2, 1, 1, 1)), [[[1000.0]], [[3000.0]]], discount=0.9)
    with pytest.raises(bridge.ConvergenceError) as stopped:
        solve(batch, max_iter=1)
    assert (abs(stopped.value.best.value[:, 0] - [1e4, 3e4]) <= stopped.value.best.error_bound).all()
    with pytest.raises(bridge.ModelError, match="limit of float64"):
        solve(MDPBatch(np.ones((1, 1, 1, 1)), [[1e307]], discount=0.99))


def test_each_member_is_solved_to_its_own_scale():
    P = np.broadcast_to(np.eye(2)[::-1, None], (3, 2, 2, 2))
    reward = np.array([[[1, 0.5], [1, 0]], [[1, 0], [-1, -2]], [[1e-9, -1e300], [2e-9, np.finfo(float).min]]])
    found = solve(MDPBatch(P, reward, discount=0.999))
    exact = (reward[..., 0] + 0.999 * reward[:, ::-1, 0]) / (1 - 0.999**2)
    np.testing.assert_allclose(found.value, exact, rtol=1e-9)
    assert (found.error_bound <= 2e-9 * abs(exact).max(axis=1)).all()
