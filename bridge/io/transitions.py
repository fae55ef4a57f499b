"""From a table's columns to an MDP, or to a policy."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, count
from typing import Any

import numpy as np

from bridge.constrained.budgets import Budget
from bridge.constrained.problem import ConstrainedMDP
from bridge.core.arrays import Flags, Indices, first_true
from bridge.core.errors import ModelError
from bridge.finite.draft import Draft
from bridge.finite.kernels.intake import NEGLIGIBLE_NEGATIVE, ROW_SUM_TOLERANCE
from bridge.finite.labels import Labels, as_labels
from bridge.finite.listings import END
from bridge.finite.mdp import MDP
from bridge.finite.options import goal_list
from bridge.io.sheets import Sheet, Wanted, plain

SPELLINGS = {
    "state": ("state", "fromstate", "currentstate", "from", "source", "s"),
    "action": ("action", "a"),
    "next_state": ("nextstate", "tostate", "statenext", "next", "to", "target", "snext"),
    "probability": ("probability", "prob", "chance", "p"),
    "reward": ("reward", "rewards", "r"),
    "cost": ("cost", "costs"),
    "done": ("done", "terminated", "terminal", "isdone", "isterminal", "dones", "episodedone", "ends", "end"),
}
POLICY = Wanted(
    {name: SPELLINGS[name] for name in ("state", "action", "probability")} | {"time": ("time",)},
    ("state", "action"),
    ("state", "action"),
)
YES = {"1", "1.0", "true", "t", "yes", "y", "x", "wahr", "vrai", "verdadero"}
NO = {"", "0", "0.0", "false", "f", "no", "n", "falsch", "faux", "falso"}
WHOLE = re.compile(r"(?:0|-?[1-9][0-9]{0,17})(?:\.0)?")


def columns_for(options: Mapping[str, Any]) -> Wanted:
    if not isinstance(budgets := options.get("budgets", {}), Mapping):
        raise ModelError("budgets must be a dict from columns to limits, such as {'fuel': 5}.")
    extra = {f"budget {name!r}": (own := plain(name, True), f"{own}cost", f"cost{own}") for name in budgets}
    usual = {
        name: spellings for name, spellings in SPELLINGS.items() if name not in (plain(each, True) for each in budgets)
    }
    return Wanted(
        extra | usual,
        ("state", "action", "next_state", "probability", *extra),
        ("state", "action", "next_state", "done"),
    )


def read_transitions(sheet: Sheet, options: dict[str, Any]) -> MDP | ConstrainedMDP:
    budgets, sense = options.pop("budgets", None), _sense(sheet, options.pop("payoff", None))
    names, (source, target) = _numbered(sheet, ("state", "next_state"), declared := options.pop("states", None))
    if declared is None:
        _require_no_slips(sheet, names, source, target)
    actions, (choice,) = _numbered(sheet, ("action",), options.pop("actions", None))
    chance = sheet.numbers["probability"]
    sheet.require(
        (chance >= NEGLIGIBLE_NEGATIVE) & (chance <= 1 + ROW_SUM_TOLERANCE),
        "probability",
        "Give a number from 0 to 1, or write 70% for 0.7.",
    )
    for name in sheet.numbers.keys() - {"reward", "cost"} | {sense}:
        sheet.require(np.isfinite(sheet.numbers[name]), name, "Give a finite number.")
    options = _in_labels(options, names)
    if (ends := _ends(sheet, names, source, target, options)) is not None:
        options["goal"] = ends
    states, keys = Labels("state", len(names), _counted(names)), source * len(actions) + choice
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    entries = np.append(starts, len(keys)), target[order], chance[order], sheet.numbers[sense][order]
    draft = Draft(states, Labels("action", len(actions), _counted(actions)), *entries, True, sense, keys[order[starts]])
    totals, is_goal = (
        np.add.reduceat(draft.data, starts),
        np.isin(source[order[starts]], [states.index(each) for each in ends or ()]),
    )
    if (bad := first_true(~(abs(totals - 1) <= ROW_SUM_TOLERANCE) & ~is_goal)) is not None:
        sheet.fail(
            order[starts[bad]],
            f"the probabilities from {draft.place(bad[0])} sum to {totals[bad]:.10g}, not 1. Look for a missing or "
            f"repeated row, or give more digits; a fraction such as 1/3 will do.",
        )
    mdp = MDP._of(draft, options)  # type: ignore[arg-type]
    if budgets is None:
        return mdp

    def budget(name: str, limit: Any) -> Budget:
        means = np.add.reduceat(draft.data * sheet.numbers[f"budget {name!r}"][order], starts) / np.where(
            totals, totals, 1
        )
        cost = means[keys[order[starts]].searchsorted(mdp.pair_keys).clip(max=len(means) - 1)]
        return replace(limit, cost=cost) if isinstance(limit, Budget) else Budget(cost, limit)

    return ConstrainedMDP(mdp, {name: budget(name, limit) for name, limit in budgets.items()})


def read_policy_table(sheet: Sheet, mdp: MDP) -> Any:
    """A policy by label or, with a column for the time, one for each step. A row with no action is a goal's."""
    known = [{str(label): label for label in labels} for labels in (mdp.states, mdp.actions)]
    (states, state_of), (actions, action_of) = sheet.labels["state"], sheet.labels["action"]
    chances, times = (
        sheet.numbers.get(name, np.full(len(state_of), usual)) for name, usual in (("probability", 1.0), ("time", 0.0))
    )
    steps: dict[float, Any] = {}
    for row, cells in enumerate(
        zip(map(states.__getitem__, state_of), map(actions.__getitem__, action_of), strict=True)
    ):
        for kind, cell, labels in zip(("state", "action"), cells, known, strict=True):
            if cells[1] and cell not in labels:
                sheet.fail(row, f"the model has no {kind} {cell!r}.")
        if cells[1]:
            choices = steps.setdefault(times[row], {}).setdefault(known[0][cells[0]], {})
            choices[known[1][cells[1]]] = choices.get(known[1][cells[1]], 0) + chances[row]
    return [steps[time] for time in sorted(steps)] if "time" in sheet.numbers else steps.get(0.0, {})


