"""The control problem of any plant."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.continuous.bounds import Box, length_of, read_box
from bridge.continuous.functions import LinearDynamics, QuadraticCost, SystemDynamics
from bridge.core.arrays import Floats, as_count, as_floats, read_only, require_finite
from bridge.core.errors import ModelError
from bridge.core.frozen import Frozen
from bridge.core.text import counted
from bridge.linear import reading as read
from bridge.linear.lq import LQ
from bridge.linear.signals import Signals, is_system, period_of, require_state_space, signals_of


class ControlProblem(Frozen):
    """Minimise the sum or the integral of a cost along a plant's motion, within hard bounds.

    Parameters
    ----------
    dynamics
        A function ``f(x, u)``, a pair ``(A, B)`` or a python-control system. It gives the next state or, with ``dt=0``,
        the state's rate of change. ``x[i]`` and ``u[j]`` are numbers, or arrays of equal length.
    cost
        A function ``g(x, u)``, or ``(Q, R)`` or ``(Q, R, N)``. It is the cost of a step or, with ``dt=0``, a rate.
    dt
        The sampling period, or 0 for continuous time. A system brings its own.
    input_bounds, state_bounds
        ``(lower, upper)``, each a number or one for each component. None or an infinity is no bound.
    discount, discount_rate, noise, horizon
        As for an `LQ`.
    terminal
        The cost at the horizon or at the goal: a matrix, or a function of ``x``.
    goal
        A function of ``x`` that is true where the problem ends.
    obstacles
        A function of ``x`` that is true where the state may not be.
    input_set
        The only inputs that there are, one in each row, in place of ``input_bounds``.
    n_states, n_inputs
        The sizes, where nothing else gives them.
    """

    dynamics: Callable[[Any, Any], Any]
    cost: Callable[[Any, Any], Any]
    dt: float
    discount: float
    discount_rate: float
    input_bounds: Any
    state_bounds: Any
    noise: Floats | None
    horizon: Any
    terminal: Any
    goal: Callable[[Any], Any] | None
    obstacles: Callable[[Any], Any] | None
    input_set: Floats | None
    n_states: int | None
    n_inputs: int | None
    signals: Signals | None
    lq: LQ | None  # the problem without its bounds and goal, if that is linear-quadratic

    def __init__(
        self,
        dynamics: Any,
        cost: Any,
        *,
        dt: float | None = None,
        input_bounds: Any = None,
        state_bounds: Any = None,
        discount: float | None = None,
        discount_rate: float | None = None,
        noise: ArrayLike | None = None,
        horizon: float | None = None,
        terminal: Any = None,
        goal: Callable[[Any], Any] | None = None,
        obstacles: Callable[[Any], Any] | None = None,
        input_set: ArrayLike | None = None,
        n_states: int | None = None,
        n_inputs: int | None = None,
    ) -> None:
        dynamics, dt, signals = _read_dynamics(dynamics, dt)
        cost, dt = _read_cost(cost), read.read_period(dt)
        if input_set is not None:
            input_set, input_bounds = _read_input_set(input_set, input_bounds)
        n = _agreed("state", n_states, dynamics, cost, signals and len(signals.states), length_of(state_bounds))
        m = _agreed("input", n_inputs, dynamics, cost, signals and len(signals.inputs), length_of(input_bounds))
        for matrix in (noise, None if callable(terminal) else terminal):
            n = n or (None if matrix is None else len(np.atleast_1d(as_floats(matrix, "noise and terminal"))))
        for name, region in (("goal", goal), ("obstacles", obstacles)):
            if region is not None and not callable(region):
                raise ModelError(f"{name} must be a function of x that is true inside, but is {region!r}.")
        for name, function in {"dynamics": dynamics, "cost": cost}.items():
            _require_arguments(function, name, "x", "u")
        for name, function in {"goal": goal, "obstacles": obstacles, "terminal": terminal}.items():
            _require_arguments(function, name, "x")
        if terminal is not None and horizon is None and goal is None:
            raise ModelError("terminal= is the cost at the end, so it needs horizon= or goal=.")
        if horizon is not None:
            horizon = as_count(horizon, "horizon") if dt else read.read_duration(horizon, "horizon")
        if n and terminal is not None and not callable(terminal):
            terminal = read_only(read.read_form(terminal, "terminal", n))
        noise = None if noise is None or n is None else read_only(read.read_covariance(noise, "noise", n))
        factor, rate = read.read_discount(dt, discount, discount_rate)
        lq = None
        if isinstance(dynamics, LinearDynamics) and isinstance(cost, QuadraticCost) and not callable(terminal):
            ending = {"horizon": horizon, "terminal": None if horizon is None else terminal}
            options: dict[str, Any] = {
                "dt": dt,
                "discount": discount,
                "discount_rate": discount_rate,
                "noise": noise,
                **ending,
            }
            lq = LQ(dynamics.A, dynamics.B, *cost.matrices, signals=signals, **options)
        self._set(dynamics=dynamics, cost=cost, dt=dt, discount=factor, discount_rate=rate, noise=noise, goal=goal)
        self._set(horizon=horizon, terminal=terminal, n_states=n, n_inputs=m, signals=signals, lq=lq)
        self._set(obstacles=obstacles, input_set=input_set)
        self._set(
            input_bounds=_read_bounds(input_bounds, "input", m), state_bounds=_read_bounds(state_bounds, "state", n)
        )

    @classmethod
    def from_lq(cls, lq: LQ, input_bounds: Any = None, state_bounds: Any = None, **options: Any) -> "ControlProblem":
        """An `LQ` with bounds. Other options, such as a ``goal``, are passed on."""
        if not isinstance(lq, LQ) or lq.periods is not None:
            raise ModelError(f"from_lq takes a bridge.LQ that does not vary in time, but was given {lq!r}.")
        given: dict[str, Any] = {"dt": lq.dt, "noise": lq.noise, "horizon": lq.horizon, "terminal": None}
        if lq.terminal is not None and lq.terminal.any():
            given["terminal"] = lq.terminal
        given |= {"discount": lq.discount} if lq.dt else {"discount_rate": lq.discount_rate}
        given |= {"input_bounds": input_bounds, "state_bounds": state_bounds} | options
        plant = cls(LinearDynamics(lq.A, lq.B, lq.offset), QuadraticCost.of(lq), **given)
        terms = {name: getattr(lq, name) for name in ("reference", "input_reference", "offset", "q", "r", "constant")}
        plant._set(signals=lq.signals, lq=plant.lq and plant.lq.replace(signals=lq.signals, **terms))
        return plant

    def replace(self, **changes: Any) -> "ControlProblem":
        """A problem like this one, with some of the constructor's arguments changed."""
        names = (
            "dynamics",
            "cost",
            "dt",
            "state_bounds",
            "noise",
            "horizon",
            "terminal",
            "goal",
            "obstacles",
            "input_set",
        )
        kept = {name: getattr(self, name) for name in (*names, "n_states", "n_inputs", "discount")}
        kept |= {
            "discount_rate": self.discount_rate or None,
            "input_bounds": self.input_bounds if self.input_set is None else None,
        }
        if self.lq is not None and self.lq.is_affine and self.terminal is not None:
            kept["terminal"] = partial(_about, self.lq.term("reference"), self.terminal)
        plant = ControlProblem(**kept | changes)
        if "dynamics" not in changes:
            plant._set(signals=self.signals)
        if plant.lq is not None and self.lq is not None and self.lq.is_affine:  # the functions have the affine terms
            plant._set(lq=None)
        return plant

    @property
    def criterion(self) -> str:
        return "infinite-horizon" if self.horizon is None else "finite-horizon"

    def __repr__(self) -> str:
        parts = [counted(size, name) for size, name in ((self.n_states, "state"), (self.n_inputs, "input")) if size]
        parts += [f"dt {self.dt}" if self.dt else "continuous time", "linear" if self.lq else "nonlinear"]
        return f"ControlProblem({', '.join(parts)})"


