"""A solution as a page."""

from dataclasses import dataclass
from typing import Any

from bridge import plot
from bridge.checks.pages import Drawing, Page, Table
from bridge.continuous.grid.results import GridSolution
from bridge.finite.results import Solution
from bridge.io.exports import columns_of
from bridge.linear.results import LQSolution
from bridge.plot.maps import cells_of

MOST_ROWS, MOST_COLUMNS = 200, 12
FIELDS = "method", "iterations", "error_bound", "error_estimate", "policy_loss_bound", "lower", "upper", "objective"
ARRAYS = "usage", "prices", "value", "gain", "policy", "P", "K", "poles"


@dataclass(frozen=True, repr=False)
class Summary(Page):
    solution: Any

    def to_dict(self) -> dict[str, Any]:
        solution = self.solution
        found = {name: getattr(solution, name) for name in (*FIELDS, *ARRAYS) if hasattr(solution, name)}
        mdp = getattr(
            getattr(solution, "problem", getattr(solution, "pomdp", solution)), "mdp", getattr(solution, "mdp", None)
        )
        return found if mdp is None else {"states": mdp.states, "actions": mdp.actions} | found

    def __repr__(self) -> str:
        return repr(self.solution)

    def _parts(self) -> tuple[str, Table, list[str]]:
        whole, (title, *lines) = columns_of(self.solution), repr(self.solution).split("\n")
        columns, count = list(whole.values())[:MOST_COLUMNS], len(next(iter(whole.values())))
        rows = [
            [f"{cell:.7g}" if isinstance(cell, float) else str(cell) for cell in row]
            for row in zip(*(column[:MOST_ROWS] for column in columns), strict=True)
        ]
        table = Table(
            list(whole)[:MOST_COLUMNS], rows, "".join("<" if column.dtype == object else ">" for column in columns)
        )
        usage = [
            f"{name}: usage {used:.7g}, price {self.solution.prices[name]:.7g}"
            for name, used in getattr(self.solution, "usage", {}).items()
        ]
        is_cut = count > MOST_ROWS or len(whole) > MOST_COLUMNS
        return title, table, lines[:2] + usage + ["The table is cut short. --output saves all of it."] * is_cut

    def _drawings(self) -> list[Drawing]:
        solution = self.solution
        if isinstance(solution, GridSolution):
            return [("The value and the flow", lambda ax: plot.phase_portrait(solution, ax=ax))]
        found: list[Drawing] = [("The error after each iteration", lambda ax: plot.convergence(solution, ax=ax))]
        if isinstance(solution, Solution) and len(solution.policy):
            is_map = len(cells_of(solution.mdp.states, None)) > solution.mdp.n_states / 2
            found.insert(
                0,
                ("The value and the policy", lambda ax: (plot.policy_map if is_map else plot.values)(solution, ax=ax)),
            )
        if isinstance(solution, LQSolution) and solution.lq.horizon != 0:
            found.insert(
                0,
                (
                    "The closed loop from a state of ones",
                    lambda ax: plot.trajectory(_response(solution), solution.lq, ax=ax),
                ),
            )
        return found[: len(found) - (not solution.iterations)]


def _response(solution: LQSolution) -> Any:
    from bridge.api.simulation import simulate

    return simulate(solution.lq, solution, [1.0] * solution.lq.n_states)
