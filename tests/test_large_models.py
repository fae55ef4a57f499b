"""Models large enough to reach every linear solver, action elimination, shared rows and threads."""

import tracemalloc

import numpy as np
import pytest
import workloads
from scipy import sparse
from scipy.sparse.linalg import spsolve

import bridge
from bridge.finite import escalation
from bridge.finite.host import HostSweeper


def shuffled(workload):
    n_states, n_actions = workload.reward.shape
    order = np.random.default_rng(0).permutation(n_states)
    rows = (order[:, None] * n_actions + np.arange(n_actions)).ravel()
    return workloads.Workload(workload.P[rows][:, order], workload.reward[order], workload.discount)


def ring(size=3000):
    targets = (np.arange(size)[:, None] + [1, 2]).ravel() % size
    P = sparse.csr_array((np.ones(2 * size), targets, np.arange(2 * size + 1)))
    return workloads.Workload(P, np.random.default_rng(0).random((size, 2)), 0.99999)


def with_restarts(workload):
    """State 0 goes anywhere and every state may go to it, so one row and one column are full."""
    P = 0.9999 * workload.P.toarray()
    P[:, 0] += 1e-4
    P[: workload.reward.shape[1]] = 1 / P.shape[1]
    return workload._replace(P=sparse.csr_array(P))


MODELS = {
    "garnet": lambda: workloads.garnet(600, seed=1),
    "deterministic": lambda: workloads.garnet(2000, 4, 1, 0.999),
    "maze": lambda: workloads.maze(50, seed=1),
    "shuffled maze": lambda: shuffled(workloads.maze(40)),
    "tandem_queue": lambda: workloads.tandem_queue(45),
    "inventory": lambda: workloads.inventory(400, 40, 8.0),
    "dense inventory": lambda: workloads.inventory(200, 40, 20.0),
    "pendulum": lambda: workloads.pendulum(41, 9),
    "shuffled ring": lambda: shuffled(ring()),
    "restarts": lambda: with_restarts(shuffled(workloads.tandem_queue(25))),
}


def build(workload, **options):
    return bridge.MDP(workload.P, workload.reward, discount=workload.discount, **options)


def system(workload, policy):
    n_states, n_actions = workload.reward.shape
    rows = np.arange(n_states) * n_actions + policy
    return (sparse.eye_array(n_states) - workload.discount * workload.P[rows]).tocsc(), workload.reward.ravel()[rows]


def q_values(workload, value):
    return workload.reward + workload.discount * (workload.P @ value).reshape(workload.reward.shape)


def howard(workload, policy):
    while True:
        value = spsolve(*system(workload, policy))
        q = q_values(workload, value)
        better = q.max(axis=1) > value + 1e-14 * abs(value).max() * 8
        if not better.any() or (q.argmax(axis=1) == policy)[better].all():
            return value
        policy = np.where(better, q.argmax(axis=1), policy)


@pytest.mark.parametrize("name", MODELS)
def test_methods_agree_with_sparse_lu(name):
    workload = MODELS[name]()
    mdp = build(workload)
    truth = howard(workload, bridge.solve(mdp).policy)
    oracle_error = 1e-14 * abs(truth).max() / (1 - workload.discount)
    for method in ["auto", "pi"] + ["vi", "mpi"] * (workload.discount <= 0.999):
        solution = bridge.solve(mdp, method, tol=1e-4)
        assert abs(solution.value - truth).max() <= solution.error_bound + oracle_error
        assert solution.error_bound <= 1e-4
        loss = truth - spsolve(*system(workload, solution.policy))
        assert loss.max() <= solution.policy_loss_bound + oracle_error


@pytest.mark.parametrize("name", MODELS)
def test_evaluation_and_occupancy_agree_with_sparse_lu(name):
    workload = MODELS[name]()
    n_states, n_actions = workload.reward.shape
    rng = np.random.default_rng(0)
    policy, initial = rng.integers(n_actions, size=n_states), rng.dirichlet(np.ones(n_states))
    mdp, (matrix, reward) = build(workload, initial=initial), system(workload, policy)
    truth = spsolve(matrix, reward)
    for method in ("auto", "direct", "iterative"):
        np.testing.assert_allclose(bridge.evaluate(mdp, policy, method).value, truth, atol=2e-9 * abs(truth).max())
    visits = bridge.occupancy(mdp, policy)[np.arange(n_states), policy]
    assert abs(visits - spsolve(matrix.T.tocsc(), initial)).sum() <= 1e-9 / (1 - workload.discount)


