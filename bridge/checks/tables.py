"""Cross-checks of an MDP."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from bridge import plot
from bridge.api.calls import evaluate, solve
from bridge.checks.comparison import Checks, Gap, Skip, apart, require_telling
from bridge.checks.sampling import sampled_totals, sampling_error, steps_for, stretch_of
from bridge.constrained.problem import ConstrainedMDP, stages_of
from bridge.core.arrays import Floats, as_floats, largest_finite
from bridge.core.errors import ConvergenceError, ModelError, NoSolutionError
from bridge.finite.mdp import MDP
from bridge.finite.occupancy import occupancy
from bridge.finite.policies import read_policy, read_schedule
from bridge.finite.results import Solution
from bridge.learning.gradient import policy_gradient, start_of

MOST_LP_STATES, MOST_LP_TRANSITIONS = 5_000, 1_000_000
PROVED = "proved bounds"


def check_mdp(checks: Checks, mdp: MDP, claims: Mapping[str, Any]) -> None:
    name = "pi" if mdp.horizon is None else "vi"
    if (best := checks.reference(name, partial(checks.solve, mdp, name))) is None:
        return
    histories: dict[str, Solution] = {name: best}

    def by(method: str) -> Gap:
        if "lp" in method:
            require_small(mdp)
        if mdp.horizon is not None:
            other = checks.solve(ConstrainedMDP(mdp.replace(initial=_start(best)), {}), method)
            return Gap(
                abs(other.objective - _start(best) @ best.value[0]), other.error_bound + best.error_bound, PROVED
            )
        histories[method] = other = checks.solve(mdp, method)
        return Gap(apart(worth(other), worth(best)).max(), other.error_bound + best.error_bound, PROVED)

    for method in ("lp", "dual-lp") if mdp.horizon else ("vi", "ipi", "lp", "dual-lp") if mdp.horizon is None else ():
        checks.compare(method, name, partial(by, method))
    if mdp.horizon is None:
        checks.compare("long horizon", name, partial(_by_long_horizon, best))
    if mdp.horizon != 0:
        checks.compare("simulation", name, partial(_by_simulation, best))
        checks.compare("occupancy x reward", name, partial(_by_occupancy, best))
    if mdp.criterion == "discounted":
        checks.compare("policy gradient", "finite differences", partial(_by_differences, mdp))
        iterated: dict[str, Solution] = {
            method: histories[method] for method in ("vi", "pi", "ipi") if method in histories
        }
        checks.drawings.append(("The proved error after each iteration", partial(_draw, iterated)))
    checks.judge(claims, name, partial(_claimed, best))


def require_small(mdp: MDP) -> None:
    steps = mdp.horizon or 1
    if steps * mdp.n_states > MOST_LP_STATES or steps * mdp.table.n_transitions > MOST_LP_TRANSITIONS:
        raise Skip(f"too large: over {MOST_LP_STATES:,} states or {MOST_LP_TRANSITIONS:,} transitions")


def worth(result: Any) -> Floats:
    """What the result's bound covers, at time 0."""
    return getattr(result, "gain", result.value if result.value.ndim == 1 else result.value[0])


def _draw(solutions: dict[str, Solution], ax: Any) -> None:
    plot.convergence(solutions, ax=ax)


def _start(best: Solution) -> Floats:
    """The model's own or a uniform one, less any dead ends."""
    start = start_of(best.mdp) * np.isfinite(worth(best))
    if not start.any():
        raise Skip("every start is a dead end")
    return start / start.sum()


def _allowance(best: Solution) -> float:
    """How far the returned policy's own worth can be from the solution's."""
    return best.error_bound + best.policy_loss_bound


def _by_long_horizon(best: Solution) -> Gap:
    """With a discount, the optimum of a long horizon.

    Without, that can end badly, so the policy is followed instead.
    """
    mdp, size = best.mdp, largest_finite(best.value)
    steps = steps_for(mdp, 1e-8, mdp.table.n_transitions)
    if mdp.discount < 1:
        long = solve(mdp.replace(horizon=steps), keep="first")
        tolerance = mdp.discount**steps * (size + best.error_bound) + long.error_bound + best.error_bound
        require_telling(tolerance, size, "the discount is too near 1 for any affordable horizon")
        return Gap(apart(long.value[0], best.value).max(), tolerance, f"the discount after {steps:,} steps")
    chain, alive = stretch_of(mdp, read_policy(mdp, best.policy), mdp.table.reward[None], 0)[0], np.isfinite(best.value)
    matrix, paid = chain.matrix(), mdp.signed(chain.reward)
    if hasattr(best, "gain"):
        total = np.zeros(mdp.n_states)
        for _ in range(steps := min(steps, 20_000)):
            total = paid + matrix @ total
        tolerance = 1.01 * np.ptp(best.value) / steps + _allowance(best) + 1e-11 * abs(paid).max()
        require_telling(tolerance, abs(paid).max(), "the chain mixes too slowly for any affordable horizon")
        return Gap(abs(total / steps - best.gain).max(), tolerance, f"the span of the bias over {steps:,} steps")
    both = np.column_stack([np.zeros(mdp.n_states), np.where(alive, abs(best.value), 0)])
    for done in range(1, steps + 1):  # noqa: B007
        both = matrix @ both
        both[:, 0] += paid
        if both[alive, 1].max() <= 1e-8 * size:
            break
    tolerance = both[alive, 1] + 2 * _allowance(best) + 1e-11 * abs(both[alive, 0]).max()
    require_telling(tolerance, size, "the policy is too slow for any affordable horizon")
    return Gap(abs(both[alive, 0] - best.value[alive]), tolerance, f"the value that is left after {done:,} steps")


