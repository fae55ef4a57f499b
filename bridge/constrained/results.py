"""What solving a constrained MDP returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bridge.constrained.problem import ConstrainedMDP, stages_of
from bridge.core.arrays import Floats
from bridge.core.history import History
from bridge.core.text import counted, text_table


@dataclass(frozen=True, eq=False, repr=False)
class ConstrainedPolicy:
    """A policy with its own ``objective`` and ``usage``, from evaluating it.

    ``chances`` and ``visits`` have a number for each of ``mdp.pairs``, step after step.
    """

    problem: ConstrainedMDP
    chances: Floats
    visits: Floats
    objective: float
    usage: dict[str, float]

    @cached_property
    def policy(self) -> Floats:
        """(S, A) probabilities, or with a horizon (H, S, A)."""
        return lay_out(self.problem, self.chances)

    @cached_property
    def occupancy(self) -> Floats:
        """(S, A), as `bridge.occupancy` gives it."""
        visits = lay_out(self.problem, self.visits)
        visits[..., self.problem.mdp.goal_indices, :] = 0
        return visits if visits.ndim == 2 else visits.sum(axis=0)

    @cached_property
    def randomised(self) -> list[Any]:
        """The labels of the states that randomise or, with a horizon, pairs of a time and a label."""
        mdp, found, first = self.problem.mdp, [], 0
        for time, stage in enumerate(stages_of(mdp)):
            own, first = self.chances[first : first + stage.table.n_pairs], first + stage.table.n_pairs
            states = np.unique(stage.table.first_pair.searchsorted(np.flatnonzero((own > 0) & (own < 1)), "right") - 1)
            found += [mdp.states[state] if mdp.horizon is None else (time, mdp.states[state]) for state in states]
        return found

    def __repr__(self) -> str:
        return f"ConstrainedPolicy(objective {self.objective:.9g}, usage {self.usage})"


@dataclass(frozen=True, eq=False, repr=False)
class ConstrainedSolution(ConstrainedPolicy):
    """The optimum is within ``error_bound`` of ``objective``: no policy within the budgets beats ``dual_value``.

    ``prices`` say how much the objective improves for each unit by which a budget is relaxed.
    """

    side_prices: Floats
    dual_value: float
    error_bound: float
    method: str
    history: History

    @property
    def prices(self) -> dict[str, float]:
        return self.problem.sides.by_name(self.side_prices)

    @cached_property
    def price_intervals(self) -> dict[str, tuple[float, float]]:
        """What a unit more of each budget gains, and what a unit less loses. They differ at a kink."""
        from bridge.constrained.kinks import price_intervals

        return price_intervals(self)

    @property
    def gap(self) -> float:
        return abs(self.dual_value - self.objective)

    @property
    def iterations(self) -> int:
        return self.history.last.iteration

    def __repr__(self) -> str:
        return "\n".join(
            [
                f"Solution of {self.problem!r}",
                f"method {self.method!r}, {self.history.summary}",
                f"objective {self.objective:.9g}, within {self.error_bound:.2g} of optimal (proved)",
                f"it randomises in {counted(len(self.randomised), 'state')}",
                budget_table(self.problem.budgets, self.usage, self.prices),
            ]
        )


def budget_table(budgets: Any, usage: dict[str, float], prices: dict[str, float]) -> str:
    def limits(budget: Any) -> str:
        ends = ((">=", budget.at_least), ("<=", budget.limit))
        return ", ".join(f"{sign} {end:.7g}" for sign, end in ends if end is not None)

    rows = [
        (str(name), f"{usage[name]:.7g}", limits(budget), f"{prices[name]:.7g}") for name, budget in budgets.items()
    ]
    return text_table(["budget", "usage", "limit", "price"], rows, "<><>")


def lay_out(problem: ConstrainedMDP, per_pair: Floats) -> Floats:
    stages = stages_of(problem.mdp)
    parts = np.split(per_pair, np.cumsum([stage.table.n_pairs for stage in stages])[:-1])
    dense = np.array([stage.spread(part, 0.0) for stage, part in zip(stages, parts, strict=True)])
    return dense[0] if problem.mdp.horizon is None else dense