def as_plant(problem: Any, user: str) -> ControlProblem:
    if not isinstance(problem, ControlProblem | LQ):
        raise ModelError(
            f"{user} takes a bridge.ControlProblem or bridge.LQ, but was given a {type(problem).__name__}."
        )
    return ControlProblem.from_lq(problem) if isinstance(problem, LQ) else problem


def _require_arguments(function: Any, name: str, *arguments: str) -> None:
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):  # not a function, or a built-in that does not say
        return
    try:
        signature.bind(*arguments)
    except TypeError:
        raise ModelError(f"{name} must be a function of ({', '.join(arguments)}), but takes {signature}.") from None


def _about(centre: Floats, form: Floats, x: Any) -> Any:
    return (x - centre) @ form @ (x - centre)


def _read_dynamics(given: Any, dt: Any) -> tuple[Any, Any, Signals | None]:
    if is_system(given, "NonlinearIOSystem") and not is_system(given, "StateSpace"):
        return SystemDynamics(given), period_of(given, dt), signals_of(given)
    if is_system(given):
        require_state_space(given)
        return LinearDynamics(given.A, given.B), period_of(given, dt), signals_of(given)
    if isinstance(given, tuple | list) and len(given) == 2:
        return LinearDynamics(*given), dt, None
    if not callable(given):
        raise ModelError(
            f"dynamics must be a function f(x, u), a pair (A, B) or a python-control system, but is {given!r}."
        )
    return given, dt, None


def _read_cost(given: Any) -> Any:
    if isinstance(given, tuple | list) and len(given) in (2, 3):
        return QuadraticCost(*given)
    if not callable(given):
        raise ModelError(f"cost must be a function g(x, u), (Q, R) or (Q, R, N), but is {given!r}.")
    return given


def _read_input_set(given: ArrayLike, bounds: Any) -> tuple[Floats, Box]:
    listed = as_floats(given, "input_set")
    if bounds is not None or listed.ndim not in (1, 2) or not listed.size:
        raise ModelError(
            "input_set must list at least one input, one in each row, and takes the place of input_bounds."
        )
    require_finite(listed := listed.reshape(len(listed), -1).copy(), "input_set")
    return read_only(listed), Box(listed.min(axis=0), listed.max(axis=0))


def _agreed(kind: str, given: int | None, dynamics: Any, cost: Any, system: Any, bounds: int | None) -> int | None:
    """The number of states or of inputs, from whatever says it."""
    sizes = {f"n_{kind}s": None if given is None else as_count(given, f"n_{kind}s", least=1), "the system": system}
    for name, part in (("the dynamics", dynamics), ("the cost", cost)):
        if isinstance(part, LinearDynamics | QuadraticCost):
            sizes[name] = part.sizes[kind == "input"]
    known = [(name, size) for name, size in (sizes | {f"{kind}_bounds": bounds}).items() if size is not None]
    for name, size in known:
        if size != known[0][1]:
            raise ModelError(
                f"There are {known[0][1]} {kind}s by {known[0][0]}, but {size} by {name}. They must agree."
            )
    return known[0][1] if known else None


def _read_bounds(given: Any, kind: str, size: int | None) -> Box | tuple[float, float] | None:
    """Numbers stay numbers until the size is known."""
    if given is None:
        return None
    box = read_box(given, f"{kind}_bounds", size or 1)
    return box if size else (float(box.lower[0]), float(box.upper[0]))
