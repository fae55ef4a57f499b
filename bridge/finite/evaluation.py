"""The evaluation step of policy iteration on tables, with or without a discount."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from bridge.core.arrays import ROUNDOFF, Flags, Floats, on_host
from bridge.finite.escalation import Escalation, Level
from bridge.finite.host import relax
from bridge.finite.sweeper import Sweep, Sweeper, require_representable

MOST_POLISHES = 4
FORCING = 0.1  # the share of the Bellman residual that an inexact evaluation may leave
MOST_RELAXED_ACTIONS = 8  # beyond this, Gauss-Seidel sweeps cost more than the improvements that they save
RELAXED_ROWS = 32  # rows per state that Gauss-Seidel may read in each direction, between two evaluations


class Judged(Protocol):
    @property
    def sweep(self) -> Sweep: ...
    @property
    def useful_span(self) -> float: ...


def corrected(
    sweeper: Sweeper, sweep: Sweep, correct: Callable[[Floats, float], Floats], *, polish: bool = True
) -> tuple[Floats, float]:
    """The greedy policy's value up to a constant, and the constant residual that it has as a result.

    ``correct`` maps a residual and its span to the step that removes it. The bounds ignore a constant. So the
    residual's median is left unsolved, which spares the solver its slowest mode, and the value is centred on zero,
    where it rounds least.
    """
    value, residual, span = sweep.source, sweep.image - sweep.source, sweep.high - sweep.low
    for _ in range(MOST_POLISHES):
        sample = np.sort(on_host(residual[:: len(residual) // 100 + 1]))
        offset = sweeper.link.median(float(sample[len(sample) // 2]))
        residual -= offset
        step = correct(residual, span)
        step += value
        sweeper.link.fill(value := step)
        least, most = sweeper.link.extremes(value)
        require_representable(abs(centre := (most + least) / 2))
        value -= centre
        # With a discount near 1 that constant can be so large that it rounds the differences away.
        if not polish or ROUNDOFF * abs(centre) <= 1e-9 * min(span, most - least) + sweep.rounding:
            break
        residual = sweeper.table.chain(sweep.policy).q_values(value, sweeper.discount) - value
        sweeper.link.fill(residual)
        low, high = sweeper.link.extremes(residual)
        if not (span := high - low):
            return value, low
    return value, offset + (1 - sweeper.discount) * centre


class InexactEvaluation:
    """Evaluates each policy only as far as the next improvement can use or, if ``exact``, as far as is of any use.

    With ``terminal`` states, which stay at 0, the value has no free constant.
    """

    def __init__(
        self, sweeper: Sweeper, solver: Escalation, *, exact: bool = False, terminal: Flags | None = None
    ) -> None:
        self.sweeper, self.solver, self.terminal = sweeper, solver, terminal
        pairs, states = sweeper.link.sums(
            sweeper.table.n_pairs - sweeper.link.ghosts, sweeper.table.n_states - sweeper.link.ghosts
        )
        actions = pairs / states
        self.exact = exact or actions == 1
        # With many actions a backup costs many evaluation steps, so evaluating further is cheap.
        self.forcing = min(FORCING, 30 / actions**2)
        relaxes = not exact and actions <= MOST_RELAXED_ACTIONS and (terminal is not None or sweeper.discount < 1)
        self.most_relaxations = int(RELAXED_ROWS / actions) if relaxes else 0
        self.calls = self.idle = self.relaxations = 0
        self.least_span = self.last_span = math.inf

    def __call__(self, backup: Judged) -> Floats:
        self.calls += 1
        sweep, span = backup.sweep, backup.sweep.high - backup.sweep.low
        if self.terminal is not None:
            value, offset = self._correct(backup, sweep.image - sweep.source, span), 0.0
            value += sweep.source
            value[self.terminal] = 0
        else:
            value, offset = corrected(self.sweeper, sweep, lambda *given: self._correct(backup, *given))
        # A residual that outlives its policy's evaluation means that good news travels one state per
        # improvement. Gauss-Seidel sweeps carry it much further.
        if span > self.last_span / 2 and self.solver.level != Level.SWEEPS:
            self.relaxations = min(2 * self.relaxations + 1, self.most_relaxations)
        else:
            self.relaxations //= 2
        self.last_span = span if self.calls > 1 else math.inf
        relax(self.sweeper.table, self.sweeper.discount, value, offset, self.relaxations, self.sweeper.link)
        return value

    def _correct(self, backup: Judged, residual: Floats, span: float) -> Floats:
        # Inexact steps can cycle and exact ones cannot. So the accuracy asked for never falls back, and
        # rises while there is no progress. The first residuals are exempt: they only show the rewards.
        if self.calls > 2:
            self.least_span, self.idle = min(self.least_span, span), 0 if span < self.least_span else self.idle + 1
        final = self.exact or (not backup.sweep.changed and self.calls > (2 if self.terminal is None else 1))
        target = 0 if final else min(span, self.least_span) * self.forcing * 0.5 ** max(0, self.idle - 2)
        rough = self.calls == 1 and not final and self.terminal is None
        rows = self.sweeper.table.rows_of(backup.sweep.policy)
        return self.solver.solve(rows, residual, span, max(target, backup.useful_span / 2), rough=rough)
