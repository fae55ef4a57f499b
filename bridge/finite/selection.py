"""The rows of the current policy, kept together."""

from bridge.core.arrays import Indices
from bridge.finite.kernels.rows import replace_rows
from bridge.finite.rows import Rows


class Selection:
    """Scattered through a large table, a policy's rows take three times as long to read as in a copy of their own.

    The copy is patched, since the policy soon changes in few states.
    """

    is_transposed = False

    def __init__(self, source: Rows) -> None:
        self.source = source
        self.rows: Rows | None = None
        self.chosen: Indices | None = None  # the rows that are held, if they are in their own order

    def of(self, chosen: Indices) -> Rows:
        if self.rows is None or self.chosen is None or not replace_rows(self.chosen, chosen, *self.source, *self.rows):
            self.rows = self.source.select(chosen, self.rows)
        self.chosen = chosen
        return self.rows

    def along_flow(self, chosen: Indices) -> tuple[Rows, Indices]:
        """The rows renumbered to be nearly triangular, and their new order."""
        self.rows, order = self.source.select_along_flow(chosen, self.of(chosen))
        self.chosen = None
        return self.rows, order


class Inflow(Selection):
    """The transpose of a whole chain, which shows what flows into each state. The chain's own order suits it best."""

    is_transposed = True

    def __init__(self, chain: Rows) -> None:
        super().__init__(Rows.of(chain.matrix(chain.n_rows).T.tocsr()))
        self.chain = chain

    def of(self, chosen: Indices) -> Rows:
        return self.source

    def along_flow(self, chosen: Indices) -> tuple[Rows, Indices]:
        rows, order = self.chain.select_along_flow(chosen, self.chain.select(chosen))
        return Rows.of(rows.matrix(rows.n_rows).T.tocsr()), order