@pytest.mark.parametrize("name", ["garnet", "inventory", "dense inventory"])
@pytest.mark.parametrize("scale", [1e-45, 1, 1e45])
def test_skipping_actions_never_changes_a_backup(name, scale):
    workload = MODELS[name]()
    workload = workload._replace(reward=scale * workload.reward)
    sweeper, rng = HostSweeper(build(workload).table, workload.discount), np.random.default_rng(0)
    value = np.zeros(len(workload.reward))
    for step in range(80):
        sweep = sweeper.sweep(value)
        assert abs(sweep.image - q_values(workload, value).max(axis=1)).max() <= 2 * sweep.rounding
        value = sweep.image.copy()
        if step % 7 == 6:  # a jump at a few states must wake the actions that lead there
            value[rng.integers(len(value), size=3)] += scale * 10.0 ** rng.integers(-3, 3)


@pytest.mark.parametrize("breakage", ["stall", "nan"])
def test_a_failing_krylov_solver_is_survived(monkeypatch, breakage):
    def broken(rows, discount, given, solution, *_):
        solution[:] = np.nan
        while True:
            yield 2.0 if breakage == "stall" else np.nan

    workload = workloads.maze(20)
    truth = bridge.solve(build(workload), "lp")
    monkeypatch.setattr(escalation, "bicgstab", broken)
    monkeypatch.setattr(escalation, "PATIENCE", 20)
    np.testing.assert_allclose(bridge.solve(build(workload)).value, truth.value, atol=2e-6)
    np.testing.assert_allclose(
        bridge.evaluate(build(workload), truth.policy, "iterative").value, truth.value, atol=2e-6
    )


def test_equal_rows_are_stored_once_and_nearly_equal_ones_are_not():
    workload = workloads.inventory(400, 40, 8.0)
    start = workload.P.indptr[5000]
    workload.P.data[start + 1 : start + 3] += [1e-9, -1e-9]
    mdp = build(workload)
    assert mdp.table.rows.n_rows <= 402
    assert abs(mdp.P - workload.P).max() < 1e-15


@pytest.mark.parametrize("family", workloads.FAMILIES)
def test_a_solve_needs_less_memory_than_the_model(family):
    size = {"garnet": 5000, "maze": 100, "tandem_queue": 80, "inventory": 300, "pendulum": 61}[family]
    workload = workloads.FAMILIES[family](size)
    bridge.solve(build(workload))
    mdp = build(workload)
    tracemalloc.start()
    bridge.solve(mdp)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    P = workload.P
    assert peak <= P.data.nbytes + P.indices.nbytes + P.indptr.nbytes + workload.reward.nbytes


def test_one_state_with_very_many_actions_costs_only_its_pairs():
    size = 100_000
    state = np.r_[np.zeros(size - 1, int), np.arange(size)]
    action = np.r_[np.arange(1, size), np.zeros(size, int)]
    target = np.r_[np.arange(1, size), np.arange(size)]
    P = sparse.csr_array((np.ones(len(state)), target, np.arange(len(state) + 1)))
    bridge.solve(bridge.models.random(2000, branches=1))
    tracemalloc.start()
    mdp = bridge.MDP.from_pairs(state, action, P, state / size, discount=0.5, initial={0: 1})
    solution = bridge.solve(mdp)
    visits = bridge.occupancy(mdp, solution.policy, per_pair=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert solution.action_at(0) == size - 1
    assert solution.q_at(7) == {0: pytest.approx(14 / size, abs=1e-8)}
    assert visits.sum() == pytest.approx(2)
    with pytest.raises(bridge.ModelError, match="per_pair"):
        _ = solution.q


def test_iterative_evaluation_of_many_closed_classes():
    rng, size = np.random.default_rng(0), 3000
    targets = rng.integers(10, size=(size, 3)) + np.arange(size)[:, None] // 10 * 10
    P = sparse.csr_array((rng.dirichlet(np.ones(3), size).ravel(), targets.ravel(), np.arange(0, 3 * size + 1, 3)))
    mdp, policy = bridge.MDP(P, rng.normal(size=size), discount=0.999999), np.zeros(size)
    direct, iterative = (bridge.evaluate(mdp, policy, method, max_iter=10) for method in ("direct", "iterative"))
    assert abs(direct.value - iterative.value).max() <= direct.error_bound + iterative.error_bound
