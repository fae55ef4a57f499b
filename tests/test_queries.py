"""Backups, Q values, occupancies, look-ups and printing."""

import numpy as np
import pytest

import bridge
from bridge import MDP, models

RNG = np.random.default_rng(0)
P, COST, VALUE = RNG.dirichlet(np.ones(5), size=(5, 3)), RNG.normal(size=(5, 3)), RNG.normal(size=5)
ALLOWED = np.array([[1, 1, 1], [0, 1, 1], [1, 0, 0], [1, 1, 0], [0, 1, 1]], bool)
POLICY = ALLOWED / ALLOWED.sum(axis=1, keepdims=True)
INITIAL = RNG.dirichlet(np.ones(5))
Q = np.where(ALLOWED, COST + 0.9 * P @ VALUE, np.inf)


def build(**options):
    return MDP(P, cost=COST, allowed=ALLOWED, discount=0.9, initial=INITIAL, states="abcde", actions="xyz", **options)


def test_one_step():
    mdp = build()
    np.testing.assert_allclose(bridge.q_values(mdp, VALUE), Q)
    np.testing.assert_allclose(bridge.q_values(mdp, VALUE, per_pair=True), Q[mdp.pairs])
    np.testing.assert_allclose(bridge.advantages(mdp, VALUE), Q - VALUE[:, None])
    np.testing.assert_allclose(bridge.backup(mdp, VALUE), Q.min(axis=1))
    np.testing.assert_allclose(bridge.backup(mdp, VALUE, POLICY), (POLICY * np.where(ALLOWED, Q, 0)).sum(axis=1))
    np.testing.assert_array_equal(bridge.greedy(mdp, VALUE), Q.argmin(axis=1))


def test_advantages_vanish_on_average_under_their_own_policy():
    advantage = bridge.evaluate(build(), POLICY).advantage
    np.testing.assert_allclose((POLICY * np.where(ALLOWED, advantage, 0)).sum(axis=1), 0, atol=1e-12)


@pytest.mark.parametrize("horizon", [None, 4])
def test_occupancy_is_the_discounted_sum_of_distributions(horizon):
    expected, distribution = np.zeros((5, 3)), INITIAL
    for time in range(horizon or 400):
        expected += 0.9**time * distribution[:, None] * POLICY
        distribution = np.einsum("s,sa,sat->t", distribution, POLICY, P)
    np.testing.assert_allclose(bridge.occupancy(build(horizon=horizon), POLICY), expected, atol=1e-12)


def test_occupancy_times_cost_is_the_value_and_ends_at_a_goal():
    mdp = build(goal=["d"])
    visits = bridge.occupancy(mdp, POLICY)
    assert (visits * COST).sum() == pytest.approx(bridge.evaluate(mdp, POLICY).initial_value)
    assert not visits[3].any()


def test_a_policy_by_label():
    by_label = {"a": {"x": 0.5, "z": 0.5}, "b": "y", "c": "x", "d": "y", "e": "z"}
    as_array = [[0.5, 0, 0.5], [0, 1, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
    np.testing.assert_array_equal(bridge.evaluate(build(), by_label).value, bridge.evaluate(build(), as_array).value)


def test_integers_are_actions_by_step_where_the_shape_is_ambiguous():
    mdp = MDP(np.full((2, 2, 2), 0.5), [[0, 1], [0, 3]], horizon=2)
    assert bridge.evaluate(mdp, [[1, 0], [1, 0]]).value[0].tolist() == [1.5, 0.5]
    assert bridge.evaluate(mdp, [[1.0, 0.0], [1.0, 0.0]]).value[0].tolist() == [0, 0]


def test_look_up_by_label():
    solution = bridge.solve(build())
    assert solution.value_at("c") == solution.value[2]
    assert solution.action_at("e") == "xyz"[solution.policy[4]]
    assert solution.q_at("b") == pytest.approx({"y": solution.q[1, 1], "z": solution.q[1, 2]})


def test_printed_form():
    lines = str(bridge.solve(models.forest())).splitlines()
    assert "3 states, 2 actions" in lines[0]
    assert "proved" in lines[2]
    assert [line.split() for line in lines[3:5]] == [["state", "value", "action"], ["0", "26.244", "wait"]]
    assert len(str(bridge.solve(models.random(1000))).splitlines()) == 25


def test_a_horizon_of_zero_leaves_the_terminal_value():
    solution = bridge.solve(build(horizon=0, terminal=VALUE))
    np.testing.assert_array_equal(solution.value, [VALUE])
    assert solution.policy.shape == (0, 5)
    assert solution.q.shape == (0, 5, 3)
    assert "0 iterations" in str(solution)
