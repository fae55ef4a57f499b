"""Total and average reward, against every deterministic policy in exact arithmetic."""

from fractions import Fraction

import gymnasium
import numpy as np
import pytest
import storm_models
import workloads
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from oracles import ExactMDP, distance, exact, exact_solve, hard_cases, reference
from scipy import sparse
from scipy.sparse import csgraph

import bridge
from bridge import MDP
from bridge.finite.undiscounted import plateaus

TOTAL_METHODS = ["auto", "vi", "pi", "gauss-seidel", "prioritized", "lp", "dual-lp"]
AVERAGE_METHODS = ["auto", "vi", "pi", "lp", "dual-lp"]


def tangled(seed):
    """Few successors and small whole rewards, many of them zero: cycles, ties and dead ends are the rule."""
    rng = np.random.default_rng(seed)
    S, A = rng.integers(2, 6), rng.integers(1, 4)
    P = np.zeros((S, A, S))
    for s, a in np.ndindex(S, A):
        count = rng.choice([1, 1, 2, 3]) if seed % 4 else 1
        np.add.at(P[s, a], rng.integers(S, size=count), rng.integers(1, 4, count))
    P[-1], P[-1, :, -1] = (P[-1], P[-1, :, -1]) if seed % 3 == 0 else (0, 1)
    rewards = [[0, 0, -1, -2], [0, 0, 0, 0, 0, 1], [-3, -2, -1, -1, 0, 1], [-1, 1, -1, 0], [-1, -2]][seed % 5]
    reward = rng.choice(rewards, (S, A)) * rng.choice([1, 1, 0.125, 2.0**-60, 2.0**60])
    reward[-1] *= seed % 3 == 0
    return P / P.sum(axis=2, keepdims=True), reward


class Chain:
    """A policy's Markov chain, taken apart."""

    def __init__(self, oracle, policy):
        self.P, self.reward = oracle.chain(policy)
        size = len(self.P)
        self.reaches = np.linalg.matrix_power(np.eye(size) + (self.P > 0), size) > 0
        self.recurrent = (~self.reaches | self.reaches.T).all(axis=1)
        self.limit = exact(np.zeros((size, size)))
        for state in np.flatnonzero(self.recurrent):
            members = np.flatnonzero(self.reaches[state])
            balance = (exact(np.eye(size)) - self.P)[np.ix_(members, members)].T
            balance[0] = 1
            self.limit[state, members] = exact_solve(balance, exact(np.eye(len(members))[0]))
        self.limit = np.array([self.until_recurrent(column) for column in self.limit.T]).T
        self.gain = self.limit @ self.reward

    def until_recurrent(self, payoff):
        return exact_solve(exact(np.eye(len(self.P))) - np.where(self.recurrent[:, None], 0, self.P), payoff)

    def bias(self):
        return exact_solve(exact(np.eye(len(self.P))) - self.P + self.limit, self.reward - self.gain)

    def total(self, may_rest):
        """Minus infinity wherever the chain may settle in a state that it may not rest in."""
        doomed = (self.reaches & self.recurrent & ~may_rest).any(axis=1)
        return np.where(doomed, -np.inf, self.until_recurrent(np.where(self.recurrent, Fraction(0), self.reward)))


def within(computed, truth, bound):
    finite = truth != -np.inf
    return (np.isfinite(computed) == finite).all() and (
        not finite.any() or distance(computed[finite], truth[finite]) <= bound
    )


def check_total(mdp, oracle, optimum, may_rest, sign):
    finite = optimum != -np.inf
    for method in TOTAL_METHODS:
        solution = bridge.solve(mdp, method)
        assert within(sign * solution.value, optimum, solution.error_bound), method
        size = float(abs(optimum[finite]).max())
        assert solution.error_bound <= max(1e-9 * size, 1e-12 * float(abs(oracle.reward).max())), method
        chain = Chain(oracle, solution.policy)
        attained = chain.total(may_rest(chain))
        assert (attained[finite] >= optimum[finite] - Fraction(solution.policy_loss_bound)).all(), method
    evaluation = bridge.evaluate(mdp, solution.policy)
    assert within(sign * evaluation.value, attained, evaluation.error_bound)


def payoff(reward, sign):
    return {"reward" if sign == 1 else "cost": sign * reward}


