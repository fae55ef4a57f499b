"""The trade-off between the objective and one budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bridge.constrained.budgets import Sides, require_budget
from bridge.constrained.flows import Space
from bridge.constrained.generation import Mixture, generate_columns
from bridge.constrained.problem import ConstrainedMDP
from bridge.constrained.results import lay_out
from bridge.constrained.solvers import naming_budgets, pricer_of
from bridge.constrained.spaces import space_of
from bridge.constrained.vertex import mixed_flow, policy_of
from bridge.core.arrays import Floats, as_number
from bridge.core.errors import ModelError
from bridge.core.monitor import Monitor, Settings
from bridge.core.text import counted
from bridge.finite.undiscounted.solvers import naming_cycles

EXACT = 1e-10  # of the objective's scale
MOST_CORNERS = 20_000


class Corner(NamedTuple):
    usage: float
    objective: float
    mixture: Mixture


class Policies(Sequence[Floats]):
    """Each is laid out when it is asked for."""

    def __init__(self, makers: list[Callable[[], Floats]]) -> None:
        self._makers = makers

    def __len__(self) -> int:
        return len(self._makers)

    def __getitem__(self, index: Any) -> Any:
        return [make() for make in self._makers[index]] if isinstance(index, slice) else self._makers[index]()


@dataclass(frozen=True, eq=False, repr=False)
class Frontier:
    """The corners of the best objective as a function of a budget's limit, with a policy for each.

    Between them it is linear, to within ``error_bound``. Past the loosest it is level, and past the tightest
    infeasible.
    """

    name: str
    sense: str
    is_upper: bool
    limits: Floats
    objectives: Floats
    policies: Sequence[Floats]
    error_bound: float

    @property
    def prices(self) -> Floats:
        """Of each stretch between two corners."""
        return abs(np.diff(self.objectives) / np.diff(self.limits))

    def objective_at(self, limit: float) -> float:
        """Infinitely bad where the limit cannot be kept."""
        side = {"left" if self.is_upper else "right": -np.inf if self.sense == "reward" else np.inf}
        slack = 1e-9 * abs(self.limits).max()
        limit = as_number(limit, "limit")
        near = np.clip(limit, self.limits[0], self.limits[-1])
        return float(np.interp(near if abs(near - limit) <= slack else limit, self.limits, self.objectives, **side))

    def __repr__(self) -> str:
        ends = (f"{self.objectives[end]:.7g} at {self.limits[end]:.7g}" for end in (0, -1))
        corners = counted(len(self.limits), "corner")
        return f"Frontier of {self.name!r}: {corners} from {' to '.join(ends)}, within {self.error_bound:.2g}"


def frontier(
    problem: ConstrainedMDP, budget: str, tol: float | None = None, *, time_limit: float | None = None
) -> Frontier:
    """The exact trade-off curve of a budget, while the others keep their limits.

    A large model has about as many corners as states. With ``tol``, only enough are found for the curve through them to
    be that close.
    """
    if not isinstance(problem, ConstrainedMDP):
        raise ModelError(f"frontier takes a bridge.ConstrainedMDP, but was given a {type(problem).__name__}.")
    if problem.mdp.horizon == 0:
        raise ModelError("A horizon of 0 leaves nothing to choose. Give the MDP at least one step.")
    index = require_budget(problem.sides.names, budget)
    sign, free = 1.0 if problem.budgets[budget].limit is not None else -1.0, np.not_equal(problem.sides.budgets, index)
    others = Sides(
        problem.sides.names,
        np.compress(free, problem.sides.budgets).tolist(),
        *(part[free] for part in problem.sides[2:]),
    )
    with Monitor("frontier", Settings(tol, time_limit=time_limit)) as monitor, naming_budgets(others):
        space = space_of(problem, monitor)
        with naming_cycles(space.mdp, space.mdp.table):
            corners, error = _trace(partial(_best, space, others, index, sign), tol, monitor)
    corners = corners[:: int(sign)]
    limits, objectives = (np.array([corner[part] for corner in corners]) for part in (0, 1))
    policies = Policies([partial(_policy, space, corner.mixture) for corner in corners])
    return Frontier(
        budget, space.mdp.sense, sign > 0, sign * limits + 0.0, space.mdp.signed(objectives), policies, error
    )


def _best(
    space: Space, others: Sides, index: int, sign: float, weights: tuple[float, float], tolerance: float | None
) -> tuple[Corner, float]:
    """The best point for weights on the objective and on the usage, and a bound."""
    matrix = others.matrix
    matrix[0, [0, index + 1]] = weights[0], -sign * weights[1]
    mixture = generate_columns(pricer_of(space, matrix), others.limits, EXACT, space.monitor.aside(tol=tolerance))
    totals = mixture.weights @ np.array([space.column(column.policy).totals for column in mixture.columns])
    return Corner(sign * totals[index + 1], totals[0], mixture), mixture.bound


def _trace(
    best: Callable[..., tuple[Corner, float]], tol: float | None, monitor: Monitor
) -> tuple[list[Corner], float]:
    """Between two points, look for one above their chord (Aneja and Nair)."""
    done, waiting, error = [best((0, 1), None)[0]], [best((1, 0), None)[0]], 0.0
    reach, scale = (float(size) or 1.0 for size in abs(np.array([done[0][:2], waiting[0][:2]])).max(axis=0))
    while waiting:
        monitor.enforce_time_limit()
        left, right = done[-1], waiting[-1]
        run, rise = right.usage - left.usage, right.objective - left.objective
        if run <= EXACT * reach or rise <= EXACT * scale:  # one of them is no worse in either respect
            done[-1] = left if rise <= EXACT * scale else right
            waiting.pop()
            continue
        enough = max(tol or 0, EXACT * (scale + rise / run * reach))
        found, bound = best((1, rise / run), enough / 2)
        chord = left.objective - rise / run * left.usage
        if found.objective - rise / run * found.usage - chord > enough / 2:
            waiting.append(found)
        else:
            done.append(waiting.pop())
            error = max(error, bound - chord)
        if len(done) > MOST_CORNERS:
            monitor.fail(f"the curve has over {MOST_CORNERS:,} corners", "Pass tol= for a curve through fewer.")
    return _without_straight_points(done, EXACT * scale), error + 2 * EXACT * scale


def _without_straight_points(corners: list[Corner], noise: float) -> list[Corner]:
    kept = corners[:1]
    for middle, right in pairwise(corners[1:]):
        share = (middle.usage - kept[-1].usage) / (right.usage - kept[-1].usage)
        if middle.objective - (1 - share) * kept[-1].objective - share * right.objective > noise / 100:
            kept.append(middle)
    return kept + corners[1:][-1:]


def _policy(space: Space, mixture: Mixture) -> Floats:
    first = mixture.columns[0].policy
    chances = (
        space.chances_of(first) if len(mixture.columns) == 1 else policy_of(space, mixed_flow(space, mixture), first)
    )
    return lay_out(space.problem, chances)
