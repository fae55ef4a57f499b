"""Figures draw the right numbers on the axes that they are given, with labels."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import bridge
from bridge import Grid, models, plot, solve


def drawn(function, *given, **named):
    ax = Figure().subplots()
    assert function(*given, ax=ax, **named) is ax
    assert ax.get_xlabel()
    ax.figure.savefig(io.BytesIO(), dpi=30)
    return ax


def test_convergence_has_the_slope_of_the_discount():
    solution = solve(models.forest(10), "vi")
    errors, changes, slope = drawn(plot.convergence, solution).lines[:3]
    np.testing.assert_array_equal(errors.get_ydata(), solution.history.errors)
    assert 0 < len(changes.get_xdata()) < solution.iterations
    assert np.diff(np.log(slope.get_ydata())) / np.diff(slope.get_xdata()) == pytest.approx(np.log(0.9))


@pytest.mark.parametrize("figure", [plot.value_map, plot.policy_map])
def test_maps_show_the_value_and_a_path_to_the_goal(figure):
    solution = solve(models.grid_world(2))
    ax = drawn(figure, solution)
    np.testing.assert_array_equal(ax.images[0].get_array().ravel(), solution.value)
    assert ax.lines[0].get_xydata()[[0, -1]].tolist() == [[0, 0], [3, 3]]
    assert drawn(figure, solve(models.maze(6)), shape=(6, 6)).images[0].get_array().shape == (6, 6)
    with pytest.raises(bridge.ModelError, match="shape="):
        figure(solve(models.forest()))


@pytest.mark.parametrize("states", [1, 2, 3])
def test_plants_of_any_size(states):
    lq = bridge.LQ(np.eye(states, k=1) - np.eye(states), np.eye(states)[-1], np.eye(states), 1, dt=0)
    plant = bridge.ControlProblem.from_lq(lq, (-0.5, 0.5))
    solution = solve(plant, grid=Grid([-1] * states, [1] * states, 13))
    assert drawn(plot.phase_portrait, solution, plane=(0, states - 1)).has_data()
    run = bridge.simulate(plant, solution, [0.5] * states, 30)
    assert [line.get_ydata()[0] for line in drawn(plot.trajectory, run, plant, "inputs").lines[1:]] == [-0.5, 0.5]
    found = bridge.audit(plant, lambda x: [0 * x[0]], starts=[[0.5] * states, [0.2] * states], step=0.1)
    assert drawn(plot.regret_map, found).has_data()
    assert drawn(plot.regret_along, found).lines[0].get_ydata()[-1] == pytest.approx(found.regret, rel=0.01)


def test_curves_and_labels_that_look_like_formulas():
    mdp = bridge.MDP(
        models.forest().P, models.forest().reward, discount=0.9, states=["$a_$", "_b", "c"], initial=[1, 0, 0]
    )
    assert len(drawn(plot.discount_sensitivity, mdp).get_legend().texts) == 4
    curve = bridge.frontier(bridge.ConstrainedMDP(mdp, {"$^$": bridge.Budget([[1, 0]] * 3, 5)}), "$^$")
    np.testing.assert_array_equal(drawn(plot.frontier, curve).lines[0].get_ydata(), curve.objectives)
    assert drawn(plot.grid_error, [10, 20, 40], [16, 4, 1]).lines[0].get_label() == "order 2.00"
    assert drawn(plot.horizon_error, [1, 2], [1, 0]).get_yscale() == "log"
