"""Kernels that select and reorder the rows of a sparse matrix."""

from bridge.core.arrays import Floats, Indices
from bridge.core.jit import AHEAD, kernel, portable_kernel, prefetch, unsigned


@portable_kernel
def count_entries(chosen: Indices, source_indptr: Indices, indptr: Indices) -> int:
    indptr[0] = total = 0
    for row in range(chosen.size):
        total += int(source_indptr[chosen[row] + unsigned(1)]) - int(source_indptr[chosen[row]])
        indptr[row + 1] = total
    return total


@portable_kernel
def gather(
    start: int,
    stop: int,
    chosen: Indices,
    source_indptr: Indices,
    source_columns: Indices,
    source_data: Floats,
    indptr: Indices,
    columns: Indices,
    data: Floats,
) -> None:
    for row in range(unsigned(start), unsigned(stop)):
        if row + unsigned(2 * AHEAD) < unsigned(stop):
            prefetch(source_indptr, chosen[row + unsigned(2 * AHEAD)])
            soon = source_indptr[chosen[row + unsigned(AHEAD)]]
            prefetch(source_columns, soon)
            prefetch(source_data, soon)
            prefetch(source_data, soon + 8)
        source = unsigned(source_indptr[chosen[row]])
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + unsigned(1)])):
            columns[k], data[k] = source_columns[source], source_data[source]
            source += unsigned(1)


@kernel
def renumber(start: int, stop: int, number: Indices, indptr: Indices, columns: Indices, data: Floats) -> bool:
    """Rename the columns, sorting short rows by insertion. Return whether all were short."""
    all_short = True
    for row in range(unsigned(start), unsigned(stop)):
        first, last = unsigned(indptr[row]), unsigned(indptr[row + unsigned(1)])
        short = last - first <= 64
        all_short &= short
        for k in range(first, last):
            column, probability, place = number[columns[k]], data[k], k
            while short and place > first and columns[place - unsigned(1)] > column:
                columns[place], data[place] = columns[place - unsigned(1)], data[place - unsigned(1)]
                place -= unsigned(1)
            columns[place], data[place] = column, probability
    return all_short


@kernel
def order_by_flow(indptr: Indices, columns: Indices, data: Floats, order: Indices, number: Indices) -> None:
    """Number the states so that most come after their likeliest successors: a depth-first post-order.

    ``number`` must arrive as zeros. Unfinished states are stacked at the far end of ``order``.
    """
    finished, size = 0, order.size
    for root in range(size):
        if number[root]:
            continue
        top = size - 1
        order[top], number[root] = root, 1
        while top < size:
            state = order[top]
            likeliest, weight, successor = 0.0, 0.0, state
            # A row is scanned again after each successor, so only the start of a long one is read.
            for k in range(indptr[state], min(indptr[state + unsigned(1)], indptr[state] + 64)):
                if columns[k] != state:
                    likeliest = max(likeliest, data[k])
                    if data[k] > weight and not number[columns[k]]:
                        weight, successor = data[k], columns[k]
            if 2 * weight > likeliest:
                top -= 1
                order[top], number[successor] = successor, 1
            else:
                order[finished] = state
                finished, top = finished + 1, top + 1
    for position in range(size):
        number[order[position]] = position


@portable_kernel
def replace_rows(
    held: Indices,
    chosen: Indices,
    source_indptr: Indices,
    source_columns: Indices,
    source_data: Floats,
    indptr: Indices,
    columns: Indices,
    data: Floats,
) -> bool:
    """Overwrite the rows that differ, if they are few and each fits. Otherwise return False."""
    changes = 0
    for row in range(unsigned(0), unsigned(chosen.size)):
        changes += chosen[row] != held[row]
    if 8 * changes > chosen.size:
        return False
    for row in range(chosen.size if changes else 0):
        if chosen[row] != held[row]:
            source, length = unsigned(source_indptr[chosen[row]]), unsigned(indptr[row + 1] - indptr[row])
            if unsigned(source_indptr[chosen[row] + unsigned(1)]) - source != length:
                return False
            for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
                columns[k], data[k] = source_columns[source], source_data[source]
                source += unsigned(1)
    return True
