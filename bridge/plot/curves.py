"""Figures of one number against another."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bridge.api.calls import solve
from bridge.core.errors import ModelError
from bridge.plot.style import COLOURS, GREY, axes, legend, literal, pen, require

MOST_LINES = 7


def convergence(solutions: Any, ax: Any = None) -> Any:
    """The error after each iteration of a solution, or of a dict of them.

    Dots mark the iterations that changed the policy. With a discount, a grey line falls at its rate.
    """
    ax = axes(ax, "iteration", "error")
    named = solutions if isinstance(solutions, Mapping) else {solutions.method: solutions}
    for index, (name, solution) in enumerate(named.items()):
        history = solution.history
        shown = np.isfinite(history.errors) & (history.errors > 0)
        ax.semilogy(history.iterations[shown], history.errors[shown], label=literal(name), **pen(index))
        changed = shown & history.policy_changed
        ax.plot(history.iterations[changed], history.errors[changed], "o", markersize=4, color=pen(index)["color"])
    longest = max(named.values(), key=lambda solution: solution.iterations)
    if 0 < (discount := getattr(getattr(longest, "mdp", None), "discount", 1)) < 1 and np.isfinite(
        longest.history.errors[0]
    ):
        limits, steps = ax.get_ylim(), np.array([1, max(longest.iterations, 2)])
        ax.plot(
            steps,
            longest.history.errors[0] * discount ** (steps - 1.0),
            ":",
            color=GREY,
            label=f"slope log({discount:g})",
        )
        ax.set_ylim(limits)
    if any(solution.history.policy_changed.any() for solution in named.values()):
        ax.plot([], [], "o", markersize=4, color=GREY, label="the policy changed")
    ax.xaxis.get_major_locator().set_params(integer=True)
    return legend(ax)


def values(solution: Any, ax: Any = None) -> Any:
    """An MDP's value in each state at time 0, coloured by the action if there are few."""
    require(solution, "_choices", "an MDP's solution")
    mdp, choices = solution.mdp, solution._choices(0)
    ax, value = axes(ax, "state", "value" if mdp.sense == "reward" else "cost"), solution._at(solution.value, 0)
    used = np.unique(choices)
    for index, action in enumerate(used if len(used) <= MOST_LINES else [None]):
        chosen, label = (
            np.flatnonzero((choices == action) | (action is None)),
            "any action" if action is None else f"action {mdp.actions[action]}",
        )
        ax.plot(
            chosen,
            value[chosen],
            "o",
            markersize=4,
            color=COLOURS[index],
            label=literal(label),
            rasterized=len(chosen) > 5000,
        )
    if mdp.n_states <= 20:
        ax.set_xticks(
            range(mdp.n_states), map(literal, mdp.states), rotation=0 if isinstance(mdp.states, range) else 90
        )
    return legend(ax)


def grid_error(points: Sequence[float], errors: Sequence[float], ax: Any = None) -> Any:
    """Errors against the points on each axis, with the order that fits them."""
    ax, order = (
        axes(ax, "points on each axis", "error"),
        -np.polyfit(np.log(points), np.log(np.maximum(errors, 1e-300)), 1)[0],
    )
    ax.loglog(points, errors, "o-", color=COLOURS[0], label=f"order {order:.2f}")
    ax.set_xticks(points, [f"{count:g}" for count in points])
    ax.set_xticks([], minor=True)
    return legend(ax)


def horizon_error(horizons: Sequence[float], errors: Sequence[float], ax: Any = None) -> Any:
    """Errors against the horizon."""
    ax = axes(ax, "horizon", "error")
    ax.semilogy(horizons, np.maximum(errors, 1e-16), "o-", color=COLOURS[0])
    return ax


def frontier(curve: Any, solution: Any = None, ax: Any = None) -> Any:
    """A trade-off curve with its corners, and where a solution lies on it."""
    require(curve, "objectives", "a frontier")
    ax = axes(ax, f"limit on {curve.name}", f"best {curve.sense}")
    ax.plot(
        curve.limits,
        curve.objectives,
        "o-" if len(curve.limits) < 60 else "-",
        markersize=4,
        color=COLOURS[0],
        label="optimum",
    )
    if solution is not None:
        label = f"solution, at a price of {solution.prices[curve.name]:.3g}"
        ax.plot(solution.usage[curve.name], solution.objective, "*", markersize=13, color=COLOURS[1], label=label)
    return legend(ax)


