"""`POMDP`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bridge.core.arrays import ROUNDOFF, Floats, Indices, as_floats, first_true, read_only
from bridge.core.errors import ModelError
from bridge.core.frozen import Frozen
from bridge.core.memory import require_memory
from bridge.core.text import counted
from bridge.finite.kernels.intake import NEGLIGIBLE_NEGATIVE, ROW_SUM_TOLERANCE
from bridge.finite.labels import Labels, Names
from bridge.finite.mdp import MDP
from bridge.finite.options import read_distribution
from bridge.finite.queries import require_mdp


class POMDP(Frozen):
    """An MDP whose state is not seen. After each step there is an observation, which depends on the state arrived in.

    Parameters
    ----------
    mdp
        With a discount below 1 or a horizon, and every action allowed everywhere. Its ``initial`` is the first belief,
        which by default is uniform.
    observation
        Probabilities: (S, A, Z), (S, Z), or scipy.sparse (S*A, Z) with row ``s*A + a``.
    observations
        Distinct hashable labels.
    """

    mdp: MDP
    observation_labels: Labels
    gains: Floats  # (S, A) payoffs, with the sign that is maximised
    moves: sparse.csr_array  # (S*A, S)
    sights: sparse.csr_array  # (S*A, Z)

    def __init__(self, mdp: MDP, observation: Any, observations: Names = None) -> None:
        require_mdp(mdp)
        if mdp.criterion not in ("discounted", "finite-horizon") or (mdp.horizon and mdp.at(0) is not mdp):
            raise ModelError(f"A POMDP needs a discount below 1 or a horizon, and no stages, but the model is {mdp!r}.")
        at_goal = np.isin(np.arange(mdp.n_states), mdp.goal_indices)
        if (place := first_true(~mdp.allowed & ~at_goal[:, None])) is not None:
            raise ModelError(
                f"The {mdp.action_labels.describe(place[1])} is not allowed in "
                f"{mdp.state_labels.describe(place[0])}, but an agent that cannot see the state cannot know that. Give "
                f"the action an outcome there, with a penalty."
            )
        pairs = (mdp.table.first_pair[:-1, None] + np.arange(mdp.n_actions) * ~at_goal[:, None]).astype(np.intp)
        sights = _read_sights(mdp, observation)
        self._set(mdp=mdp, gains=read_only(mdp.table.reward[pairs]), moves=mdp.table.matrix()[pairs.ravel()])
        self._set(sights=sights, observation_labels=Labels("observation", sights.shape[1], observations))

    @property
    def criterion(self) -> str:
        return self.mdp.criterion

    @property
    def observations(self) -> Sequence[Any]:
        return self.observation_labels.names

    @property
    def observation(self) -> Floats:
        """A copy of the probabilities, (S, A, Z)."""
        return self.sights.toarray().reshape(*self.gains.shape, -1)

    @property
    def initial(self) -> Floats:
        return np.full(self.mdp.n_states, 1 / self.mdp.n_states) if self.mdp.initial is None else self.mdp.initial

    def read_belief(self, given: Any) -> Floats:
        return read_distribution(given, "belief", self.mdp.state_labels)

    def update(self, belief: ArrayLike, action: Any, observation: Any) -> Floats:
        """Bayes's rule, for an action and an observation that are given by label or else by index."""
        action, seen = _index(self.mdp.action_labels, action), _index(self.observation_labels, observation)
        return self.filtered(self.read_belief(belief), action, seen)

    def filtered(self, belief: Floats, action: int, seen: int) -> Floats:
        onward, sights = self._by_action[action]
        chances, part = np.zeros(len(belief)), slice(*sights.indptr[seen : seen + 2])
        chances[sights.indices[part]] = sights.data[part]
        if not (total := (joint := (onward @ belief) * chances).sum()) > 0:
            raise ModelError(
                f"The {self.observation_labels.describe(seen)} is impossible after "
                f"{self.mdp.action_labels.describe(action)} from this belief. Check the model, or start from a belief "
                f"that leaves room for the true state."
            )
        return joint / total

    @cached_property
    def arrays(self) -> tuple[Any, ...]:
        """For the kernels."""
        parts = (
            (m.indptr.astype(np.int64), m.indices.astype(np.int32), m.data.copy()) for m in (self.moves, self.sights)
        )
        return (
            *(array for three in parts for array in three),
            self.gains.copy(),
            len(self.observations),
            self.mdp.discount,
        )

    @cached_property
    def joint(self) -> tuple[sparse.csr_array, Indices]:
        """The chances of each next state together with an observation: rows, and ``pair * Z + z`` for each."""
        moves, count = self.moves.tocoo(), self.mdp.n_actions
        arrivals = moves.col.astype(np.int64) * count + moves.row % count
        require_memory(60 * np.diff(self.sights.indptr)[arrivals].sum(), repr(self), "Merge some observations.")
        sights = self.sights[arrivals].tocoo()
        keys, rows = np.unique(
            moves.row[sights.row].astype(np.int64) * len(self.observations) + sights.col, return_inverse=True
        )
        entries = moves.data[sights.row] * sights.data, (rows, moves.col[sights.row])
        return sparse.csr_array(entries, (len(keys), self.mdp.n_states)), keys

    @property
    def rounding(self) -> float:
        """Bounds what rounding, the model's own included, can do to one backup at any belief."""
        mdp = self.mdp
        steps = min(
            np.inf if mdp.horizon is None else mdp.horizon, np.inf if mdp.discount == 1 else 1 / (1 - mdp.discount)
        )
        size = steps * abs(self.gains).max() + (0 if mdp.terminal is None else abs(mdp.terminal).max())
        return float(
            16 * (mdp.n_states + len(self.observations) + mdp.table.width + 8) * ROUNDOFF * size
            + mdp.table.reward_error
        )

    @cached_property
    def _by_action(self) -> list[tuple[Any, Any]]:
        count = self.mdp.n_actions
        return [(self.moves[action::count].T, self.sights[action::count].tocsc()) for action in range(count)]

    def __repr__(self) -> str:
        return f"POMDP({self.mdp!r}, {counted(len(self.observations), 'observation')})"


