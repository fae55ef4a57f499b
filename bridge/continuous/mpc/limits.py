"""The constraints of one step of a linear plan."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bridge.continuous.bounds import Box
from bridge.core.arrays import Floats, as_floats
from bridge.core.errors import ModelError
from bridge.linear.reading import read_matrix, read_vector

HARD, RATE, SOFT = range(3)  # bounds on inputs, bounds on their rates, and constraints that may give way


class Limits(NamedTuple):
    """``lower <= rows @ (previous input, x, u, next x) <= upper``, with a name and a kind for each row."""

    rows: Floats
    lower: Floats
    upper: Floats
    names: list[str]
    kinds: list[int]


def step_limits(states: Box, inputs: Box, rates: Box, constraints: Any) -> Limits:
    """A constraint on the state alone binds the next state, since the present one is past help."""
    n, m = len(states.lower), len(inputs.lower)
    previous, x, u, following = np.split(np.eye(2 * (n + m)), np.cumsum([m, n, m]))
    F, G, h = _read_polytope(constraints, n, m)
    polytope = np.where(G.any(axis=1, keepdims=True), F @ x + G @ u, F @ following)
    parts = [
        (u, inputs, "the bound on input", HARD),
        (u - previous, rates, "the rate bound on input", RATE),
        (following, states, "the bound on state", SOFT),
        (polytope, Box(np.full(len(h), -np.inf), h), "constraint", SOFT),
    ]
    kept = [
        (row, lower, upper, f"{name} {index}", kind)
        for rows, box, name, kind in parts
        for index, (row, lower, upper) in enumerate(zip(rows, *box, strict=True))
        if lower > -np.inf or upper < np.inf
    ]
    rows, lower, upper, names, kinds = (list(column) for column in zip(*kept, strict=True)) if kept else [[]] * 5
    return Limits(np.reshape(rows, (len(kept), 2 * (n + m))), np.array(lower), np.array(upper), names, kinds)


def along_plan(rows: Floats, steps: int) -> sparse.csr_array:
    """Rows over two neighbouring blocks of (previous input, state), repeated along a plan."""
    halves = enumerate(map(sparse.csr_array, np.hsplit(rows, 2)))
    return sparse.csr_array(sum(sparse.kron(sparse.eye_array(steps, steps + 1, k=k), half) for k, half in halves))


def _read_polytope(given: Any, n: int, m: int) -> tuple[Floats, Floats, Floats]:
    if given is None:
        return np.zeros((0, n)), np.zeros((0, m)), np.zeros(0)
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise ModelError("constraints must be (F, h) for Fx <= h, or (F, G, h) for Fx + Gu <= h.")
    h = as_floats(given[-1], "The constraints' h")
    count = len(read_vector(np.where(h == np.inf, 0, h), "The constraints' h", h.size))
    F, G = given[0], given[1] if len(given) == 3 else None
    return (
        np.zeros((count, n)) if F is None else read_matrix(F, "The constraints' F", count, n),
        np.zeros((count, m)) if G is None else read_matrix(G, "The constraints' G", count, m),
        h.flatten(),
    )