def _sense(sheet: Sheet, given: Any) -> str:
    found = [name for name in ("reward", "cost") if name in sheet.numbers and given in (None, name)]
    if len(found) > 1:
        raise ModelError(
            "There are columns for both reward and cost. Choose one with payoff=, or name a budget, as in "
            "budgets={'cost': 5}."
        )
    if not found:
        raise ModelError(f"There is no column for the {given or 'reward or the cost'}.")
    return found[0]


def _numbered(sheet: Sheet, columns: tuple[str, ...], declared: Any) -> tuple[list[Any], list[Indices]]:
    """Labels in order of appearance or, if they are all plain integers, as sorted integers."""
    names = list(dict.fromkeys(chain.from_iterable(sheet.labels[name][0] for name in columns)))
    numbers, found = dict(zip(names, count())), list[Any]()
    for name in columns:
        cells, rows = sheet.labels[name]
        found.append(np.fromiter(map(numbers.__getitem__, cells), np.int64, len(cells))[rows])
        if "" in numbers and (bad := first_true(found[-1] == numbers[""])) is not None:
            sheet.fail(bad[0], f"the {name} is missing. Every row needs its own.")
    is_whole = all(isinstance(name, str) and WHOLE.fullmatch(name) for name in names)
    if declared is None and not is_whole:
        return names, found
    if declared is None:
        whole, order = np.unique([int(name.partition(".")[0]) for name in names], return_inverse=True)
        return whole.tolist(), [order[rows] for rows in found]
    wanted = list(as_labels(declared, columns[0]))
    places = {spelling: place for place, name in enumerate(wanted) for spelling in (str(name), name)}
    order = np.array([places.get(name, places.get(name.partition(".")[0], -1) if is_whole else -1) for name in names])
    for rows in found:
        if (bad := first_true(order[rows] < 0)) is not None:
            sheet.fail(bad[0], f"{names[rows[bad]]!r} is not one of those given in {columns[0]}s=.")
    return wanted, [order[rows] for rows in found]


