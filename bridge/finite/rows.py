"""Sparse rows in the form that the kernels take."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from bridge.core.arrays import Floats, Indices
from bridge.finite.kernels import rows as kernels
from bridge.finite.kernels.threads import Spans, even_spans, run_spans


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
    def allocate(cls, indptr: Indices) -> Self:
        return cls(indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1]))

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

    def select(self, chosen: Indices) -> "Rows":
        """A copy of the chosen rows, none of which may repeat."""
        indptr = np.empty(len(chosen) + 1, self.indptr.dtype)
        kernels.count_entries(chosen, self.indptr, indptr)
        selection = Rows.allocate(indptr)
        run_spans(kernels.gather, selection.spans, chosen, *self, *selection)
        return selection

    def select_along_flow(self, chosen: Indices) -> tuple["Rows", Indices]:
        """The square matrix of the chosen rows, renumbered to be nearly triangular, and the new order."""
        order, number = np.empty(len(chosen), np.uint32), np.zeros(len(chosen), np.uint32)
        kernels.order_by_flow(*self.select(chosen), order, number)
        selection = self.select(chosen[order])
        if not all(run_spans(kernels.renumber, selection.spans, number, *selection)):
            selection = Rows.of(selection.matrix(len(chosen)))
        return selection, order
