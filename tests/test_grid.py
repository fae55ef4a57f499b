"""Plants on grids, against closed forms, the Riccati equation and the quadratic program."""

import math
import pickle

import control
import gymnasium
import numpy as np
import pytest

import bridge
from bridge import LQ, ControlProblem, Grid, models

MASS = models.double_integrator(dt=0)
SQUARE = [-2, -2], [2, 2]


def gain(x):
    return np.cos(2 * x[0]) + 2


def mass_value(x):
    return 3**0.5 * (x[0] ** 2 + x[1] ** 2) + 2 * x[0] * x[1]


# Each has a plant, a box, the exact value and a start.
CLOSED_FORMS = {
    "double integrator": (ControlProblem.from_lq(MASS), SQUARE, mass_value, [1, 0]),
    "cubic": (
        ControlProblem(
            lambda x, u: [x[0] ** 3 + u[0]], lambda x, u: x[0] ** 2 + u[0] ** 2, dt=0, input_bounds=([-3], [3])
        ),
        ([-1], [1]),
        lambda x: (x[0] ** 4 + x[0] ** 2 * np.sqrt(1 + x[0] ** 4) + np.arcsinh(x[0] ** 2)) / 2,
        [0.8],
    ),
    "converse": (
        ControlProblem(
            lambda x, u: [x[1] - x[0], -x[0] / 2 - x[1] * (1 - gain(x) ** 2) / 2 + gain(x) * u[0]],
            lambda x, u: np.sum(x**2) + u @ u,
            dt=0,
            input_bounds=([-4], [4]),
        ),
        ([-1.2, -1.2], [1.2, 1.2]),
        lambda x: x[0] ** 2 / 2 + x[1] ** 2,
        [1, -1],
    ),
    "noisy": (
        ControlProblem((0.5, 1), (1, 1), dt=0, discount_rate=0.1, noise=0.25, input_bounds=(-6, 6)),
        ([-3], [3]),
        lambda x: 1.54658561 * x[0] ** 2 + 3.8664640249,
        None,
    ),
    "growth": (
        ControlProblem(
            lambda x, u: [u[0] * x[0] ** 0.3],
            lambda x, u: -np.log((1 - u[0]) * x[0] ** 0.3),
            dt=1,
            discount=0.95,
            input_bounds=([0.01], [0.99]),
        ),
        ([0.05], [0.5]),
        lambda x: 16.7164711770 - 0.4195804196 * np.log(x[0]),
        [0.3],
    ),
}


def middle(grid, count=200):
    """States away from the edge and from zero."""
    shares = np.random.default_rng(0).uniform(0.2, 0.8, (count, len(grid.shape)))
    states = grid.lower + shares * (grid.upper - grid.lower)
    return states[(abs(states) > 0.15 * grid.upper).any(axis=1)]


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_closed_forms(name):
    plant, box, truth, start = CLOSED_FORMS[name]
    solution = bridge.solve(plant, grid=(grid := Grid(*box, 161)))
    states = middle(grid)
    errors = abs(solution.value_at(states) - truth(states.T))
    assert (errors / truth(states.T)).max() < 2e-3
    assert solution.error_bound <= 1e-8 * abs(solution.value).max()
    if start is not None:
        cost = bridge.simulate(plant, solution, start, 600).cost
        assert cost == pytest.approx(truth(start), rel=1e-3)
    if not plant.dt:
        worst = abs(solution.value.ravel() - truth(grid.nodes.T))[~solution.spoiled.ravel()].max()
        assert 1 / 3 < solution.error_estimate / worst < 3
        assert 1 / 3 < np.median(solution.error_at(states) / errors) < 3
        assert solution.order == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(("method", "order"), [("auto", 2), ("upwind", 1)])
@pytest.mark.parametrize("name", ["double integrator", "noisy"])
def test_the_order_of_convergence(name, method, order):
    plant, box, truth, _ = CLOSED_FORMS[name]
    states = middle(Grid(*box, 2))
    coarse, fine = (bridge.solve(plant, method, grid=Grid(*box, points)) for points in (61, 121))
    errors = [abs(solution.value_at(states) - truth(states.T)).mean() for solution in (coarse, fine)]
    assert math.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.25)
    assert 1 / 3 < fine.error_at(states).mean() / errors[1] < 3


