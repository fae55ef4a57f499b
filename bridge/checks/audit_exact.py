"""Audits that need no sampling: of a policy on a table, and of a linear law on an LQ problem."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from bridge.api.calls import evaluate, solve
from bridge.checks.audit_results import Audit
from bridge.checks.budgets import excesses
from bridge.checks.comparison import apart
from bridge.checks.tables import worth
from bridge.constrained.problem import ConstrainedMDP, stages_of
from bridge.constrained.solvers import judged
from bridge.core.arrays import Floats
from bridge.core.errors import ConvergenceError, ModelError, NoSolutionError
from bridge.core.rollout import unwrapped, with_time
from bridge.finite.mdp import MDP
from bridge.finite.occupancy import occupancy
from bridge.finite.options import read_distribution
from bridge.finite.policies import mended, read_policy, read_schedule
from bridge.finite.queries import relative_to
from bridge.learning.gradient import start_of
from bridge.linear.lq import LQ
from bridge.linear.results import LQSolution

Auditor = Callable[[Any], Audit]

MOST_TRACED = 500  # steps


def table_auditor(mdp: MDP, starts: Any) -> Auditor:
    best, start = solve(mdp), start_of(mdp)
    if starts is not None:
        if not isinstance(starts, Collection) or not len(starts):
            raise ModelError(f"starts must list at least one state, or be a dict of chances, but is {starts!r}.")
        start = (
            read_distribution(starts, "starts", mdp.state_labels)
            if isinstance(starts, Mapping)
            else np.bincount([mdp.state_labels.index(each) for each in starts], minlength=mdp.n_states) / len(starts)
        )
    counted, optimum = start > 0, worth(best)

    def audit(controller: Any) -> Audit:
        policy, notes = _tabulated(mdp, controller), ()
        try:
            policy, own, unreached = _evaluated(best, policy, start)
            value, error = np.where(unreached, np.nan, worth(own)), own.error_bound + best.error_bound
        except NoSolutionError as refusal:
            value, error, notes = np.full(mdp.n_states, -mdp.sign * np.inf), 0.0, (str(refusal),)  # type: ignore[assignment]
        by_start = apart(value, optimum)
        regret = float(start[counted] @ by_start[counted])
        totals = float(start[counted] @ value[counted]), float(start[counted] @ optimum[counted])
        where = {} if not regret < np.inf else _where(best, policy, start)
        lost = float(start @ (by_start == np.inf))
        common = repr(mdp), regret, (max(regret - error, 0.0), regret + error), *totals, "the optimum", best.error_bound
        return Audit(*common, mdp.states, by_start, is_exact=True, diverged=lost, notes=notes, **where)

    return audit


def budget_auditor(problem: ConstrainedMDP) -> Auditor:
    best = solve(problem)

    def audit(controller: Any) -> Audit:
        own, errors = judged(problem, _tabulated(problem.mdp, controller))
        regret, error = problem.mdp.sign * (best.objective - own.objective), float(errors[0]) + best.error_bound
        excess, sides = excesses(own), problem.sides
        broken = np.flatnonzero(excess > 1e-8 * abs(sides.limits) + 2 * errors[1:][sides.budgets])
        notes = tuple(
            f"The budget {sides.names[sides.budgets[side]]!r} is passed by {excess[side]:.6g}." for side in broken
        )
        common = (
            repr(problem),
            regret,
            (regret - error, regret + error),
            own.objective,
            best.objective,
            "the optimum within the budgets",
        )
        breach = {"violation": float(excess[broken].max(initial=0)), "violated": float(len(broken) > 0)}
        return Audit(*common, best.error_bound, ["initial"], np.array([regret]), is_exact=True, notes=notes, **breach)  # type: ignore[arg-type]

    return audit


def gain_audit(best: LQSolution, gain: Any, starts: Floats | None) -> Audit:
    """By default from a start whose components are independent, with unit variance about the reference."""
    lq: LQ = best.lq
    if starts is None:
        starts = lq.term("reference") + lq.n_states**0.5 * np.vstack([np.eye(lq.n_states), -np.eye(lq.n_states)])
    is_average, notes = bool(best.average_cost), ()

    def totals(result: Any) -> Floats:
        return np.array([result.average_cost if is_average else result.value_at(start) for start in starts])

    optimum = totals(best)
    try:
        own = evaluate(lq, gain)
        cost = (
            totals(own)
            if is_average or not own.average_cost or abs(own.average_cost) < 1e-12 * abs(optimum).max()
            else optimum + np.inf
        )
        error = 10 * (own.error_estimate * abs(totals(own)).mean() + best.error_estimate * abs(optimum).mean())
    except NoSolutionError as refusal:
        cost, error, notes = optimum + np.inf, 0.0, (str(refusal),)  # type: ignore[assignment]
    regret, reference = (
        float((cost - optimum).mean()),
        "the Riccati solution" + ", as an average over time" * is_average,
    )
    common = repr(lq), regret, (regret - error, regret + error), float(cost.mean()), float(optimum.mean()), reference
    return Audit(
        *common,
        best.error_estimate * abs(optimum.mean()),
        starts,
        cost - optimum,
        is_exact=True,
        diverged=float(bool(notes)),
        notes=notes,
    )


def _evaluated(best: Any, policy: Any, start: Floats) -> tuple[Any, Any, Any]:
    """A total that does not exist matters only in the states that the policy reaches. The others are then left out."""
    try:
        return policy, evaluate(best.mdp, policy), False
    except NoSolutionError:
        policy, unreached = mended(best.mdp, policy, start, best.policy)
        return policy, evaluate(best.mdp, policy), unreached


def _tabulated(mdp: MDP, controller: Any) -> Any:
    """A function of the state's index, and of any time, as a policy."""
    if not callable(controller := unwrapped(controller, "policy")):
        return controller
    if hasattr(controller, "reset"):
        raise ModelError(
            "On an MDP, audit takes a policy with no memory. For one with memory, average some runs of simulate."
        )
    function, goals = with_time(controller), set(mdp.goal_indices.tolist())
    first = next((function(state, 0) for state in range(mdp.n_states) if state not in goals), 0)
    rows = [
        [first if state in goals else function(state, time) for state in range(mdp.n_states)]
        for time in range(mdp.horizon or 1)
    ]
    return np.array(rows if mdp.horizon else rows[0])


