"""Kernels for the linear system (I - discount P) x = b. No bound depends on their accuracy."""

import numpy as np

from bridge.core.arrays import Floats, Indices, Singles
from bridge.core.jit import kernel, unsigned

HUB = 256  # entries in a row, above which all its fill is dropped: seeking it would take quadratic time


@kernel
def factorise(
    indptr: Indices,
    columns: Indices,
    data: Floats,
    discount: float,
    compensation: float,
    factor: Singles,
    lower_end: Indices,
    upper_start: Indices,
    inverse_pivot: Floats,
    slack: Floats,
    place: Indices,
) -> None:
    """Incomplete LU on the pattern of P, moving the share ``compensation`` of dropped fill to the diagonal.

    Pivots are built from row sums by additions alone (Grassmann, Taksar and Heyman), so they stay accurate
    when the discount is near 1 and ``factor`` is in single precision. ``place`` must arrive as zeros.
    """
    for row in range(unsigned(0), unsigned(slack.size)):
        first, last = unsigned(indptr[row]), unsigned(indptr[row + unsigned(1)])
        below, above, total = first, first, 0.0
        for k in range(first, last):
            factor[k], place[columns[k]] = discount * data[k], k + unsigned(1)
            below += unsigned(columns[k] < row)
            above += unsigned(columns[k] <= row)
            total += data[k]
        spare = (1 - discount) + discount * (1 - total)
        for k in range(first, below):
            other = columns[k]
            multiplier = factor[k] * inverse_pivot[other]
            factor[k] = multiplier
            spare += multiplier * slack[other]
            begin, end = unsigned(upper_start[other]), unsigned(indptr[other + unsigned(1)])
            if end - begin > HUB:
                spare += (1 - compensation) * multiplier * (1 / inverse_pivot[other] - slack[other])
                continue
            for m in range(begin, end):
                target, fill = unsigned(place[columns[m]]), multiplier * factor[m]
                if target > first:
                    factor[target - unsigned(1)] += fill
                elif columns[m] != row:
                    spare += (1 - compensation) * fill
        pivot = spare
        for k in range(above, last):
            pivot += factor[k]
        lower_end[row], upper_start[row], slack[row] = below, above, spare
        inverse_pivot[row] = 1 / max(pivot, 1 - discount, 1e-15)


@kernel
def substitute(
    indptr: Indices,
    columns: Indices,
    factor: Singles,
    lower_end: Indices,
    upper_start: Indices,
    inverse_pivot: Floats,
    given: Floats,
    result: Floats,
) -> None:
    """Solve with the incomplete factors."""
    size = unsigned(result.size)
    for row in range(unsigned(0), size):
        total = given[row]
        for k in range(indptr[row], lower_end[row]):
            total += factor[k] * result[columns[k]]
        result[row] = total
    for back in range(unsigned(0), size):
        row = size - unsigned(1) - back
        total = result[row]
        for k in range(upper_start[row], indptr[row + unsigned(1)]):
            total += factor[k] * result[columns[k]]
        result[row] = total * inverse_pivot[row]


@kernel
def multiply(
    start: int,
    stop: int,
    indptr: Indices,
    columns: Indices,
    data: Floats,
    discount: float,
    given: Floats,
    product: Floats,
    other: Floats,
) -> tuple[float, float]:
    """Apply the system's matrix. Return the product's inner products with ``other`` and with itself."""
    across = square = 0.0
    for row in range(unsigned(start), unsigned(stop)):
        total = 0.0
        for k in range(indptr[row], indptr[row + unsigned(1)]):
            total += data[k] * given[columns[k]]
        entry = given[row] - discount * total
        product[row] = entry
        across += entry * other[row]
        square += entry * entry
    return across, square


@kernel
def advance(
    length: float, step: Floats, product: Floats, solution: Floats, residual: Floats, shadow: Floats
) -> tuple[float, float, float]:
    """Take a step. Return the new residual's range, and its inner product with ``shadow``."""
    low, high, across = np.inf, -np.inf, 0.0
    for row in range(unsigned(0), unsigned(solution.size)):
        solution[row] += length * step[row]
        entry = residual[row] - length * product[row]
        residual[row] = entry
        low, high = min(low, entry), max(high, entry)
        across += entry * shadow[row]
    return low, high, across


@kernel
def turn(direction: Floats, residual: Floats, product: Floats, beta: float, omega: float) -> None:
    """BiCGSTAB's next search direction."""
    for row in range(unsigned(0), unsigned(direction.size)):
        direction[row] = residual[row] + beta * (direction[row] - omega * product[row])
