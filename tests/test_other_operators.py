"""Asynchronous methods, time-varying models, lookahead, worst cases and soft backups."""

import itertools
import tracemalloc

import numpy as np
import pytest
from oracles import ExactMDP, distance, exact, random_model
from scipy import optimize, special

import bridge
from bridge import MDP, RobustMDP, models


def dense(seed, S=4, A=2):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.ones(S), size=(S, A)) * (rng.random((S, A, S)) < 0.7) + 0.05 * np.eye(S)[:, None]
    return P / P.sum(axis=2, keepdims=True), rng.normal(size=(S, A))


@pytest.mark.parametrize("seed", range(25))
def test_rtdp_brackets_every_state_and_closes_at_the_start(seed):
    model, sign = random_model(seed), (-1) ** seed
    oracle = ExactMDP(**model, discount=0.9)
    optimum = oracle.optimum()
    payoff = {"reward" if sign == 1 else "cost": sign * model.pop("reward")}
    tol = 1e-4 * float(abs(optimum).max()) or None
    solution = bridge.solve(MDP(**model, **payoff, discount=0.9, initial={0: 1}), "rtdp", tol)
    assert (exact(solution.lower) <= sign * optimum).all()
    assert (sign * optimum <= exact(solution.upper)).all()
    assert distance(sign * solution.value[:1], optimum[:1]) <= solution.error_bound <= (tol or 0)
    assert optimum[0] - oracle.value(solution.policy)[0] <= solution.policy_loss_bound


@pytest.mark.parametrize("discount", [0.95, 1])
@pytest.mark.parametrize("method", ["gauss-seidel", "prioritized", "rtdp"])
def test_asynchronous_methods_on_a_maze(method, discount):
    mdp = models.maze(20, walls=0.1, discount=discount)
    truth, solution = bridge.solve(mdp), bridge.solve(mdp, method)
    states = [0] if method == "rtdp" else np.isfinite(truth.value)
    assert abs(solution.value[states] - truth.value[states]).max() <= solution.error_bound + truth.error_bound
    assert solution.error_bound <= 1e-9 * truth.value[states].max()


def test_rtdp_leaves_far_states_alone():
    mdp = models.maze(101, walls=0, slip=0.1, discount=0.9)
    near = MDP(mdp.P, cost=1, discount=0.9, goal=mdp.goal, initial={mdp.goal[0] - 3: 1})
    solution = bridge.solve(near, "rtdp", tol=1e-3)
    assert np.mean(solution.upper - solution.lower > 9.99) > 0.8


def test_time_varying_stages_against_every_schedule():
    parts, masks = [dense(seed, S=2) for seed in range(3)], [[[1, 1], [1, 1]], [[0, 1], [1, 1]], [[1, 1], [1, 0]]]
    stages = [MDP(P, R, allowed=mask, horizon=1) for (P, R), mask in zip(parts, masks, strict=True)]
    mdp = MDP.from_stages(stages, discount=0.8, terminal=[3, -1], initial=[0.3, 0.7])

    def worth(schedule):
        value = np.array([3, -1])
        for (P, R), actions in reversed(list(zip(parts, schedule, strict=True))):
            value = (R + 0.8 * P @ value)[[0, 1], actions]
        return value

    schedules = list(itertools.product(*(itertools.product(*map(np.flatnonzero, mask)) for mask in masks)))
    solution = bridge.solve(mdp)
    np.testing.assert_allclose(solution.value[0], np.max([worth(each) for each in schedules], axis=0))
    np.testing.assert_allclose(solution.q.max(axis=2), solution.value[:-1])
    np.testing.assert_allclose(worth(solution.policy), solution.value[0])
    np.testing.assert_allclose(bridge.evaluate(mdp, np.array(schedules[0])).value[0], worth(schedules[0]))
    assert bridge.occupancy(mdp, solution.policy).sum() == pytest.approx(1 + 0.8 + 0.64)
    with pytest.raises(bridge.ModelError, match="not available"):
        bridge.evaluate(mdp, [0, 0])


