"""The dual function, and the simple iterations on it that papers study. `solve` is far faster than any of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bridge.constrained.budgets import require_budget
from bridge.constrained.flows import Flow, Space
from bridge.constrained.problem import ConstrainedMDP
from bridge.constrained.results import ConstrainedPolicy, lay_out
from bridge.constrained.solvers import evaluated
from bridge.constrained.spaces import space_of
from bridge.constrained.vertex import policy_of
from bridge.core.arrays import Floats, as_count, as_number
from bridge.core.errors import ModelError
from bridge.core.monitor import Monitor, Settings
from bridge.finite.undiscounted.solvers import naming_cycles

METHODS = "subgradient", "primal-dual"


class DualPoint(NamedTuple):
    """``value`` is a proved bound on the optimum, in the model's sign. ``policy`` is the best at those prices.

    ``excess`` is how far it passes each budget, which is the way in which that price should move.
    """

    value: float
    excess: dict[str, float]
    policy: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Ascent:
    """One entry for each step: the prices, and the objective and the usage of that step's policy.

    Those swing for ever. ``average`` is the policy of the averaged occupancies, which converges. ``dual_values`` are
    proved bounds on the optimum.
    """

    prices: dict[str, Floats]
    usage: dict[str, Floats]
    objectives: Floats
    dual_values: Floats
    average: ConstrainedPolicy

    def __repr__(self) -> str:
        return f"Ascent({len(self.objectives):,} steps, average {self.average!r})"


def dual_function(problem: ConstrainedMDP, prices: Mapping[str, float]) -> DualPoint:
    """The optimum with budgets priced in place of limited.

    For a budget with both ends, a negative price is the lower's.
    """
    space, sides = _space(problem), problem.sides
    if not isinstance(prices, Mapping):
        raise ModelError(f"prices must be a dict from budgets' names to numbers, but is {prices!r}.")
    given = np.zeros(len(sides.limits))
    for name, price in prices.items():
        own, price = (
            np.flatnonzero(np.equal(sides.budgets, require_budget(sides.names, name))),
            as_number(price, f"prices[{name!r}]"),
        )
        if not np.isfinite(price) or (price < 0 and len(own) < 2) or (price and not len(own)):
            raise ModelError(f"The price of {name!r} is {price}, but must be finite and at least 0, on a finite limit.")
        given[own[-1:] if price < 0 else own[:1]] = abs(price)
    with naming_cycles(space.mdp, space.mdp.table):
        column, bound = space.price(np.append(1, -given) @ sides.matrix, np.inf)
    excess = dict.fromkeys(sides.names, -np.inf)
    for index, more in zip(sides.budgets, (sides.matrix @ column.totals)[1:] - sides.limits, strict=True):
        excess[sides.names[index]] = max(excess[sides.names[index]], float(more))
    return DualPoint(
        space.mdp.sign * float(bound + given @ sides.limits), excess, lay_out(problem, space.chances_of(column.policy))
    )


def dual_ascent(
    problem: ConstrainedMDP, method: str = "subgradient", steps: int = 500, learning_rate: float = 1.0
) -> Ascent:
    """Raise each price by its budget's excess, in steps that shrink as ``learning_rate / sqrt(step)`` in
    the problem's own scale.

    "subgradient" answers each price with the best policy. "primal-dual" takes one natural policy gradient step instead,
    and needs a discount.
    """
    space, sides, steps = _space(problem), problem.sides, as_count(steps, "steps", least=1)
    if method not in METHODS or (method == "primal-dual" and problem.criterion != "discounted"):
        raise ModelError(
            f"method must be one of {list(METHODS)}, of which the second needs a discount, but is {method!r}."
        )
    if not 0 < as_number(learning_rate, "learning_rate") < np.inf:
        raise ModelError(f"learning_rate must be positive, but is {learning_rate}.")
    prices, logits, total = np.zeros(len(sides.limits)), np.zeros(space.offsets[-1]), np.zeros((2, space.offsets[-1]))
    records, scales = [], None
    with naming_cycles(space.mdp, space.mdp.table):
        for step in range(1, steps + 1):
            reward = np.append(1, -prices) @ sides.matrix @ space.payoffs
            pairs, bound = space.best(reward, np.inf)
            chances = space.chances_of(pairs) if method == "subgradient" else _softmax(space, logits)
            flow = space.flow(chances)
            if scales is None:
                scales = np.maximum(
                    abs(sides.matrix) @ abs(space.payoffs) @ flow.occupancy, np.append(0, abs(sides.limits))
                )
                scales[scales == 0] = 1
            records.append((prices, totals := space.totals(flow), bound + prices @ sides.limits))
            total += step * np.array([flow.occupancy, 0 * flow.occupancy if flow.transient is None else flow.transient])
            if method == "primal-dual":
                logits += learning_rate * space.advantages(reward, chances) * flow.occupancy.sum() / scales[0]
            excess = ((sides.matrix @ totals)[1:] - sides.limits) / scales[1:]
            prices = (prices + learning_rate / step**0.5 * excess * scales[0] / scales[1:]).clip(0)
    history, totals, bounds = map(np.array, zip(*records, strict=True))
    return Ascent(
        dict(zip(sides.names, abs(history @ sides.matrix[1:, 1:]).T, strict=True)),
        dict(zip(sides.names, totals.T[1:], strict=True)),
        space.mdp.signed(totals[:, 0]),
        space.mdp.signed(bounds),
        evaluated(space, policy_of(space, Flow(*total), pairs))[0],
    )


def _space(problem: ConstrainedMDP) -> Space:
    if not isinstance(problem, ConstrainedMDP):
        raise ModelError(f"The first argument must be a bridge.ConstrainedMDP, but is a {type(problem).__name__}.")
    return space_of(problem, Monitor("dual", Settings()))


def _softmax(space: Space, logits: Floats) -> Floats:
    odds = np.exp(logits - np.maximum.reduceat(logits, space.first_pair[:-1])[space.owner])
    return odds / space.per_state(odds)[space.owner]
