"""Rollouts, and loops closed in python-control."""

import math

import control
import numpy as np
import pytest

import bridge
from bridge import LQ, MDP, MPC, ControlProblem, models

MASS = control.ss([[0, 1], [0, 0]], [[0], [1]], np.eye(2), 0, states=["p", "v"], inputs="force", outputs=["pos", "vel"])


def mean_within(samples, truth):
    return abs(np.mean(samples) - truth) < 4 * np.std(samples) / len(samples) ** 0.5


def test_the_mean_return_on_an_mdp_is_its_value():
    two = models.two_states()
    mdp = MDP(two.P, two.reward, discount=0.9, horizon=6, terminal=[10, -5], initial=[0.2, 0.8], states="ab")
    for policy in (bridge.solve(mdp).policy, [[0.5, 0.5], [0.1, 0.9]]):
        runs = [bridge.simulate(mdp, policy, seed=seed) for seed in range(600)]
        assert mean_within([run.cost for run in runs], mdp.initial @ bridge.evaluate(mdp, policy).value[0])
    assert (runs[0].states.shape, runs[0].inputs.shape, runs[0].ended) == ((7,), (6,), True)
    assert bridge.simulate(mdp, lambda state, t: t % 2, "b").inputs.tolist() == [0, 1] * 3


def test_a_run_stops_at_a_goal_and_refuses_a_forbidden_action():
    rows = [("a", "go", "b", 1, 2), ("a", "stay", "a", 1, 1), ("b", "go", "c", 1, 3)]
    mdp = MDP.from_transitions(rows, payoff="cost", discount=1, goal=["c"])
    run = bridge.simulate(mdp, bridge.solve(mdp), "a")
    assert (run.states.tolist(), run.cost, run.ended) == ([0, 1, 2], 5, True)
    with pytest.raises(bridge.ModelError, match="index 1 in state 'b'"):
        bridge.simulate(mdp, lambda state: 1, "b")


@pytest.mark.parametrize("dt", [0, 1])
def test_noisy_runs_cost_what_the_solution_says(dt):
    lq = LQ(0.9, 1, 1, 1, dt=dt, noise=0.5)
    for controller in (bridge.solve(lq), bridge.lqg(lq, 1, 0.3)):
        run = bridge.simulate(lq, controller, 0, 12_000, step=dt or 0.02)
        assert mean_within(run.costs.reshape(20, -1).mean(axis=1) / run.times[1], controller.average_cost)


def test_a_seed_gives_every_controller_the_same_noise():
    lq = LQ(0, 1, 1, 1, dt=1, noise=1)
    plain, filtered = (bridge.simulate(lq, each, 0, 5, seed=3) for each in (0.0, bridge.lqg(lq, 1, 1)))
    np.testing.assert_array_equal(plain.states, filtered.states)


def test_the_default_step_resolves_the_loop_in_any_unit_of_time():
    for speed in (1e-3, 1e4):
        lq = LQ(speed * MASS.A, speed * MASS.B, np.eye(2), 1, dt=0)
        solution = bridge.solve(lq)
        for controller in (solution, solution.K, lambda x, K=solution.K: -K @ x):
            assert bridge.simulate(lq, controller, [1, 0]).cost == pytest.approx(solution.value_at([1, 0]), rel=2e-3)


def test_a_nonlinear_plant_against_its_closed_form():
    plant = ControlProblem(lambda x, u: [x[0] ** 3 + u[0]], lambda x, u: x[0] ** 2 + u[0] ** 2, dt=0)
    run = bridge.simulate(plant, lambda x: -(x**3) - x * math.sqrt(1 + x[0] ** 4), [1], 1000, step=0.01)
    assert run.cost == pytest.approx(1.6477935747, rel=2e-4)
    assert bridge.simulate(plant, lambda x: 0, [1], step=0.1).cost == np.inf


def test_functions_matrices_and_systems_move_alike():
    options = {
        "input_bounds": (-0.3, 0.3),
        "state_bounds": (-0.9, None),
        "discount_rate": 0.2,
        "horizon": 3,
        "terminal": np.eye(2),
    }
    plants = [
        ControlProblem(MASS, (np.eye(2), 1), **options),
        ControlProblem(lambda x, u: [x[1], u], lambda x, u: x @ x + u @ u, dt=0, **options),
        ControlProblem(
            control.nlsys(lambda t, x, u, p: [x[1], p["k"] * u[0]], None, states=2, inputs=1, params={"k": 1}),
            (np.eye(2), 1),
            **options,
        ),
    ]
    first, *others = (bridge.simulate(plant, [[1, 1]], [0, -1], step=0.1) for plant in plants)
    assert (abs(first.inputs).max(), len(first.costs), first.ended) == (0.3, 30, True)
    assert first.violation == pytest.approx(-0.9 - first.states.min())
    for run in others:
        np.testing.assert_allclose(run.states, first.states, atol=1e-8)
        assert run.cost == pytest.approx(first.cost, rel=1e-8)


def test_a_controller_with_memory_is_reset():
    class Integral:
        def reset(self):
            self.total = 0

        def __call__(self, x):
            self.total += x[0]
            return -0.1 * self.total

    lq, controller = LQ(0.5, 1, 1, 1, dt=1, offset=1), Integral()
    first, second = (bridge.simulate(lq, controller, 1) for _ in range(2))
    assert first.cost == second.cost
    assert first.inputs[-1] == pytest.approx(-1)
    np.testing.assert_allclose(
        bridge.simulate(lq, control.tf([-0.1, 0], [1, -1], 1), 1).states, first.states, atol=1e-12
    )


