"""`MPC`."""

import math
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.continuous.bounds import read_box
from bridge.continuous.mpc.invariant import invariant_limits
from bridge.continuous.mpc.limits import step_limits
from bridge.continuous.mpc.linear import Aim, LinearPlanner
from bridge.continuous.mpc.plan import Plan
from bridge.continuous.mpc.program import Program
from bridge.continuous.mpc.references import ReferenceReader
from bridge.continuous.problem import ControlProblem, as_plant
from bridge.core.arrays import FLOAT, Floats, as_count, as_number
from bridge.core.errors import ModelError, NoSolutionError
from bridge.core.text import counted
from bridge.linear.lq import LQ
from bridge.linear.reading import read_duration, read_vector
from bridge.linear.results import LQSolution
from bridge.linear.sampling import sample
from bridge.linear.solvers import solve_by_default

MOST_ENTRIES = 2**27  # of the horizon times the squared size of a step


class MPC:
    """The controller that plans ``horizon`` steps ahead within the plant's bounds, and makes the first move.

    State constraints apply from step 1. Noise is left out of the plan.

    Parameters
    ----------
    plant
        A `ControlProblem` or an `LQ`.
    step
        For a continuous-time plant, how long each input is held. It is then required.
    terminal
        The matrix of the last state's cost. The default is the plant's own or, if it has none, the Riccati solution.
    terminal_set
        Whether the plan must end where the Riccati gain keeps every constraint for ever. A feasible start then stays
        so.
    rate_bounds
        ``(lower, upper)`` on the change of input from one step to the next. Calls then need ``previous=``.
    constraints
        ``(F, h)`` for ``Fx <= h``, or ``(F, G, h)`` for ``Fx + Gu <= h``.
    soft
        True lets state bounds, ``constraints`` and the terminal set give way where no plan keeps them. A number is
        instead the cost of each unit by which one is passed, in each step.
    reference, input_reference
        A set-point, or a row for each step from ``t=0`` on, of which the last then holds. The input's default is the
        one that holds the state at its set-point.
    """

    def __init__(
        self,
        plant: ControlProblem | LQ,
        horizon: int,
        step: float | None = None,
        *,
        terminal: ArrayLike | None = None,
        terminal_set: bool = False,
        rate_bounds: Any = None,
        constraints: Any = None,
        soft: bool | float = False,
        reference: ArrayLike | None = None,
        input_reference: ArrayLike | None = None,
    ) -> None:
        self._options = {"terminal": terminal, "terminal_set": terminal_set, "rate_bounds": rate_bounds}
        self._options |= {
            "constraints": constraints,
            "soft": soft,
            "reference": reference,
            "input_reference": input_reference,
        }
        self._options = deepcopy(self._options)
        if not isinstance(terminal_set, bool | np.bool_):
            raise ModelError("terminal_set must be True or False: the set is computed. Give others as constraints=.")
        step = None if step is None else read_duration(step, "step")
        self.plant, self.horizon = plant, _ = as_plant(plant, "MPC"), as_count(horizon, "horizon", least=1)
        lq = _in_steps(plant, step)
        (n, m), self.step, self.terminal_set = lq.B.shape, lq.dt, None
        if self.horizon * (n + m) * max(n + m, 160) > MOST_ENTRIES:
            raise ModelError(f"A horizon of {self.horizon:,} is too long for {n + m} states and inputs. Shorten it.")
        inputs, rates = read_box(plant.input_bounds, "input_bounds", m), read_box(rate_bounds, "rate_bounds", m)
        limits = step_limits(read_box(plant.state_bounds, "state_bounds", n), inputs, rates, constraints)
        self.needs_previous, self.n_states, self.n_inputs = bool(np.isfinite(rates).any()), n, m
        self._read_references = ReferenceReader(lq, inputs)
        self._references = references = self._read_references(reference, input_reference)
        terminal, tail = plant.terminal if terminal is None else terminal, None
        if terminal is None:
            solution = _riccati(lq)
            terminal, tail = solution.P, solution.terms if reference is None and input_reference is None else None
        if terminal_set:
            if references.last_change:
                raise ModelError(
                    "A terminal set is computed about one set-point, but reference= varies. Drop one of them."
                )
            about = lq.replace(reference=references.states[0], input_reference=references.inputs[0])
            self.terminal_set = invariant_limits(limits, _riccati(about))
        program = Program(lq.replace(horizon=self.horizon, terminal=terminal), limits, self.terminal_set)
        self._planner = LinearPlanner(program, inputs, tail, _read_price(soft))
        self._last_change = references.last_change
        self._final_aim = self._planner.aim(*references.window(self._last_change, self.horizon))

    def __call__(
        self, x: ArrayLike, t: float = 0, *, previous: ArrayLike | None = None, reference: ArrayLike | None = None
    ) -> Floats:
        """The first move. ``previous`` is the last input; ``reference`` is a set-point, or a preview from now."""
        return self._planner.move(self._start(x, previous), self._aim(t, reference))

    def plan(
        self, x: ArrayLike, t: float = 0, *, previous: ArrayLike | None = None, reference: ArrayLike | None = None
    ) -> Plan:
        """The whole plan behind that move."""
        return self._planner.plan(self._start(x, previous), self._aim(t, reference))

    def __reduce__(self) -> tuple[Any, ...]:
        """The solvers' workspaces cannot be pickled, so they are built again."""
        return partial(MPC, **self._options), (self.plant, self.horizon, None if self.plant.dt else self.step)

    def __repr__(self) -> str:
        return f"MPC({counted(self.horizon, 'step')} on {self.plant!r})"

    def _start(self, x: Any, previous: ArrayLike | None) -> Floats:
        is_plain = type(x) is np.ndarray and x.dtype is FLOAT and x.shape == (self.n_states,)
        state = x.copy() if is_plain else read_vector(x, "x", self.n_states)
        if not self.needs_previous:
            return state
        if previous is None:
            raise ModelError("This MPC limits the input's rate, so it needs previous=, the input of the step before.")
        return np.concatenate([read_vector(previous, "previous", self.n_inputs), state])

    def _aim(self, t: float, reference: ArrayLike | None) -> Aim:
        if reference is not None:
            if self.terminal_set is not None:
                raise ModelError("The terminal set is about the MPC's own set-point, so a call cannot take reference=.")
            return self._planner.aim(*self._read_references(reference, None).window(0, self.horizon))
        if self._last_change:
            first = as_count(t if self.plant.dt else math.floor(as_number(t, "t") / self.step + 1e-6), "t")
            if first < self._last_change:
                return self._planner.aim(*self._references.window(first, self.horizon))
        return self._final_aim


def _in_steps(plant: ControlProblem, step: float | None) -> LQ:
    if plant.lq is None:
        raise ModelError("MPC needs linear dynamics and a quadratic cost.")
    lq = plant.lq.replace(noise=None, horizon=None)
    if lq.dt and step is not None and step != lq.dt:
        raise ModelError(f"step= is for continuous time, but this plant has dt={lq.dt}. Leave step out.")
    if not lq.dt and step is None:
        raise ModelError("step is required when dt=0: give the time for which each input is held.")
    return lq if lq.dt or step is None else sample(lq, step)


def _riccati(lq: LQ) -> LQSolution:
    try:
        return solve_by_default(lq)
    except NoSolutionError as error:
        raise NoSolutionError(f"{error} To plan without the Riccati solution, give MPC a terminal= cost.") from None


def _read_price(soft: bool | float) -> float | None:
    if isinstance(soft, bool | np.bool_):
        return math.inf if soft else None
    if not (price := as_number(soft, "soft")) > 0:
        raise ModelError(f"soft must be True, False or a positive cost for each unit of violation, but is {soft}.")
    return price
