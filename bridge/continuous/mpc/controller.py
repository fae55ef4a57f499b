"""`MPC`."""

import math
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.continuous.bounds import read_box
from bridge.continuous.grid.results import GridSolution
from bridge.continuous.model import Model, count_states
from bridge.continuous.mpc.limits import step_limits
from bridge.continuous.mpc.linear_setup import LinearSetup
from bridge.continuous.mpc.nonlinear import NonlinearPlanner
from bridge.continuous.mpc.plan import Plan
from bridge.continuous.paths.shooting import Shooting, require_smooth
from bridge.continuous.paths.terminal import read_terminal, wrapped_like
from bridge.continuous.problem import ControlProblem, as_plant
from bridge.core.arrays import FLOAT, Floats, as_count, as_number
from bridge.core.errors import ModelError
from bridge.core.text import counted
from bridge.linear.lq import LQ
from bridge.linear.reading import read_duration, read_vector

_ONLY_LINEAR = (
    "References and terminal sets are for linear plants with quadratic costs. Put the set-point into the cost."
)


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
        The last state's cost: a matrix, a function of ``x`` or a solution, such as a grid's. The default is the plant's
        own or, if it has none, the Riccati solution at its cheapest equilibrium.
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
        self._options = {
            name: deepcopy(given) if isinstance(given, list | tuple | np.ndarray) else given
            for name, given in self._options.items()
        }
        if not isinstance(terminal_set, bool | np.bool_):
            raise ModelError("terminal_set must be True or False: the set is computed. Give others as constraints=.")
        step = None if step is None else read_duration(step, "step")
        self.plant, self.horizon = plant, _ = as_plant(plant, "MPC"), as_count(horizon, "horizon", least=1)
        if plant.dt and step is not None and step != plant.dt:
            raise ModelError(f"step= is for continuous time, but this plant has dt={plant.dt}. Leave step out.")
        if not plant.dt and step is None:
            raise ModelError("step is required when dt=0: give the time for which each input is held.")
        self.step: float = plant.dt or step or 0
        states = read_box(plant.state_bounds, "state_bounds", count_states(plant))
        model = Model(wrapped_like(terminal, plant), np.zeros(len(states.lower)).clip(*states))
        self.n_states, self.n_inputs, rates = model.n, model.m, read_box(rate_bounds, "rate_bounds", model.m)
        self.needs_previous, limits = (
            bool(np.isfinite(rates).any()),
            step_limits(states, model.inputs, rates, constraints),
        )
        self._linear, self.terminal_set, references = None, None, (reference, input_reference)
        terminal, price = plant.terminal if terminal is None else terminal, _read_price(soft)
        require_smooth(plant)
        if plant.lq is not None and not (callable(terminal) or isinstance(terminal, GridSolution)):
            setting = limits, model.inputs, terminal, terminal_set, price, references
            self._linear = LinearSetup(plant.lq, self.step, self.horizon, *setting)
            self.terminal_set = self._linear.terminal_set
            return
        if terminal_set or reference is not None or input_reference is not None:
            raise ModelError(_ONLY_LINEAR)
        with np.errstate(all="ignore"):
            ending, point = read_terminal(terminal, model, self.step)
        guess = terminal.controller if isinstance(terminal, GridSolution) and terminal.plant.horizon is None else None
        shooting = Shooting(model, float(self.step), self.horizon, ending)
        self._nonlinear = NonlinearPlanner(shooting, limits, price, point[model.n :], guess)

    def __call__(
        self, x: ArrayLike, t: float = 0, *, previous: ArrayLike | None = None, reference: ArrayLike | None = None
    ) -> Floats:
        """The first move. ``previous`` is the last input; ``reference`` is a set-point, or a preview from now."""
        if (linear := self._linear) is None:
            return self.plan(x, t, previous=previous, reference=reference).inputs[0]
        return linear.planner.move(self._start(x, previous), linear.aim(t, reference))

    def plan(
        self, x: ArrayLike, t: float = 0, *, previous: ArrayLike | None = None, reference: ArrayLike | None = None
    ) -> Plan:
        """The whole plan behind that move."""
        start = self._start(x, previous)
        if (linear := self._linear) is not None:
            return linear.planner.plan(start, linear.aim(t, reference))
        if reference is not None:
            raise ModelError(_ONLY_LINEAR)
        state = read_vector(start[-self.n_states :], "x", self.n_states)
        return self._nonlinear.plan(state, start[: self.n_inputs] if self.needs_previous else None)

    @property
    def sizes(self) -> tuple[int, int]:
        return self.n_states, self.n_inputs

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


def _read_price(soft: bool | float) -> float | None:
    if isinstance(soft, bool | np.bool_):
        return math.inf if soft else None
    if not (price := as_number(soft, "soft")) > 0:
        raise ModelError(f"soft must be True, False or a positive cost for each unit of violation, but is {soft}.")
    return price
