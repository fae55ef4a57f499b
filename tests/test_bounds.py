"""Every bound is tested against exact rational arithmetic, with no allowance for rounding."""

import numpy as np
import pytest
from oracles import ExactMDP, distance, exact, random_model

import bridge
from bridge.finite import host

METHODS = ["auto", "vi", "pi", "mpi", "gauss-seidel", "prioritized", "lp", "dual-lp"]


def check(solution, oracle, optimum, sign=1):
    assert distance(sign * solution.value, optimum) <= solution.error_bound
    assert (optimum - oracle.value(solution.policy)).max() <= solution.policy_loss_bound


@pytest.mark.parametrize("seed", range(60))
def test_bounds_cover_the_best_of_all_policies(seed, monkeypatch):
    if seed % 3:  # rows this short would not otherwise be skipped
        monkeypatch.setattr(host, "SHORT_ROW", 0)
    model, discount, sign = random_model(seed), [0.0, 0.3, 0.9, 0.99, 0.999][seed % 5], (-1) ** seed
    oracle = ExactMDP(**model, discount=discount)
    optimum = oracle.optimum()
    payoff = {"reward" if sign == 1 else "cost": sign * model.pop("reward")}
    mdp = bridge.MDP(**model, **payoff, discount=discount)
    size = float(abs(optimum).max())
    for method in METHODS:
        solution = bridge.solve(mdp, method)
        check(solution, oracle, optimum, sign)
        assert solution.error_bound <= 1e-9 * size or size == 0
        for tol in (0.3 * size, 1e-3 * size) if size else ():
            solution = bridge.solve(mdp, method, tol)
            check(solution, oracle, optimum, sign)
            assert solution.error_bound <= tol


@pytest.mark.parametrize("seed", range(100, 140))
def test_discounts_near_one(seed):
    model, discount = random_model(seed), 1 - 10.0 ** -(5 + seed % 7)
    oracle = ExactMDP(**model, discount=discount)
    check(bridge.solve(bridge.MDP(**model, discount=discount)), oracle, oracle.optimum())


@pytest.mark.parametrize("seed", range(200, 230))
def test_every_iterate_is_inside_its_bound(seed):
    model = random_model(seed)
    oracle = ExactMDP(**model, discount=0.8)
    optimum, mdp = oracle.optimum(), bridge.MDP(**model, discount=0.8)
    start = np.random.default_rng(seed).normal(size=mdp.n_states) * float(abs(optimum).max())
    for method in ("vi", "mpi"):
        iterates = []
        bridge.solve(mdp, method, callback=iterates.append, warm_start=start)
        for iterate in iterates[:8] + iterates[-2:]:
            check(iterate, oracle, optimum)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(300, 310))
def test_an_impossible_tolerance_says_what_can_be_reached(seed, method):
    model = random_model(seed)
    oracle, mdp = ExactMDP(**model, discount=0.95), bridge.MDP(**model, discount=0.95)
    optimum = oracle.optimum()
    size = float(abs(optimum).max())
    with pytest.raises(bridge.ConvergenceError, match="float64") as caught:
        bridge.solve(mdp, method, tol=1e-18 * size)
    best = caught.value.best
    check(best, oracle, optimum)
    assert best.error_bound <= 1e-12 * size
    advised = float(str(caught.value).split("Use tol=")[1].split()[0])
    assert bridge.solve(mdp, method, tol=advised).error_bound <= advised


@pytest.mark.parametrize("method", ["auto", "direct", "iterative"])
@pytest.mark.parametrize("seed", range(400, 425))
def test_policy_values(seed, method):
    model, rng = random_model(seed, most_states=6), np.random.default_rng(seed)
    discount = [0.0, 0.9, 0.9999][seed % 3]
    oracle, mdp = ExactMDP(**model, discount=discount), bridge.MDP(**model, discount=discount)
    weights = rng.random(model["allowed"].shape) * model["allowed"]
    for policy in (weights.argmax(axis=1), weights / weights.sum(axis=1, keepdims=True)):
        result, truth = bridge.evaluate(mdp, policy, method), oracle.value(policy)
        assert distance(result.value, truth) <= result.error_bound <= 1e-9 * abs(truth).max() + 1e-320