def test_keeping_only_the_first_step():
    base = models.random(2000)
    mdp = MDP(base.P, base.reward, horizon=500)
    whole = bridge.solve(mdp)
    tracemalloc.start()
    first = bridge.solve(mdp, keep="first")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < whole.value.nbytes / 10
    np.testing.assert_array_equal(first.value, whole.value[:2])
    np.testing.assert_array_equal(first.policy, whole.policy[:1])


@pytest.mark.parametrize("seed", range(20))
def test_lookahead_and_rollout(seed):
    model = random_model(seed)
    oracle, mdp = ExactMDP(**model, discount=0.9), MDP(**model, discount=0.9)
    optimum, base = oracle.optimum(), np.zeros(mdp.n_states, int)
    for planned in (bridge.lookahead(mdp, 1), bridge.lookahead(mdp, 4), improved := bridge.rollout(mdp, base)):
        value = oracle.value(planned.policy)
        assert distance(planned.value, value) <= planned.error_bound
        assert (optimum - value).max() <= planned.policy_loss_bound
    assert (value >= oracle.value(base) - 100 * exact(improved.error_bound)).all()
    assert bridge.lookahead(mdp, 300).policy_loss_bound <= 1e-9 * abs(optimum).max()


def test_lookahead_takes_the_first_step_of_the_finite_horizon():
    mdp = models.forest(10, discount=0.99)
    for steps in (1, 3, 30):
        finite = MDP(mdp.P, mdp.reward, discount=0.99, horizon=steps)
        np.testing.assert_array_equal(bridge.lookahead(mdp, steps).policy, bridge.solve(finite).policy[0])


@pytest.mark.parametrize("seed", range(6))
def test_the_worst_case_over_models_against_every_adversary(seed):
    parts, states = [dense(10 * seed + which, S=3) for which in range(2)], np.arange(3)
    P, R = map(np.array, zip(*parts, strict=True))

    def worst(policy):
        picks = itertools.product(range(2), repeat=3)
        chains = (ExactMDP(P[pick, states, policy][:, None], R[pick, states, policy][:, None], 0.9) for pick in picks)
        return np.min([chain.optimum() for chain in chains], axis=0)

    optimum = np.max([worst(policy) for policy in itertools.product(range(2), repeat=3)], axis=0)
    problem = RobustMDP([MDP(P, cost=-R, discount=0.9) for P, R in parts])
    solution, evaluation = bridge.solve(problem), bridge.evaluate(problem, [1, 0, 1])
    assert distance(-solution.value, optimum) <= solution.error_bound <= 1e-9 * abs(optimum).max()
    assert (optimum - worst(solution.policy)).max() <= solution.policy_loss_bound
    assert distance(-evaluation.value, worst((1, 0, 1))) <= evaluation.error_bound


