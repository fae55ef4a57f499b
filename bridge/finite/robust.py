"""MDPs whose transitions are uncertain."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.core.arrays import ROUNDOFF, Floats, Indices, as_floats, entry, first_true
from bridge.core.errors import ModelError
from bridge.core.frozen import Frozen
from bridge.core.monitor import Monitor
from bridge.core.text import counted
from bridge.core.threads import even_spans, run_spans
from bridge.finite.bellman import Certified
from bridge.finite.discounted import by_value_iteration
from bridge.finite.kernels.worst_case import worst_expectations
from bridge.finite.mdp import MDP, alike
from bridge.finite.pairwise import PairwiseSweeper
from bridge.finite.policies import read_policy
from bridge.finite.refinement import solve_to_tolerance
from bridge.finite.results import Evaluation, Solution
from bridge.finite.solvers import start_value, value_of


class RobustMDP(Frozen):
    """A discounted MDP in which an adversary picks the transitions anew for each state, action and step.

    Parameters
    ----------
    models
        An MDP, or a list of them with the same states, actions and discount. The adversary picks among them,
        payoffs included.
    radius
        How far, in L1 norm, the adversary may also move each row: a number or (S, A), from 0 to 2. That changes
        where the step leads, not its expected payoff.
    keep_support
        Whether probability may move only among a row's own successors, rather than to any state.
    """

    criterion = "discounted"
    models: tuple[MDP, ...]
    keep_support: bool
    _radius: Floats

    def __init__(self, models: MDP | Iterable[MDP], radius: ArrayLike = 0.0, *, keep_support: bool = False) -> None:
        models = alike(
            [models] if isinstance(models, MDP) else models, "models", ("criterion", "discount", "pair_keys")
        )
        if (mdp := models[0]).criterion != "discounted":
            raise ModelError(f"RobustMDP needs a discount below 1 and no horizon, but was given {mdp!r}.")
        radius = as_floats(radius, "radius")
        if radius.shape not in ((), (mdp.n_states, mdp.n_actions)):
            raise ModelError(f"radius must be a number or have shape (S, A), but has shape {radius.shape}.")
        if (place := first_true(~((radius >= 0) & (radius <= 2)))) is not None:
            raise ModelError(f"{entry('radius', place)} is {radius[place]}, but an L1 distance is from 0 to 2.")
        radius = radius.ravel()[mdp.pair_keys] if radius.ndim else np.full(mdp.table.n_pairs, radius)
        radius[mdp.table.first_pair[mdp.goal_indices]] = 0
        self._set(models=models, keep_support=bool(keep_support), _radius=radius)

    def worst_q(self, value: Floats) -> Floats:
        """The least Q value of each pair, with the sign that is maximised."""
        worst, floor = None, np.inf if self.keep_support else float(value.min())
        for model in self.models:
            table, q = model.table, np.empty(model.table.n_pairs)
            spans = even_spans(table.n_pairs, table.n_transitions)
            run_spans(worst_expectations, spans, *table.structure[1:], self._radius, value, floor, q)
            q *= model.discount
            q += table.reward
            worst = q if worst is None else np.minimum(worst, q, out=q)
        assert worst is not None
        return worst

    def __repr__(self) -> str:
        return (
            f"RobustMDP({counted(len(self.models), 'model')}, radius up to {self._radius.max():g}, {self.models[0]!r})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class RobustEvaluation(Evaluation):
    """A worst-case value. ``mdp`` is the problem's first model."""

    problem: RobustMDP = field(kw_only=True)

    def _q(self, t: int) -> Floats:
        return self.problem.worst_q(self._following(t))


@dataclass(frozen=True, eq=False, repr=False)
class RobustSolution(RobustEvaluation, Solution):
    """The best worst-case value, and a policy whose own worst case is within ``policy_loss_bound`` of it."""


def solve_robust(problem: RobustMDP, monitor: Monitor, warm_start: Any = None) -> RobustSolution:
    mdp = problem.models[0]

    def present(backup: Certified) -> RobustSolution:
        common = mdp, value_of(mdp, backup), backup.error, monitor.method, monitor.history
        return RobustSolution(*common, mdp.actions_of(backup.sweep.policy), backup.policy_loss, problem=problem)

    monitor.present = present
    return present(_iterate(problem, mdp.table.best_of, 0, 0.0, warm_start, monitor))


def evaluate_robust(problem: RobustMDP, policy: Any, monitor: Monitor, warm_start: Any = None) -> RobustEvaluation:
    mdp = problem.models[0]
    weights = read_policy(mdp, policy)

    def present(backup: Certified) -> RobustEvaluation:
        common = mdp, value_of(mdp, backup), backup.error, monitor.method, monitor.history
        return RobustEvaluation(*common, problem=problem)

    def combine(q: Floats) -> tuple[Floats, Indices]:
        return weights @ q, mdp.table.first_pair[:-1]

    monitor.present, mixed = present, int(np.diff(weights.indptr).max())
    paid = max(float((weights @ abs(model.table.reward)).max()) for model in problem.models)
    return present(_iterate(problem, combine, mixed, (2 * mixed + 8) * ROUNDOFF * paid, warm_start, monitor))


def _iterate(
    problem: RobustMDP, combine: Any, mixed: int, error: float, warm_start: Any, monitor: Monitor
) -> Certified:
    mdp, tables = problem.models[0], [model.table for model in problem.models]
    # Moving mass adds up probabilities a second time, and multiplies them by differences of values.
    width = 4 * max(table.width for table in tables) + 2 * mixed + 8
    table = replace(mdp.table, width=width, reward_error=error + max(table.reward_error for table in tables))
    sweeper = PairwiseSweeper(table, mdp.discount, problem.worst_q, combine)
    return solve_to_tolerance(sweeper, by_value_iteration, start_value(mdp, warm_start), monitor)
