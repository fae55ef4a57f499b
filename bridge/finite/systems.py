"""Iterative solvers for a fixed policy's linear system, (I - discount P) x = b.

Each is an endless generator that improves ``solution`` in place, and yields the span of the residual after each
product with the matrix. The caller decides when to stop.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from bridge.core.arrays import Floats
from bridge.core.threads import run_spans
from bridge.finite.kernels import krylov
from bridge.finite.kernels.backup import propagate
from bridge.finite.link import ALONE, Link
from bridge.finite.rows import Rows

Preconditioner = Callable[[Floats, Floats], None]  # writes an approximate solution into its second argument


def policy_sweeps(
    rows: Rows, discount: float, residual: Floats, solution: Floats, stride: int = 1, link: Link = ALONE
) -> Iterator[float]:
    """Carry ``residual``, which is overwritten, on by the policy. This converges as fast as the chain mixes.

    A system too small for threads may take ``stride`` sweeps between yields.
    """
    spare, spans = np.empty_like(residual), rows.spans
    while True:
        ranges = run_spans(propagate, spans, *rows, discount, residual, spare, solution, stride)
        if stride % 2:
            residual, spare = spare, residual
        link.fill(residual)
        low, high = ranges[0] if len(ranges) == 1 else (np.min(ranges), np.max(ranges))
        yield link.span_and_sum(float(low), float(high), 0.0)[0]


def bicgstab(
    rows: Rows, discount: float, given: Floats, solution: Floats, precondition: Preconditioner, link: Link = ALONE
) -> Iterator[float]:
    """Van der Vorst's method from zero, restarted at a breakdown. It may stall or diverge.

    On a shard the ghosts' residuals stay at zero, which makes the preconditioner one of blocks.
    """
    link.clear(given)
    shadow, residual, spans = given, given.copy(), rows.spans
    direction, step, along, product = (np.empty_like(given) for _ in range(4))

    def apply(source: Floats, result: Floats, other: Floats) -> tuple[float, ...]:
        precondition(source, step)
        link.fill(step)
        parts = run_spans(krylov.multiply, spans, *rows, discount, step, result, other)
        across, square = parts[0] if len(parts) == 1 else map(sum, zip(*parts, strict=True))
        return link.sums(across, square - link.clear(result))

    def advance(length: float, change: Floats) -> tuple[float, float]:
        span, across = link.span_and_sum(*krylov.advance(length, step, change, solution, residual, shadow))
        return span + 0 * across, across  # a NaN anywhere reaches the span

    while True:
        direction[:] = residual
        (rho,) = link.sums(float(np.einsum("i,i", residual, residual)))
        while True:
            across, _ = apply(direction, along, shadow)
            alpha = rho / across if across else 1.0
            yield advance(alpha, along)[0]
            across, square = apply(residual, product, residual)
            omega = across / square if square else 1.0
            span, next_rho = advance(omega, product)
            yield span
            beta = next_rho / rho * alpha / omega if rho and omega else 0.0
            if not (beta and math.isfinite(beta)):
                break
            krylov.turn(direction, residual, along, beta, omega)
            rho = next_rho
        shadow = residual.copy()


def incomplete_lu(rows: Rows, discount: float, compensation: float) -> Preconditioner:
    size, offset = rows.n_rows, rows.indptr.dtype
    factors = np.empty(len(rows.data), np.float32), np.empty(size, offset), np.empty(size, offset), np.empty(size)
    krylov.factorise(
        rows.indptr, rows.columns, rows.data, discount, compensation, *factors, np.empty(size), np.zeros(size, offset)
    )
    return lambda given, result: krylov.substitute(rows.indptr, rows.columns, *factors, given, result)


def threshold_lu(rows: Rows, discount: float) -> Preconditioner:
    """A stronger and dearer incomplete LU, with up to twenty times the entries."""
    from scipy.sparse.linalg import spilu

    matrix = sparse.eye_array(rows.n_rows, format="csr") - discount * rows.matrix(rows.n_rows)
    try:
        factors = spilu(matrix.T, drop_tol=1e-12, fill_factor=20, diag_pivot_thresh=0)
    except RuntimeError:  # SuperLU's "Factor is exactly singular"
        return incomplete_lu(rows, discount, 0.0)
    return lambda given, result: np.copyto(result, factors.solve(given, trans="T"))
