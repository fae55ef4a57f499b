"""`ShardedMDP`."""

from dataclasses import replace
from typing import Any

import numpy as np

from bridge.core.arrays import Indices, as_number, first_true
from bridge.core.errors import ModelError
from bridge.core.frozen import Frozen
from bridge.core.text import counted
from bridge.finite import layouts
from bridge.finite.draft import assemble
from bridge.finite.labels import Labels
from bridge.finite.options import read_allowed
from bridge.finite.sharded.ranks import Halo, agreed, among_the_working, together
from bridge.finite.table import Table


class ShardedMDP(Frozen):
    """A discounted MDP of which each rank holds a block of consecutive states, in the order of the ranks.

    Every rank of ``comm`` must build it, and solve it, at the same time. A block may be empty.

    Parameters
    ----------
    P
        The block's rows, with global column numbers: scipy.sparse (n*A, S), or dense (n, A, S).
    reward, cost
        Exactly one: a number, (n,), (n, A), (n*A,), or one for each transition, shaped like ``P``.
    allowed
        (n, A) booleans.
    comm
        An mpi4py communicator. The default is ``MPI.COMM_WORLD``.
    """

    criterion = "discounted"
    comm: Any
    discount: float
    sense: str
    n_states: int
    n_actions: int
    states: range  # this rank's
    table: Table | None
    halo: Halo | None
    keys: Indices | None
    neighbours: int  # the ranks on this host

    def __init__(
        self,
        P: Any,
        reward: Any = None,
        *,
        cost: Any = None,
        discount: float | None = None,
        allowed: Any = None,
        comm: Any = None,
    ) -> None:
        comm = _world() if comm is None else comm
        if not hasattr(comm, "allgather"):
            raise ModelError(f"comm must be an mpi4py communicator, but is {comm!r}.")
        with together(comm):
            sense, payoff = layouts.one_payoff(reward, cost)
            P, payoff = layouts.numbers(P, "P"), layouts.numbers(payoff, sense)
            if P.ndim not in (2, 3) or not P.shape[-1]:
                raise ModelError(f"P must have shape (n*A, S) or (n, A, S), but has shape {P.shape}.")
            P = P.reshape(-1, P.shape[-1]) if P.ndim == 3 else P
            if not 0 <= (discount := as_number(discount, "discount")) < 1:
                raise ModelError(f"A ShardedMDP needs a discount from 0 to below 1, but it is {discount}.")
        agreed(comm, **{"The number of P's columns": P.shape[1], "discount": discount, "The payoff": sense})
        rows, total = comm.allgather(P.shape[0]), P.shape[1]
        count = sum(rows) // total
        if not count or sum(rows) % total or any(each % count for each in rows):
            raise ModelError(
                f"The ranks have {rows} rows, but must have the same number for each of the {total} states, and whole "
                f"states."
            )
        states, table, keys, ghosts = (
            range(first := sum(rows[: comm.rank]) // count, first + P.shape[0] // count),
            None,
            None,
            None,
        )
        with together(comm):
            if states:
                table, keys, ghosts = _local_table(P, payoff, sense, allowed, states, count)
        working = among_the_working(comm, tuple(map(bool, rows)))
        halo = None if ghosts is None else Halo(working, first, len(states), ghosts)
        self._set(comm=comm, discount=discount, sense=sense, n_states=total, n_actions=count, states=states)
        self._set(table=table, halo=halo, keys=keys, neighbours=_ranks_on_this_host(comm))

    def __repr__(self) -> str:
        return (
            f"ShardedMDP({counted(self.n_states, 'state')}, {counted(self.n_actions, 'action')}, {self.sense}s, "
            f"discount {self.discount}; {len(self.states):,} states on rank {self.comm.rank} of {self.comm.size})"
        )


class GlobalNumbers(Labels):
    def __init__(self, states: range, ghosts: Indices) -> None:
        super().__init__("state", len(states) + len(ghosts))
        self.own, self.ghosts = states, ghosts

    def describe(self, index: int | np.integer[Any]) -> str:
        return f"state {self.own[index] if index < len(self.own) else self.ghosts[index - len(self.own)]}"


def _world() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ModelError("ShardedMDP needs mpi4py and an MPI library. Install bridge with its extra, [mpi].") from error
    return MPI.COMM_WORLD


def _ranks_on_this_host(comm: Any) -> int:
    from mpi4py import MPI

    return comm.allgather(name := MPI.Get_processor_name()).count(name)


def _local_table(
    P: Any, payoff: Any, sense: str, allowed: Any, states: range, count: int
) -> tuple[Table, Indices | None, Indices]:
    """The block's own states and then its ghosts, which are built as goals are."""
    size, actions = len(states), Labels("action", count)
    if payoff.shape in ((), (size,)):
        payoff = np.broadcast_to(payoff, size).repeat(count)
    elif payoff.shape in ((size, count), (size, count, P.shape[1])):
        payoff = payoff.reshape(size * count, *payoff.shape[2:])
    if payoff.shape not in (P.shape[:1], P.shape):
        raise ModelError(
            f"With {size} states and {count} actions here, {sense} must have shape {size, count}, but has shape "
            f"{payoff.shape}."
        )
    draft = layouts.draft_of(GlobalNumbers(states, np.zeros(0, int)), actions, P, payoff, sense, None)
    columns = draft.columns[: draft.indptr[-1]]
    outside = np.flatnonzero((columns < states.start) | (columns >= states.stop))
    if (bad := first_true((columns[outside] < 0) | (columns[outside] >= P.shape[1]))) is not None:
        raise ModelError(
            f"P has an entry in column {columns[outside[bad]]}, but the states are numbered 0 to {P.shape[1] - 1}."
        )
    ghosts, numbers = np.unique(columns[outside], return_inverse=True)
    local = (columns - states.start).astype(np.int32, copy=False)
    local[outside] = size + numbers
    draft = replace(draft, states=GlobalNumbers(states, ghosts), columns=local)
    flags = read_allowed(allowed, Labels("state", size), actions)
    return *assemble(draft, flags, size + np.arange(len(ghosts))), ghosts.astype(np.int64)
