"""Plants that are easy to state and that a grid or a local method gets wrong in silence."""

import numpy as np
import pytest
from scipy import optimize

import bridge
from bridge import ControlProblem, Grid, simulate, solve

LINE, UNIT = Grid([-2], [2], 81), {"dt": 0, "input_bounds": (-1, 1)}


def drive(x, u):
    return [u[0]]


def push(x, u):
    return [x[1], u[0]]


def steer(x, u):
    return [np.cos(u[0]), np.sin(u[0])]


def cubic(x, u):
    return [x[0] ** 3 + u[0]]


def one(x, u):
    return 1.0


def square(x, u):
    return x @ x + u @ u


def test_steps_that_land_on_nodes_reach_a_single_node_exactly():
    moves = [[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]]
    plant = ControlProblem(lambda x, u: x + u, one, dt=1, input_set=moves, goal=lambda x: x[0] == 5 and x[1] == 5)
    solution = solve(plant, grid=(grid := Grid([0, 0], [10, 10], 11)))
    distances = abs(grid.nodes - 5).sum(axis=1)
    np.testing.assert_allclose(solution.value.ravel(), distances, atol=1e-6)
    assert simulate(plant, solution, [1, 1]).cost == 8
    hops = ControlProblem((1, 1), one, dt=1, input_set=[-2, 2], state_bounds=(0, 10), goal=lambda x: x[0] == 4)
    np.testing.assert_allclose(solve(hops, grid=Grid([0], [10], 11)).value[:5], [2, np.inf, 1, np.inf, 0], atol=1e-6)
    np.testing.assert_allclose(solve(bridge.discretize(hops, Grid([0], [10], 11))).value[:5:2], [2, 1, 0], atol=1e-6)


@pytest.mark.parametrize(("cost", "bound", "truth"), [(lambda x, u: abs(u[0]), 1, 1.5), (square, 3, 2.25)])
def test_waiting_for_nothing_does_not_put_off_the_goal(cost, bound, truth):
    plant = ControlProblem(drive, cost, dt=0, input_bounds=(-bound, bound), goal=lambda x: x[0] > 1.5)
    solution = solve(plant, grid=Grid([-2], [2], 161))
    run = simulate(plant, solution, [0])
    assert run.ended
    assert solution.value_at(0) == pytest.approx(truth, rel=0.01)
    assert 0.99 * truth < run.cost < 1.01 * truth + run.costs[-1]  # the last input is held past the goal


def test_a_cycle_that_pays_is_refused_and_a_path_that_pays_is_not():
    with pytest.raises(bridge.NoSolutionError, match="gain for ever"):
        solve(ControlProblem(drive, lambda x, u: square(x, u) - 1, goal=lambda x: x[0] > 1.5, **UNIT), grid=LINE)
    plant = ControlProblem(lambda x, u: [2 + u[0]], lambda x, u: -1, goal=lambda x: x[0] > 1.5, **UNIT)
    assert solve(plant, grid=LINE).value_at(0) == pytest.approx(-1.5, rel=0.01)


@pytest.mark.parametrize("fuel", [0, 1e-3])
@pytest.mark.parametrize("points", [80, 81])
def test_listed_inputs_do_not_hop_over_the_equilibrium(points, fuel):
    plant = ControlProblem(drive, lambda x, u: x[0] ** 2 + fuel * abs(u[0]), dt=0, input_set=[-1, 0, 1])
    solution = solve(plant, grid=Grid([-2], [2], points))
    assert np.isfinite(solution.value).all()
    assert solution.value_at(1) == pytest.approx(1 / 3 + fuel, rel=0.01)
    assert set(solution.policy.ravel()) <= {-1, 0, 1}
    assert set(simulate(plant, lambda x: -0.7 * x, [1], step=0.1).inputs.ravel()) == {-1, 0}


def test_minimum_time_with_only_the_extreme_inputs():
    plant = ControlProblem(push, one, dt=0, input_set=[-1, 1], goal=lambda x: not x.any())
    solution = solve(plant, grid=Grid([-2, -2], [2, 2], 161))
    np.testing.assert_allclose(solution.value_at([[1, 0], [1, 1], [1, -1]]), [2, 3.44949, 1.44949], rtol=0.02)


@pytest.mark.parametrize("method", ["auto", "upwind"])
@pytest.mark.parametrize(("edge", "points"), [(1, 161), (1.5, 121), (1.5, 161), (3, 161)])
def test_the_exit_time_of_brownian_motion(edge, points, method):
    plant = ControlProblem(lambda x, u: [0 * u[0]], one, noise=1, goal=lambda x: abs(x[0]) >= 1, **UNIT)
    solution = solve(plant, method, grid=Grid([-edge], [edge], points))
    assert abs(solution.value_at(0) - 1) <= min(0.03, 3 * solution.error_at(0))