def _require_no_slips(sheet: Sheet, names: list[Any], source: Indices, target: Indices) -> None:
    """A state that nothing leads to, and that is spelt nearly like another, is more likely a slip than a start."""
    if not isinstance(names[0], str) or not len(
        unentered := np.flatnonzero(np.bincount(target, minlength=len(names)) == 0)
    ):
        return
    spellings = [unicodedata.normalize("NFKC", str(name)).casefold().rstrip(".") for name in names]
    counts = Counter(spellings)
    if (
        state := next(
            (state for state in unentered if spellings[state][:1] == "#" and spellings[state][1:] in counts), None
        )
    ) is not None:
        sheet.fail(
            int((source == state).argmax()), "this row may be commented out. Delete it, or put a space after the #."
        )
    if (state := next((state for state in unentered if counts[spellings[state]] > 1), None)) is not None:
        other = next(
            name
            for name, spelling in zip(names, spellings, strict=True)
            if spelling == spellings[state] and name != names[state]
        )
        sheet.fail(
            int((source == state).argmax()),
            f"no row leads to the state {names[state]!r}. Did you mean {other!r}? If not, list both in states=.",
        )


def _counted(names: list[Any]) -> Any:
    return None if names[0] == 0 and names == list(range(len(names))) else names


def _in_labels(options: dict[str, Any], names: list[Any]) -> dict[str, Any]:
    """In a table, 3 and "3" are the same state."""
    by_name = [name for name in ("initial", "terminal") if isinstance(options.get(name), Mapping)]
    known = {str(name): name for name in names} if by_name or options.get("goal") is not None else {}
    if options.get("goal") is not None:
        options["goal"] = [known.get(str(label), label) for label in goal_list(options["goal"])]
    return options | {
        name: {known.get(str(label), label): number for label, number in options[name].items()} for name in by_name
    }


def _flags(sheet: Sheet) -> Flags:
    cells, rows = sheet.labels["done"]
    words = [str(cell).lower().replace(",", ".") for cell in cells]
    for index, word in enumerate(words):
        if word not in YES | NO:
            sheet.fail(
                int((rows == index).argmax()), f"done is {cells[index]!r}. Write true or false, yes or no, or 1 or 0."
            )
    return np.array([word in YES for word in words])[rows]


def _ends(
    sheet: Sheet, names: list[Any], source: Indices, target: Indices, options: dict[str, Any]
) -> list[Any] | None:
    """The goals. A row that is done, but names a state with rows of its own, is led to one more state."""
    done, labels = (
        _flags(sheet) if "done" in sheet.labels else np.zeros(len(source), bool),
        Labels("state", len(names), names if options.get("goal") else None),
    )
    is_goal, is_left = np.zeros(len(names), bool), np.bincount(source, minlength=len(names)) > 0
    is_goal[[labels.index(label) for label in goal_list(options.get("goal"))]] = True
    done = done | ((sheet.numbers["probability"] == 0) & ~is_left[target])  # a row that cannot happen
    if (bad := first_true(~(done | is_left[target] | is_goal[target]))) is not None:
        name = names[target[bad]]
        alike = [other for other in names if other != name and plain(other) == plain(name)]
        advice = (
            f"Did you mean {alike[0]!r}?"
            if alike
            else "Add them, or if it ends the episode, list it in goal= or mark this row done."
        )
        sheet.fail(bad[0], f"the state {name!r} has no rows of its own. {advice}")
    is_goal[target[done & ~is_left[target]]] = True
    goal = [names[state] for state in np.flatnonzero(is_goal)]
    if (diverted := done & ~is_goal[target]).any():
        if END not in goal:
            names.append(END)
            goal.append(END)
            for name in ("initial", "terminal"):
                if np.shape(options.get(name, 0)) == (len(names) - 1,):
                    options[name] = np.append(options[name], 0.0)
        target[diverted] = names.index(END)
    return goal or options.get("goal")
