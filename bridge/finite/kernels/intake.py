"""Kernels that check and copy a model's rows."""

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats, Indices
from bridge.core.jit import exact_kernel, kernel, portable_kernel, unsigned

ROW_SUM_TOLERANCE = 1e-5
NEGLIGIBLE_NEGATIVE = -1e-15  # what 1 - a - b can round to when a + b is 1

CANONICAL, UNTIDY, INVALID = 0, 1, 2


@portable_kernel
def copy_rows(
    start: int,
    stop: int,
    source_start: Indices,
    source_columns: Indices,
    source_data: Floats,
    indptr: Indices,
    columns: Indices,
    data: Floats,
    n_states: int,
) -> int:
    """Copy and normalise rows, and grade the worst of them.

    A row is untidy if it has zeros, repeats or unsorted columns, and invalid if it is no distribution.
    """
    grade = CANONICAL
    for row in range(unsigned(start), unsigned(stop)):
        first, last = unsigned(indptr[row]), unsigned(indptr[row + unsigned(1)])
        source = unsigned(source_start[row])
        total, previous, tidy = 0.0, -1, True
        for k in range(first, last):
            column, probability = source_columns[source], source_data[source]
            tidy &= (column > previous) & (probability > 0)
            columns[k], data[k], previous = column, probability, column
            total += probability
            source += unsigned(1)
        if not tidy or previous >= n_states:
            grade, total, source = UNTIDY, 0.0, unsigned(source_start[row])
            for k in range(first, last):
                if not (0 <= source_columns[source] < n_states and data[k] >= NEGLIGIBLE_NEGATIVE):
                    return INVALID
                data[k] = max(data[k], 0.0)
                total += data[k]
                source += unsigned(1)
        if abs(total - 1) > 4 * ROUNDOFF:
            if not abs(total - 1) <= ROW_SUM_TOLERANCE * (1 + 1e-9):
                return INVALID
            for k in range(first, last):
                data[k] /= total
    return grade


@portable_kernel
def compress(start: int, stop: int, dense: Floats, indptr: Indices, columns: Indices, data: Floats) -> None:
    """Write the nonzero entries of dense rows."""
    for row in range(unsigned(start), unsigned(stop)):
        k = unsigned(indptr[row])
        for column in range(dense.shape[1]):
            if dense[row, column] != 0:
                columns[k], data[k] = column, dense[row, column]
                k += unsigned(1)


@kernel
def match_rows(
    start: int, stop: int, starts: Indices, lengths: Indices, columns: Indices, bits: Indices, first_like: Indices
) -> bool:
    """For each row of a span, find the span's first equal row. Give up, returning False, if few repeat.

    ``bits`` is the probabilities' memory, read as integers.
    """
    room = (stop - start) // 4 + 1
    shift = 64
    while 1 << (64 - shift) < 2 * room:
        shift -= 1
    seen, mask = np.full(1 << (64 - shift), -1, np.int32), unsigned((1 << (64 - shift)) - 1)
    for row in range(start, stop):
        first, length = unsigned(starts[row]), unsigned(lengths[row])
        digest = length
        for k in range(first, first + length, length // unsigned(4) + unsigned(1)):
            digest = ((digest ^ bits[k]) + unsigned(columns[k])) * unsigned(0x9E3779B97F4A7C15)
            digest ^= digest >> unsigned(32)
        slot, first_like[row] = digest >> unsigned(shift), row
        for _ in range(8):  # a row that finds no place merely goes unshared
            if seen[slot] < 0:
                seen[slot] = row
                break
            other, difference = unsigned(starts[seen[slot]]), unsigned(lengths[seen[slot]]) ^ length
            for k in range(unsigned(0), unsigned(0) if difference else length):
                difference |= (bits[first + k] ^ bits[other + k]) | unsigned(columns[first + k] ^ columns[other + k])
            if not difference:
                first_like[row] = seen[slot]
                break
            slot = (slot + unsigned(1)) & mask
        room -= first_like[row] == row
        if room < 0:
            return False
    return True


@exact_kernel
def two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and exactly what the rounding lost (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@exact_kernel
def two_product(a: float, b: float) -> tuple[float, float]:
    """The rounded product, and exactly what the rounding lost (Dekker)."""
    product, a_big, b_big = a * b, a * (2.0**27 + 1), b * (2.0**27 + 1)
    a_high, b_high = a_big - (a_big - a), b_big - (b_big - b)
    a_low, b_low = a - a_high, b - b_high
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


@exact_kernel
def weighted_means(indptr: Indices, weights: Floats, values: Floats, means: Floats) -> float:
    """Each row's mean of ``values``, in twice the precision, since large gains and losses may cancel.

    Every mean is right to four roundoffs of itself, plus the returned amount.
    """
    excess = 0.0
    for row in range(means.size):
        total = total_lost = mass = mass_lost = all_lost = plain = 0.0
        for k in range(indptr[row], indptr[row + 1]):
            if weights[k] > 0 or np.isnan(values[k]):
                product, product_lost = two_product(weights[k], values[k])
                total, lost = two_sum(total, product)
                total_lost += lost + product_lost
                all_lost += abs(lost) + abs(product_lost)
                mass, lost = two_sum(mass, weights[k])
                mass_lost += lost
                plain += product
        # Infinite values, and those too near overflow to split, leave only the plain sum.
        means[row] = (total + total_lost if np.isfinite(total_lost) else plain) / (mass + mass_lost)
        doubt = 2 * (indptr[row + 1] - indptr[row]) * ROUNDOFF * all_lost
        if doubt > ROUNDOFF * abs(means[row]) / 2:
            excess = max(excess, doubt)
    return excess