@pytest.mark.parametrize("radius", [0.02, 0])
def test_minimum_time(radius):
    plant = ControlProblem(
        lambda x, u: [x[1], u[0]],
        lambda x, u: 1,
        dt=0,
        input_bounds=([-1], [1]),
        goal=lambda x: np.linalg.norm(x) <= radius,
    )
    solution = bridge.solve(plant, grid=Grid(*SQUARE, 161))
    np.testing.assert_allclose(
        solution.value_at([[1, 0], [0, 1], [1, 1], [1, -1]]), [2, 2.41421356, 3.44948974, 1.44948974], rtol=0.01
    )
    if radius:
        run = bridge.simulate(plant, solution, [1, 0])
        assert (run.ended, run.cost) == (True, pytest.approx(2, rel=0.03))


@pytest.mark.parametrize("dt", [0, 0.25])
def test_a_finite_horizon_with_noise_and_two_inputs(dt):
    lq = LQ([[0, 1], [-1, 0]], np.eye(2), np.eye(2), [[1, 0.5], [0.5, 2]], dt=0, noise=[[0.02, 0.01], [0.01, 0.03]])
    lq = lq.replace(horizon=1, terminal=np.eye(2), discount_rate=0.3)
    lq = bridge.sample(lq, dt) if dt else lq
    truth, solution = bridge.solve(lq), bridge.solve(ControlProblem.from_lq(lq, (-4, 4)), grid=Grid(*SQUARE, 41))
    for x, t in (([0.7, -0.4], 0), ([-0.3, 0.9], 2 if dt else 0.53)):
        assert solution.value_at(x, t) == pytest.approx(truth.value_at(x, t), rel=5e-3)
        np.testing.assert_allclose(solution.controller(x, t), truth.controller(x, t), atol=0.03)


def test_hard_bounds_against_the_quadratic_program():
    cart = LQ([[1, 1], [0, 1]], [0.5, 1], np.eye(2), 1, dt=1)
    plant = ControlProblem.from_lq(cart, (-1, 1), ([-5, -1.5], [5, 1.5]))
    solution = bridge.solve(plant, grid=Grid([-6, -2], [6, 2], 101))
    for start, cost in (((1, 0), 2.36710149), ((-4, 0), 40.75823827), ((-5, 1), 52.82105846), ((5.2, -1), 57.95531347)):
        run = bridge.simulate(plant, solution, start, 40)
        assert (solution.value_at(start), run.cost, run.violation) == pytest.approx((cost, cost, 0), rel=1e-3, abs=1e-9)
    assert solution.value_at([4.5, 1.5]) == np.inf
    with pytest.raises(bridge.NoSolutionError, match="no input keeps within the bounds"):
        solution.controller([4.5, 1.5])


def test_states_that_cannot_be_brought_back_are_infinite_and_do_not_leak():
    plant = ControlProblem((1, 1), (1, 1), dt=0, input_bounds=(-1, 1))
    solution = bridge.solve(plant, grid=Grid([-2], [2], 161))
    assert solution.value_at(0.9) == pytest.approx(bridge.MPC(plant, 300, 0.02).plan(0.9).cost, rel=2e-3)
    assert solution.value_at(1.1) == np.inf


@pytest.mark.parametrize("points", [80, 81])
def test_a_thin_wall_is_not_tunnelled(points):
    plant = ControlProblem(
        lambda x, u: [np.cos(u[0]), np.sin(u[0])],
        lambda x, u: 1,
        dt=0,
        input_bounds=(-np.pi, np.pi),
        goal=lambda x: np.linalg.norm(x - [1.5, 0]) < 0.1,
        obstacles=lambda x: abs(x[0]) < 0.02 and abs(x[1]) < 1,
    )
    solution, length = bridge.solve(plant, grid=Grid(*SQUARE, points)), np.hypot(1.48, 1) + np.hypot(1.48, 0.9) - 0.06
    run = bridge.simulate(plant, solution, [-1.5, 0.1])
    assert (solution.value_at([-1.5, 0.1]), run.cost) == pytest.approx((length, length), rel=0.03)
    assert (run.ended, run.collided, solution.value_at([0, 0])) == (True, False, np.inf)


def test_the_edge_of_the_box_is_never_silent():
    solution = bridge.solve(MASS, grid=Grid(*SQUARE, 61))
    assert solution.is_spoiled([[1.9, 1.9], [1, 1], [2, -1], [3, 0]]).tolist() == [True, False, False, True]
    with pytest.warns(bridge.EdgeWarning, match="leaves the grid"):
        solution.value_at([1.9, 1.9])
    for x in ([1.9, 1.9], [2.5, 0]):
        with pytest.warns(bridge.EdgeWarning):
            solution.controller(x)
    with pytest.raises(bridge.ModelError, match="outside"):
        solution.value_at([2.5, 0])
    assert solution.error_at([1.9, 1.9]) == np.inf
    trusted = ~solution.spoiled.ravel()
    assert abs(solution.value.ravel() - mass_value(solution.grid.nodes.T))[trusted].max() < 0.02


