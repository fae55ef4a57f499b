"""LQR and linear MPC beside their peers.

python benchmarks/linear.py [lqr] [mpc] [long]
"""

import sys
import warnings
from time import perf_counter

import control
import cvxpy as cp
import daqp
import numpy as np
import quantecon
from scipy import linalg
from timing import Entrant, measure

import bridge

MOVES = 40


def random_plant(n):
    rng, m = np.random.default_rng(n), max(1, n // 4)
    return rng.normal(size=(n, n)) / n**0.5, rng.normal(size=(n, m)), np.eye(n), np.eye(m)


def lqr():
    """From matrices to the gain and the poles."""

    def ours(A, B, Q, R, dt):
        solution = bridge.solve(bridge.LQ(A, B, Q, R, dt=dt))
        return solution.K, solution.poles

    def slycot(A, B, Q, R, dt):
        return (control.dlqr if dt else control.lqr)(A, B, Q, R, method="slycot")[::2]

    def scipy(A, B, Q, R, dt):
        P = (linalg.solve_discrete_are if dt else linalg.solve_continuous_are)(A, B, Q, R)
        K = linalg.solve(R + B.T @ P @ B, B.T @ P @ A) if dt else linalg.solve(R, B.T @ P)
        return K, linalg.eigvals(A - B @ K)

    def quant_econ(A, B, Q, R, _):
        K = quantecon.LQ(R, Q, A, B).stationary_values()[1]
        return K, np.linalg.eigvals(A - B @ K)

    def seconds(function, problem):
        repeats = max(1, 4000 // len(problem[0]) ** 2)
        entrant = Entrant("", lambda given: given, lambda given: [function(*given) for _ in range(repeats)][-1][0])
        timing = measure(entrant, problem, problem, 120)
        return timing.solve / repeats, timing.value

    print("| states | time | bridge, ms | slycot | SciPy | QuantEcon | gap |\n|--:|---|--:|--:|--:|--:|--:|")
    for dt in (0, 1):
        ours(*random_plant(4), dt)
    for n in (4, 12, 50, 200, 500):
        for dt in (0, 1):
            problem = *random_plant(n), dt
            mine, K = seconds(ours, problem)
            peers = [seconds(peer, problem) for peer in (slycot, scipy, quant_econ)[: 2 + dt]]
            ratios = [f"{theirs / mine:.1f}" for theirs, _ in peers] + [""] * (1 - dt)
            gap = max(abs(K - other).max() for _, other in peers) / abs(K).max()
            print(
                f"| {n} | {'discrete' if dt else 'continuous'} | {mine * 1e3:.3g} | {' | '.join(ratios)} | {gap:.0e} |",
                flush=True,
            )


def masses(count):
    """A chain of masses on springs, with a force between each pair, sampled at 0.5."""
    springs = np.eye(count, k=1) + np.eye(count, k=-1) - 2 * np.eye(count)
    A = np.block([[0 * springs, np.eye(count)], [springs, 0 * springs]])
    B = np.vstack(
        [np.zeros((count, count // 2)), np.kron(np.eye(count // 2), [[1], [-1]]) + 0.3 * np.eye(count, count // 2)]
    )
    plant = control.c2d(control.ss(A, B, np.eye(2 * count), 0), 0.5)
    return plant.A, plant.B, linalg.solve_discrete_are(plant.A, plant.B, np.eye(2 * count), np.eye(count // 2))


INPUT, STATE = 0.5, 4.0  # the bounds; both weights are the identity


def by_bridge(A, B, _, steps):
    bounds = {"input_bounds": (-INPUT, INPUT), "state_bounds": (-STATE, STATE)}
    return bridge.MPC(bridge.ControlProblem((A, B), tuple(map(np.eye, B.shape)), dt=1, **bounds), steps)


def by_bare_daqp(A, B, P, steps):
    n, m = B.shape
    powers = [np.linalg.matrix_power(A, k) for k in range(steps + 1)]
    free = np.vstack(powers[1:])
    forced = np.block([[powers[i - j] @ B if j <= i else 0 * B for j in range(steps)] for i in range(steps)])
    weight = linalg.block_diag(np.eye(n * (steps - 1)), P)
    slope, shift = forced.T @ weight @ free, np.vstack([np.zeros((steps * m, n)), free])
    bound, model = np.repeat([INPUT, STATE], [steps * m, steps * n]), daqp.Model()
    model.setup(forced.T @ weight @ forced + np.eye(steps * m), np.zeros(steps * m), forced, bound, -bound)

    def move(x):
        level = shift @ x
        model.update(f=slope @ x, bupper=bound - level, blower=-bound - level)
        return model.solve()[0][:m]

    return move


def by_cvxpy(A, B, P, steps):
    start, x, u = cp.Parameter(len(A)), cp.Variable((steps + 1, len(A))), cp.Variable((steps, B.shape[1]))
    rules = [x[0] == start, x[1:] == x[:-1] @ A.T + u @ B.T, u <= INPUT, u >= -INPUT, x[1:] <= STATE, x[1:] >= -STATE]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x[:-1]) + cp.sum_squares(u) + cp.quad_form(x[-1], P)), rules)

    def move(state):
        start.value = state
        problem.solve(cp.OSQP, warm_start=True, canon_backend="SCIPY")
        return u.value[0]

    return move


def by_do_mpc(A, B, P, steps):
    import do_mpc

    model = do_mpc.model.Model("discrete")
    x, u = model.set_variable("_x", "x", (len(A), 1)), model.set_variable("_u", "u", (B.shape[1], 1))
    model.set_rhs("x", A @ x + B @ u)
    model.setup()
    mpc = do_mpc.controller.MPC(model)
    mpc.settings.n_horizon, mpc.settings.t_step, mpc.settings.use_terminal_bounds = steps, 1, True
    mpc.settings.supress_ipopt_output()
    mpc.set_objective(lterm=x.T @ x + u.T @ u, mterm=x.T @ P @ x)
    mpc.set_rterm(u=0)
    for side, sign in (("lower", -1), ("upper", 1)):
        mpc.bounds[side, "_u", "u"], mpc.bounds[side, "_x", "x"] = sign * INPUT, sign * STATE
    mpc.setup()
    mpc.set_initial_guess()
    return lambda state: mpc.make_step(state).ravel()


def by_control_optimal(A, B, P, steps):
    from control import optimal

    n, m = B.shape
    plant = control.ss(A, B, np.eye(n), 0, dt=1)
    bounds = [optimal.input_range_constraint(plant, [-INPUT] * m, [INPUT] * m)]
    bounds.append(optimal.state_range_constraint(plant, [-STATE] * n, [STATE] * n))
    running, last = optimal.quadratic_cost(plant, np.eye(n), np.eye(m)), optimal.quadratic_cost(plant, P, 0)
    problem = optimal.OptimalControlProblem(plant, np.arange(steps + 1), running, bounds, terminal_cost=last)
    return lambda state: problem.compute_trajectory(state, print_summary=False).inputs.reshape(m, -1)[:, 0]


def constrained_states(A, B, P, steps):
    """The states of a closed loop, which is kicked again before it leaves its constraints behind."""
    mpc, rng, states = by_bridge(A, B, P, steps), np.random.default_rng(0), []
    while len(states) < MOVES:
        x = rng.uniform(-2, 2, len(A))
        try:
            while (plan := mpc.plan(x)).method != "riccati":
                states.append(x)
                x = plan.states[1]
        except bridge.NoSolutionError:
            continue
    return states[:MOVES]


def per_move(controller, states, budget=1.5):
    """The mean time of the fastest pass, and the moves. A slow controller makes only some of them."""
    controller(states[-1])
    times, began = [], perf_counter()
    while perf_counter() - began < budget:
        moves, started = [], perf_counter()
        for x in states:
            moves.append(controller(x))
            if perf_counter() - started > 10:
                break
        times.append((perf_counter() - started) / len(moves))
    return min(times), np.array(moves)


def mpc():
    peers = by_bare_daqp, by_cvxpy, by_do_mpc, by_control_optimal
    print("| states, horizon | bridge, µs | bare DAQP | cvxpy | do-mpc | control.optimal |\n|---|--:|--:|--:|--:|--:|")
    for count, steps in ((2, 10), (6, 30)):
        problem = *masses(count), steps
        states = constrained_states(*problem)
        mine, moves = per_move(by_bridge(*problem), states)
        cells = []
        for peer in peers[: 3 if "quick" in sys.argv else 4]:
            theirs, others = per_move(peer(*problem), states)
            cells.append(
                f"{theirs / mine:,.{2 if theirs < 10 * mine else 0}f} ({abs(others - moves[: len(others)]).max():.0e})"
            )
        print(f"| {2 * count}, {steps} | {mine * 1e6:.1f} | {' | '.join(cells)} |", flush=True)


def long():
    """A double integrator that rides its speed limit for most of the horizon."""
    print("| horizon | set-up, ms | move, ms |\n|--:|--:|--:|")
    plant = bridge.ControlProblem.from_lq(bridge.models.double_integrator(), (-1, 1), ([None, -1], [None, 1]))
    bridge.MPC(plant, 200)([15, 0])
    for steps in (300, 3000, 30_000):
        started = perf_counter()
        controller = bridge.MPC(plant, steps)
        setup = perf_counter() - started
        print(
            f"| {steps:,} | {setup * 1e3:,.0f} | {per_move(controller, [[0.08 * steps, 0]])[0] * 1e3:,.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"lqr": lqr, "mpc": mpc, "long": long}
    for name in [name for name in parts if name in sys.argv] or parts:
        parts[name]()
