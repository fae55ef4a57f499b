"""Reading models that are given as arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from bridge.core.arrays import Floats, Indices, as_floats, as_indices, first_true, on_host, read_only
from bridge.core.errors import ModelError
from bridge.core.threads import even_spans, run_spans
from bridge.finite.draft import Draft
from bridge.finite.kernels.intake import compress
from bridge.finite.labels import Labels, Names, as_labels
from bridge.finite.rows import Rows, offsets

Csr = tuple[Indices, Indices, Floats]

TOOLBOX_ADVICE = "For one (S, S) matrix per action, as in the MDP toolboxes, use MDP.from_action_matrices."


def read_standard(P: Any, reward: Any, cost: Any, states: Names, actions: Names) -> Draft:
    """Read a dense (S, A, S) or a sparse (S*A, S) array."""
    sense, payoff = one_payoff(reward, cost)
    if _holds_sparse(P):
        raise ModelError(f"P is a list of sparse matrices. {TOOLBOX_ADVICE}")
    P = numbers(P, "P")
    if sparse.issparse(P) and P.ndim == 2:
        if 0 in P.shape or P.shape[0] % P.shape[1]:
            raise ModelError(
                f"A sparse P must have shape (S*A, S), with row s*A + a, but has shape {P.shape}. "
                "If states have different actions, use MDP.from_pairs."
            )
    elif P.ndim != 3 or P.shape[0] != P.shape[2] or 0 in P.shape:
        advice = (
            TOOLBOX_ADVICE if P.ndim == 3 and P.shape[1] == P.shape[2] > 0 else "An (S*A, S) P must be scipy.sparse."
        )
        raise ModelError(f"P must have shape (S, A, S), with P[s, a] a distribution, but has shape {P.shape}. {advice}")
    flat = P.ndim == 2
    n_states = P.shape[-1]
    P = P if flat else P.reshape(-1, n_states)
    n_actions = P.shape[0] // n_states
    labels = Labels("state", n_states, states), Labels("action", n_actions, actions)

    shapes = [(n_states,), (n_states, n_actions), (n_states, n_actions, n_states)]
    payoff = numbers(payoff, sense, dense_if=shapes[:2])
    if payoff.shape in ((), shapes[0]):
        payoff = np.repeat(np.broadcast_to(payoff, n_states), n_actions)
    elif payoff.shape == shapes[1]:
        payoff = payoff.ravel()
    elif payoff.shape == shapes[2]:
        payoff = payoff.reshape(P.shape)
    elif not (flat and payoff.shape in (P.shape, P.shape[:1])):
        advice = " Transpose it." if payoff.shape == (n_actions, n_states) else ""
        raise ModelError(
            f"With {n_states} states and {n_actions} actions, {sense} must have shape "
            f"{shapes[0]}, {shapes[1]} or {shapes[2]}, but has shape {payoff.shape}.{advice}"
        )
    return draft_of(*labels, P, payoff, sense, None)


def read_pairs(
    pair_states: Any, pair_actions: Any, P: Any, reward: Any, cost: Any, states: Names, actions: Names
) -> Draft:
    """Read an (L, S) array whose row i belongs to the pair ``(pair_states[i], pair_actions[i])``."""
    sense, payoff = one_payoff(reward, cost)
    P, payoff = numbers(P, "P"), numbers(payoff, sense)
    if P.ndim != 2 or 0 in P.shape:
        raise ModelError(f"P must have shape (pairs, states), but has shape {P.shape}.")
    if payoff.shape not in ((), P.shape[:1], P.shape):
        raise ModelError(f"{sense} must have shape {P.shape[:1]} or {P.shape}, but has shape {payoff.shape}.")
    state, action = as_indices(pair_states, "pair_states"), as_indices(pair_actions, "pair_actions")
    n_actions = int(action.max(initial=0)) + 1 if actions is None else len(actions := as_labels(actions, "action"))
    for name, indices, count in (("pair_states", state, P.shape[1]), ("pair_actions", action, min(n_actions, 2**31))):
        if indices.shape != P.shape[:1]:
            raise ModelError(
                f"{name} must have one index for each of P's {P.shape[0]} rows, but has shape {indices.shape}."
            )
        if (place := first_true((indices < 0) | (indices >= count))) is not None:
            raise ModelError(f"{name}[{place[0]}] is {indices[place]}, but must be from 0 to {count - 1}.")
    labels = Labels("state", P.shape[1], states), Labels("action", n_actions, actions)
    payoff = np.full(P.shape[0], payoff) if payoff.ndim == 0 else payoff
    return draft_of(*labels, P, payoff, sense, state * n_actions + action)


def read_action_matrices(matrices: Any, reward: Any, cost: Any, states: Names, actions: Names) -> Draft:
    """Read one (S, S) matrix for each action. Payoffs by transition come in the same layout."""
    sense, payoff = one_payoff(reward, cost)
    P = _interleave(matrices, "P")
    if _holds_sparse(payoff) or numbers(payoff, sense).ndim == 3:
        payoff = _interleave(payoff, sense)
    return read_standard(P, payoff if sense == "reward" else None, payoff if sense == "cost" else None, states, actions)


def _interleave(matrices: Any, name: str) -> Any:
    if sparse.issparse(matrices) or not isinstance(matrices, Iterable):
        raise ModelError(f"{name} must be a list of one (S, S) matrix for each action.")
    parts = [numbers(matrix, f"{name}[{action}]") for action, matrix in enumerate(matrices)]
    if not parts:
        raise ModelError(f"{name} is empty. Give one (S, S) matrix for each action.")
    for action, part in enumerate(parts):
        if part.ndim != 2 or part.shape != (parts[0].shape[-1],) * 2:
            raise ModelError(
                f"{name}[{action}] has shape {part.shape}, but each action needs a square matrix of the same "
                "size. An array of shape (S, A, S) goes to MDP itself."
            )
    if not any(map(sparse.issparse, parts)):
        return np.stack(parts, axis=1)
    stacked = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return stacked[np.arange(stacked.shape[0]).reshape(len(parts), -1).T.ravel()]


def _holds_sparse(given: Any) -> bool:
    listed = isinstance(given, list | tuple) or (
        isinstance(given, np.ndarray) and given.dtype == object and given.ndim == 1
    )
    return listed and any(map(sparse.issparse, given))


def one_payoff(reward: Any, cost: Any) -> tuple[str, Any]:
    if (reward is None) == (cost is None):
        found = "neither was" if reward is None else "both were"
        raise ModelError(f"Give exactly one of reward= (to maximise) and cost= (to minimise); {found} given.")
    return ("reward", reward) if cost is None else ("cost", cost)


def numbers(given: Any, name: str, dense_if: Iterable[tuple[int, ...]] = ()) -> Any:
    if not sparse.issparse(given := on_host(given)):
        return as_floats(given, name)
    return as_floats(given.toarray(), name) if given.ndim == 1 or given.shape in dense_if else given


def draft_of(states: Labels, actions: Labels, P: Any, payoff: Any, sense: str, keys: Indices | None) -> Draft:
    indptr, columns, data = _compressed(P)
    if payoff.ndim == 1:
        return Draft(states, actions, indptr, columns, data, payoff, False, sense, keys)
    row = np.repeat(np.arange(P.shape[0]), np.diff(indptr))
    # Columns out of range are reported with the other faults of P.
    place = row, columns[: len(row)].clip(0, P.shape[1] - 1)
    if sparse.issparse(payoff):
        payoff = sparse.csr_array(payoff)
        entries = as_floats(payoff[place], sense) if len(row) else np.empty(0)
        has_nan = np.isnan(abs(payoff).sum(axis=1))
    else:
        entries, has_nan = payoff[place], np.isnan(payoff).any(axis=1)
    entries[has_nan[row]] = np.nan  # a NaN is a fault even where its transition has no probability
    return Draft(states, actions, indptr, columns, data, entries, True, sense, keys)


def _compressed(P: Any) -> Csr:
    if sparse.issparse(P):
        P = P.tocsr()
        if (np.diff(P.indptr) < 0).any() or P.indptr[0] != 0 or P.indptr[-1] > min(len(P.data), len(P.indices)):
            raise ModelError("P is a corrupt sparse matrix: its indptr falls, or points outside its data.")
        return P.indptr, P.indices, as_floats(P.data, "P")
    rows = Rows.allocate(offsets(np.count_nonzero(P, axis=1)))
    run_spans(compress, even_spans(len(P), P.size), read_only(np.ascontiguousarray(P)), *rows)
    indptr = rows.indptr.view(np.int32) if rows.indptr.dtype == np.uint32 else rows.indptr
    return indptr, rows.columns.view(np.int32), rows.data