@pytest.mark.parametrize("seed", range(500, 520))
def test_finite_horizon(seed):
    model, discount = random_model(seed), [1.0, 0.7][seed % 2]
    oracle = ExactMDP(**model, discount=discount)
    terminal = np.random.default_rng(seed).normal(size=len(model["P"]))
    mdp = bridge.MDP(**model, discount=discount, horizon=6, terminal=terminal)
    solution = bridge.solve(mdp)
    evaluation = bridge.evaluate(mdp, solution.policy)
    best = attained = exact(terminal)
    for time in reversed(range(6)):
        best = oracle.q(best).max(axis=1)
        attained = oracle.q(attained)[np.arange(mdp.n_states), solution.policy[time]]
        assert distance(solution.value[time], best) <= solution.error_bound
        assert distance(evaluation.value[time], attained) <= evaluation.error_bound
        assert (best - attained).max() <= solution.policy_loss_bound


@pytest.mark.parametrize("method", METHODS)
def test_a_huge_unused_penalty_does_not_loosen_the_bound(method):
    P = np.random.default_rng(0).dirichlet(np.ones(5), size=(5, 3))
    reward = np.random.default_rng(1).random((5, 3))
    reward[:, 0] = -1e300
    solution = bridge.solve(bridge.MDP(P, reward, discount=0.99), method)
    assert solution.error_bound <= 1e-9 * solution.value.max()
    assert distance(solution.value, ExactMDP(P[:, 1:], reward[:, 1:], 0.99).optimum()) <= solution.error_bound


def test_gains_and_losses_that_cancel():
    P, reward = np.tile([0.1, 0.3, 0.6], (3, 1, 1)), np.tile([3e12 + 1, -1e12, 0.25], (3, 1, 1))
    solution = bridge.solve(bridge.MDP(P, reward, discount=0.9))
    assert distance(solution.value, ExactMDP(P, reward, 0.9).optimum()) <= solution.error_bound < 1e-12


def test_refinement_goes_below_the_rounding_of_a_plain_backup():
    P, reward = np.eye(2)[:, None, :], [1.0, -0.7]
    solution = bridge.solve(bridge.MDP(P, reward, discount=0.999999), tol=1e-8)  # a backup alone proves 1e-3
    assert distance(solution.value, ExactMDP(P, np.c_[reward], 0.999999).optimum()) <= solution.error_bound <= 1e-8


@pytest.mark.parametrize("method", METHODS)
def test_all_zero_values_are_exact(method):
    mdp = bridge.MDP(np.full((3, 2, 3), 1 / 3), [[0, -1]] * 3, discount=0.9)
    solution = bridge.solve(mdp, method)
    assert solution.value.tolist() == [0, 0, 0]
    assert solution.error_bound == 0


@pytest.mark.parametrize("method", ["auto", "vi", "pi", "mpi"])
@pytest.mark.parametrize("offset", [1e3, 1e18])
def test_a_bad_warm_start_costs_no_accuracy(method, offset):
    solution = bridge.solve(bridge.models.two_states(), method, warm_start=[offset, 2 * offset])
    assert solution.error_bound <= 1e-9 * 1940 / 41
    assert abs(solution.value - np.array([1940, 1540]) / 41).max() <= solution.error_bound + 1e-13


def test_overflow_is_refused():
    with pytest.raises(bridge.ModelError, match="float64"):
        bridge.solve(bridge.MDP(np.eye(2)[:, None, :], [1e304, 0], discount=0.999))


@pytest.mark.parametrize("method", ["auto", "pi"])
@pytest.mark.parametrize("leak", [1e-7, 1e-9, 1e-12])
def test_deterministic_models_near_one_do_not_cycle(method, leak):
    rng = np.random.default_rng(0)
    for size in rng.integers(2, 5, 60):
        P, reward = np.eye(size)[rng.integers(size, size=(size, 2))], rng.integers(-2, 3, (size, 2))
        oracle = ExactMDP(P, reward, 1 - leak)
        check(bridge.solve(bridge.MDP(P, reward, discount=1 - leak), method, max_iter=100), oracle, oracle.optimum())


@pytest.mark.parametrize("method", ["auto", "vi", "mpi", "gauss-seidel"])
def test_a_warm_start_away_from_an_all_zero_value(method):
    mdp = bridge.MDP(bridge.models.two_states().P, [[0, -1], [0, -1]], discount=0.9)
    solution = bridge.solve(mdp, method, warm_start=[1, 2])
    assert abs(solution.value).max() <= solution.error_bound < 1e-14


def test_subnormal_rewards():
    model = {"P": np.ones((1, 1, 1)), "reward": np.array([[1e-318]]), "allowed": np.ones((1, 1), bool)}
    oracle = ExactMDP(**model, discount=0.3)
    check(bridge.solve(bridge.MDP(**model, discount=0.3)), oracle, oracle.optimum())
