"""`Budget`, and a problem's budgets as upper limits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bridge.core.arrays import Floats, as_number
from bridge.core.errors import ModelError, NoSolutionError

MOST_BUDGETS = 200


@dataclass(frozen=True, eq=False)
class Budget:
    """An expected total of ``cost``, counted as the objective is, that is at most ``limit`` or ``at_least`` something.

    Parameters
    ----------
    cost
        For an MDP: a number, (S,), (S, A), (S, A, S), one number for each of ``mdp.pairs``, a function of a state's and
        an action's labels, or with a horizon (H, S, A). For a plant, ``f(x, u)``; for an LQ or a plant, ``(Q, R)``.
    terminal
        For an MDP with a horizon, each last state's cost.
    """

    cost: Any
    limit: float | None = None
    at_least: float | None = None
    terminal: Any = None

    def __post_init__(self) -> None:
        if self.limit is None and self.at_least is None:
            raise ModelError("A Budget needs limit=, or at_least=, or both.")
        if self.upper == -math.inf or self.lower == math.inf or self.lower > self.upper:
            raise ModelError(f"A Budget from {self.lower} to {self.upper} leaves no room.")

    @property
    def upper(self) -> float:
        return math.inf if self.limit is None else as_number(self.limit, "limit")

    @property
    def lower(self) -> float:
        return -math.inf if self.at_least is None else as_number(self.at_least, "at_least")


class InfeasibleError(NoSolutionError):
    """``conflict`` names the budgets that cannot all be kept, and ``relaxation`` says by how much each must give."""

    conflict: list[str]
    relaxation: dict[str, float]


class Sides(NamedTuple):
    """Each finite end of a budget as the constraint ``signs * usage[budgets] <= limits``."""

    names: list[str]
    budgets: list[int]
    signs: Floats
    limits: Floats

    @classmethod
    def of(cls, budgets: Mapping[str, Budget]) -> "Sides":
        ends = [
            (index, sign, sign * end)
            for index, budget in enumerate(budgets.values())
            for sign, end in ((1.0, budget.upper), (-1.0, budget.lower))
            if math.isfinite(end)
        ]
        return cls(list(budgets), [end[0] for end in ends], *(np.array([end[part] for end in ends]) for part in (1, 2)))

    @property
    def matrix(self) -> Floats:
        """From the objective and the usages to the objective and the constraints."""
        matrix = np.eye(len(self.names) + 1)[[0, *(index + 1 for index in self.budgets)]]
        return matrix * np.append(1, self.signs)[:, None]

    def by_name(self, per_side: Floats) -> dict[str, float]:
        """Both ends of one budget offset each other."""
        return dict(zip(self.names, abs(per_side @ self.matrix[1:, 1:]).tolist(), strict=True))

    def infeasible(self, excess: Floats, prices: Floats) -> InfeasibleError:
        """Given the least excesses, and the prices that prove that there must be some."""
        conflict = [name for name, price in self.by_name(prices).items() if price > 0]
        changes = [
            f"{self.names[index]!r} {'raised' if sign > 0 else 'lowered'} by {more:.6g}, to {sign * (limit + more):.9g}"
            for index, sign, limit, more in zip(*self[1:], excess, strict=True)
            if more > 0
        ]
        which = f"the budget {conflict[0]!r}" if len(conflict) == 1 else f"the budgets {conflict} together"
        error = InfeasibleError(
            f"No policy keeps {which}. The smallest relaxation that would do has {' and '.join(changes)}."
        )
        error.conflict, error.relaxation = conflict, {name: more for name, more in self.by_name(excess).items() if more}
        return error


def read_budgets(given: Any) -> dict[str, Budget]:
    if not isinstance(given, Mapping) or len(given) > MOST_BUDGETS:
        raise ModelError(f"budgets must be a dict from names to bridge.Budget, with at most {MOST_BUDGETS} entries.")
    for name, budget in given.items():
        if not isinstance(budget, Budget):
            raise ModelError(
                f"budgets[{name!r}] must be a bridge.Budget(cost, limit), but is a {type(budget).__name__}."
            )
    return dict(given)


def require_budget(names: list[str], name: Any) -> int:
    if name not in names:
        raise ModelError(f"There is no budget {name!r}. The budgets are {names}.")
    return names.index(name)
