"""Choosing a linear solver by watching how the cheaper ones do."""

import math
from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.core.monitor import Monitor
from bridge.finite.direct import solve_directly, suits_dense_lu
from bridge.finite.link import ALONE, Link
from bridge.finite.rows import Rows
from bridge.finite.selection import Selection
from bridge.finite.systems import Preconditioner, bicgstab, incomplete_lu, policy_sweeps, threshold_lu

TINY = 40  # states, below which dense LU beats even sweeps
SLOW_SWEEP = 0.93  # a contraction per sweep at which a preconditioner starts to pay
MEMORY = 0.7  # of that contraction's running mean. The span of a fast chain can linger for some sweeps.
STRIDE, STRIDE_ENTRIES = 6, 5000  # sweeps between two looks, in a system where a look costs more than they do
ROUGH_STEPS = 4
LEAST_STEPS, STEPS_PER_DIGIT = 50, 15  # what BiCGSTAB is given before the states are reordered
COMPENSATION = 0.9
PATIENCE = 400  # steps without a new low, after which BiCGSTAB has stalled
DEEPEST_CUT = 1e-13  # of a residual, in one solve: beyond it the updated residual is fiction


class Level(IntEnum):
    SWEEPS = 0  # where the chain mixes fast
    INCOMPLETE_LU = 1  # where value is carried along the states' own order, or against it
    ALONG_FLOW = 2  # where it diffuses, or the numbering is unhelpful
    DIRECT = 3  # where the system is small or dense, or all else has stalled


class Escalation:
    """Solves (I - discount P) x = b for one policy after another, staying at the level that was last needed.

    P is the ``chosen`` rows. Residuals are measured by their span, since a constant in b only adds a
    constant to x. ``highest`` may rule out factorisations.
    """

    def __init__(
        self, selection: Selection, discount: float, monitor: Monitor, highest: Level = Level.DIRECT, link: Link = ALONE
    ) -> None:
        self.link = link
        self.selection, self.discount, self.monitor, self.highest = selection, discount, monitor, highest
        self.level = Level.SWEEPS
        # Tried in turn. Compensation keeps row sums, which say nothing of a transpose.
        self.compensations = (0.0,) if selection.is_transposed else (COMPENSATION, 0.0)
        self.deepest_cut = DEEPEST_CUT

    def solve(self, chosen: Indices, given: Floats, span: float, target: float, *, rough: bool = False) -> Floats:
        """Bring the residual down from ``given``, whose span is ``span``, to a span of ``target``.

        If ``rough``, the answer is not worth more than a few steps. ``given`` is overwritten.
        """
        # Inner products square the entries, which must neither overflow nor vanish.
        given /= span
        target = max(target / span, self.deepest_cut)
        if self.highest == Level.DIRECT and len(chosen) <= TINY:
            self.level = Level.DIRECT
        solution = None if self.level == Level.ALONG_FLOW else self._in_given_order(chosen, given, target, rough)
        if solution is None:
            solution = self._along_flow(chosen, given, target)
        solution *= span
        return solution

    def _in_given_order(self, chosen: Indices, given: Floats, target: float, rough: bool) -> Floats | None:
        rows = self.selection.of(chosen)
        if self.level == Level.SWEEPS:
            solution, span = self._sweeps(rows, given, target, slow=SLOW_SWEEP)
            if span <= target or self.monitor.out_of_time():
                return solution
            self.level = Level.DIRECT if self.highest == Level.DIRECT and suits_dense_lu(rows) else Level.INCOMPLETE_LU
        if self.level == Level.DIRECT:
            return solve_directly(rows, self.discount, given, self.monitor)
        if not self.selection.is_transposed:  # which is solved once and deeply, so reordering always pays
            most = ROUGH_STEPS if rough else max(LEAST_STEPS, -STEPS_PER_DIGIT * math.log10(target))
            solution, span = self._krylov(rows, given, target, incomplete_lu(rows, self.discount, 0.0), most)
            if span <= target or rough or self.monitor.out_of_time():
                return solution
        self.level = Level.ALONG_FLOW
        return None

    def _along_flow(self, chosen: Indices, given: Floats, target: float) -> Floats:
        rows, order = self.selection.along_flow(chosen)
        link, self.link, given[:] = self.link, self.link.reordered(order), given[order]
        given[order], self.link = self._with_fallbacks(rows, given, target), link
        return given

    def _with_fallbacks(self, rows: Rows, given: Floats, target: float) -> Floats:
        for compensation in self.compensations:
            solution, span = self._krylov(rows, given, target, incomplete_lu(rows, self.discount, compensation))
            if span <= max(target, 1e-6) or self.monitor.out_of_time():
                return solution
        if self.highest == Level.DIRECT:
            self.level = Level.DIRECT
            return solve_directly(rows, self.discount, given, self.monitor)
        solution, span = self._krylov(rows, given, target, threshold_lu(rows, self.discount))
        return solution if span < 1 else self._sweeps(rows, given, target, most=100 * PATIENCE)[0]

    def _sweeps(
        self, rows: Rows, given: Floats, target: float, most: float = math.inf, slow: float = math.inf
    ) -> tuple[Floats, float]:
        self.link.fill(given)
        solution, stride = given.copy(), STRIDE if len(rows.data) < STRIDE_ENTRIES and self.link is ALONE else 1
        steps = policy_sweeps(rows, self.discount, given.copy(), solution, stride, self.link)
        return solution, self._run(steps, target, most, slow**stride, max(MEMORY**stride, 0.5))

    def _krylov(
        self, rows: Rows, given: Floats, target: float, precondition: Preconditioner, most: float = math.inf
    ) -> tuple[Floats, float]:
        solution = np.zeros(len(given))
        span = self._run(bicgstab(rows, self.discount, given, solution, precondition, self.link), target, most)
        if not span <= 1:  # worse than the start, so settle for a single sweep
            solution[:] = given
        return solution, span

    def _run(
        self, steps: Iterator[float], target: float, most: float = math.inf, slow: float = math.inf, memory: float = 0
    ) -> float:
        """Take steps until the target, a limit or a stall, and return the residual's span, which starts at 1."""
        span, least, least_at, rate = 1.0, 1.0, 0, 0.0
        for count, following in enumerate(steps, 1):
            span, rate = following, memory * rate + (1 - memory) * following / span
            if span <= least:
                least, least_at = span, count
            going = target < span < 1e12 * least and count < most and rate < slow and count - least_at < PATIENCE
            if not going or self.monitor.out_of_time():
                break
        return span
