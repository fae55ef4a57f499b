"""What a problem keeps of the python-control system that it came from."""

import sys
from typing import Any, NamedTuple

import numpy as np

from bridge.core.arrays import Floats
from bridge.core.errors import ModelError


class Signals(NamedTuple):
    """The names of a plant's signals and, if it is linear, its outputs ``Cx + Du``."""

    states: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    C: Floats | None = None
    D: Floats | None = None


def is_system(given: object, kind: str = "InputOutputSystem") -> bool:
    """Whoever holds a python-control system has imported the package, so this need not."""
    return "control" in sys.modules and isinstance(given, getattr(sys.modules["control"], kind))


def signals_of(system: Any) -> Signals:
    names = tuple(system.state_labels), tuple(system.input_labels), tuple(system.output_labels)
    if is_system(system, "StateSpace"):
        return Signals(*names, system.C.copy(), system.D.copy())
    return Signals(*names, np.eye(len(names[2]), len(names[0])) if system.outfcn is None else None)


def period_of(system: Any, dt: Any) -> Any:
    """The system's time base. ``dt`` may settle one that it leaves open, but not contradict it."""
    if system.dt is None and dt is None:
        raise ModelError("The system has dt=None, so it could be continuous or discrete. Pass dt=0, or its period.")
    if dt is None or (dt is True and system.dt):
        return system.dt
    if not (system.dt is None or (dt != 0 if system.dt is True else dt == system.dt)):
        raise ModelError(f"dt is {dt}, but the system's is {system.dt}. Leave dt out, or sample the system first.")
    return dt


def require_state_space(system: Any) -> None:
    if not is_system(system, "StateSpace"):
        advice = "Convert a transfer function with control.ss, whose states Q then weighs."
        if is_system(system, "NonlinearIOSystem"):
            advice = "Pass a nonlinear system to ControlProblem, or linearise it."
        raise ModelError(f"The system must be a python-control StateSpace, but is a {type(system).__name__}. {advice}")