def discount_sensitivity(mdp: Any, discounts: Iterable[float] | None = None, states: Any = None, ax: Any = None) -> Any:
    """Some states' optimal values as a payoff for each step, against the horizon that a discount implies.

    Grey lines stand where the optimal policy changes.
    """
    require(mdp, "n_actions", "an MDP")
    solutions: list[Any]
    discounts = np.sort(1 - np.geomspace(0.9, 1e-3, 40) if discounts is None else list(discounts))
    ax, solutions = (
        axes(ax, "1 / (1 - discount)", f"(1 - discount) x {'value' if mdp.sense == 'reward' else 'cost'}"),
        [],
    )
    for discount in discounts:
        solutions.append(solve(mdp.replace(discount=discount), warm_start=solutions[-1] if solutions else None))
    horizons = 1 / (1 - discounts)
    for index, label in enumerate(mdp.states[:: mdp.n_states // MOST_LINES + 1] if states is None else states):
        ax.semilogx(
            horizons,
            [solution.value_at(label) for solution in solutions] / horizons,
            label=literal(f"state {label}"),
            **pen(index),
        )
    pairs = zip(solutions, solutions[1:], np.sqrt(horizons[1:] * horizons[:-1]), strict=False)
    for number, place in enumerate(place for before, after, place in pairs if _is_beaten(before.policy, after)):
        ax.axvline(place, color=GREY, linewidth=0.6, label=None if number else "the policy changes")
    return legend(ax)


def gaps(report: Any, ax: Any = None) -> Any:
    """Each comparison's gap as a share of its tolerance. Right of the line is a disagreement."""
    rows, ax = [row for row in report.rows if row.gap is not None][::-1], axes(ax, "gap / tolerance", "")
    with np.errstate(all="ignore"):
        shares = np.nan_to_num([row.gap and np.divide(row.gap, row.tolerance) for row in rows], nan=np.inf).clip(
            1e-4, 1e4
        )
    for place, (row, share) in enumerate(zip(rows, shares, strict=True)):
        ax.semilogx(share, place, "o" if row.ok else "X", color=COLOURS[not row.ok])
    ax.axvline(1, color=GREY)
    ax.set_yticks(range(len(rows)), [literal(row.first) for row in rows])
    ax.set_xlim(5e-5, max(10, 2 * shares.max(initial=0)))
    ax.grid(axis="y", linewidth=0.3)
    return ax


def regret_along(audits: Any, ax: Any = None) -> Any:
    """How the regret of an audit, or of a dict of them, builds up step by step."""
    ax = axes(ax, "step", "regret so far")
    for index, (name, audit) in enumerate((audits if isinstance(audits, Mapping) else {"controller": audits}).items()):
        ax.plot(np.cumsum([0, *(() if audit.by_step is None else audit.by_step)]), label=literal(name), **pen(index))
    return legend(ax)


def learning_curves(runs: Any, ax: Any = None) -> Any:
    """The true regret while learning: of one result, or the median and range of a list, or those of a dict of lists."""
    ax = axes(ax, "step", "regret")
    for index, (name, group) in enumerate((runs if isinstance(runs, Mapping) else {"": runs}).items()):
        group = group if isinstance(group, Sequence) else [group]
        if any(run.history.regret is None for run in group):
            raise ModelError("There is no regret without a model. Pass model= to learn.")
        steps = max((run.history.steps for run in group), key=lambda each: each[-1])
        regrets = [run.history.regret[(run.history.steps.searchsorted(steps, "right") - 1).clip(0)] for run in group]
        ax.plot(steps, np.median(regrets, axis=0), label=literal(name or group[0].method), **pen(index))
        ax.fill_between(
            steps, np.min(regrets, axis=0), np.max(regrets, axis=0), color=pen(index)["color"], alpha=0.2, linewidth=0
        )
    return legend(ax)


def _is_beaten(policy: Any, solution: Any) -> bool:
    return bool((abs(solution.advantage[np.arange(len(policy)), policy]) > 4 * solution.error_bound).any())
