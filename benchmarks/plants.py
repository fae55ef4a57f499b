"""Grid solves and nonlinear MPC beside their peers.

python benchmarks/plants.py [pendulum] [time] [mpc] [cart]
"""

import resource
import sys
import warnings
from time import perf_counter

import numpy as np
from linear import per_move

import bridge

RADIUS, BOX, LONGEST = 0.1, 3.0, 4.5  # of the minimum-time problem


def timed(function, repeats=3):
    """The best time after a first call, which compiles, and the result."""
    result, times = function(), []
    for _ in range(repeats):
        started = perf_counter()
        function()
        times.append(perf_counter() - started)
    return min(times), result


def pendulum():
    grid = bridge.Grid([-np.pi, -8], [np.pi, 8], [256, 257], periodic=[0])
    seconds, solution = timed(lambda: bridge.solve(bridge.models.pendulum(), grid=grid))
    states = list(np.random.default_rng(0).uniform(-3, 3, (200, 2)))
    print(f"pendulum: {seconds:.2f} s, and {per_move(solution.controller, states)[0] * 1e6:.0f} µs for a move")


def cart():
    plant, start = bridge.models.cart_pole(), [0, 0, np.pi, 0]
    for points in (9, 41):
        started = perf_counter()
        solution = bridge.solve(plant, grid=bridge.Grid([-2.4, -5, -np.pi, -10], [2.4, 5, np.pi, 10], points, [2]))
    seconds, memory = perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"cart-pole, 41^4: {seconds:.0f} s, {memory:.1f} GB, {bridge.simulate(plant, solution, start, 300)}")


def least_time(points):
    """The first time at which no line parts the reachable set from the goal."""
    angle, times = np.linspace(0, 2 * np.pi, 1441)[:, None], np.linspace(0, LONGEST, 1801)
    a, b = np.cos(angle), np.sin(angle)
    push = np.cumsum(abs(a * (times - times[1] / 2) + b) * (times > 0), axis=1) * times[1]
    gaps = [(a * (x + v * times) + b * v - push).max(axis=0) - RADIUS for x, v in points]
    crossings = [(gap, int((gap <= 0).argmax())) for gap in gaps]
    return np.array([times[k] + times[1] * gap[k] / (gap[k - 1] - gap[k]) for gap, k in crossings])


def by_bridge(size):
    def near(x):
        return x[0] ** 2 + x[1] ** 2 <= RADIUS**2

    plant = bridge.ControlProblem(lambda x, u: [x[1], u[0]], lambda x, u: 1, dt=0, input_bounds=([-1], [1]), goal=near)
    return timed(lambda: bridge.solve(plant, grid=bridge.Grid([-BOX] * 2, [BOX] * 2, size)).value_at)


def by_level_sets(size, accuracy):
    """The time is when the backward reachable tube first covers a node."""
    import hj_reachability as hj
    import jax.numpy as jnp
    from scipy.interpolate import RegularGridInterpolator

    class Mass(hj.ControlAndDisturbanceAffineDynamics):
        def open_loop_dynamics(self, state, time):
            return jnp.array([state[1], 0.0])

        def control_jacobian(self, state, time):
            return jnp.array([[0.0], [1.0]])

        def disturbance_jacobian(self, state, time):
            return jnp.zeros((2, 1))

    mass = Mass("min", "max", hj.sets.Box(-jnp.ones(1), jnp.ones(1)), hj.sets.Box(jnp.zeros(1), jnp.zeros(1)))
    grid = hj.Grid.from_lattice_parameters_and_boundary_conditions(
        hj.sets.Box(-BOX * np.ones(2), BOX * np.ones(2)), (size, size)
    )
    settings = hj.SolverSettings.with_accuracy(accuracy, hamiltonian_postprocessor=hj.solver.backwards_reachable_tube)
    times, start = np.linspace(0, LONGEST, 46), jnp.linalg.norm(grid.states, axis=-1) - RADIUS
    seconds, levels = timed(lambda: np.asarray(hj.solve(settings, mass, grid, -times, start, progress_bar=False)), 1)
    index = np.where((levels <= 0).any(axis=0), (levels <= 0).argmax(axis=0), len(times) - 1)[None]
    after, before = (np.take_along_axis(levels, each, 0)[0] for each in (index, np.maximum(index - 1, 0)))
    arrival = times[index[0]] + times[1] * np.minimum(after, 0) / np.maximum(before - after, 1e-9) * (index[0] > 0)
    return seconds, RegularGridInterpolator([np.asarray(axis, float) for axis in grid.coordinate_vectors], arrival)


