"""Controllers as python-control systems."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from bridge.continuous.grid.controller import GridController
from bridge.continuous.mpc.controller import MPC
from bridge.continuous.paths.solver import PathController
from bridge.core.arrays import Floats
from bridge.core.errors import ModelError, NoSolutionError
from bridge.core.quiet import quietly
from bridge.core.rollout import unwrapped
from bridge.linear.controllers import LinearController
from bridge.linear.estimation import LQGController
from bridge.linear.signals import Signals

Planner = MPC | GridController | PathController
Names = Sequence[str] | None


def to_control(controller: Any, *, inputs: Names = None, outputs: Names = None, name: str | None = None) -> Any:
    """A solution or a controller as a system with the plant's ``dt``, ready for ``control.interconnect``.

    Its inputs have the names of the plant's outputs, and its outputs those of the plant's inputs, so the loop closes by
    name. The minus sign of the feedback is inside. For a plant that was not a system, the names are ``y[i]`` and
    ``u[i]``. With ``inputs``, a state feedback takes the state itself under those names.
    """
    import control

    controller = unwrapped(controller, "controller")
    if not isinstance(controller, LinearController | LQGController | Planner):
        raise ModelError(
            f"to_control takes one of bridge's solutions or controllers of a plant, but was given {controller!r}. "
            "Wrap a function of your own in control.nlsys."
        )
    problem = controller.plant if isinstance(controller, Planner) else controller.lq
    n, m = controller.sizes if isinstance(controller, Planner) else controller.lq.B.shape[-2:]
    signals = problem.signals or Signals(_numbered("x", n), _numbered("u", m), _numbered("y", n), np.eye(n))
    if isinstance(controller, LQGController):
        seen, to_state = _measured(controller), None
    else:
        seen, to_state = (signals.states, np.eye(n)) if inputs is not None else _state_from_outputs(signals)
    options = {"inputs": _names(inputs, seen, "inputs"), "outputs": _names(outputs, signals.inputs, "outputs")}
    settings: dict[str, Any] = options | {
        "name": name,
        "dt": controller.step if isinstance(controller, MPC) else problem.dt,
    }
    if isinstance(controller, LQGController):
        return _compensator(controller, settings | {"states": [f"{state}_estimate" for state in signals.states]})
    assert to_state is not None
    if isinstance(controller, LinearController) and controller.K.ndim == 2 and not controller.feedforward.any():
        return control.ss([], [], [], -controller.K @ to_state, **settings)

    def time_of(t: float) -> float:
        return round(t / problem.dt) if problem.dt else t

    if isinstance(controller, MPC):
        return _planner(controller, to_state, time_of, settings)
    # python-control also asks for the output at the end of a run, where a horizon has no move left.
    last = np.inf if problem.horizon is None else problem.horizon - bool(problem.dt)
    if isinstance(controller, PathController):
        last = (len(controller.inputs) - 1) * (1 if problem.dt else controller.step)

    def output(t: float, _: Floats, y: Floats, __: object) -> Floats:
        if y.any():
            return controller(to_state @ y, min(time_of(t), last))
        with suppress(NoSolutionError), quietly():  # zeros may be a mere placeholder
            return controller(to_state @ y, min(time_of(t), last))
        return np.zeros(m)

    return control.nlsys(None, output, **settings)


def _planner(mpc: MPC, to_state: Floats, time_of: Callable[[float], float], settings: dict[str, Any]) -> Any:
    """python-control first tries each output on zeros, which must not raise. A state update is given the real input.

    So an MPC for which zero is infeasible carries its last move as a state, like one that is rate-limited.
    """
    import control

    def move(t: float, previous: Floats, y: Floats, _: object = None) -> Floats:
        return mpc(to_state @ y, time_of(t), previous=previous)

    def output(t: float, previous: Floats, y: Floats, _: object) -> Floats:
        try:
            return move(t, previous, y)
        except NoSolutionError:
            if y.any():
                raise
            return np.zeros(mpc.n_inputs)

    try:
        if not mpc.needs_previous:
            mpc(np.zeros(mpc.n_states))
            return control.nlsys(None, move, **settings)
    except NoSolutionError:
        pass
    return control.nlsys(move, output, states=[f"{name}_previous" for name in settings["outputs"]], **settings)


def _compensator(lqg: LQGController, settings: dict[str, Any]) -> Any:
    import control

    def both(estimate: Floats, y: Floats) -> Floats:
        return np.concatenate([lqg.update(estimate, y, u := lqg.move(estimate, y)), u])

    n, p = lqg.filter.L.shape
    if lqg.lq.is_affine:
        return control.nlsys(lambda t, x, y, _: both(x, y)[:n], lambda t, x, y, _: lqg.move(x, y), **settings)
    whole = np.array([both(column[:n], column[n:]) for column in np.eye(n + p)]).T
    return control.ss(whole[:n, :n], whole[:n, n:], whole[n:, :n], whole[n:, n:], **settings)


def _measured(lqg: LQGController) -> Sequence[str]:
    """The plant's outputs that the filter's measurements are, if they all are."""
    if lqg.filter.outputs is not None:
        return lqg.filter.outputs
    return _numbered("y" if lqg.lq.signals is None else "measured", len(lqg.filter.C))


def _state_from_outputs(signals: Signals) -> tuple[Sequence[str], Floats]:
    """The outputs that give the state, and how. One that depends on the input directly is of no use."""
    n = len(signals.states)
    if signals.C is not None:
        plain = np.ones(len(signals.C), bool) if signals.D is None else ~signals.D.any(axis=1)
        C = signals.C[plain]
        size = np.where(C.any(axis=1), abs(C).max(axis=1), 1)
        if len(C) >= n and np.linalg.matrix_rank(C / size[:, None]) == n:
            return np.array(signals.outputs)[plain].tolist(), np.linalg.pinv(C / size[:, None]) / size
    warnings.warn(
        f"The plant's outputs do not give its state, so this controller's inputs are the states "
        f"{list(signals.states)}, and the loop stays open unless some system has those outputs. For output feedback "
        f"use bridge.lqg.",
        stacklevel=3,
    )
    return signals.states, np.eye(n)


def _numbered(stem: str, count: int) -> tuple[str, ...]:
    return tuple(f"{stem}[{index}]" for index in range(count))


def _names(given: Names, default: Sequence[str], kind: str) -> list[str]:
    names: list[Any] = list(
        default if given is None else given if isinstance(given, list | tuple | np.ndarray) else [given]
    )
    if not all(isinstance(name, str) and "." not in name for name in names):
        raise ModelError(f"{kind} must list signal names, with no dot in any, but is {given!r}.")
    if len(names) != len(default):
        raise ModelError(f"{kind} has {len(names)} names, but the controller has {len(default)} {kind}.")
    return names
