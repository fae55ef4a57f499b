"""A validated model in the form that solvers work on."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats, Indices
from bridge.finite.kernels.backup import measure_reach
from bridge.finite.kernels.threads import Spans, even_spans, run_spans, span_count
from bridge.finite.rows import Rows

MOST_BLOCKS = 256


@dataclass(frozen=True, eq=False)
class Table:
    """One row and one reward, to be maximised, for each state-action pair. Pairs are sorted by state.

    The table stands for an exact model that it may miss by rounding: each row by ``width + 4`` roundoffs
    of itself, and each reward by four roundoffs of itself plus ``reward_error``. Bounds allow for both.
    """

    first_pair: Indices  # state s owns the pairs from first_pair[s] up to first_pair[s + 1]
    rows: Rows
    reward: Floats = field(repr=False)
    width: int  # the most outcomes that any row was given
    reward_error: float = 0.0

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
        underflow = 5e-324 * (self.width + 2) if value_size else 0.0
        relative = 1.01 * ROUNDOFF
        return (
            relative * (2 * self.width + 12) * value_size
            + relative * 6 * image_size
            + self.reward_error
            + underflow
        )

    def q_values(self, value: Floats, discount: float) -> Floats:
        """The Q value of each pair."""
        q: Floats = self.reward + discount * (self.rows.matrix(self.n_states) @ value)
        return q

    @cached_property
    def spans(self) -> Spans:
        """Spans of states with about equal work."""
        count = span_count(len(self.rows.data))
        if count == 1:
            return [(0, self.n_states)]
        cuts = (np.arange(1, count) * len(self.rows.data) // count).astype(self.rows.indptr.dtype)
        pairs = self.rows.indptr.searchsorted(cuts).astype(self.first_pair.dtype)
        return list(pairwise([0, *self.first_pair.searchsorted(pairs).tolist(), self.n_states]))

    @property
    def block_shift(self) -> int:
        """States come in blocks of 2**block_shift, for tracking where values move."""
        return max(4, ((self.n_states - 1) // MOST_BLOCKS).bit_length())

    @cached_property
    def reach(self) -> Indices:
        """For each block of states, the first and the last block that it can move to."""
        reach = np.empty((((self.n_states - 1) >> self.block_shift) + 1, 2), np.int64)
        spans = even_spans(len(reach), self.n_pairs * 4)
        run_spans(measure_reach, spans, self.first_pair, *self.rows[:2], self.block_shift, reach)
        return reach
