"""Each ready-made problem does what it is there to show. The textbooks' are in test_textbook.py."""

import numpy as np
import pytest
from scipy.sparse.csgraph import dijkstra

import bridge
from bridge import models, solve


def test_grid_worlds():
    first, second = models.grid_world(1), models.grid_world(2)
    assert first.goal == [(1, 1), (2, 3), (3, 3)]
    assert first.reward[first.states.index((3, 2)), 3] == pytest.approx(0.7 - 0.3 * 0.01)
    assert second.reward[second.states.index((1, 2)), 1] == pytest.approx(-(0.9 + 0.1 / 3) * 10 - 0.2 / 3)
    sure = solve(models.grid_world(2, success=1))
    assert sure.initial_value == pytest.approx(10 * 0.9**5 - (1 - 0.9**5) / 0.1)
    assert not {(1, 1), (2, 2)} & {second.states[state] for state in bridge.simulate(sure.mdp, sure).states}
    values = [solve(models.grid_world(discount=discount)).initial_value for discount in (0.5, 0.9, 0.99)]
    assert values[0] < 0 < values[1] < values[2]
    assert solve(models.grid_world("S#G ...", success=1, step=-1, payoffs={}, discount=1)).initial_value == -4


def test_the_robot_finds_dijkstras_distances():
    mdp = models.robot(success=1, goal=-1, collision=-1, step=-1, discount=1)
    edges = sum(mdp.P[action::3] for action in range(3))
    distances = dijkstra(edges.T, indices=mdp.goal_indices, unweighted=True, min_only=True)
    np.testing.assert_allclose(-solve(mdp).value, distances, atol=1e-7)
    assert solve(models.robot()).initial_value > 0


def test_a_tight_budget_favours_the_packed_lunch():
    solution = solve(mdp := models.lunch())
    packed = {
        budget: sum(solution.action_at(state) == "packed" for state in mdp.states if state[1] == budget)
        for budget in ("loose", "tight")
    }
    assert (mdp.n_states, packed["tight"] > packed["loose"]) == (18, True)


def test_each_commute_takes_its_expected_time():
    assert solve(models.commute()).q_at("office") == pytest.approx(
        {"go to metro": -2.25, "go to bus stop": -3, "walk": -1 - 0.75 * 2.25}
    )
    walking = {"office": "walk", "metro": "ride", "bus stop": "ride"}
    assert bridge.evaluate(models.commute(), walking).initial_value == pytest.approx(-4)


def test_investing_follows_the_closed_form():
    solution, share = solve(mdp := models.invest_or_consume()), 0.285
    wealth, level = (
        np.array(mdp.states),
        np.log(1 - share) + (share * np.log(share) + 0.95 * np.log(0.99) / 2) / (1 - share),
    )
    np.testing.assert_allclose(solution.value, level / 0.05 + np.log(wealth) / (1 - share), atol=1e-3)
    np.testing.assert_allclose(np.array(mdp.actions)[solution.policy], share * wealth, atol=3e-3)


def test_the_scalar_gain_settles_as_the_horizon_grows():
    steady = solve(models.scalar_lqr()).K.item()
    gaps = [steady - solve(models.scalar_lqr(horizon=horizon)).K[0].item() for horizon in (1, 2, 4, 10)]
    assert gaps[0] == steady > gaps[1] > gaps[2] > 1e-12 > abs(gaps[3])


@pytest.mark.parametrize(("discount", "sweeps"), [(0.9, 132), (0.99, 1375), (0.999, 13809)])
def test_the_error_of_plain_sweeps_falls_at_the_discount(discount, sweeps):
    best = solve(mdp := models.random(discount=discount), "pi", tol=1e-9)
    value, count = best.value + 1, 0
    while abs(value - best.value).max() > 1e-6:
        value, count = bridge.backup(mdp, value), count + 1
    assert abs(count - sweeps) <= 1 + sweeps // 5000
    assert best.iterations < 10


@pytest.mark.parametrize("model", [models.hazard_world, models.power_queue])
def test_budgets_bind_and_both_routes_agree(model):
    first, second = (solve(model(), method) for method in ("lp", "lagrangian"))
    assert first.objective == pytest.approx(second.objective, abs=1e-7)
    assert all(price > 0 for price in second.prices.values())


@pytest.mark.parametrize("model", [models.dc_motor, models.mass_chain])
def test_linear_plants_are_stabilised(model):
    assert solve(model()).poles.real.max() < 0
