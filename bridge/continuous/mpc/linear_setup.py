"""A linear plant's planner, with its references."""

import math
from typing import Any

from numpy.typing import ArrayLike

from bridge.continuous.bounds import Box
from bridge.continuous.mpc.invariant import invariant_limits
from bridge.continuous.mpc.limits import Limits
from bridge.continuous.mpc.linear import Aim, LinearPlanner
from bridge.continuous.mpc.program import Program
from bridge.continuous.mpc.references import ReferenceReader
from bridge.core.arrays import as_count, as_number
from bridge.core.errors import ModelError, NoSolutionError
from bridge.linear.lq import LQ
from bridge.linear.results import LQSolution
from bridge.linear.sampling import sample
from bridge.linear.solvers import solve_by_default

MOST_ENTRIES = 2**27  # of the horizon times the squared size of a step


class LinearSetup:
    """``references`` are the user's, for the state and the input."""

    def __init__(
        self,
        lq: LQ,
        step: float,
        horizon: int,
        limits: Limits,
        inputs: Box,
        terminal: Any,
        terminal_set: bool,
        soft: float | None,
        references: tuple[Any, Any],
    ) -> None:
        self.horizon, self.step, self.terminal_set = horizon, None if lq.dt else step, None
        lq = lq.replace(noise=None, horizon=None)
        lq, size = lq if lq.dt else sample(lq, step), sum(lq.B.shape)
        if horizon * size * max(size, 160) > MOST_ENTRIES:
            raise ModelError(f"A horizon of {horizon:,} is too long for {size} states and inputs. Shorten it.")
        self._read = ReferenceReader(lq, inputs)
        self._references, tail = self._read(*references), None
        self._last_change = self._references.last_change
        if terminal is None or isinstance(terminal, LQSolution):
            solution = terminal or _riccati(lq)
            terminal, tail = solution.P, solution.terms if all(each is None for each in references) else None
        if terminal_set:
            if self._last_change:
                raise ModelError(
                    "A terminal set is computed about one set-point, but reference= varies. Drop one of them."
                )
            about = lq.replace(reference=self._references.states[0], input_reference=self._references.inputs[0])
            self.terminal_set = invariant_limits(limits, _riccati(about))
        program = Program(lq.replace(horizon=horizon, terminal=terminal), limits, self.terminal_set)
        self.planner = LinearPlanner(program, inputs, tail, soft)
        self._final_aim = self.planner.aim(*self._references.window(self._last_change, horizon))

    def aim(self, t: float, reference: ArrayLike | None) -> Aim:
        if reference is not None:
            if self.terminal_set is not None:
                raise ModelError("The terminal set is about the MPC's own set-point, so a call cannot take reference=.")
            return self.planner.aim(*self._read(reference, None).window(0, self.horizon))
        if self._last_change:
            first = as_count(t if self.step is None else math.floor(as_number(t, "t") / self.step + 1e-6), "t")
            if first < self._last_change:
                return self.planner.aim(*self._references.window(first, self.horizon))
        return self._final_aim


def _riccati(lq: LQ) -> LQSolution:
    try:
        return solve_by_default(lq)
    except NoSolutionError as error:
        raise NoSolutionError(f"{error} To plan without the Riccati solution, give MPC a terminal= cost.") from None
