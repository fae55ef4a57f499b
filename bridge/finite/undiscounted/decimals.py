"""The last resort for a stochastic shortest path: policy iteration in as many digits as it needs.

On a slippery grid the best policy may wait 10**50 steps for a safe way out, and no margin for float64's rounding
survives that. The answer is still well conditioned. By the matrix-tree theorem, the visits that a policy pays a state
are a ratio of two sums of products of at most n probabilities, so a relative error e in those changes them by at
most 2 n e. That share of each reward therefore covers the table's own rounding, however slow the policy.
"""

import heapq
import math
from contextlib import suppress
from decimal import Context, Decimal, getcontext, localcontext
from typing import NamedTuple

import numpy as np

from bridge.core.arrays import ROUNDOFF, Flags, Floats, Indices
from bridge.core.iteration import policy_iteration
from bridge.core.monitor import Monitor
from bridge.finite.bellman import SAFETY
from bridge.finite.graph import Graph
from bridge.finite.table import Table

WORD = 19  # digits that the decimal module keeps in one machine word
GUARD_DIGITS = 10  # between rounding and the margin
HEADROOM = 10**8  # by which the number of steps may grow before the margin must shrink again
OVERHEAD = 20  # of handling a state or a pair, in multiplications

ZERO, ONE = Decimal(0), Decimal(1)
Moves = dict[int, Decimal]  # the chance of each other state: the chance of staying put is never needed


class OutOfReach(Exception):
    """The work is too great, or some cycle loses too little to tell from rounding."""


class Bounds(NamedTuple):
    lower: Floats
    upper: Floats
    policy: Indices


class Improvement(NamedTuple):
    image: list[Decimal]
    settled: bool
    error: float = math.inf


def rounding_share(table: Table) -> float:
    """The share of a policy's summed absolute rewards by which the table's rounding can change its value."""
    return math.expm1(2.02 * table.n_states * (table.width + 5) * ROUNDOFF) + 8 * ROUNDOFF


def bound_in_decimals(
    table: Table, terminal: Flags, policy: Indices, tolerance: float, operations: float, monitor: Monitor
) -> Bounds | None:
    """A vector above the optimum, and a policy with a vector below its value. ``policy`` is where to start."""
    if OVERHEAD * table.n_transitions > operations:
        return None
    ending = Graph(table.chain(policy)).reaching(terminal)
    policy = np.where(ending, policy, Graph(table).paths(np.flatnonzero(terminal), np.ones(table.n_pairs, bool))[1])
    doubt = (rounding_share(table) * abs(table.reward) + table.reward_error) * SAFETY
    with localcontext(Context(prec=2 * WORD)), suppress(OutOfReach):
        operator = DecimalBellman(table, terminal, policy, tolerance, operations, monitor)
        operator.pay(table.reward + doubt)
        upper = policy_iteration(operator, operator.evaluate(1), lambda _: operator.evaluate(1), monitor.aside()).image
        operator.pay(table.reward - doubt)
        lower, chosen = operator.evaluate(-1), operator.policy
        if all(operator.advantage(state, chosen[state], lower) > operator.margin / 2 for state in operator.states):
            return Bounds(np.array(lower, float), np.array(upper, float), np.array(chosen, np.uint32))
    return None


class DecimalBellman:
    """Holds a policy that ends, and a margin so small that over all of that policy's steps it is within tolerance.

    It is settled when every pair's backup lowers the value by at least half the margin.
    """

    def __init__(
        self, table: Table, terminal: Flags, policy: Indices, tolerance: float, operations: float, monitor: Monitor
    ) -> None:
        self.policy: list[int] = policy.tolist()
        self.states: list[int] = np.flatnonzero(~terminal).tolist()
        self.margin = self.tolerance = Decimal(tolerance)
        self.operations, self.monitor = operations, monitor
        self.first_pair, starts, stops, columns, data = (part.tolist() for part in table.structure)
        self.moves: list[Moves] = [{} for _ in starts]
        for moves, state, start, stop in zip(self.moves, table.pair_state.tolist(), starts, stops, strict=True):
            for column, chance in zip(columns[start:stop], data[start:stop], strict=True):
                if column != state and chance:
                    moves[column] = moves.get(column, ZERO) + Decimal(chance)

    def pay(self, reward: Floats) -> None:
        self.reward = list(map(Decimal, reward.tolist()))

    def advantage(self, state: int, pair: int, value: list[Decimal]) -> Decimal:
        own, total = value[state], self.reward[pair]
        for column, chance in self.moves[pair].items():
            total += chance * (value[column] - own)
        return total

    def backup(self, value: list[Decimal]) -> Improvement:
        settled, limit = True, -self.margin / 2
        for state in self.states:
            best = limit
            for pair in range(self.first_pair[state], self.first_pair[state + 1]):
                if (advantage := self.advantage(state, pair, value)) > best:
                    best, self.policy[state], settled = advantage, pair, False
        self._spend(sum(map(len, self.moves)))
        return Improvement(value, settled)

    def evaluate(self, sign: int) -> list[Decimal]:
        """The policy's value with ``sign`` times the margin in every step. The precision is raised as needed."""
        while True:
            value, steps = self._solve()
            if self.margin * max(steps) > self.tolerance / 8:
                self.margin = self.tolerance / max(steps) / HEADROOM
            digits = (max(map(abs, value)) / self.margin + max(steps)).adjusted() + GUARD_DIGITS
            if digits <= getcontext().prec:
                return [own + sign * self.margin * count for own, count in zip(value, steps, strict=True)]
            getcontext().prec = WORD * (digits // WORD + 1)

    def _solve(self) -> tuple[list[Decimal], list[Decimal]]:
        """The policy's value and its expected steps.

        States are eliminated one by one, the least connected first. No probability is ever subtracted (Grassmann,
        Taksar and Heyman), so the slowest chain loses no digits.
        """
        size = len(self.policy)
        rows = {state: self.moves[self.policy[state]].copy() for state in self.states}
        value, steps = [ZERO] * size, [ZERO] * size
        sources: list[set[int]] = [set() for _ in range(size)]
        for state, row in rows.items():
            value[state], steps[state] = self.reward[self.policy[state]], ONE
            for column in row:
                sources[column].add(state)
        queue, order = sorted((len(row) * len(sources[state]), state) for state, row in rows.items()), []
        while queue:
            expected, state = heapq.heappop(queue)
            if (cost := len(rows[state]) * len(sources[state])) > expected:
                heapq.heappush(queue, (cost, state))
                continue
            self._spend(cost + OVERHEAD)
            if not (leaving := sum(rows[state].values())):
                raise OutOfReach
            row = rows[state] = {column: chance / leaving for column, chance in rows[state].items()}
            value[state], steps[state] = value[state] / leaving, steps[state] / leaving
            for source in sources[state]:
                other = rows[source]
                weight = other.pop(state)
                value[source] += weight * value[state]
                steps[source] += weight * steps[state]
                for column, chance in row.items():
                    other[column] = other.get(column, ZERO) + weight * chance
                other.pop(source, None)
            for column in row:
                sources[column] |= sources[state]
                sources[column] -= {state, column}
            order.append(state)
        for state in reversed(order):
            for column, chance in rows[state].items():
                value[state] += chance * value[column]
                steps[state] += chance * steps[column]
        return value, steps

    def _spend(self, operations: int) -> None:
        self.operations -= operations
        self.monitor.enforce_time_limit()
        if self.operations < 0:
            raise OutOfReach