@pytest.mark.parametrize(("centre", "radius"), [((1.03, 0.03), 0.02), ((1, 0), 0.01)])
def test_a_small_goal_beside_a_large_one(centre, radius):
    def goal(x):
        return (x[0] < -1.8) | (np.hypot(x[0] - centre[0], x[1] - centre[1]) < radius)

    plant = ControlProblem(steer, one, dt=0, input_bounds=(-np.pi, np.pi), goal=goal)
    solution = solve(plant, grid=Grid([-2, -2], [2, 2], 61))
    assert solution.value_at([0.5, 0]) == pytest.approx(centre[0] - 0.5 - radius, abs=0.03)


@pytest.mark.parametrize(
    ("plant", "grid", "start", "truth"),
    [
        (
            ControlProblem(lambda x, u: [u[0] - 2], lambda x, u: 1 + u @ u, dt=0, goal=lambda x: x[0] >= 1),
            LINE,
            0,
            8.472,
        ),
        (
            ControlProblem(lambda x, u: cubic(x, u / 100), lambda x, u: square(x, u / 100), dt=0),
            Grid([-1.2], [1.2], 161),
            1,
            1.6478,
        ),
        (ControlProblem(lambda x, u: x + u / 1500, lambda x, u: square(x, u / 1500), dt=0), LINE, 1, 1 + 2**0.5),
        (
            ControlProblem(
                lambda x, u: x + u - 30,
                lambda x, u: x + u,
                dt=1,
                discount=0.9,
                input_bounds=(0, None),
                state_bounds=(0, 20),
            ),
            Grid([0], [20], 41),
            0,
            300,
        ),
        (ControlProblem(steer, one, dt=0, goal=lambda x: x @ x < 0.25), Grid([-2, -2], [2, 2], 41), [1.5, 0], 1),
        (ControlProblem((0.9, 1.7), (100, 0.01), dt=0), Grid([-1], [1], 321), 0.4, 0.0946172),
        (ControlProblem(drive, lambda x, u: x[0] ** 4 + u @ u, dt=0), LINE, 1, 2 / 3),
    ],
)
def test_inputs_with_no_bound(plant, grid, start, truth):
    assert solve(plant, grid=grid).value_at(start) == pytest.approx(truth, rel=0.01)


def test_a_run_sees_the_goal_across_a_periodic_edge():
    plant = ControlProblem(drive, one, goal=lambda x: abs(x[0] - 3) < 0.1, **UNIT)
    run = simulate(plant, solve(plant, grid=Grid([-np.pi], [np.pi], 80, periodic=[0])), [-3])
    assert (run.ended, run.cost) == (True, pytest.approx(2 * np.pi - 6.1, abs=0.08))


@pytest.mark.parametrize("options", [{"dt": 0, "discount_rate": 1e-4}, {"dt": 0.1, "discount": 0.999}])
def test_a_weak_discount_with_the_equilibrium_between_nodes(options):
    lq = bridge.models.double_integrator(options["dt"]).replace(**options)
    assert solve(lq, grid=Grid([-3, -3], [3, 3], 80)).value_at([1, 0]) == pytest.approx(
        solve(lq).value_at([1, 0]), rel=0.005
    )


def test_noise_over_a_horizon_is_of_the_second_order():
    solution = solve(ControlProblem(drive, square, dt=0, horizon=1, noise=0.25), grid=Grid([-3], [3], 161))
    assert solution.value_at(0) == pytest.approx(0.25 * np.log(np.cosh(1)), rel=0.01)


@pytest.mark.parametrize("offset", [1.2e-16, 1e-12, 1e-10, 1e-8])
def test_linearising_at_round_off(offset):
    plant = ControlProblem(lambda x, u: [x[1], np.exp(x[0]) - 1 + u[0]], lambda x, u: 1 - np.cos(x[0]) + u @ u, dt=0)
    lq = bridge.linearize(plant, [offset, 0], [0])
    assert (lq.A[1, 0], lq.Q[0, 0]) == pytest.approx((1, 0.5), rel=1e-6)


def test_linearising_in_tiny_units():
    plant = ControlProblem(lambda x, u: [1e-18 / x[0] - 1e-9 + u[0]], lambda x, u: (1e9 * x[0] - 1) ** 2 + u @ u, dt=0)
    assert bridge.linearize(plant, [1e-9], [0]).A.item() == pytest.approx(-1, rel=1e-6)


