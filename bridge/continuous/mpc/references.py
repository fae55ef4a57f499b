"""Set-points, and their preview."""

from typing import Any, NamedTuple

import numpy as np

from bridge.core.arrays import Floats
from bridge.core.errors import ModelError
from bridge.linear.lq import LQ
from bridge.linear.reading import read_vector


class References(NamedTuple):
    """A row for each step. The last holds from then on."""

    states: Floats
    inputs: Floats

    @property
    def last_change(self) -> int:
        return max(len(self.states), len(self.inputs)) - 1

    def window(self, first: int, steps: int) -> tuple[Floats, Floats]:
        ahead = np.arange(first, first + steps + 1)
        return self.states.take(ahead, axis=0, mode="clip"), self.inputs.take(ahead[:-1], axis=0, mode="clip")


class ReferenceReader:
    """By default the input's reference is the input that holds the state at its own, so there is no offset."""

    def __init__(self, lq: LQ) -> None:
        self.lq, self._holding = lq, np.linalg.pinv(lq.B).T

    def __call__(self, states: Any, inputs: Any) -> References:
        lq = self.lq
        if states is None and inputs is None:
            return References(lq.term("reference")[None], lq.term("input_reference")[None])
        if any(lq.term(name).any() for name in ("reference", "input_reference", "q", "r")):
            raise ModelError("The plant's LQ has references or linear costs of its own. Give them in one place only.")
        states = _rows(np.zeros(lq.n_states) if states is None else states, "reference", lq.n_states)
        if inputs is None:
            return References(states, (states - states @ lq.A.T - lq.term("offset")) @ self._holding)
        return References(states, _rows(inputs, "input_reference", lq.n_inputs))


def _rows(given: Any, name: str, size: int) -> Floats:
    if not len(rows := read_vector(given, name, size, varying=True).reshape(-1, size)):
        raise ModelError(f"{name} is empty. Give a set-point, or one for each step.")
    return rows
