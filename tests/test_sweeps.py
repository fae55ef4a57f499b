"""Families of problems, and batches."""

import multiprocessing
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