@pytest.mark.parametrize("seed", range(75))
def test_total_until_a_goal(seed):
    (P, reward), sign = tangled(seed), (-1) ** (seed // 2)
    mdp = MDP(P, **payoff(reward, sign), discount=1, goal=[len(P) - 1])
    is_goal = np.arange(len(P)) == len(P) - 1
    P[-1], reward[-1] = is_goal, 0
    oracle = ExactMDP(P, reward, 1)
    chains = [Chain(oracle, policy) for policy in oracle.policies()]
    optimum = np.max([chain.total(is_goal) for chain in chains], axis=0)
    noise = 1e-14 * abs(reward).max()  # thirds are not exact, so a cycle that balances may not quite
    if any((chain.recurrent & (chain.gain > noise) & (optimum != -np.inf)).any() for chain in chains):
        with pytest.raises(bridge.NoSolutionError, match=r"unbounded: repeating the cycle state \d \(action \d\) ->"):
            bridge.solve(mdp)
    else:
        check_total(mdp, oracle, optimum, lambda _: is_goal, sign)


@pytest.mark.parametrize("seed", range(75))
def test_total_without_a_goal(seed):
    (P, reward), sign = tangled(seed), (-1) ** (seed // 2)
    mdp, oracle = MDP(P, **payoff(reward, sign), discount=1), ExactMDP(P, reward, 1)
    chains = [Chain(oracle, policy) for policy in oracle.policies()]
    optimum = np.max([chain.total(chain.reward == 0) for chain in chains], axis=0)
    noise = 1e-14 * abs(reward).max()
    if (optimum == -np.inf).any() or any((c.recurrent & (c.gain >= -noise) & (c.reward != 0)).any() for c in chains):
        with pytest.raises(bridge.NoSolutionError, match="the cycle state"):
            bridge.solve(mdp)
    else:
        check_total(mdp, oracle, optimum, lambda chain: chain.reward == 0, sign)


@pytest.mark.parametrize("seed", [*range(75), 100_065])
def test_average(seed):
    (P, reward), sign = tangled(seed), (-1) ** (seed // 2)
    reward[-1] = reward[0, 0]
    mdp, oracle = MDP(P, **payoff(reward, sign), average=True), ExactMDP(P, reward, 1)
    optimum, scale = np.max([Chain(oracle, policy).gain for policy in oracle.policies()], axis=0), abs(reward).max()
    for method in AVERAGE_METHODS:
        solution = bridge.solve(mdp, method)
        chain = Chain(oracle, solution.policy)
        assert distance(sign * solution.gain, optimum) <= solution.error_bound <= 1e-10 * scale, method
        assert (optimum - chain.gain).max() <= solution.policy_loss_bound <= 1e-9 * scale, method
        assert distance(sign * solution.value, chain.bias()) <= 1e-9 * scale, method
    weights = np.random.default_rng(seed).integers(2, size=reward.shape) + np.eye(reward.shape[1])[0]
    evaluation, chain = bridge.evaluate(mdp, weights / weights.sum(axis=1, keepdims=True)), Chain(oracle, weights)
    assert distance(sign * evaluation.gain, chain.gain) <= evaluation.error_bound + 1e-15 * scale
    assert distance(sign * evaluation.value, chain.bias()) <= 1e-9 * scale


@pytest.mark.parametrize("seed", range(40))
def test_reach_probability(seed):
    P, reward = tangled(seed)
    mdp, ended = MDP(P, cost=reward, discount=0.5), P.copy()
    ended[0], ended[1] = np.eye(len(P))[:2]
    oracle = ExactMDP(ended, reward, 1)
    chances = [Chain(oracle, policy).limit[:, 0] for policy in oracle.policies()]
    for minimise, truth in ((False, np.max(chances, axis=0)), (True, np.min(chances, axis=0))):
        result = bridge.reach_probability(mdp, [0], avoid=[1], minimise=minimise)
        assert distance(result.value, truth) <= result.error_bound <= 1e-9
        assert abs(Chain(oracle, result.policy).limit[:, 0] - truth).max() <= result.policy_loss_bound


@pytest.mark.parametrize("seed", range(40))
def test_stationary_distribution_and_visits(seed):
    P, reward = tangled(seed)
    initial, policy = np.eye(len(P))[0] / 2 + 1 / (2 * len(P)), np.zeros(len(P), int)
    chain = Chain(ExactMDP(P, reward, 1), policy)
    limit = (exact(initial) @ chain.limit).astype(float)
    mdp = MDP(P, reward, average=True, initial=initial)
    np.testing.assert_allclose(bridge.stationary_distribution(mdp, policy), limit, atol=1e-12)
    np.testing.assert_allclose(bridge.occupancy(mdp, policy)[:, 0], limit, atol=1e-12)
    visits = [exact(initial) @ chain.until_recurrent(exact(unit)) for unit in np.eye(len(P))]
    expected = np.where(chain.recurrent, np.inf, np.array(visits, float))
    np.testing.assert_allclose(bridge.occupancy(MDP(P, reward, discount=1), policy, initial=initial)[:, 0], expected)


def test_several_closed_classes_need_a_start():
    with pytest.raises(bridge.ModelError, match="never reach each other"):
        bridge.stationary_distribution(MDP(np.eye(2)[:, None], 1, average=True), [0, 0])


def test_a_long_queue_has_a_geometric_distribution():
    size = 3000
    P = sparse.diags_array([0.4, 0.3, 0.3], offsets=[-1, 0, 1], shape=(size, size)).tolil()
    P[0, 0], P[-1, -1] = 0.7, 0.6
    mdp, policy = MDP(P, cost=np.arange(size), average=True), np.zeros(size)
    np.testing.assert_allclose(bridge.stationary_distribution(mdp, policy), 0.25 * 0.75 ** np.arange(size), atol=1e-12)
    result = bridge.evaluate(mdp, policy)
    assert abs(result.gain - 3).max() <= result.error_bound < 1e-6


@pytest.mark.parametrize("case", hard_cases("average-"))
def test_discounted_values_approach_the_gain(case):
    P, reward = case["input"]["P"], case["input"]["reward"]
    for leak in (1e-3, 1e-6):
        value = bridge.solve(MDP(P, reward, discount=1 - leak)).value
        assert abs(leak * value - bridge.solve(MDP(P, reward, average=True)).gain).max() < 200 * leak


@pytest.mark.parametrize("method", ["auto", "pi"])
def test_a_deterministic_model_agrees_with_dijkstra(method):
    rng, size = np.random.default_rng(0), 2000
    targets, cost = rng.integers(size, size=(size, 2)), rng.integers(0, 5, (size, 2)) / 10
    targets[:, 1] = (targets[:, 0] + rng.integers(1, size, size)) % size
    targets[100:150] = np.arange(100, 150)[:, None]
    P = sparse.csr_array((np.ones(2 * size), targets.ravel(), np.arange(2 * size + 1)), (2 * size, size))
    graph = sparse.csr_array((cost.ravel(), targets.ravel(), np.arange(0, 2 * size + 1, 2)), (size, size))
    truth = csgraph.dijkstra(graph.T, indices=[0, 1, 2], min_only=True)
    mdp = MDP(P, cost=cost, discount=1, goal=[0, 1, 2])
    solution = bridge.solve(mdp, method)
    assert np.isinf(truth).any()
    np.testing.assert_allclose(solution.value, truth, atol=solution.error_bound + 1e-13, rtol=0)
    np.testing.assert_allclose(bridge.evaluate(mdp, solution.policy).value, truth, atol=1e-8)
    np.testing.assert_allclose(solution.q.min(axis=1), truth, atol=1e-8)


def test_a_fair_coin_for_ever_has_no_total():
    with pytest.raises(bridge.NoSolutionError, match="does not exist"):
        bridge.evaluate(MDP([[[1], [1]]], [[1, -1]], discount=1), [[0.5, 0.5]])


def test_published_benchmarks():
    for name, model, start, truth in storm_models.read(reference("storm")):
        solution = bridge.solve(MDP.from_pairs(**model.arguments(), discount=1))
        assert solution.error_bound <= 1e-9 * solution.value.max(), name
        assert abs(Fraction(solution.value[start]) - Fraction(truth)) <= solution.error_bound, name


def test_ties_that_could_last_for_ages():
    """Every policy reaches the goal of a slippery grid, but the slowest takes about 7**30 steps."""
    maze = bridge.models.maze(60, walls=0)
    P, goal = maze.P.tolil(), maze.goal[0]
    P[4 * goal : 4 * goal + 4, goal] = 1
    prize = P[:, [goal]].toarray().reshape(-1, 4) * (np.arange(3600) != goal)[:, None]
    for result in (
        bridge.solve(MDP(P, prize, discount=1)),
        bridge.solve(MDP(P, cost=prize, discount=1, goal=[goal])),
        bridge.reach_probability(maze, [goal]),
        bridge.reach_probability(maze, [goal], minimise=True),
    ):
        assert abs(np.delete(result.value, goal) - 1).max() <= result.error_bound <= 1e-9
        assert bridge.evaluate(MDP(P, cost=1, discount=1, goal=[goal]), result.policy).value.max() < 200


def test_the_average_reward_of_a_maze_with_closed_pockets():
    P, reward, _ = workloads.maze(40, walls=0.3)
    solution = bridge.solve(MDP(P, reward, average=True))
    assert len(np.unique(solution.gain.round(6))) > 5
    assert abs(1e-9 * bridge.solve(MDP(P, reward, discount=1 - 1e-9)).value - solution.gain).max() < 1e-5
    assert max(solution.error_bound, solution.policy_loss_bound) < 3e-9


@pytest.mark.parametrize("seed", range(40))
def test_plateaus_change_no_answer(seed, monkeypatch):
    monkeypatch.setattr(plateaus, "LEAST_PLATEAU", 0)
    test_total_until_a_goal(seed)
    test_total_without_a_goal(seed)
    test_reach_probability(seed)


@pytest.mark.parametrize("penalty", [1e12, 1e20])
def test_an_unused_penalty_does_not_loosen_the_gain(penalty):
    rows = [(0, "go", 1, 1, 0), (0, "wait", 0, 1, -penalty), (1, "go", 1, 1, 1), (1, "wait", 1, 1, -penalty)]
    solution = bridge.solve(MDP.from_transitions(rows, average=True))
    assert abs(solution.gain - 1).max() <= solution.error_bound <= 1e-9
    np.testing.assert_allclose(solution.value, [-1, 0], atol=1e-9)


def test_a_chain_too_slow_for_its_distribution_is_refused():
    def flicker(chance):
        return MDP([[[1 - chance, chance]], [[3 * chance, 1 - 3 * chance]]], 0, average=True)

    np.testing.assert_allclose(bridge.stationary_distribution(flicker(1e-7), [0, 0]), [0.75, 0.25], atol=1e-7)
    for chance in (1e-12, 1e-20):
        with pytest.raises(bridge.ConvergenceError, match="too many for float64"):
            bridge.stationary_distribution(flicker(chance), [0, 0])


@pytest.mark.parametrize("seed", range(40))
def test_rare_moves_and_mixed_signs(seed):
    rng = np.random.default_rng(seed)
    S, A = rng.integers(2, 6), rng.integers(1, 3)
    P = rng.random((S, A, S)) * 10.0 ** rng.choice([0, 0, -9, -20, -70], (S, A, S))
    P[:, :, -1] *= 1e-14
    P[:, :, 0] += 1e-3 * rng.random()
    P /= P.sum(axis=2, keepdims=True)
    is_goal, reward = np.arange(S) == S - 1, rng.choice([-3.0, -2, -1, 0, 1], (S, A))
    P[-1], reward[-1] = is_goal, 0
    reward = reward - (1 if seed % 2 else 0) * ~is_goal[:, None]
    oracle = ExactMDP(P, reward, 1)
    optimum = np.max([Chain(oracle, policy).total(is_goal) for policy in oracle.policies()], axis=0)
    solution = bridge.solve(MDP(P, reward, discount=1, goal=[S - 1]))
    assert within(solution.value, optimum, solution.error_bound)
    assert solution.error_bound <= 1e-9 * abs(optimum).max()
    assert (Chain(oracle, solution.policy).total(is_goal) >= optimum - Fraction(solution.policy_loss_bound)).all()


def test_a_valley_that_takes_1e40_steps_to_leave():
    """Both ends are uphill, and the chance of winning is the gambler's ruin formula."""
    size = 91
    up = np.where(np.arange(size) < size // 2, 0.875, 0.125)[:, None] + [0, 2.0**-10]
    P, inner = np.zeros((size, 2, size)), np.arange(1, size - 1)
    P[inner, :, inner + 1], P[inner, :, inner - 1], P[0, :, 0], P[-1, :, -1] = up[inner], 1 - up[inner], 1, 1
    odds = np.cumsum(np.cumprod([Fraction(1), *((1 - p) / p for p in exact(up[inner, 1]))]))
    chance = bridge.reach_probability(MDP(P, np.zeros(size), discount=1), target=[size - 1])
    assert distance(chance.value, np.append(0, odds / odds[-1])) <= chance.error_bound <= 1e-9
    assert (chance.policy[inner] == 1).all()


def test_a_large_lake_on_which_the_best_policy_dawdles():
    lake = gymnasium.make("FrozenLake-v1", desc=generate_random_map(50, 0.9, seed=1))
    mdp = bridge.from_gymnasium(lake, discount=1)
    solution, hurried = bridge.solve(mdp), bridge.solve(bridge.from_gymnasium(lake, discount=1 - 1e-9))
    assert solution.error_bound <= 1e-9
    assert (hurried.value <= solution.value + 1e-8).all()
    np.testing.assert_allclose(bridge.evaluate(mdp, solution.policy).value, solution.value, atol=2e-9, rtol=0)


def test_the_gain_by_label():
    mdp = bridge.MDP(np.eye(2)[:, None], [[1], [3]], states=["low", "high"], average=True)
    assert bridge.solve(mdp).gain_at("high") == pytest.approx(3)
