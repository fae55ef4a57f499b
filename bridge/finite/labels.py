"""Names of states and actions."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from bridge.core.errors import ModelError

Names = Iterable[Hashable] | None


class Labels:
    """The labels of one axis. Without any, each item's label is its index."""

    def __init__(self, kind: str, count: int, given: Names = None) -> None:
        self.kind = kind
        self.names: Sequence[Any] = range(count) if given is None else as_labels(given, kind)
        if len(self.names) != count:
            raise ModelError(f"{kind}s has {len(self.names)} labels, but the model has {count} {kind}s.")

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self.names)}

    def index(self, label: Any) -> int:
        if isinstance(self.names, range):
            if isinstance(label, Integral) and not isinstance(label, bool) and int(label) in self.names:
                return self.names.index(int(label))
            known = f"{self.names[0]} to {self.names[-1]}"
        else:
            try:
                return self._positions[label]
            except (KeyError, TypeError):
                known = ", ".join(map(repr, self.names[:8])) + (", ..." if len(self) > 8 else "")
        raise ModelError(f"There is no {self.kind} {label!r}. The {self.kind}s are {known}.")

    def describe(self, index: int | np.integer[Any]) -> str:
        return f"{self.kind} {self.names[int(index)]!r}"


def as_labels(given: Iterable[Hashable], kind: str) -> Sequence[Any]:
    if isinstance(given, range):
        return given
    if isinstance(given, set | frozenset):
        raise ModelError(f"{kind}s is a set, which has no order. Give the labels as a list.")
    try:
        names = tuple(given.tolist() if isinstance(given, np.ndarray) else given)
        distinct = len(set(names))
    except TypeError as error:
        raise ModelError(f"{kind}s must list hashable labels, such as strings or tuples: {error}") from None
    if distinct < len(names):
        label, times = Counter(names).most_common(1)[0]
        raise ModelError(f"The label {label!r} appears {times} times in {kind}s. Labels must be distinct.")
    return names