def closed_loop(plant, controller, times, start):
    loop = control.interconnect([plant, bridge.to_control(controller)], inputs=[], outputs=plant.output_labels)
    start = np.pad(start, (0, loop.nstates - len(start)))
    return (
        control.input_output_response(loop, times, 0, start, solve_ivp_kwargs={"rtol": 1e-9, "atol": 1e-9}).states[:2].T
    )


@pytest.mark.parametrize("C", [np.eye(2), [[0, 2], [1, 1]]])
def test_controllers_close_the_loop_by_name(C):
    plant = control.c2d(control.ss(MASS.A, MASS.B, C, 0, inputs="force", outputs=["first", "second"]), 0.25)
    lq = LQ.from_system(plant, np.eye(2), 1)
    bounded = ControlProblem(plant, (np.eye(2), 1), input_bounds=(-0.5, 0.5))
    away = ControlProblem(plant, (np.eye(2), 1), input_bounds=(-0.5, 0.5), state_bounds=([1, None], None))
    for problem, controller in [
        (lq, bridge.solve(lq)),
        (lq, bridge.solve(lq.replace(horizon=20, reference=np.linspace([0, 0], [1, 0], 21)))),
        (bounded, MPC(bounded, 10)),
        (bounded, MPC(bounded, 10, rate_bounds=(-0.1, 0.1), reference=[[0, 0]] * 12 + [[1, 0]])),
        (away, MPC(away, 10)),
    ]:
        run = bridge.simulate(problem, controller, [2.0, 0], 20)
        np.testing.assert_allclose(closed_loop(plant, controller, run.times, [2.0, 0]), run.states, atol=1e-9)
        system = bridge.to_control(controller)
        assert (system.dt, system.input_labels, system.output_labels) == (0.25, ["first", "second"], ["force"])
        np.testing.assert_allclose(bridge.simulate(problem, system, [2.0, 0], 20).states, run.states, atol=1e-9)


def test_continuous_loops_have_the_designed_poles():
    solution = bridge.solve(LQ.from_system(MASS, np.eye(2), 1))
    loop = control.interconnect([MASS, bridge.to_control(solution.controller)], inputs="force", outputs="pos")
    np.testing.assert_allclose(np.sort(loop.poles()), solution.poles)
    sensed = control.ss(MASS.A, MASS.B, [1, 0], 0.5, inputs="force", outputs="pos")
    lqg = bridge.lqg(LQ.from_system(sensed, np.eye(2), 1, noise=np.eye(2)), measurement_noise=0.1)
    loop = control.interconnect([sensed, bridge.to_control(lqg)], inputs="force", outputs="pos")
    np.testing.assert_allclose(np.poly(loop.poles()), np.poly([*solution.poles, *lqg.filter.poles]))
    with pytest.warns(UserWarning, match="do not give its state"):
        assert bridge.to_control(lqg.solution).input_labels == sensed.state_labels


def test_the_time_base_is_kept_and_never_guessed():
    system = control.ss(MASS.A, MASS.B, np.eye(2), 0, dt=True)
    assert bridge.to_control(bridge.solve(LQ.from_system(system, np.eye(2), 1))).dt is True
    for make, message in [
        (lambda: LQ.from_system(control.ss(MASS.A, MASS.B, np.eye(2), 0, dt=None), np.eye(2), 1), "dt=None"),
        (lambda: LQ.from_system(MASS, np.eye(2), 1, dt=0.1), "the system's is 0"),
        (lambda: LQ.from_system(control.tf(1, [1, 1]), 1, 1), "control.ss"),
        (lambda: bridge.simulate(LQ(1, 1, 1, 1, dt=1), bridge.solve(LQ(1, 1, 1, 1, dt=2)), 1), "must agree"),
    ]:
        with pytest.raises(bridge.ModelError, match=message):
            make()


def test_a_system_is_fed_by_name():
    A, B = [[1, 1], [0, 1]], [[0.5], [1]]
    lq = LQ.from_system(
        control.ss(A, B, [[0, 1], [1, 0], [1, 1]], [[0], [0], [1]], 1), np.eye(2), 1, noise=1e-12 * np.eye(2)
    )
    solution = bridge.solve(lq)
    swapped = control.ss([], [], [], -solution.K[:, ::-1], 1, inputs=["x[1]", "y[1]"])
    for system in (bridge.to_control(solution), swapped):
        assert bridge.simulate(lq, system, [1, 0]).cost == pytest.approx(solution.value_at([1, 0]), rel=1e-4)
    lqg = bridge.lqg(lq, [1, 1], 1e-12)
    assert (lqg.filter.D.item(), bridge.to_control(lqg).input_labels) == (1, ["y[2]"])
    own, wired = (bridge.simulate(lq, each, [1, 0], 30).cost for each in (lqg, bridge.to_control(lqg)))
    assert own == pytest.approx(wired, rel=1e-4)


def test_a_wrapper_is_not_bypassed():
    class Clipped:
        controller, step = bridge.solve(models.double_integrator()).controller, 20

        def __call__(self, x):
            return np.clip(self.controller(x), -0.1, 0.1)

    assert bridge.simulate(models.double_integrator(), Clipped(), [5, 0]).inputs[0] == -0.1


def test_continuous_horizons_by_default():
    lq = LQ(MASS.A, MASS.B, np.eye(2), 1e-2, dt=0, horizon=30)
    solution = bridge.solve(lq)
    assert bridge.simulate(lq, solution.K[0], [1, 1]).cost == pytest.approx(solution.value_at([1, 1]), rel=2e-3)
    lq, gains = lq.replace(horizon=2), [[[1, 1]], [[2, 2]], [[0, 0]], [[0, 3]]]
    cost = bridge.simulate(lq, gains, [1, 0], step=0.002).cost
    assert cost == pytest.approx(bridge.evaluate(lq, gains).value_at([1, 0]), rel=2e-3)