def minimum_time():
    points = np.random.default_rng(0).uniform(-1, 1, (150, 2))
    points = points[abs(points[:, 0] + points[:, 1] * abs(points[:, 1]) / 2) > 0.25]
    truth = least_time(points)
    print("| solver | points | seconds | mean error | largest error |\n|---|--:|--:|--:|--:|")
    runs = [("bridge", size, by_bridge, ()) for size in (41, 81, 161, 321)]
    for accuracy in ("low", "medium", "very_high"):
        runs += [(f"hj_reachability, {accuracy}", size, by_level_sets, (accuracy,)) for size in (81, 161, 321)]
    for name, size, solver, options in runs:
        seconds, value = solver(size, *options)
        errors = abs(value(points) / truth - 1)
        print(f"| {name} | {size} | {seconds:.3f} | {errors.mean():.2%} | {errors.max():.2%} |", flush=True)


def by_do_mpc(plant, steps, step, P):
    """The plant's own functions, on symbols. Its sum of costs differs slightly from our integral."""
    import casadi
    import do_mpc

    model = do_mpc.model.Model("continuous")
    x, u = model.set_variable("_x", "x", (len(P), 1)), model.set_variable("_u", "u", (1, 1))
    model.set_rhs("x", casadi.vertcat(*plant.dynamics(x, u)))
    model.setup()
    mpc = do_mpc.controller.MPC(model)
    mpc.settings.n_horizon, mpc.settings.t_step = steps, step
    mpc.settings.supress_ipopt_output()
    mpc.set_objective(lterm=step * plant.cost(x, u), mterm=x.T @ P @ x)
    mpc.set_rterm(u=0)
    mpc.bounds["lower", "_u", "u"], mpc.bounds["upper", "_u", "u"] = plant.input_bounds
    mpc.setup()
    mpc.set_initial_guess()
    return lambda state: mpc.make_step(state).ravel()


def nonlinear_mpc():
    def plant_of(dynamics):
        return bridge.ControlProblem(
            dynamics, lambda x, u: x[0] ** 2 + x[1] ** 2 + 0.1 * u[0] ** 2, dt=0, input_bounds=([-1], [1])
        )

    cases = [
        ("pendulum", plant_of(lambda x, u: [x[1], np.sin(x[0]) - 0.1 * x[1] + u[0]]), [0.9, 0], 20, 0.1),
        ("Van der Pol", plant_of(lambda x, u: [x[1], (1 - x[0] ** 2) * x[1] - x[0] + u[0]]), [1.5, 1], 40, 0.1),
        ("cart-pole", bridge.models.cart_pole(), [0, 0, 0.6, 0], 20, 0.05),
    ]
    print(
        "| plant, horizon | bridge, ms | do-mpc, ms | ratio | its closed-loop cost over ours |\n|---|--:|--:|--:|--:|"
    )
    for name, plant, start, steps, step in cases:
        P = bridge.solve(bridge.sample(bridge.linearize(plant, np.zeros(len(start))), step)).P
        ours, theirs = bridge.MPC(plant, steps, step), by_do_mpc(plant, steps, step, P)
        run, other = (bridge.simulate(plant, each, start, 60, step=step) for each in (ours, theirs))
        mine, peer = (per_move(each, list(run.states[:40]))[0] for each in (ours, theirs))
        print(
            f"| {name}, {steps} | {mine * 1e3:.2f} | {peer * 1e3:.2f} | {peer / mine:.1f} | "
            f"{other.cost / run.cost:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"pendulum": pendulum, "mpc": nonlinear_mpc, "cart": cart, "time": minimum_time}
    for name in [name for name in parts if name in sys.argv] or parts:
        parts[name]()