def test_an_equilibrium_between_nodes_is_held_exactly():
    plant = ControlProblem.from_lq(MASS.replace(reference=[0.313, 0]), (-5, 5))
    solution = bridge.solve(plant, grid=Grid(*SQUARE, 40))
    np.testing.assert_allclose(bridge.simulate(plant, solution, [1, 0], 500).states[-1], [0.313, 0], atol=1e-9)
    assert solution.value_at([1.313, 0]) == pytest.approx(3**0.5, rel=3e-3)
    unaided = bridge.solve(plant, grid=Grid(*SQUARE, 40), riccati=False)
    assert unaided.value_at([1.313, 0]) == pytest.approx(3**0.5, rel=0.03)


def test_every_style_of_code_gives_the_same_answer():
    def with_math(x, u):
        return [x[1], math.sin(x[0]) + (u[0] if u[0] < 1 else 1.0)]

    def with_branches(x, u):
        return np.array([x[1], np.sin(x[0]) + min(u[0], 1)])

    def on_arrays(x, u):
        return np.stack([x[1], np.sin(x[0]) + np.minimum(u[0], 1)])

    system = control.nlsys(lambda t, x, u, _: on_arrays(x, u), None, states=2, inputs=1)
    costs = [
        lambda x, u: 1 - math.cos(x[0]) + max(abs(x[1]) - 3, 0) + u[0] ** 2,
        lambda x, u: 1 - np.cos(x[0]) + (0 if np.linalg.norm(x[1:]) < 3 else abs(x[1]) - 3) + np.sum(u**2),
        lambda x, u: 1 - np.cos(x[0]) + np.clip(abs(x[1]) - 3, 0, None) + u[0] ** 2,
    ]
    options, grid = {"dt": 0, "discount_rate": 0.5, "input_bounds": (-2, 2)}, Grid([-np.pi, -4], [np.pi, 4], 21, [0])
    styles = zip([with_math, with_branches, on_arrays, system], [*costs, costs[2]], strict=True)
    first, *others = (bridge.solve(ControlProblem(f, g, **options), grid=grid) for f, g in styles)
    for other in others:
        np.testing.assert_allclose(other.value, first.value, atol=1e-6)
        np.testing.assert_allclose(other.controller([0.5, 0.2]), first.controller([0.5 + 4 * np.pi, 0.2]), atol=1e-5)


def test_gymnasiums_pendulum():
    solution = bridge.solve(models.pendulum(), grid=Grid([-np.pi, -8], [np.pi, 8], [256, 257], periodic=[0]))
    env, total, controller = gymnasium.make("Pendulum-v1").unwrapped, 0, pickle.loads(pickle.dumps(solution)).controller
    for seed in range(100):
        env.reset(seed=seed)
        total += sum(env.step(controller(env.state))[1] for _ in range(200))
    assert total / 100 >= -133.5
    np.testing.assert_array_equal(controller.many([[1, 2], [3, 4]]), [controller([1, 2]), controller([3, 4])])


def test_gymnasiums_mountain_car():
    solution = bridge.solve(models.mountain_car(), grid=Grid([-1.2, -0.07], [0.6, 0.07], 151))
    env, steps = gymnasium.make("MountainCar-v0").unwrapped, 1
    env.reset(seed=0)
    predicted = solution.value_at(env.state)
    while not env.step(int(solution.controller(env.state)[0]) + 1)[2]:
        steps += 1
    assert steps <= 105
    assert predicted == pytest.approx(steps, rel=0.05)


@pytest.mark.filterwarnings("ignore::bridge.EdgeWarning")
def test_the_cart_pole_swings_up_and_balances():
    plant = models.cart_pole()
    solution = bridge.solve(plant, grid=Grid([-2.4, -5, -np.pi, -10], [2.4, 5, np.pi, 10], 15, periodic=[2]))
    end = bridge.simulate(plant, solution, [0, 0, np.pi, 0], 400).states[-1]
    np.testing.assert_allclose([*end[[0, 1, 3]], np.cos(end[2])], [0, 0, 0, 1], atol=1e-3)