def _where(best: Any, policy: Any, start: Floats) -> dict[str, Any]:
    """By the performance difference lemma, the regret is the sum of the visits times the advantage given up."""
    mdp = best.mdp
    fixed = read_policy(mdp, policy) if mdp.horizon is None else None
    policy_at: Callable[[int], Any] = read_schedule(mdp, policy) if mdp.horizon else lambda _: fixed

    def losses(time: int) -> Floats:
        value = mdp.sign * best._at(best.value, time)
        return np.nan_to_num(policy_at(time) @ -relative_to(value, mdp.at(time).table, best._q(time)), posinf=0).clip(0)

    def trace() -> Floats:
        """(steps, S)"""
        mass, rows, steady = (
            start,
            [],
            None if mdp.horizon is not None else (losses(0), (policy_at(0) @ mdp.table.matrix()).T),
        )
        for time in range(
            min(len(stages_of(mdp)) if mdp.horizon is not None else MOST_TRACED, 200_000_000 // mdp.n_states)
        ):
            loss, onward = steady or (losses(time), (policy_at(time) @ mdp.at(time).table.matrix()).T)
            rows.append(mass * loss if mdp.horizon is not None else np.array([mass @ loss]))
            mass = mdp.discount * (onward @ mass)
            if steady and mass @ (loss > 0) <= 1e-6 * start @ (loss > 0):
                break
        return np.array(rows).reshape(len(rows), -1 if rows else 0)

    if mdp.horizon is not None:
        traced = trace()
        return {"by_state": traced.sum(axis=0), "along_the_way": lambda: traced.sum(axis=1)}
    try:
        visits = np.add.reduceat(occupancy(mdp, policy, initial=start, per_pair=True), mdp.table.first_pair[:-1])
    except ConvergenceError:
        return {}
    return {"by_state": np.where(visits < np.inf, visits, 0) * losses(0), "along_the_way": lambda: trace().sum(axis=1)}
