"""A model from logged transitions."""

from collections.abc import Iterable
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
    transitions: Iterable[Any], *, payoff: str = "reward", states: Names = None, actions: Names = None, **options: Any
) -> EstimatedMDP:
    """The most likely model for rows of ``(state, action, reward, next_state)``, each optionally with ``terminated``.

    A pair that was never seen is not allowed, so no plan relies on it. A state that was never left stays put, with the
    worst payoff in the log or, if that is better, none. Terminations lead to one more state, "(end)". Other options are
    those of `MDP`.
    """
    rows = []
    for position, row in enumerate(
        transitions.itertuples(index=False) if hasattr(transitions, "itertuples") else transitions
    ):
        if not hasattr(row, "__len__") or len(row) not in (4, 5):
            raise ModelError(
                f"Transition {position} is {row!r}, but must be (state, action, {payoff}, next_state[, terminated])."
            )
        rows.append((row[0], row[1], END if len(row) == 5 and row[4] else row[3], 1.0, row[2]))
    has_end = any(row[2] is END for row in rows)
    states = None if states is None else [*as_labels(states, "state"), *[END] * has_end]
    seen = read_transitions(rows, payoff, states, actions)
    assert seen.keys is not None
    if has_end:
        options["goal"] = [*goal_list(options.get("goal")), END]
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
