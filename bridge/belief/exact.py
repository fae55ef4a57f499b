"""The Bellman operator of the belief MDP, on sets of vectors, by incremental pruning."""

import numpy as np

from bridge.belief.bounds import blind_vectors
from bridge.belief.packing import most_above, prune
from bridge.belief.pomdp import POMDP
from bridge.belief.results import BeliefSolution, Bracket, Vectors
from bridge.core.arrays import Floats
from bridge.core.errors import LimitError
from bridge.core.iteration import backward_recursion, value_iteration
from bridge.core.monitor import Monitor

MOST_CANDIDATES, BATCH = 4_000_000, 20_000  # vectors in one cross sum, and between two looks at the clock


class BeliefOperator:
    """Pruning may lose ``slack`` in each backup. With a horizon the bounds add up what is lost, and otherwise they are
    MacQueen's, from the range of the residual over all beliefs.
    """

    def __init__(self, pomdp: POMDP, slack: float, tolerance: float, monitor: Monitor) -> None:
        self.pomdp, self.tolerance, self.monitor, self.steps = pomdp, tolerance, monitor, np.zeros(2)
        self.slack = slack

    def backup(self, later: Vectors) -> Bracket:
        pomdp, discount = self.pomdp, self.pomdp.mdp.discount
        parts, losses = zip(
            *(self._of_action(action, later.values) for action in range(pomdp.mdp.n_actions)), strict=True
        )
        kept, lost = self._pruned(values := np.vstack(parts))
        image = Vectors(values[kept], np.arange(len(parts)).repeat([len(part) for part in parts])[kept])
        margins = np.array([-pomdp.rounding, lost + max(losses) + pomdp.rounding])
        if pomdp.mdp.horizon is not None:
            margins = self.steps = margins + discount * self.steps
        else:
            residual = np.array([-_rise(later.values, image.values), _rise(image.values, later.values)])
            margins = margins + discount * (residual + 2 * margins) / (1 - discount)
        least, most = (image.values @ pomdp.initial).max() + margins
        return Bracket(image, least, most, most - least <= self.tolerance)

    def _of_action(self, action: int, later: Floats) -> tuple[Floats, float]:
        pomdp, count = self.pomdp, self.pomdp.mdp.n_actions
        total, lost, moves = pomdp.gains[None, :, action].copy(), 0.0, pomdp.moves[action::count]
        for chances in pomdp.sights[action::count].toarray().T:
            options = np.ascontiguousarray(pomdp.mdp.discount * (moves @ (later * chances).T).T)
            kept, loss = self._pruned(options)
            if len(total) * len(kept) * (1 + total.shape[1] / 16) > MOST_CANDIDATES:
                self.monitor.fail(
                    "its vectors grew too many", "Raise tol, or use a discount and method='auto'.", LimitError
                )
            total = (total[:, None] + options[kept]).reshape(-1, total.shape[1])
            kept, more = self._pruned(total)
            total, lost = total[kept], lost + loss + more
        return total, lost

    def _pruned(self, vectors: Floats) -> tuple[np.ndarray, float]:
        self.monitor.enforce_time_limit()
        slack = self.slack / (2 * len(self.pomdp.observations) + 1)
        if len(vectors) <= BATCH:
            return prune(vectors, slack)
        batches = np.array_split(np.arange(len(vectors)), len(vectors) // BATCH + 1)
        found = [(batch, *self._pruned(vectors[batch])) for batch in batches]
        survivors = np.concatenate([batch[kept] for batch, kept, _ in found])
        kept, lost = prune(vectors[survivors], slack)
        return survivors[kept], lost + max(loss for _, _, loss in found)


def solve_exactly(pomdp: POMDP, monitor: Monitor) -> BeliefSolution:
    mdp, size = pomdp.mdp, float(abs(pomdp.gains).max())
    if mdp.horizon is None:
        tolerance = monitor.settings.tol or 1e-3 * size
        monitor.present = lambda found: BeliefSolution.of(pomdp, found, monitor)
        monitor.limit_by_default(int(50 / (1 - mdp.discount)), "Raise tol.")
        operator = BeliefOperator(
            pomdp,
            tolerance * (1 - mdp.discount) / 16,
            tolerance + 8 * pomdp.rounding / (1 - mdp.discount) * (monitor.settings.tol is None),
            monitor,
        )
        return BeliefSolution.of(pomdp, value_iteration(operator, blind_vectors(pomdp), monitor), monitor)
    assert mdp.terminal is not None
    last = Vectors(mdp.signed(mdp.terminal)[None], np.zeros(1, int))
    value, rounding = float(last.values[0] @ pomdp.initial), pomdp.rounding
    operator, fading = BeliefOperator(pomdp, 0.0, 0.0, monitor), max(mdp.discount, 1e-3) ** (np.arange(mdp.horizon) / 2)

    def operator_at(t: int) -> BeliefOperator:
        """What is lost at a late step is discounted, so more may be."""
        operator.slack = (monitor.settings.tol or 1e-9 * size) / (2 * fading.sum() * max(fading[t], 1e-3))
        return operator

    steps = [Bracket(last, value - rounding, value + rounding)]
    steps += [found for _, found in backward_recursion(operator_at, last, mdp.horizon, monitor)]
    later = tuple(step.image for step in steps[-2::-1])
    return monitor.accept(BeliefSolution.of(pomdp, steps[-1], monitor, later), steps[-1].error)


def _rise(first: Floats, second: Floats) -> float:
    return max(most_above(vector, second, len(second))[0] for vector in first)
