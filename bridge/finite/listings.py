"""Reading models that are given one transition at a time."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from bridge.core.arrays import Indices, as_count
from bridge.core.errors import ModelError
from bridge.finite.draft import Draft
from bridge.finite.labels import Labels, Names, as_labels
from bridge.finite.rows import offsets

MOST_EXPLORED_STATES = 2_000_000
END = "(end)"  # the label of the state that follows a transition which ends the episode


class _Numbering(dict[Hashable, int]):
    """Numbers labels in order of first appearance, unless they were all declared beforehand."""

    def __init__(self, kind: str, declared: Names) -> None:
        names = () if declared is None else as_labels(declared, kind)
        super().__init__({name: number for number, name in enumerate(names)})
        self.kind, self.closed = kind, declared is not None

    def __missing__(self, label: Hashable) -> int:
        if self.closed:
            raise ValueError(f"{label!r} is not one of the {self.kind}s given in {self.kind}s=")
        if label != label:
            raise ValueError(f"a {self.kind} is NaN")
        self[label] = len(self)
        return len(self) - 1

    def labels_and_numbers(self) -> tuple[Labels, Indices]:
        """The final labels, and each provisional number's final one. Undeclared integers are sorted."""
        names: list[Any] = list(self)
        if self.closed or not all(map(_is_whole, names)):
            return Labels(self.kind, len(names), names), np.arange(len(names))
        order = sorted(range(len(names)), key=names.__getitem__)
        ordered = [int(names[number]) for number in order]
        is_count = ordered[0] == 0 and ordered[-1] == len(names) - 1
        return Labels(self.kind, len(names), None if is_count else ordered), np.argsort(order)


def _is_whole(label: object) -> bool:
    """Rows that come as one array of floats have such labels too."""
    return type(label) is int or isinstance(label, np.integer) or (isinstance(label, float) and label.is_integer())


def _listed(outcomes: Any, state: Any, action: Any) -> Iterable[Any]:
    if outcomes is not None and not isinstance(outcomes, Iterable):
        raise ModelError(f"transitions({state!r}, {action!r}) gave {outcomes!r}, but must give a list of outcomes.")
    return () if outcomes is None else outcomes


def read_transitions(
    transitions: Iterable[Any], sense: str, states: Names, actions: Names, starts: Iterable[Hashable] = ()
) -> Draft:
    """Read rows of (state, action, next state, probability, payoff). ``starts`` are numbered first."""
    if sense not in ("reward", "cost"):
        raise ModelError(f"payoff must be 'reward' or 'cost', but is {sense!r}.")
    if not isinstance(transitions, Iterable):
        raise ModelError(f"transitions must be a list of rows, but is {transitions!r}.")
    state_number, action_number = _Numbering("state", states), _Numbering("action", actions)
    state_number.update({start: number for number, start in enumerate(starts)})
    sources, choices, targets, chances, payoffs = array("q"), array("q"), array("q"), array("d"), array("d")
    for position, row in enumerate(transitions):
        try:
            state, action, target, chance, payoff = row
            sources.append(state_number[state])
            choices.append(action_number[action])
            targets.append(state_number[target])
            chances.append(chance)
            payoffs.append(payoff)
        except (TypeError, ValueError, OverflowError) as error:
            raise ModelError(
                f"Transition {position} is {row!r}: {error}. Each must be (state, action, next_state, "
                f"probability, {sense}), with hashable labels and real numbers."
            ) from None
    if not sources:
        raise ModelError("There are no transitions. A model needs a state that is not a goal.")
    state_labels, state_index = state_number.labels_and_numbers()
    action_labels, action_index = action_number.labels_and_numbers()
    keys = state_index[np.asarray(sources)] * len(action_labels) + action_index[np.asarray(choices)]
    order = np.argsort(keys, kind="stable")
    keys, lengths = np.unique(keys[order], return_counts=True)
    columns = state_index[np.asarray(targets)[order]]
    data, payoff = np.asarray(chances)[order], np.asarray(payoffs)[order]
    return Draft(
        state_labels, action_labels, offsets(lengths).astype(np.int64), columns, data, payoff, True, sense, keys
    )


def explore(
    transitions: Callable[[Any, Any], Iterable[Any]],
    starts: list[Hashable],
    actions: Callable[[Any], Iterable[Hashable]],
    is_goal: Callable[[Any], bool],
    max_states: int,
) -> Iterator[tuple[Any, ...]]:
    """Yield every transition that can be reached from the starts, breadth first, without leaving a goal."""
    max_states = as_count(max_states, "max_states", least=1)
    queue = starts.copy()
    seen = set(queue)
    for state in queue:
        for action in () if is_goal(state) else actions(state):
            for outcome in _listed(transitions(state, action), state, action):
                try:
                    target, chance, payoff = outcome
                    if chance == 0:  # not explored, but kept so that a row of zeros is noticed
                        target = state
                    is_new = target not in seen
                except (TypeError, ValueError) as error:
                    raise ModelError(
                        f"transitions({state!r}, {action!r}) gave {outcome!r}: {error}. It must give a list of "
                        "(next_state, probability, payoff), with hashable states such as tuples."
                    ) from None
                if is_new:
                    seen.add(target)
                    queue.append(target)
                    if len(queue) > max_states:
                        raise ModelError(
                            f"More than max_states={max_states:,} states can be reached; the last found is "
                            f"{target!r}. Bound the state, or raise max_states."
                        )
                yield state, action, target, chance, payoff