def _index(labels: Labels, given: Any) -> int:
    is_index = isinstance(given, int | np.integer) and given not in labels.names and 0 <= given < len(labels)
    return int(given) if is_index else labels.index(given)


def _read_sights(mdp: MDP, given: Any) -> sparse.csr_array:
    size, count = mdp.n_states, mdp.n_actions
    array = given if sparse.issparse(given) else as_floats(given, "observation")
    if array.shape[:-1] not in ((size,), (size, count), (size * count,)) or not array.shape[-1]:
        raise ModelError(
            f"observation must have shape ({size}, {count}, Z) or ({size}, Z), but has shape {array.shape}."
        )
    sights = sparse.csr_array(array.reshape(-1, array.shape[-1]), dtype=float, copy=True)
    sights = sights if sights.shape[0] == size * count else sights[np.arange(size).repeat(count)]
    sights.sum_duplicates()
    rows, totals = np.arange(size * count).repeat(np.diff(sights.indptr)), sights.sum(axis=1)

    def where(row: int) -> str:
        return f"on arriving in {mdp.state_labels.describe(row // count)} by {mdp.action_labels.describe(row % count)}"

    if (bad := first_true(~(sights.data >= NEGLIGIBLE_NEGATIVE))) is not None:
        raise ModelError(
            f"The probability of observation {sights.indices[bad]} {where(rows[bad[0]])} is {sights.data[bad]}. Give "
            f"a number from 0 to 1."
        )
    if (bad := first_true(~(abs(totals - 1) <= ROW_SUM_TOLERANCE))) is not None:
        raise ModelError(f"The probabilities of the observations {where(bad[0])} sum to {totals[bad]:.10g}, not 1.")
    sights.data = sights.data.clip(0)
    sights.data /= sights.sum(axis=1)[rows]
    sights.eliminate_zeros()
    return sights
