"""Published answers, and closed forms."""

import gymnasium
import numpy as np
import pytest

import bridge
from bridge import MDP, models


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FrozenLake-v1", 0.5420259320),
        ("FrozenLake8x8-v1", 0.4146403618),
        ("Taxi-v4", 6.3274643149),
        ("CliffWalking-v1", -12.247897700103),
    ],
)
def test_gymnasium(name, value):
    env = gymnasium.make(name)
    solution = bridge.solve(bridge.from_gymnasium(env, discount=0.99), tol=1e-11)
    assert solution.initial_value == pytest.approx(value, abs=1e-10)
    assert solution.value[:-1] @ env.unwrapped.initial_state_distrib == pytest.approx(value, abs=1e-10)


def test_a_policy_earns_its_value_in_the_environment():
    env = gymnasium.make("Taxi-v4")
    solution = bridge.solve(bridge.from_gymnasium(env))
    for seed in range(5):
        start, _ = env.reset(seed=seed)
        state, total = start, 0
        for time in range(200):
            state, reward, terminated, _, _ = env.step(solution.policy[state])
            total += 0.99**time * reward
            if terminated:
                break
        assert total == pytest.approx(solution.value[start])


def test_repeated_successors_with_different_rewards():
    mdp = bridge.from_gymnasium(gymnasium.make("CliffWalkingSlippery-v1"))
    assert mdp.reward[36, 2] == pytest.approx((-1 - 1 - 100) / 3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gymnasium.make("Blackjack-v1"), "no table"),
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle"),
        (lambda: "FrozenLake-v1", "gymnasium.make"),
    ],
)
def test_environments_without_a_true_table_are_refused(make, message):
    with pytest.raises(bridge.ModelError, match=message):
        bridge.from_gymnasium(make())


def test_sutton_and_barto_gridworld():
    mdp = models.jumping_grid()
    solution, uniform = bridge.solve(mdp), bridge.evaluate(mdp, np.full((25, 4), 0.25))
    assert solution.value_at((0, 1)) == pytest.approx(10 / (1 - 0.9**5), abs=1e-9)
    assert [round(solution.value_at((4, column)), 1) for column in range(5)] == [14.4, 16.0, 14.4, 13.0, 11.7]
    assert [round(uniform.value_at((0, column)), 1) for column in range(5)] == [3.3, 8.8, 4.4, 5.3, 1.5]


def test_jacks_car_rental():
    mdp = models.car_rental()
    solution = bridge.solve(mdp, "pi", start_policy=np.full(441, 5))
    assert solution.iterations == 5  # the policy changes four times
    np.testing.assert_allclose(
        solution.value[[0, 220, 440]], [421.4140633965, 574.9483239852, 636.9896068044], atol=1e-6
    )
    assert (solution.policy[420:] - 5).tolist() == [5, 5, 5, 5, 4, 4, 3, 3, 3, 3, 2, 2, 2, 2, 2, 1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(("discount", "value"), [(0.95, [-60 / 7, -20]), (0.9, [1, -10]), (0.5, [9, -2])])
def test_puterman_two_states(discount, value):
    mdp = models.puterman_two_states(discount)
    np.testing.assert_allclose(bridge.solve(mdp).value, value)


def test_puterman_inventory():
    solution = bridge.solve(models.puterman_inventory())
    np.testing.assert_allclose(
        16 * solution.value, [[67, 129, 194, 227], [32, 100, 160, 168], [0, 80, 96, 80], [0] * 4]
    )
    assert solution.policy.tolist() == [[3, 0, 0, 0], [2, 0, 0, 0], [0, 0, 0, 0]]
    assert solution.action_at(0, t=1) == 2
    np.testing.assert_allclose(solution.q.max(axis=2), solution.value[:-1])


def test_forest():
    solution = bridge.solve(models.forest())
    np.testing.assert_allclose(solution.value, [26.244, 29.484, 33.484])
    assert solution.action_at(2) == "wait"


def test_two_states():
    mdp = models.two_states()
    np.testing.assert_allclose(bridge.backup(mdp, [0, 0]), [10, 2])
    np.testing.assert_allclose(bridge.backup(mdp, [10, 2]), [14.68, 5.24])
    np.testing.assert_allclose(41 * bridge.solve(mdp).value, [1940, 1540])
    np.testing.assert_allclose(41 * bridge.evaluate(mdp, [0, 0]).value, [1240, 940])


def test_inventory_orders_up_to_a_level_and_with_a_fixed_cost_only_when_low():
    after = np.arange(11) + bridge.solve(models.inventory()).policy
    assert after.tolist() == np.maximum(np.arange(11), after[0]).tolist()
    order = bridge.solve(models.inventory(order_cost=8)).policy
    low = np.flatnonzero(order)
    assert low.tolist() == list(range(len(low)))
    assert len(set(low + order[low])) == 1
    assert len(low) < order[0]


def test_an_open_maze_without_slips_costs_its_distances():
    distance = abs(np.indices((7, 7)) - 3).sum(axis=0).ravel()
    solution = bridge.solve(models.maze(7, walls=0, slip=0, discount=0.9))
    np.testing.assert_allclose(solution.value, (1 - 0.9**distance) / 0.1, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "value"),
    [("FrozenLake-v1", 14 / 17), ("FrozenLake8x8-v1", 1), ("Taxi-v4", 7.93), ("CliffWalking-v1", -13)],
)
def test_gymnasium_with_no_discount(name, value):
    mdp = bridge.from_gymnasium(gymnasium.make(name), discount=1)
    solution = bridge.solve(mdp)
    assert solution.initial_value == pytest.approx(value, abs=2e-8)
    assert bridge.evaluate(mdp, solution.policy).initial_value == pytest.approx(value, abs=4e-8)


def test_the_four_by_four_gridworld():
    mdp = models.corner_grid()
    solution, uniform = bridge.solve(mdp), bridge.evaluate(mdp, np.full((16, 4), 0.25))
    assert [solution.value_at((0, column)) for column in range(4)] == [0, -1, -2, -3]
    assert [uniform.value_at((1, column)) for column in range(4)] == pytest.approx([-14, -18, -20, -20])


@pytest.mark.parametrize("goal", [[0, 100], None])
def test_the_gambler_who_may_stake_nothing(goal):
    rows = [
        (held, stake, held + sign * stake, chance, float(stake and held + sign * stake == 100))
        for held in range(101)
        for stake in range(min(held, 100 - held) + 1)
        for sign, chance in ((1, 0.4), (-1, 0.6))
    ]
    solution = bridge.solve(MDP.from_transitions(rows, discount=1, goal=goal))
    np.testing.assert_allclose(
        solution.value[[25, 50, 75, 1, 99]], [0.16, 0.4, 0.64, 0.0020656248, 0.9643329672], atol=2e-9
    )
    assert solution.policy[1:100].all()
    np.testing.assert_allclose(bridge.solve(models.gambler()).value, solution.value, atol=4e-9)


def test_russell_and_norvig():
    solution = bridge.solve(models.four_by_three())
    bottom = [(x, 1) for x in range(1, 5)]
    assert list(map(solution.value_at, bottom)) == pytest.approx([0.705308, 0.655308, 0.611416, 0.387925], abs=1e-6)
    assert list(map(solution.action_at, bottom)) == ["up", "left", "left", "left"]
