"""The range of each price that is optimal, which at a kink of the trade-off curve is an interval."""

from typing import Any

import numpy as np

from bridge.constrained.spaces import space_of
from bridge.core.arrays import Floats
from bridge.core.monitor import Monitor, Settings
from bridge.finite.undiscounted.cycles import BadCycle

BINDING = 1e-8  # of a constraint's scale
UNBOUNDED = 1e6  # objectives for a whole budget: a price that reaches this has no limit
MOST_CUTS = 200


def price_intervals(solution: Any) -> dict[str, tuple[float, float]]:
    """Prices are optimal where no policy's Lagrangian beats the solution's.

    Each such policy is found as it is needed.
    """
    from scipy.optimize import linprog

    sides, space = solution.problem.sides, space_of(solution.problem, Monitor("price intervals", Settings()))
    own = sides.matrix @ np.array([space.mdp.sign * solution.objective, *solution.usage.values()])
    scales = np.maximum(abs(sides.matrix) @ abs(space.payoffs) @ solution.visits, np.append(0, abs(sides.limits)))
    scales = np.where(scales, scales, (abs(sides.matrix) @ abs(space.payoffs)).max(axis=1))
    scales[scales == 0] = 1
    binding, extra = (
        own[1:] >= sides.limits - BINDING * scales[1:],
        np.count_nonzero(solution.chances) - len(space.first_pair) + 1,
    )
    if extra >= np.count_nonzero(binding):
        return {name: (price, price) for name, price in solution.prices.items()}
    cuts, slack = [np.zeros(len(own))], max(2 * solution.error_bound / scales[0], 1e-12)
    bounds = [(0, UNBOUNDED * each) for each in binding]

    def extreme(direction: Floats) -> Floats:
        prices = solution.side_prices * scales[1:] / scales[0]
        for _ in range(MOST_CUTS):
            rows = np.array(cuts)
            sizes = abs(rows[:, 1:]).max(axis=1, initial=1e-9)
            result = linprog(direction, -rows[:, 1:] / sizes[:, None], (slack - rows[:, 0]) / sizes, bounds=bounds)
            trial, reach = prices if result.x is None else result.x, 1.0
            while True:
                try:
                    weights = np.append(1, prices * (reach - 1) - reach * trial) / scales
                    column = space.price(weights @ sides.matrix, slack * (1 + trial.sum()) / 10)[0]
                    break
                except BadCycle:  # the prices are too far out for there to be an optimum, so come nearer
                    reach /= 2
            cuts.append(cut := (sides.matrix @ column.totals - own) / scales)
            if cut[0] - trial @ cut[1:] <= 2 * slack + 1e-11 * trial.sum() + 1e-6 * abs(cut[1:]).max():
                return (
                    np.where(trial < UNBOUNDED / 2, prices + reach * (trial - prices), np.inf) * scales[0] / scales[1:]
                )
        return solution.side_prices

    intervals = dict.fromkeys(sides.names, (0.0, 0.0))
    for side in np.flatnonzero(binding):
        low, high = (float(extreme(sign * np.eye(len(binding))[side])[side]) for sign in (1, -1))
        intervals[sides.names[sides.budgets[side]]] = low, high
    return intervals
