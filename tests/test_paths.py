"""Linearisation, iLQR, DDP and nonlinear MPC."""

import math
import pickle
import tracemalloc

import control
import numpy as np
import pytest
from oracles import random_problem
from scipy import optimize

import bridge
from bridge import LQ, MPC, ControlProblem, Grid, models

METHODS = ["ilqr", "ddp"]


def rod(x, u):
    return [x[1], np.sin(x[0]) - 0.1 * x[1] + u[0]]


def euler_rod(x, u):
    return [x[0] + 0.2 * x[1], x[1] + 0.2 * (np.sin(x[0]) + np.tanh(u[0]) + 0.3 * u[1] * np.cos(x[0]))]


@pytest.mark.parametrize("unit", [1, 1e-6, 1e5])
def test_linearize_in_any_unit(unit):
    def f(x, u):
        return [x[1], unit * (math.sin(x[0] / unit) + u[0])]

    plant = ControlProblem(
        f, lambda x, u: 2 * (1 + math.cos(x[0] / unit)) + u[0] ** 2 + u[0] * x[1] / unit + (x[1] / unit) ** 2, dt=0
    )
    lq = bridge.linearize(plant, [np.pi * unit, 0], [0])
    np.testing.assert_allclose(lq.stage.dynamics, [[0, 1, 0], [-1, 0, unit]], rtol=1e-9)
    sizes = np.array([unit, unit, 1])
    np.testing.assert_allclose(lq.stage.cost * np.outer(sizes, sizes), [[1, 0, 0], [0, 1, 0.5], [0, 0.5, 1]], atol=1e-7)
    assert not lq.is_affine
    with pytest.raises(bridge.ModelError, match="not an equilibrium"):
        bridge.linearize(plant, [unit, 0], [0])


def test_linearize_keeps_the_optimal_slope_where_the_cost_has_one():
    plant = ControlProblem(lambda x, u: [x[0] ** 0.3 - u[0]], lambda x, u: -np.log(u[0]), dt=1, discount=0.95)
    capital = 0.285 ** (1 / 0.7)
    solution = bridge.solve(bridge.linearize(plant, capital, 0.715 * capital**0.3))
    assert solution.poles[0] == pytest.approx(0.3, rel=1e-6)
    assert solution.value_at(0) == pytest.approx(16.7164711770 - 0.4195804196 * np.log(capital))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dt", [0, 1])
def test_a_linear_plant_gives_the_backward_recursion(method, dt):
    A, B, Q, R, N = random_problem(1)
    discount = {"discount": 0.9} if dt else {"discount_rate": 0.2}
    lq, x = LQ(A, B, Q, R, N, dt=dt, horizon=6, terminal=np.eye(len(A)), **discount), np.ones(len(A))
    truth, path = (
        bridge.solve(lq if dt else bridge.sample(lq, 0.2)),
        bridge.solve(ControlProblem.from_lq(lq), method, start=x, step=dt or 0.2),
    )
    assert (path.converged, path.is_local, path.cost) == (True, True, pytest.approx(truth.value_at(x), rel=1e-4))
    np.testing.assert_allclose(path.gains, truth.K, atol=2e-3)
    np.testing.assert_allclose(path.costates, 2 * np.einsum("tij,tj->ti", truth.P, path.states), atol=2e-3 * path.cost)


@pytest.mark.parametrize("seed", range(4))
def test_every_optimiser_against_scipy(seed):
    rng, steps = np.random.default_rng(seed), 12
    start, limit, weights = rng.uniform(-0.6, 0.6, 2), 0.3, (np.eye(2), np.diag([0.1, 0.3]))
    plant = ControlProblem(
        euler_rod, weights, dt=0.2, input_bounds=(-1, 1), state_bounds=([None, -limit], [None, limit]), discount=0.98
    )
    start[1] /= 3

    def states_of(inputs):
        states = [start]
        for u in inputs.reshape(steps, 2):
            states.append(np.array(euler_rod(states[-1], u)))
        return np.array(states)

    def cost_of(inputs):
        costs = (states_of(inputs) ** 2).sum(axis=1) * ([1] * steps + [9]) + np.append(
            inputs.reshape(steps, 2) ** 2 @ [0.1, 0.3], 0
        )
        return 0.98 ** np.arange(steps + 1) @ costs

    bound = optimize.NonlinearConstraint(lambda inputs: states_of(inputs)[1:, 1], -limit, limit)
    truth = optimize.minimize(
        cost_of,
        np.zeros(2 * steps),
        method="SLSQP",
        bounds=[(-1, 1)] * 2 * steps,
        constraints=bound,
        tol=1e-13,
        options={"maxiter": 500},
    )
    paths = [bridge.solve(plant, method, start=start, horizon=steps, terminal=9 * np.eye(2)) for method in METHODS]
    for path in (*paths, MPC(plant, steps, terminal=9 * np.eye(2)).plan(start)):
        assert (path.converged, path.is_local, path.cost) == (True, True, pytest.approx(truth.fun, rel=1e-5))
        np.testing.assert_allclose(path.inputs.ravel(), truth.x, atol=2e-3)
        assert abs(path.states[1:, 1]).max() <= limit + 1e-6


