"""An MDP as a space of flows over its pairs. With a horizon, each step has pairs of its own."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bridge.constrained.generation import Column
from bridge.constrained.problem import ConstrainedMDP, stages_of
from bridge.core.arrays import ROUNDOFF, Floats, Indices
from bridge.core.monitor import Monitor
from bridge.finite.policies import follow
from bridge.finite.table import Table


class Flow(NamedTuple):
    """What counts at each pair, and for an average also the visits on the way to where the chain settles."""

    occupancy: Floats
    transient: Floats | None = None


class Space(ABC):
    """``payoffs`` has the objective, to be maximised, and then each budget's cost.

    A policy is a chance for each pair.
    """

    def __init__(self, problem: ConstrainedMDP, monitor: Monitor, device: str = "cpu") -> None:
        self.problem, self.mdp, self.monitor, self.device = problem, problem.mdp, monitor, device
        assert self.mdp.initial is not None
        self.start, self.tables = self.mdp.initial, [stage.table for stage in stages_of(self.mdp)]
        self.offsets = np.cumsum([0, *(table.n_pairs for table in self.tables)])
        firsts = [table.first_pair[:-1] + offset for table, offset in zip(self.tables, self.offsets, strict=False)]
        self.first_pair = np.concatenate([*firsts, self.offsets[-1:]])
        self.payoffs = np.vstack(
            [np.concatenate([np.zeros(0), *(table.reward for table in self.tables)]), problem.costs]
        )
        self._value: Floats | None = None

    @cached_property
    def owner(self) -> Indices:
        return np.repeat(np.arange(len(self.first_pair) - 1, dtype=np.int32), np.diff(self.first_pair))

    def per_state(self, numbers: Floats) -> Floats:
        return np.add.reduceat(numbers, self.first_pair[:-1])

    def chances_of(self, pairs: Indices) -> Floats:
        chances = np.zeros(self.offsets[-1])
        chances[pairs] = 1
        return chances

    def price(self, weights: Floats, tolerance: float) -> tuple[Column, float]:
        """The best policy for a weighted sum of the payoffs, and a bound. The column's policy is each state's pair."""
        pairs, bound = self.best(weights @ self.payoffs, tolerance)
        return self.column(pairs), bound

    def column(self, pairs: Indices) -> Column:
        visits, own = self.visits_of(pairs), self.payoffs[:, pairs]
        totals = np.einsum("ij,j", own, visits), np.einsum("ij,j", abs(own), visits)
        return Column(pairs.astype(np.min_scalar_type(self.offsets[-1])), *totals)

    def visits_of(self, pairs: Indices) -> Floats:
        return self.flow(self.chances_of(pairs)).occupancy[pairs]

    def totals(self, flow: Flow) -> Floats:
        return np.einsum("ij,j", self.payoffs, flow.occupancy)

    def best(self, reward: Floats, tolerance: float) -> tuple[Indices, float]:
        """Each state's pair, and a proved bound on the best total from the start."""
        value, error, pairs = self._solved(
            [self._paying(table, reward, step) for step, table in enumerate(self.tables)], tolerance, True
        )
        return pairs, self._mean(value) + error + self._rounding(value)

    def evaluate(self, chances: Floats, row: int, tolerance: float) -> tuple[float, float]:
        """One of a policy's totals, and a proved bound on its error."""
        tables = [
            follow(self._paying(table, self.payoffs[row], step), self.policy_at(chances, step))
            for step, table in enumerate(self.tables)
        ]
        value, error, _ = self._solved(tables, tolerance, False)
        return self._mean(value), error + self._rounding(value)

    def advantages(self, reward: Floats, chances: Floats) -> Floats:
        """Of each pair over a stationary policy."""
        table = self._paying(self.tables[0], reward, 0)
        value = self._solved([follow(table, self.policy_at(chances))], math.inf, False)[0]
        return table.q_values(value, self.mdp.discount) - value[self.owner]

    @abstractmethod
    def flow(self, chances: Floats) -> Flow: ...

    @abstractmethod
    def balance(self) -> tuple[sparse.csr_array, Floats, Indices]:
        """The flows x with ``matrix @ x == supply``, and the pair of each variable.

        Transient ones come after all pairs.
        """

    @abstractmethod
    def _solve(self, tables: list[Table], monitor: Monitor, is_pricing: bool) -> tuple[Floats, float, Indices]: ...

    def _solved(self, tables: list[Table], tolerance: float, is_pricing: bool) -> tuple[Floats, float, Indices]:
        return self._solve(tables, self.monitor.aside(tol=tolerance if 0 < tolerance < math.inf else None), is_pricing)

    def _paying(self, table: Table, reward: Floats, step: int) -> Table:
        return table.with_reward(reward[self.offsets[step] : self.offsets[step + 1]], self._mixing_error)

    @cached_property
    def _mixing_error(self) -> float:
        return self.mdp.table.reward_error

    def policy_at(self, chances: Floats, step: int = 0) -> sparse.csr_array:
        table, own = self.tables[step], chances[self.offsets[step] : self.offsets[step + 1]]
        used = np.flatnonzero(own)
        return sparse.csr_array((own[used], used, used.searchsorted(table.first_pair)), (table.n_states, table.n_pairs))

    def _mean(self, value: Floats) -> float:
        return math.fsum((self.start[self._starts] * value[self._starts]).tolist())

    def _rounding(self, value: Floats) -> float:
        return 64 * ROUNDOFF * float(np.einsum("i,i", self.start[self._starts], abs(value[self._starts])))

    @cached_property
    def _starts(self) -> Indices:
        return np.flatnonzero(self.start)

    def _leaving(self, table: Table) -> sparse.csr_array:
        """(S, pairs), with a 1 where a pair is the state's."""
        return sparse.csr_array((np.ones(table.n_pairs), np.arange(table.n_pairs), table.first_pair.astype(np.int64)))