@pytest.mark.parametrize("method", ["ilqr", "ddp"])
def test_a_path_starts_on_a_plant_that_escapes_or_leaves_its_domain(method):
    assert solve(ControlProblem(cubic, square, dt=0), method, start=[1], horizon=200, step=0.02).cost == pytest.approx(
        1.6478, rel=1e-3
    )
    limits = {"input_bounds": (1e-3, 1), "state_bounds": (0.01, 1)}
    growth = ControlProblem(lambda x, u: x**0.3 - u, lambda x, u: -np.log(u[0]), dt=1, discount=0.95, **limits)
    for start in (0.05, 0.2):
        assert solve(growth, method, start=[start], horizon=30).inputs[0] == pytest.approx(0.715 * start**0.3, rel=1e-3)


@pytest.mark.parametrize("start", [1.05, 1.2])
def test_a_plan_whose_steps_do_not_join_up_is_never_a_move(start):
    with pytest.raises(bridge.NoSolutionError):
        bridge.MPC(ControlProblem(cubic, square, state_bounds=(-2, 2), **UNIT), 40, step=0.05)([start])


def test_mistakes_in_the_functions_are_named():
    assert not solve(ControlProblem(drive, one, goal=lambda x: x[0] > -5, **UNIT), grid=LINE).value.any()
    for dynamics, options, message in (
        (drive, {"goal": lambda x: abs(x[0]) - 0.1}, "True or False"),
        (drive, {"goal": lambda x, u: True}, r"goal must be a function of \(x\)"),
        (lambda x: x, {}, r"function of \(x, u\)"),
        (lambda x, u: [np.inf], {}, "infinite at x"),
    ):
        with pytest.raises(bridge.ModelError, match=message):
            solve(ControlProblem(dynamics, one, **UNIT, **options), grid=LINE)
    with pytest.raises(bridge.ModelError, match="terminal cost is zero and level"):
        bridge.linearize(ControlProblem(drive, square, dt=0, horizon=1, terminal=lambda x: (x[0] - 1) ** 2), [0])


def test_the_controller_does_not_stall_beside_a_small_goal():
    plant = ControlProblem(push, one, goal=lambda x: x @ x <= 0.02**2, **UNIT)
    solution = solve(plant, grid=Grid([-2, -2], [2, 2], 161))
    for start in np.random.default_rng(0).uniform(-1, 1, (6, 2)):
        assert simulate(plant, solution, start, 600).cost == pytest.approx(solution.value_at(start), abs=0.1)


@pytest.mark.parametrize("points", [21, 81])
def test_a_rest_that_only_inputs_between_the_lattice_can_hit(points):
    def cost(x, u):
        return x[0] ** 4 + x[1] ** 4 + u[0] ** 4

    def total(inputs):
        x, paid = [0.4, 0.4], 0
        for u in inputs:
            x, paid = [x[0] + x[1], x[1] + u], paid + cost(x, [u])
        return paid

    plant = bridge.ControlProblem(lambda x, u: [x[0] + x[1], x[1] + u[0]], cost, dt=1, input_bounds=([-3], [3]))
    solution = bridge.solve(plant, grid=bridge.Grid([-1, -1], [1, 1], points))
    assert np.isfinite(solution.value).all()
    assert solution.value_at([0.4, 0.4]) == pytest.approx(optimize.minimize(total, np.zeros(12)).fun, rel=2e-3)


@pytest.mark.parametrize("weight", [0, 0.003])
def test_a_cheap_input_settles_and_does_not_chatter(weight):
    plant = bridge.ControlProblem(
        lambda x, u: [u[0]], lambda x, u: x[0] ** 2 + weight * u[0] ** 2, dt=0, input_bounds=([-1], [1])
    )
    run = bridge.simulate(plant, bridge.solve(plant, grid=bridge.Grid([-2], [2], [81])), [1.0], steps=400)
    assert run.cost == pytest.approx(1 / 3 + weight, rel=2e-3)
    assert abs(run.inputs[-10:]).max() < 0.02


def test_a_useless_coarse_level_does_not_shrink_the_estimate():
    coarse, fine = (
        bridge.solve(bridge.models.pendulum(), grid=bridge.Grid([-np.pi, -8], [np.pi, 8], points, periodic=[0]))
        for points in (81, 241)
    )
    error = abs(coarse.value.ravel() - fine.value_at(coarse.grid.nodes)).mean()
    assert error / 2 < coarse.node_errors.mean() < 5 * error


def test_a_plan_wraps_its_angles_as_its_terminal_grid_does():
    plant = bridge.ControlProblem(
        lambda x, u: [x[1], np.sin(x[0]) + u[0]], (np.eye(2), 1), dt=0, input_bounds=([-2], [2])
    )
    overview = bridge.solve(plant, grid=bridge.Grid([-np.pi, -4], [np.pi, 4], 81, periodic=[0]))
    plan = bridge.MPC(plant, 20, step=0.1, terminal=overview).plan([2.9, 1])
    assert plan.cost == pytest.approx(overview.value_at([2.9, 1]), rel=0.01)