def _by_simulation(best: Solution) -> Gap:
    mdp, start, value = best.mdp, _start(best), worth(best)
    if mdp.horizon is None:
        stretches = [
            stretch_of(
                mdp, read_policy(mdp, best.policy), mdp.signed(mdp.table.reward)[None], steps := steps_for(mdp, 1e-4)
            )
        ]
    else:
        policy_at = read_schedule(mdp, best.policy)
        stretches = (
            stretch_of(stage, policy_at(t), stage.signed(stage.table.reward)[None], 1)
            for t, stage in enumerate(stages_of(mdp))
        )  # type: ignore[assignment]
    totals, ends, weight = sampled_totals(iter(stretches), mdp.discount, start)
    totals, finite, tail = totals[:, 0], value[np.isfinite(value)], 0.0
    if mdp.terminal is not None:
        totals = totals + weight * mdp.terminal[ends]
    elif hasattr(best, "gain"):
        totals, tail = totals / steps, 1.01 * float(np.ptp(best.value)) / steps
    else:
        tail = weight * float(abs(value[ends]).mean())
    spread = np.ptp(best.value[np.isfinite(best.value)]) / (steps if hasattr(best, "gain") else 1) + np.ptp(finite)
    tolerance = sampling_error(totals, spread) + tail + _allowance(best)
    require_telling(tail, abs(finite), "the policy is too slow for any affordable run")
    return Gap(
        abs(totals.mean() - start[start > 0] @ value[start > 0]),
        tolerance,
        f"five standard errors of {len(totals):,} runs",
    )


def _by_occupancy(best: Solution) -> Gap:
    mdp, start = best.mdp, _start(best)
    if mdp.horizon is not None and (mdp.at(0) is not mdp or (mdp.terminal is not None and mdp.terminal.any())):
        raise Skip("occupancy is summed over time, which a terminal value or varying payoffs do not allow")
    try:
        visits = occupancy(mdp, best.policy, initial=start, per_pair=True)
    except ConvergenceError as error:
        raise Skip("the chain is too slow for its occupancy to be computed") from error
    paid = (visits > 0) & (mdp.table.reward != 0)
    terms, expected = mdp.signed(visits[paid] * mdp.table.reward[paid]), start[start > 0] @ worth(best)[start > 0]
    slack = max(1e-9, 1e-14 / (1 - mdp.discount) if mdp.discount < 1 else 1e-7) * (
        abs(terms).sum() + largest_finite(worth(best))
    )
    return Gap(abs(terms.sum() - expected), slack + _allowance(best), "the occupancy's accuracy")


def _by_differences(mdp: MDP) -> Gap:
    """Along a random direction, at a random softmax policy."""
    if mdp.n_states * mdp.n_actions > 20_000_000:
        raise Skip("too large")
    random = np.random.default_rng(0)
    logits, direction = random.normal(size=(2, mdp.n_states, mdp.n_actions))
    here = policy_gradient(mdp, logits)
    ends = [[policy_gradient(mdp, logits + sign * step * direction) for sign in (1, -1)] for step in (0.02, 0.01)]
    wide, narrow = (
        (up.objective - down.objective) / (2 * step) for (up, down), step in zip(ends, (0.02, 0.01), strict=True)
    )
    noise = max(end.evaluation.error_bound for end in ends[1]) / 0.01 + 4 * here.evaluation.error_bound * np.sum(
        here.occupancy * abs(direction)
    )
    tolerance = abs(wide - narrow) + 1e-6 * abs(here.gradient).sum() + noise
    require_telling(noise, abs(here.gradient).sum() or noise * 4, "the gradient is too small for differences")
    return Gap(abs(np.sum(here.gradient * direction) - narrow), tolerance, "halving the difference's step")


def _claimed(best: Solution, claim: Any, name: str, share: float) -> Gap:
    """Whole numbers that are all action indices are a policy, unless they are the very values."""
    mdp, truth = best.mdp, worth(best)
    tolerance, basis = best.error_bound + share * largest_finite(truth), f"{share:g} of the largest value"
    claim = getattr(claim, "gain", getattr(claim, "value", claim))
    if isinstance(claim, list | tuple) and len(claim) == mdp.n_states and all(isinstance(each, str) for each in claim):
        claim = dict(zip(mdp.states, claim, strict=True))
    basis = basis.replace("value", "gain") if hasattr(best, "gain") else basis
    array = None if isinstance(claim, Mapping) else as_floats(claim, name)
    if array is not None and array.shape in (
        truth.shape,
        best.value.shape,
        (len(truth), 1),
        () if hasattr(best, "gain") else None,
    ):
        values = array[..., 0] if array.shape == (len(truth), 1) != best.value.shape else array
        gaps = apart(values, best.value if values.ndim == 2 else truth)
        is_policy = (
            np.asarray(claim).dtype.kind in "iu"
            and ((array >= 0) & (array < mdp.n_actions)).all()
            and array.shape == truth.shape
        )
        if gaps.max() <= tolerance or not is_policy:
            offsets = (
                (values - truth)[np.isfinite(truth)]
                if values.ndim == 1 and np.isfinite(gaps).all()
                else np.array([0, np.inf])
            )
            if gaps.max() > tolerance and np.ptp(offsets) <= 0.02 * gaps.max():
                basis += "; the claim is off by nearly a constant, as after stopping on the span"
            return Gap(gaps.max(), tolerance, basis)
    try:
        own = evaluate(mdp, claim)
    except NoSolutionError as error:
        return Gap(np.inf, tolerance, str(error))
    except ModelError as error:
        raise ModelError(f"{name} must be a value of shape {truth.shape}, or a policy. As a policy: {error}") from None
    return Gap(apart(worth(own), truth).max(), tolerance + own.error_bound, f"its policy's own value, to {basis}")