@pytest.mark.parametrize("dt", [0, 0.1])
def test_the_discretised_problem_converges_to_the_riccati_value(dt):
    lq, errors = models.double_integrator(dt), []
    for points in (21, 41, 81):
        mdp = bridge.discretize(ControlProblem.from_lq(lq, (-4, 4)), Grid(*SQUARE, points), inputs=41)
        node = np.flatnonzero((mdp.grid.nodes == [1, 0]).all(axis=1)).item()
        errors.append(bridge.solve(mdp).value[node] / bridge.solve(lq).value_at([1, 0]) - 1)
    assert 0 < errors[2] < min(errors[1] / 1.8, errors[0] / 4, 0.04)
    assert mdp.inputs.shape == (41, 1)
    assert mdp.leave_box[80 * 81 + 80].all()


def test_a_plant_that_lands_on_nodes_is_discretised_exactly():
    plant = ControlProblem(
        (1, 1),
        lambda x, u: abs(x[0] - 3) + u[0] ** 2 / 4,
        dt=1,
        discount=0.5,
        input_set=[-1, 0, 1],
        state_bounds=(0, 4),
    )
    mdp = bridge.discretize(plant, grid := Grid([0], [4], 5))
    assert (mdp.n_states, mdp.allowed[0].tolist()) == (5, [False, True, True])
    truth = [4.6875, 2.875, 1.25, 0, 1.25]
    np.testing.assert_allclose(bridge.solve(mdp, "lp").value, truth, atol=1e-8)
    for method in ("auto", "vi", "pi"):
        solution = bridge.solve(plant, method, grid=grid)
        assert abs(solution.value - truth).max() <= solution.error_bound + 1e-14


def plant_of(f=lambda x, u: [u[0]], g=lambda x, u: x[0] ** 2 + u[0] ** 2, **options):
    return ControlProblem(f, g, **{"dt": 0, "input_bounds": ([-1], [1])} | options)


@pytest.mark.parametrize(
    ("plant", "options", "error", "message"),
    [
        (
            plant_of(f=lambda x, u: [np.sqrt(x[0]) + u[0]]),
            {},
            bridge.ModelError,
            r"dynamics returned NaN at x = \[-.*u = \[",
        ),
        (
            plant_of(g=lambda x, u: math.log(x[0]), discount_rate=1),
            {},
            bridge.ModelError,
            r"cost raised ValueError.* at x = \[",
        ),
        (
            plant_of(f=lambda x, u: [x[0], u[0]]),
            {},
            bridge.ModelError,
            "must return a single number, but returned 2 at x",
        ),
        (plant_of(g=lambda x, u: None), {}, bridge.ModelError, "returned None"),
        (plant_of(g=lambda x, u: 1 + x[0] ** 2), {}, bridge.NoSolutionError, "unbounded.*costs 1"),
        (plant_of(noise=0.1), {}, bridge.NoSolutionError, "With noise"),
        (plant_of(goal=lambda x: x[0] > 50), {}, bridge.NoSolutionError, "reach the goal"),
        (
            plant_of(f=lambda x, u: [2 + u[0]], discount_rate=1, state_bounds=(-1, 1)),
            {},
            bridge.NoSolutionError,
            "within the bounds",
        ),
        (plant_of(), {"grid": None}, bridge.ModelError, "grid=bridge.Grid"),
        (plant_of(), {"grid": Grid([-1], [1], 10**11)}, bridge.ModelError, "100,000,000,000 nodes.*GB"),
        (plant_of(), {"inputs": [0.5, 1]}, bridge.ModelError, "inputs"),
        (plant_of(dt=1), {"method": "upwind"}, bridge.ModelError, "for continuous time"),
        (ControlProblem.from_lq(MASS), {}, bridge.ModelError, "2 states, but was given 1"),
    ],
)
def test_bad_problems(plant, options, error, message):
    with pytest.raises(error, match=message):
        bridge.solve(plant, **{"grid": Grid([-1], [1], 21)} | options)


@pytest.mark.parametrize(
    "arguments",
    [
        ([0], [0], 5),
        ([0, 0], [1], 5),
        ([0], [1], 1),
        ([0], [1], 2.5),
        ([0], [1], 5, [1]),
        ([0], [np.inf], 5),
        ([0], [1], 5, [True]),
    ],
)
def test_bad_grids(arguments):
    with pytest.raises(bridge.ModelError):
        Grid(*arguments)
