"""A validated model in the form that solvers work on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bridge.core.arrays import ROUNDOFF, Floats, Indices
from bridge.core.threads import Spans, even_spans, run_spans
from bridge.finite.kernels.elimination import measure_reach
from bridge.finite.rows import Rows

MOST_BLOCKS = 256


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """One row and one reward, to be maximised, for each state-action pair. Pairs are sorted by state.

    The table stands for an exact model that it may miss by rounding: each row by ``width + 4`` roundoffs
    of itself, and each reward by four roundoffs of itself plus ``reward_error``. Bounds allow for both.
    """

    first_pair: Indices  # state s owns the pairs from first_pair[s] up to first_pair[s + 1]
    rows: Rows
    reward: Floats
    width: int  # the most outcomes that any row was given
    reward_error: float = 0.0
    row_of: Indices | None = None  # each pair's row, where pairs share rows; otherwise they match one to one

    @property
    def n_states(self) -> int:
        return len(self.first_pair) - 1

    @property
    def n_pairs(self) -> int:
        return len(self.reward)

    @property
    def pair_state(self) -> Indices:
        return np.repeat(np.arange(self.n_states), np.diff(self.first_pair))

    def rounding(self, value_size: float, image_size: float) -> float:
        """Bound the error of a computed backup or residual, given the largest magnitudes in and out.

        Rewards do not appear, so a huge penalty costs nothing unless it is paid.
        """
        underflow = 5e-324 * (self.width + 2) if value_size or image_size else 0.0
        relative = 1.01 * ROUNDOFF
        return relative * (2 * self.width + 12) * value_size + relative * 6 * image_size + self.reward_error + underflow

    def rows_of(self, pairs: Indices) -> Indices:
        return pairs if self.row_of is None else self.row_of[pairs]

    def select(self, pairs: Indices) -> Rows:
        return self.rows.select(self.rows_of(pairs))

    def matrix(self) -> sparse.csr_array:
        """The transitions as (pairs, S). It may share the table's memory."""
        return (self.rows if self.row_of is None else self.rows.select(self.row_of)).matrix(self.n_states)

    def best_of(self, numbers: Floats) -> tuple[Floats, Indices]:
        """Each state's largest number, of one for each pair, and the first pair that has it."""
        best = np.maximum.reduceat(numbers, self.first_pair[:-1])
        winners = np.flatnonzero(numbers == best.repeat(np.diff(self.first_pair)))
        return best, winners[winners.searchsorted(self.first_pair[:-1])].astype(np.uint32)

    def chain(self, pairs: Indices) -> "Table":
        """The table in which each state has only the given pair."""
        first_pair = np.arange(self.n_states + 1, dtype=np.uint32)
        return Table(first_pair, self.select(pairs), self.reward[pairs], self.width, self.reward_error)

    def with_reward(self, reward: Floats, reward_error: float | None = None) -> "Table":
        """The same moves with other rewards. What is known of the moves is shared."""
        other = replace(self, reward=reward, reward_error=self.reward_error if reward_error is None else reward_error)
        vars(other).update(
            structure=self.structure, n_transitions=self.n_transitions, spans=self.spans, reach=self.reach
        )
        return other

    def expectations(self, value: Floats) -> Floats:
        """The expected next value of each pair."""
        expected: Floats = self.rows.matrix(self.n_states) @ value
        return expected if self.row_of is None else expected[self.row_of]

    def q_values(self, value: Floats, discount: float) -> Floats:
        return self.reward + discount * self.expectations(value)

    @cached_property
    def structure(self) -> tuple[Indices, Indices, Indices, Indices, Floats]:
        """For the kernels: ``first_pair``, where each pair's entries start and stop, and the entries."""
        starts, stops = self.rows.indptr[:-1], self.rows.indptr[1:]
        if self.row_of is not None:
            starts, stops = starts.take(self.row_of), stops.take(self.row_of)
        return self.first_pair, starts, stops, self.rows.columns, self.rows.data

    @cached_property
    def n_transitions(self) -> int:
        _, starts, stops, _, data = self.structure
        return len(data) if self.row_of is None else int((stops - starts).sum())

    @cached_property
    def spans(self) -> Spans:
        """Spans of states with about as many pairs each."""
        pairs = even_spans(self.n_pairs, self.n_transitions)
        if len(pairs) == 1:
            return [(0, self.n_states)]
        return self.first_pair.searchsorted(np.array(pairs, self.first_pair.dtype)).tolist()

    @property
    def block_shift(self) -> int:
        """States come in blocks of 2**block_shift, for tracking where values move."""
        return max(4, ((self.n_states - 1) // MOST_BLOCKS).bit_length())

    @cached_property
    def reach(self) -> Indices:
        """For each block of states, the first and the last block that it can move to."""
        reach = np.empty((((self.n_states - 1) >> self.block_shift) + 1, 2), np.int64)
        spans = even_spans(len(reach), self.n_pairs * 4)
        run_spans(measure_reach, spans, *self.structure[:4], self.block_shift, reach)
        return reach
