"""Cross-checks and audits of a POMDP."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from bridge import plot
from bridge.api.calls import solve
from bridge.belief.pomdp import POMDP
from bridge.belief.results import BeliefController, BeliefSolution
from bridge.checks.audit_exact import Auditor
from bridge.checks.audit_results import Audit
from bridge.checks.audit_runs import CONFIDENCE
from bridge.checks.comparison import Checks, Gap, Skip, require_telling
from bridge.checks.sampling import sampling_error, steps_for
from bridge.core.arrays import Floats, Indices, as_indices, as_number
from bridge.core.errors import ModelError
from bridge.core.rollout import unwrapped, with_time

SECONDS, RUNS, MOST_EXACT = 5.0, 1000, 20  # for each solve; and states
ROUTE = "hsvi"


def check_pomdp(checks: Checks, pomdp: POMDP, claims: Mapping[str, Any]) -> None:
    is_timed, seconds = pomdp.mdp.horizon is not None, min(checks.time_limit or SECONDS, SECONDS)
    limit: dict[str, Any]
    name, limit = ("vi", {}) if is_timed else (ROUTE, {} if checks.tol else {"time_limit": seconds})
    if (best := checks.reference(name, partial(checks.solve, pomdp, **limit))) is None:
        return

    def by(method: str) -> Gap:
        if method == "vi" and pomdp.mdp.n_states > MOST_EXACT:
            raise Skip(f"too large: over {MOST_EXACT} states")
        other = checks.solve(pomdp, method, tol=None, time_limit=seconds / 2)
        return Gap(_outside(best, other.lower, other.upper), 0.0, "proved bounds, which must overlap")

    def in_order() -> Gap:
        sides = [
            sorted(pomdp.mdp.sign * np.array([each.lower, each.upper]))
            for each in (best, *(checks.solve(pomdp, method, tol=None) for method in ("fib", "qmdp")))
        ]
        chain = [sides[2][0], *sides[0], sides[1][1], sides[2][1]]
        return Gap(
            max(0.0, -np.diff(chain).min()),
            1e-6 * np.ptp(chain) + 1e-8 * abs(chain[-1]),
            "blind, ours, fast informed and QMDP must rise",
        )

    def by_state_seen() -> Gap:
        seeing = checks.solve(pomdp.mdp, tol=None)
        excess = pomdp.mdp.sign * (best.value - pomdp.initial @ seeing.value[0])
        return Gap(max(0.0, excess), best.error_bound + seeing.error_bound, "seeing the state cannot do worse")

    def by_simulation() -> Gap:
        totals, tail = sampled_returns(pomdp, best.controller, RUNS, 0)
        require_telling(tail, abs(totals).mean(), "the discount is too near 1 for any affordable run")
        tolerance = sampling_error(totals, np.ptp(totals)) + tail
        return Gap(_outside(best, totals.mean(), totals.mean()), tolerance, f"five standard errors of {RUNS:,} runs")

    routes: dict[str, Any] = (
        {"the MDP": by_state_seen} if is_timed else {"order of bounds": in_order, "exact backups": partial(by, "vi")}
    )
    for label, route in (routes | {"simulation": by_simulation}).items():
        checks.compare(label, name, route)
    checks.judge(
        claims,
        name,
        lambda claim, label, share: Gap(
            _outside(best, *[as_number(claim, label)] * 2),
            share * abs(best.value),
            f"{share:g} of the value, beyond its bounds",
        ),
    )
    checks.drawings += [("The gap after each round", lambda ax: plot.convergence(best, ax=ax))] * (not is_timed)


def belief_auditor(pomdp: POMDP, runs: int, seed: int) -> Auditor:
    best, sign = solve(pomdp, time_limit=None if pomdp.mdp.horizon is not None else SECONDS), pomdp.mdp.sign

    def audit(controller: Any) -> Audit:
        if not callable(controller := unwrapped(controller, "controller")):
            raise ModelError("A POMDP's controller is a solution, or a function from a belief to an action's index.")
        totals, tail = sampled_returns(pomdp, controller, runs, seed)
        regret, error = sign * (best.value - float(totals.mean())), best.error_bound / 2
        reach = CONFIDENCE * float(totals.std(ddof=1)) / runs**0.5 + error + tail
        common = repr(pomdp), regret, (regret - reach, regret + reach), float(totals.mean()), best.value
        return Audit(*common, "the middle of the proved bounds", error, ["initial"], np.array([regret]), tail=tail)

    return audit


def sampled_returns(pomdp: POMDP, controller: Any, runs: int, seed: int) -> tuple[Floats, float]:
    """Each run's total, and a bound on what the steps after the last would add.

    A step pays what its belief expects, which has the same mean as the true state's payoff and varies less.
    """
    mdp, random = pomdp.mdp, np.random.default_rng(seed)
    steps = steps_for(mdp, 1e-4, runs * mdp.n_states // 4) if mdp.horizon is None else mdp.horizon
    beliefs, totals, count = np.tile(pomdp.initial, (runs, 1)), np.zeros(runs), mdp.n_actions
    models = [(pomdp.moves[action::count], pomdp.sights[action::count].toarray()) for action in range(count)]
    agents = (
        [with_time(deepcopy(controller)) for _ in range(runs)]
        if hasattr(controller, "reset")
        else [with_time(controller)] * runs
    )
    for step in range(steps):
        actions, luck = _actions(controller, agents, beliefs, step, count), random.random((runs, 1))
        totals += mdp.discount**step * (beliefs * pomdp.gains.T[actions]).sum(axis=1)
        for action, (moves, sights) in enumerate(models):
            running = ((ahead := beliefs[actions == action] @ moves) @ sights).cumsum(axis=1)
            joint = ahead * sights.T[(running <= luck[actions == action] * running[:, -1:]).sum(axis=1)]
            beliefs[actions == action] = joint / joint.sum(axis=1, keepdims=True)
    if mdp.terminal is not None:
        return mdp.signed(totals) + mdp.discount**steps * beliefs @ mdp.terminal, 0.0
    return mdp.signed(totals), float(mdp.discount**steps * abs(pomdp.gains).max() / (1 - mdp.discount))


def _actions(controller: Any, agents: list[Any], beliefs: Floats, step: int, count: int) -> Indices:
    if isinstance(controller, BeliefController):
        values, actions = controller.at(step)
        return actions[(beliefs @ values.T).argmax(axis=1)]
    chosen = as_indices(
        [agent(belief.copy(), step) for agent, belief in zip(agents, beliefs, strict=True)], "The controller's action"
    ).ravel()
    if len(chosen) != len(beliefs) or not 0 <= chosen.min() <= chosen.max() < count:
        raise ModelError(f"The controller must return an action's index, from 0 to {count - 1}.")
    return chosen


def _outside(best: BeliefSolution, lower: float, upper: float) -> float:
    return max(0.0, lower - best.upper, best.lower - upper)
