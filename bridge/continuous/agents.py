"""Any controller of a plant as an agent for the core's rollout. An agent holds the memory of one run."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bridge.continuous.grid.controller import GridController
from bridge.continuous.mpc.controller import MPC
from bridge.continuous.paths.solver import PathController
from bridge.continuous.problem import ControlProblem
from bridge.continuous.worlds import integrate
from bridge.core.arrays import Floats
from bridge.core.errors import ModelError
from bridge.core.rollout import Agent, unwrapped, with_time
from bridge.linear.controllers import LinearController, read_law
from bridge.linear.estimation import LQGController
from bridge.linear.flow import Rates
from bridge.linear.lq import LQ
from bridge.linear.reading import read_matrix, read_vector
from bridge.linear.signals import is_system
from bridge.linear.stage import square_root


class Lottery(NamedTuple):
    """One of some controllers, drawn once at the start of each run. `simulate` draws it with its seed."""

    controllers: list[Any]
    chances: Floats


def as_controller(given: Any, lq: LQ | None, n: int, m: int) -> Any:
    """A solution stands for its controller, and a matrix K for ``u = -Kx``, about any references."""
    given = unwrapped(given, "controller")
    if callable(given) or isinstance(given, LQGController | Lottery):
        return given
    if lq is not None:
        return LinearController(lq, *read_law(lq, given))
    K = read_matrix(given, "The controller's gain K", m, n)
    return lambda x: -K @ x


def own_step(controller: Any) -> float | None:
    """The period at which a controller is meant to act, if it has one."""
    period = controller.dt if is_system(controller) else None
    if isinstance(controller, MPC | GridController | PathController):
        period = controller.step
    if isinstance(controller, LinearController | LQGController):
        period = controller.lq.dt
    return float(period) if isinstance(period, float | int) and period is not True and period else None


def as_agent(
    controller: Any, problem: ControlProblem | LQ, step: float | None, memory: Any, random: np.random.Generator
) -> Agent:
    """``step`` is None in discrete time. In continuous time, a controller's ``t`` is the time."""
    if isinstance(controller, LQGController):
        return _filtering(controller, step, memory, random)
    if is_system(controller):
        return _running_system(controller, problem, step, memory)
    if isinstance(controller, MPC) and controller.needs_previous:
        function = _remembering(controller, memory)
    elif memory is not None:
        raise ModelError(
            "memory= is for an LQG controller, a python-control system or a rate-limited MPC. Leave it out."
        )
    else:
        function = with_time(controller)
    own = controller.plant if isinstance(controller, MPC | GridController | PathController) else problem
    own = controller.lq if isinstance(controller, LinearController) else own
    period = 1 if own.dt else step or own_step(controller) or problem.dt
    return lambda x, index: function(x.copy(), index * period)


def _remembering(mpc: MPC, previous: Any) -> Any:
    previous = np.zeros(mpc.n_inputs) if previous is None else previous

    def move(x: Floats, t: float) -> Floats:
        nonlocal previous
        previous = mpc(x, t, previous=previous)
        return previous

    return move


def _filtering(lqg: LQGController, step: float | None, memory: Any, random: np.random.Generator) -> Agent:
    """A continuous filter is fed a held measurement, whose noise is the average over the step."""
    lq, kalman, n = lqg.lq, lqg.filter, lqg.lq.n_states
    estimate = lq.term("reference") if memory is None else read_vector(memory, "memory", n)
    spread, gathered = square_root(kalman.measurement_noise), None
    if not lq.dt:
        if step is None:
            raise ModelError("This LQG controller is in continuous time, but the plant is not. Design it on the plant.")
        motion = np.block([[lq.A - kalman.L @ kalman.C, np.eye(n)], [np.zeros((n, 2 * n))]])
        spread, gathered = spread / step**0.5, Rates(motion, 0 * motion, 0 * motion).over(step).A[:n, n:]

    def act(x: Floats, _: int) -> Floats:
        nonlocal estimate
        y = kalman.C @ read_vector(x, "x", n) + spread @ random.normal(size=len(spread))
        u = lqg.move(estimate, y)
        change = lqg.update(estimate, y + kalman.D @ u, u)
        estimate = change if gathered is None else estimate + gathered @ change
        return u

    return act


def _running_system(system: Any, problem: ControlProblem | LQ, step: float | None, memory: Any) -> Agent:
    import control

    system = control.ss(system) if isinstance(system, control.TransferFunction) else system
    size, observe = system.nstates or 0, _observer(system.input_labels, problem)
    own = np.zeros(size) if memory is None else read_vector(memory, "memory", size)
    if size and system.dt == 0 and step is None:
        raise ModelError("The controller is in continuous time, but the plant is not. Sample it with control.c2d.")

    def act(x: Floats, index: int) -> Floats:
        nonlocal own
        before, t = observe(x, None), index * (step or own_step(system) or 1)
        if len(before) != system.ninputs:
            raise ModelError(
                f"The controller has {system.ninputs} inputs, but the plant gives it {len(before)} signals."
            )
        y = observe(x, u := system.output(t, own, before))
        if (y != before).any() and (system.output(t, own, y) != u).any():
            raise ModelError(
                "The loop is algebraic: the plant's output and the controller's each depend on the other at once."
            )
        if size and step is not None and not system.dt:
            own = integrate(lambda time, state: system.dynamics(t + time, state, y), own, step)
        elif size:
            own = system.dynamics(t, own, y)
        return u

    return act


def _observer(names: list[str], problem: ControlProblem | LQ) -> Callable[[Floats, Floats | None], Floats]:
    """The plant's outputs or states that have these names. If they are not all known, the whole state."""
    signals = problem.signals
    if signals is None or not set(names) <= {*signals.outputs, *signals.states}:
        return lambda x, _: x
    chosen = [[*signals.outputs, *signals.states].index(name) for name in names]

    def observe(x: Floats, u: Floats | None) -> Floats:
        u = (
            np.zeros(len(signals.inputs))
            if u is None
            else read_vector(u, "The controller's input", len(signals.inputs))
        )
        if signals.C is None:
            return np.append(problem.dynamics.system.output(0, x, u), x)[chosen]  # type: ignore[union-attr]
        return np.append(signals.C @ x + (0 if signals.D is None else signals.D @ u), x)[chosen]

    return observe
