"""From a model as the user gave it to a validated table. Every constructor ends here."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from bridge.core.arrays import Flags, Floats, Indices, first_true, read_only
from bridge.core.errors import ModelError
from bridge.core.threads import even_spans, run_spans
from bridge.finite.kernels import intake
from bridge.finite.labels import Labels
from bridge.finite.rows import Rows, offsets
from bridge.finite.table import Table

MOST_PAIRS = 2**31 - 1
LEAST_SHARED_ENTRIES, LEAST_SHARED_WIDTH = 50_000, 16


@dataclass
class Draft:
    """Unchecked rows, which may share the user's memory, and the state-action pair of each."""

    states: Labels
    actions: Labels
    indptr: Indices
    columns: Indices
    data: Floats
    payoff: Floats  # one for each row, or for each entry if per_entry
    per_entry: bool
    sense: str  # "reward" or "cost"
    keys: Indices | None = None  # state * n_actions + action of each row; None if that is the row's number

    def place(self, row: int) -> str:
        state, action = divmod(row if self.keys is None else int(self.keys[row]), len(self.actions))
        return f"{self.states.describe(state)}, {self.actions.describe(action)}"


def assemble(draft: Draft, allowed: Flags | None, goal: Indices) -> tuple[Table, Indices | None]:
    """Return the table, and its pairs' keys in the sense of `Draft.keys`. Goals become absorbing."""
    if len(draft.indptr) > MOST_PAIRS:
        raise ModelError(f"The model has {len(draft.indptr) - 1:,} state-action pairs; the limit is {MOST_PAIRS:,}.")
    reward, reward_error = _signed_rewards(draft)
    kept, keys = _kept_rows(draft, allowed, goal, reward)
    rows, row_of, width = _checked_rows(draft, kept)
    if kept is not None:
        reward = reward[kept]
    if (place := first_true(~np.isfinite(reward))) is not None:
        row = place[0] if kept is None else int(kept[place])
        found = reward[place] if draft.sense == "reward" else -reward[place]
        raise ModelError(
            f"The {draft.sense} at {draft.place(row)} is {found}. Give a finite number, or forbid the "
            "action with allowed=."
        )
    if len(goal):
        assert keys is not None
        rows, reward, keys = _add_goal_loops(draft, rows if row_of is None else rows.select(row_of), reward, keys, goal)
        row_of = None
    return Table(_first_pairs(draft, keys), rows, reward, width, reward_error, row_of), keys


def _signed_rewards(draft: Draft) -> tuple[Floats, float]:
    sign = 1.0 if draft.sense == "reward" else -1.0
    if not draft.per_entry:
        return sign * draft.payoff, 0.0
    means = np.empty(len(draft.indptr) - 1)
    error = intake.weighted_means(
        _input(draft.indptr.astype(np.int64)), _input(draft.data), _input(draft.payoff), means
    )
    return sign * means, error


