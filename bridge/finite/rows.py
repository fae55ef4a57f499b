"""Sparse rows in the form that the kernels take."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from bridge.core.arrays import Floats, Indices
from bridge.core.threads import Spans, even_spans, run_spans
from bridge.finite.kernels import rows as kernels


def offset_type(entries: int) -> type[np.uint32] | type[np.int64]:
    return np.uint32 if entries < 2**31 else np.int64


def offsets(lengths: Indices) -> Indices:
    """Where each of a series of runs starts, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, offset_type(int(lengths.sum())))
    np.cumsum(lengths, out=starts[1:], dtype=starts.dtype)
    return starts


class Rows(NamedTuple):
    """Compressed sparse rows with sorted, distinct, unsigned columns."""

    indptr: Indices
    columns: Indices
    data: Floats

    @classmethod
    def allocate(cls, indptr: Indices, spent: "Rows | None" = None) -> Self:
        """Room for rows, in the memory of ``spent`` if that is enough: fresh memory is slow to touch."""
        entries = int(indptr[-1])
        needed = entries + (entries + 1) // 2
        memory = None if spent is None else spent.data.base
        if memory is None or len(memory) < needed:
            memory = np.empty(needed + needed // 50 * (spent is not None))
        return cls(indptr, memory[entries:].view(np.uint32)[:entries], memory[:entries])

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Self:
        """Take over a SciPy matrix, tidying it in place."""
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        indptr = matrix.indptr.astype(offset_type(matrix.nnz))
        return cls(indptr, matrix.indices.astype(np.int32, copy=False).view(np.uint32), matrix.data)

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def spans(self) -> Spans:
        return even_spans(self.n_rows, len(self.data))

    def matrix(self, n_columns: int) -> sparse.csr_array:
        """These rows as a SciPy matrix, which shares their memory where it can."""
        indptr = self.indptr.view(np.int32) if self.indptr.dtype == np.uint32 else self.indptr
        return sparse.csr_array((self.data, self.columns.view(np.int32), indptr), (self.n_rows, n_columns))

    def select(self, chosen: Indices, spent: "Rows | None" = None) -> "Rows":
        """A copy of the chosen rows, which may overwrite an earlier selection, ``spent``."""
        indptr = np.empty(len(chosen) + 1, self.indptr.dtype)
        if offset_type(kernels.count_entries(chosen, self.indptr, indptr)) is np.int64:
            indptr = offsets(np.diff(self.indptr)[chosen])
        selection = Rows.allocate(indptr, spent)
        run_spans(kernels.gather, selection.spans, chosen, *self, *selection)
        return selection

    def select_along_flow(self, chosen: Indices, selection: "Rows") -> tuple["Rows", Indices]:
        """Overwrite a square ``selection`` of the chosen rows with one renumbered to be nearly triangular.

        Also return the new order.
        """
        order, number = np.empty(len(chosen), np.uint32), np.zeros(len(chosen), np.uint32)
        kernels.order_by_flow(*selection, order, number)
        selection = self.select(chosen[order], selection)
        if not all(run_spans(kernels.renumber, selection.spans, number, *selection)):
            matrix = selection.matrix(len(chosen))
            matrix.sort_indices()
            selection.columns[:], selection.data[:] = matrix.indices, matrix.data
        return selection, order