@pytest.mark.parametrize("keep_support", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_l1_ball_against_a_linear_program(seed, keep_support):
    P, R = dense(seed)
    radius = np.random.default_rng(seed).choice([0, 0.1, 0.7, 2], R.shape)
    solution = bridge.solve(RobustMDP(MDP(P, R, discount=0.9), radius, keep_support=keep_support))
    value, q = solution.value, np.empty(R.shape)
    for pair in np.ndindex(R.shape):  # over the mass added to, and removed from, each state
        bounds = [(0, 0 if keep_support and not p else None) for p in P[pair]] + [(0, p) for p in P[pair]]
        moved = optimize.linprog(np.r_[value, -value], [[1] * 8], [radius[pair]], [[1] * 4 + [-1] * 4], [0], bounds)
        q[pair] = R[pair] + 0.9 * (P[pair] @ value + moved.fun)
    np.testing.assert_allclose(solution.q, q, atol=1e-9)
    assert abs(q.max(axis=1) - value).max() <= 2 * solution.error_bound + 1e-12


def test_one_policy_across_models():
    parts, policy = [dense(seed) for seed in range(3)], [0, 1, 1, 0]
    family = [MDP(P, R, discount=0.9) for P, R in parts]
    truth = np.array([ExactMDP(P, R, 0.9).value(policy) for P, R in parts])
    result = bridge.evaluate_across(family, policy)
    assert distance(result.mean, truth.sum(axis=0) / 3) <= result.error_bound
    assert distance(result.worst, truth.min(axis=0)) <= result.error_bound
    assert (bridge.evaluate(RobustMDP(family), policy).value <= result.worst + 1e-7).all()


@pytest.mark.parametrize("method", ["auto", "vi"])
@pytest.mark.parametrize("temperature", [1e-9, 0.3, 50])
def test_soft_backups(method, temperature):
    P, R = dense(1, A=3)
    allowed = np.arange(3) <= np.arange(4)[:, None]
    mdp = MDP(P, cost=-R, allowed=allowed, discount=0.9)
    value = np.zeros(4, np.longdouble)
    for _ in range(500):
        q = np.where(allowed, R + 0.9 * P @ value, -np.inf)
        value = temperature * np.logaddexp.reduce(q / temperature, axis=1)
    solution = bridge.solve(mdp, method, temperature=temperature)
    assert abs(solution.value + value).max() <= solution.error_bound + 1e-14 * abs(value).max()
    assert solution.error_bound <= 1e-9 * abs(value).max()
    np.testing.assert_allclose(solution.policy, special.softmax(q.astype(float) / temperature, axis=1), atol=1e-7)
    assert abs(solution.value - bridge.solve(mdp).value).max() <= temperature * np.log(3) / 0.1 + 1e-7


def test_soft_policy_iteration_on_a_slow_chain():
    mdp = models.maze(30)
    fast, slow = (bridge.solve(mdp, method, 1e-6, temperature=0.05) for method in ("pi", "vi"))
    assert abs(fast.value - slow.value).max() <= 2e-6
    assert fast.iterations < 40


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MDP(*dense(0), average=True, discount=0.9), "conflicts with discount="),
        (lambda: MDP(*dense(0), average=True, horizon=3), "conflicts with horizon="),
        (lambda: MDP(*dense(0), average=True, goal=[0]), "conflicts with goal="),
        (lambda: MDP(*dense(0), discount=1, goal=[]), "goal is empty"),
        (lambda: MDP.from_stages([models.forest(3), models.forest(4)]), r"stages\[1\] differs.*states"),
        (lambda: RobustMDP([models.forest(), models.forest(discount=0.5)]), "discount"),
        (lambda: RobustMDP(models.forest(), -0.1), "radius is -0.1"),
        (lambda: bridge.solve(models.forest(), temperature=0), "temperature must be positive"),
        (lambda: bridge.solve(MDP(*dense(0), average=True), temperature=1), "no option temperature="),
        (lambda: bridge.solve(MDP(*dense(0), discount=0.9), "rtdp"), "initial="),
        (lambda: bridge.lookahead(MDP(*dense(0), horizon=3), 2), "needs a discount"),
        (lambda: bridge.reach_probability(models.forest(), [1], [1]), "both target and avoid"),
    ],
)
def test_conflicting_options(call, message):
    with pytest.raises(bridge.ModelError, match=message):
        call()


@pytest.mark.parametrize("discount", [0.5, 1])
def test_an_unused_penalty_does_not_loosen_rtdp(discount):
    rows = [
        (0, "jump", 3, 1, 0),
        (3, "jump", 2, 1, 1e15),
        (0, "walk", 1, 1, 1),
        (1, "walk", 2, 0.5, 1),
        (1, "walk", 0, 0.5, 1),
    ]
    solution = bridge.solve(
        MDP.from_transitions(rows, payoff="cost", discount=discount, goal=[2], initial={0: 1}), "rtdp"
    )
    assert abs(solution.value[0] - (1 + discount) / (1 - discount**2 / 2)) <= solution.error_bound <= 4e-9
