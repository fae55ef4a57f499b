"""Cross-checks of a problem with budgets."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from bridge.api.calls import evaluate
from bridge.checks.comparison import Checks, Gap, Skip, require_telling
from bridge.checks.sampling import sampled_totals, sampling_error, steps_for, stretch_of
from bridge.checks.tables import PROVED, require_small
from bridge.constrained.problem import ConstrainedMDP, stages_of
from bridge.constrained.quadratic import ConstrainedLQ
from bridge.constrained.results import ConstrainedPolicy, ConstrainedSolution
from bridge.constrained.solvers import judged
from bridge.constrained.spaces import space_of
from bridge.core.arrays import Floats, as_number
from bridge.core.monitor import Monitor, Settings

ROUTE = "lagrangian"


def check_budgets(checks: Checks, problem: ConstrainedMDP, claims: Mapping[str, Any]) -> None:
    if (best := checks.reference(ROUTE, partial(checks.solve, problem))) is None:
        return

    def by(method: str) -> Gap:
        require_small(problem.mdp)
        other = checks.solve(problem, method)
        return Gap(abs(other.objective - best.objective), other.error_bound + best.error_bound, PROVED)

    for method in ("lp", "dual-lp"):
        checks.compare(method, ROUTE, partial(by, method))
    checks.compare("complementary slackness", ROUTE, partial(_by_slackness, best))
    checks.compare("simulation", ROUTE, partial(_by_simulation, best))
    checks.judge(claims, ROUTE, partial(_claimed, best))


def check_quadratic_budgets(checks: Checks, problem: ConstrainedLQ) -> None:
    def by_program(best: Any) -> Gap:
        if problem.lq.horizon is not None or problem.lq.is_affine or sum(problem.lq.B.shape) > 30:
            raise Skip("it takes no horizon or references, and at most 30 states and inputs")
        other = checks.solve(problem, "sdp", tol=None)
        return Gap(
            abs(other.objective - best.objective) + other.error_estimate,
            1e-5 * abs(best.objective) + 1e-300,
            "Clarabel's tolerance",
        )

    if (best := checks.reference(ROUTE, partial(checks.solve, problem))) is not None:
        checks.compare("sdp", ROUTE, partial(by_program, best))
        checks.compare("complementary slackness", ROUTE, partial(_by_quadratic_slackness, best))


def _by_quadratic_slackness(best: Any) -> Gap:
    """From evaluating the gain anew: no budget is passed, and one with a price is used up."""
    problem = best.problem
    totals = np.array([problem.total(evaluate(part, best.controller)) for part in problem.parts])
    room = np.array([budget.upper for budget in problem.budgets.values()]) - totals[1:]
    worth = sum(price * abs(left) for price, left in zip(best.prices.values(), room, strict=True) if price)
    tolerances = np.append(1e-6 * abs(totals[0]), 1e-8 * totals[1:] + 1e-12 * abs(totals[0]))
    return Gap(np.append(worth + abs(totals[0] - best.objective), (-room).clip(0)), tolerances, "1e-6 of the objective")


def excesses(policy: ConstrainedPolicy) -> Floats:
    sides = policy.problem.sides
    return sides.matrix[1:, 1:] @ np.array(list(policy.usage.values())) - sides.limits


def _by_slackness(best: ConstrainedSolution) -> Gap:
    """A budget with a price is used up, and none is passed."""
    excess, sides = excesses(best), best.problem.sides
    scales = np.maximum(abs(sides.matrix[1:, 1:]) @ abs(best.problem.costs) @ best.visits, abs(sides.limits))
    gaps, tolerances = (
        np.append(abs(excess) @ best.side_prices, excess.clip(0)),
        np.append(2 * best.error_bound, 1e-9 * scales),
    )
    return Gap(gaps, tolerances, "the duality gap, and 1e-9 of each budget")


def _by_simulation(best: ConstrainedSolution) -> Gap:
    mdp, space = best.problem.mdp, space_of(best.problem, Monitor("simulation", Settings()))
    steps = 1 if mdp.horizon is not None else steps_for(mdp, 1e-5)
    stretches = (
        stretch_of(
            stage,
            space.policy_at(best.chances, time),
            space.payoffs[:, space.offsets[time] : space.offsets[time + 1]],
            steps,
        )
        for time, stage in enumerate(stages_of(mdp))
    )
    totals, ends, weight = sampled_totals(stretches, mdp.discount, space.start)
    sizes, expected = (
        abs(space.payoffs[:, best.chances > 0]).max(axis=1),
        np.array([mdp.sign * best.objective, *best.usage.values()]),
    )
    spread, tail = np.ptp(totals, axis=0) + sizes, 0 * sizes
    if mdp.criterion == "average-reward":  # the start weighs on a run by about as much as a batch's mean varies
        totals, spread, tail = (
            totals / steps,
            spread / steps,
            3 * totals.var(axis=0) / steps**2 / sizes.clip(1e-300) + 20 * sizes / steps,
        )
    elif mdp.criterion == "discounted":
        require_telling(weight, 1, "the discount is too near 1 for any affordable run", 0.01)
        tail = weight * sizes / (1 - mdp.discount)
    elif mdp.horizon is None and not np.isin(ends, mdp.goal_indices).all():
        raise Skip("the policy is too slow for any affordable run")
    return Gap(
        abs(totals.mean(axis=0) - expected),
        sampling_error(totals, spread) + tail + 1e-12 * abs(space.payoffs).max(axis=1),
        f"five standard errors of {len(totals):,} runs",
    )


def _claimed(best: ConstrainedSolution, claim: Any, name: str, share: float) -> Gap:
    """An optimal objective, or a policy."""
    tolerance, basis = best.error_bound + share * abs(best.objective), f"{share:g} of the objective"
    if np.ndim(claim) == 0 and not isinstance(claim, Mapping) and not hasattr(claim, "policy"):
        return Gap(abs(as_number(claim, name) - best.objective), tolerance, basis)
    own = judged(best.problem, claim)[0]
    gaps = np.append(abs(own.objective - best.objective), excesses(own).clip(0))
    return Gap(
        gaps, np.append(tolerance, share * abs(best.problem.sides.limits) + 1e-300), f"{basis}, and of each budget"
    )