def test_costates_are_the_gradient_of_the_grid_value():
    plant = ControlProblem(rod, (np.eye(2), 0.5), dt=0, input_bounds=(-1.5, 1.5))
    grid, path = (
        bridge.solve(plant, grid=Grid([-2, -2], [2, 2], 121)),
        bridge.solve(plant, start=[1, 0.2], horizon=150, step=0.04),
    )
    assert (path.method, abs(path.inputs).max()) == ("ilqr", 1.5)
    assert path.cost == pytest.approx(grid.value_at([1, 0.2]), rel=1e-3)
    np.testing.assert_allclose(path.costates, grid.gradient_at(path.states), atol=5e-3 * abs(path.costates).max())
    assert bridge.simulate(plant, path, [1, 0.2], 150).cost == pytest.approx(path.cost, rel=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_the_cart_pole_swings_up_and_balances(method):
    plant = models.cart_pole()
    path = bridge.solve(plant, method, start=[0, 0, np.pi, 0], horizon=80, step=0.05, terminal=100 * np.eye(4))
    top = bridge.simulate(plant, path, [0, 0, np.pi, 0], 80).states[-1]
    regulator = bridge.solve(bridge.linearize(plant, np.zeros(4)))
    assert abs(bridge.simulate(plant, regulator, top, 300, step=0.03).states[-1]).max() < 1e-3


def test_a_path_that_did_not_converge_says_so():
    with pytest.raises(bridge.ConvergenceError) as caught:
        bridge.solve(models.cart_pole(), start=[0, 0, np.pi, 0], horizon=80, step=0.05, max_iter=2)
    assert not caught.value.best.converged
    assert "unconverged" in repr(caught.value.best)


@pytest.mark.parametrize("soft", [False, 3.0])
def test_nonlinear_mpc_on_a_linear_plant_is_linear_mpc(soft):
    bounds = {"dt": 1, "input_bounds": (-1, 1), "state_bounds": ([-5, -1.5], [5, 1.5])}
    linear = ControlProblem(([[1, 1], [0, 1]], [0.5, 1]), (np.eye(2), 1), **bounds)
    plant = ControlProblem(lambda x, u: [x[0] + x[1] + u[0] / 2, x[1] + u[0]], lambda x, u: x @ x + u @ u, **bounds)
    options = {"rate_bounds": (-0.8, 0.8), "constraints": ([0.2, 1], 1.2), "soft": soft}
    for start in ([1, 0], [-5, 1], [3, 1]):
        plan, truth = (MPC(each, 7, **options).plan(start, previous=0) for each in (plant, linear))
        np.testing.assert_allclose(plan.inputs, truth.inputs, atol=1e-4)
        assert plan.cost == pytest.approx(truth.cost, rel=1e-5)
    with pytest.raises(bridge.NoSolutionError, match=r"bound on state 0: at step 1 the best passes it by 0\.5"):
        MPC(plant, 5)([4.5, 1.5])
    assert MPC(plant, 5, soft=True).plan([4.5, 1.5]).violation == pytest.approx(0.5, abs=1e-6)


def test_nonlinear_mpc_keeps_its_bounds_and_is_pure():
    plant = ControlProblem(rod, (np.eye(2), 0.1), dt=0, input_bounds=(-2, 2), state_bounds=([None, -0.4], [None, 0.4]))
    mpc = MPC(plant, 20, 0.1)
    first, run = mpc([1.5, 0]), bridge.simulate(plant, mpc, [1.5, 0], 120)
    assert run.states[:, 1].min() == pytest.approx(-0.4, abs=1e-5)
    assert abs(run.states[-1]).max() < 1e-3
    np.testing.assert_array_equal([mpc([1.5, 0]), pickle.loads(pickle.dumps(mpc))([1.5, 0])], [first, first])
    with pytest.raises(bridge.ModelError, match="nan"):
        mpc(np.array([np.nan, 0]))


def test_a_grid_as_terminal_cost_makes_a_short_plan_global():
    plant = models.pendulum()
    grid = bridge.solve(plant, grid=Grid([-np.pi, -8], [np.pi, 8], 101, periodic=[0]))
    run = bridge.simulate(plant, MPC(plant, 5, terminal=grid), [3.0, 0], 150)
    assert run.cost <= 1.01 * bridge.simulate(plant, grid, [3.0, 0], 150).cost
    assert np.cos(run.states[-1, 0]) > 0.9999


def test_a_grid_controller_closes_a_python_control_loop():
    system = control.nlsys(
        lambda t, x, u, _: rod(x, u), None, states=["angle", "rate"], inputs="torque", outputs=["angle", "rate"]
    )
    solution = bridge.solve(
        ControlProblem(system, (np.eye(2), 1), input_bounds=(-2, 2)), grid=Grid([-2, -2], [2, 2], 41)
    )
    loop = control.interconnect([system, bridge.to_control(solution)], inputs=[], outputs="angle")
    assert abs(control.input_output_response(loop, np.linspace(0, 10, 11), 0, [1, 0]).states[:, -1]).max() < 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": None}, "needs start="),
        ({"horizon": None}, "needs horizon="),
        ({"step": None}, "also step="),
        ({"guess": np.zeros(3)}, "guess has 3 inputs"),
        ({"start": [-1, 0]}, r"dynamics returned NaN at x = \[-1"),
    ],
)
def test_bad_input(options, message):
    plant = ControlProblem(lambda x, u: [x[1], np.sqrt(x[0]) + u[0]], (np.eye(2), 1), dt=0)
    with pytest.raises(bridge.ModelError, match=message):
        bridge.solve(plant, "ilqr", **{"start": [1, 0], "horizon": 5, "step": 0.1, "terminal": np.eye(2)} | options)


def test_a_plant_of_many_states_is_linearised_in_little_memory():
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(70, 70)), rng.normal(size=(70, 5))
    plant = bridge.ControlProblem(
        lambda x, u: A @ np.sin(x) + B @ u, lambda x, u: (x**2).sum(axis=0) + (u**2).sum(axis=0), dt=0, n_inputs=5
    )
    tracemalloc.start()
    lq = bridge.linearize(plant, np.zeros(70))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(lq.A, A, atol=1e-9)
    np.testing.assert_allclose(lq.Q, np.eye(70), atol=1e-7)
    assert peak < 4e8