def _kept_rows(
    draft: Draft, allowed: Flags | None, goal: Indices, reward: Floats
) -> tuple[Indices | None, Indices | None]:
    """The rows that are real choices, sorted by pair, and their keys. None stands for all, as they are."""
    keep = reward != -np.inf
    if draft.keys is None and allowed is None and not len(goal) and keep.all():
        return None, None
    keys = np.arange(len(reward)) if draft.keys is None else draft.keys
    if allowed is not None:
        keep &= allowed.ravel()[keys]
    if len(goal):
        keep &= ~np.isin(keys // len(draft.actions), goal, kind="table")
    kept = np.flatnonzero(keep)
    if (np.diff(keys[kept]) <= 0).any():
        kept = kept[np.argsort(keys[kept], kind="stable")]
        if (place := first_true(np.diff(keys[kept]) == 0)) is not None:
            first, second = kept[place[0] : place[0] + 2]
            raise ModelError(f"Rows {first} and {second} are both for {draft.place(first)}. List each pair once.")
    return kept, keys[kept]


def _checked_rows(draft: Draft, kept: Indices | None) -> tuple[Rows, Indices | None, int]:
    starts, lengths = draft.indptr[:-1], np.diff(draft.indptr)
    if kept is not None:
        starts, lengths = starts[kept], lengths[kept]
    starts, columns, data = map(_input, (starts, draft.columns, draft.data))
    row_of = None
    if (first_like := _repeats(starts, lengths, columns, data)) is not None:
        distinct = np.flatnonzero(first_like == np.arange(len(starts), dtype=np.uint32))
        number = np.empty(len(starts), np.uint32)
        number[distinct] = np.arange(len(distinct))
        row_of, starts, lengths = number[first_like], _input(starts[distinct]), lengths[distinct]
    rows = Rows.allocate(offsets(lengths))
    grade = max(run_spans(intake.copy_rows, rows.spans, starts, columns, data, *rows, len(draft.states)))
    if grade == intake.INVALID:
        _explain_rows(draft, kept)
    if grade == intake.UNTIDY:
        rows = Rows.of(rows.matrix(len(draft.states)))
    return rows, row_of, int(lengths.max(initial=1))


def _repeats(starts: Indices, lengths: Indices, columns: Indices, data: Floats) -> Indices | None:
    """For each row an earlier equal one, or itself, if that saves much. In stock and savings problems it does:
    the future depends only on the state just after the action, which many pairs share."""
    if len(data) < max(LEAST_SHARED_ENTRIES, LEAST_SHARED_WIDTH * len(starts)) or not len(starts):
        return None
    first_like = np.empty(len(starts), np.uint32)
    spans = even_spans(len(starts), len(data) // 8)
    found = run_spans(intake.match_rows, spans, starts, lengths, columns, data.view(np.uint64), first_like)
    return first_like if all(found) else None


def _explain_rows(draft: Draft, kept: Indices | None) -> NoReturn:
    n_rows = len(draft.indptr) - 1
    used = np.ones(n_rows, bool) if kept is None else np.isin(np.arange(n_rows), kept)
    row_of = np.repeat(np.arange(n_rows), np.diff(draft.indptr))
    columns, data = (array[: draft.indptr[-1]] for array in (draft.columns, draft.data))
    if (place := first_true(used[row_of] & ((columns < 0) | (columns >= len(draft.states))))) is not None:
        raise ModelError(
            f"The row of P for {draft.place(row_of[place])} has an entry in column {columns[place]}, but the "
            f"states are numbered 0 to {len(draft.states) - 1}."
        )
    if (place := first_true(used[row_of] & ~((data >= intake.NEGLIGIBLE_NEGATIVE) & (data < np.inf)))) is not None:
        raise ModelError(
            f"The probability of moving from {draft.place(row_of[place])} to "
            f"{draft.states.describe(columns[place])} is {data[place]}. Give a number from 0 to 1."
        )
    totals = np.bincount(row_of, data, n_rows)
    wrong = np.flatnonzero(used & ~(abs(totals - 1) <= intake.ROW_SUM_TOLERANCE))
    advice = (
        "If the action does not exist there, forbid it with allowed=; if the state ends the episode, list it in goal=."
        if totals[wrong[0]] == 0
        else "Give more digits or rescale the row; if the rest is a chance of stopping, send it to a goal state."
    )
    raise ModelError(
        f"The probabilities from {draft.place(wrong[0])} sum to {totals[wrong[0]]:.10g}, not 1 "
        f"(rows more than {intake.ROW_SUM_TOLERANCE:g} off: {len(wrong)}). {advice}"
    )


def _add_goal_loops(
    draft: Draft, rows: Rows, reward: Floats, keys: Indices, goal: Indices
) -> tuple[Rows, Floats, Indices]:
    """Give each goal one free action that stays there."""
    goal_keys = goal * len(draft.actions)
    before = keys.searchsorted(goal_keys)
    entries = rows.indptr[before].astype(np.intp)
    indptr = offsets(np.insert(np.diff(rows.indptr), before, 1))
    rows = Rows(indptr, np.insert(rows.columns, entries, goal), np.insert(rows.data, entries, 1.0))
    return rows, np.insert(reward, before, 0.0), np.insert(keys, before, goal_keys)


def _first_pairs(draft: Draft, keys: Indices | None) -> Indices:
    n_states, n_actions = len(draft.states), len(draft.actions)
    if keys is None:
        return np.arange(0, n_states * n_actions + 1, n_actions, dtype=np.uint32)
    counts = np.bincount(keys // n_actions, minlength=n_states)
    if (place := first_true(counts == 0)) is not None:
        raise ModelError(
            f"No action is available in {draft.states.describe(place[0])} (states without one: "
            f"{np.count_nonzero(counts == 0)}). Give it an allowed action with a finite {draft.sense}, or, if it "
            "ends the episode, list it in goal=."
        )
    return offsets(counts)


def _input(array: Any) -> Any:
    """Users' arrays come writable, read-only or strided. One form means one compilation."""
    return read_only(np.ascontiguousarray(array))
