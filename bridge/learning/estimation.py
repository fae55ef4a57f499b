"""A model from logged transitions."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bridge.core.arrays import Indices, read_only
from bridge.core.errors import ModelError
from bridge.finite.labels import Names, as_labels
from bridge.finite.listings import END, read_transitions
from bridge.finite.mdp import MDP
from bridge.finite.options import goal_list


class EstimatedMDP(MDP):
    """``counts`` is (S, A), and ``unseen`` lists the pairs of labels that the log does not have."""

    counts: Indices

    @property
    def unseen(self) -> list[tuple[Any, Any]]:
        missing = self.counts == 0
        missing[self.goal_indices] = False
        return [(self.states[state], self.actions[action]) for state, action in np.argwhere(missing)]


def estimate_mdp(
    transitions: Any, *, payoff: str = "reward", states: Names = None, actions: Names = None, **options: Any
) -> EstimatedMDP:
    """The most likely model for rows of ``(state, action, reward, next_state)``, each optionally with ``terminated``.

    Dicts and a DataFrame's columns go by those names.

    A pair that was never seen is not allowed, so no plan relies on it. A state that was never left stays put, with the
    worst payoff in the log or, if that is better, none. Terminations lead to one more state, "(end)". Other options are
    those of `MDP`.
    """
    goal, rows = goal_list(options.get("goal")), []
    for position, row in enumerate(
        transitions.to_dict("records") if hasattr(transitions, "itertuples") else transitions
    ):
        state, action, paid, target, ended = _read_row(row, position, payoff)
        rows.append((state, action, END if ended and target not in goal else target, 1.0, paid))
    has_end = any(row[2] is END for row in rows)
    states = None if states is None else [*as_labels(states, "state"), *[END] * has_end]
    seen = read_transitions(rows, payoff, states, actions)
    assert seen.keys is not None
    if has_end:
        options["goal"] = [*goal, END]
        if np.shape(options.get("initial", 0)) == (len(seen.states) - 1,):
            options["initial"] = np.insert(options["initial"], seen.states.index(END), 0)
    size, count, lengths = len(seen.states), len(seen.actions), np.diff(seen.indptr)
    idle = np.setdiff1d(np.arange(size), seen.keys // count)
    worst = min(seen.payoff.min(), 0) if payoff == "reward" else max(seen.payoff.max(), 0)
    draft = replace(
        seen,
        indptr=np.append(seen.indptr, seen.indptr[-1] + 1 + np.arange(len(idle))),
        columns=np.append(seen.columns, idle),
        data=np.append(1 / lengths.repeat(lengths), np.ones(len(idle))),
        payoff=np.append(seen.payoff, np.full(len(idle), worst)),
        keys=np.append(seen.keys, idle * count),
    )
    mdp, counts = EstimatedMDP._of(draft, options), np.zeros(size * count, np.int64)  # type: ignore[arg-type]
    counts[seen.keys] = lengths
    mdp._set(counts=read_only(counts.reshape(size, count)))
    return mdp


def _read_row(row: Any, position: int, payoff: str) -> tuple[Any, ...]:
    cells: Any
    names, cells = ("state", "action", payoff, "next_state"), row
    if isinstance(row, Mapping):
        named = {str(key).strip().lower().replace(" ", "_"): cell for key, cell in row.items()}
        cells = (
            [*(named[name] for name in names), named.get("terminated", named.get("done", False))]
            if named.keys() >= set(names)
            else ()
        )
    if (
        not isinstance(cells, Collection)
        or len(cells) not in (4, 5)
        or (cells := (*cells, False)[:5])[4] not in (False, True)
    ):
        raise ModelError(
            f"Transition {position} is {row!r}, but must have {', '.join(names)} and optionally terminated, true or "
            f"false."
        )
    return cells
