"""Set-points, and their preview."""

from typing import Any, NamedTuple

import numpy as np

from bridge.continuous.bounds import Box
from bridge.core.arrays import Floats
from bridge.core.errors import ModelError
from bridge.linear.lq import LQ
from bridge.linear.reading import read_vector
from bridge.linear.stage import with_unit_diagonal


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

    def __init__(self, lq: LQ, inputs: Box) -> None:
        self.lq, self.inputs = lq, inputs
        self._rows, self._unit = np.sqrt(lq.Q.diagonal().clip(0)), 1 / with_unit_diagonal(lq.R)[1]
        self._rows = np.where(self._rows > 0, self._rows, self._rows.max() or 1)
        self._pushes = self._rows[:, None] * lq.B * self._unit
        self._holding = np.linalg.pinv(self._pushes).T

    def __call__(self, states: Any, inputs: Any) -> References:
        lq = self.lq
        if states is None and inputs is None:
            return References(lq.term("reference")[None], lq.term("input_reference")[None])
        if any(lq.term(name).any() for name in ("reference", "input_reference", "q", "r")):
            raise ModelError("The plant's LQ has references or linear costs of its own. Give them in one place only.")
        states = _rows(np.zeros(lq.n_states) if states is None else states, "reference", lq.n_states)
        if inputs is None:
            return References(states, self._held(states))
        return References(states, _rows(inputs, "input_reference", lq.n_inputs))

    def _held(self, states: Floats) -> Floats:
        """Inputs that act alike share the work, as far as their bounds let them."""
        wanted = (states - states @ self.lq.A.T - self.lq.term("offset")) * self._rows
        inputs, (lower, upper) = wanted @ self._holding, (side / self._unit for side in self.inputs)
        if len(outside := np.flatnonzero(((inputs < lower) | (inputs > upper)).any(axis=1))) and len(lower) > 1:
            from scipy.optimize import lsq_linear

            matrix = (
                np.vstack([self._pushes, 1e-7 * abs(self._pushes).max() * np.eye(len(lower))]) / abs(self._pushes).max()
            )
            for row in outside:
                goal = np.pad(wanted[row], (0, len(lower))) / abs(self._pushes).max()
                size = abs(inputs[row]).max() or 1.0
                inputs[row] = (
                    size * lsq_linear(matrix, goal / size, (lower / size, np.nextafter(upper / size, np.inf)), "bvls").x
                )
        return inputs * self._unit


def _rows(given: Any, name: str, size: int) -> Floats:
    if not len(rows := read_vector(given, name, size, varying=True).reshape(-1, size)):
        raise ModelError(f"{name} is empty. Give a set-point, or one for each step.")
    return rows
