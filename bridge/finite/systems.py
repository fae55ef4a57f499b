"""Iterative solvers for a fixed policy's linear system, (I - discount P) x = b."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from bridge.core.arrays import Floats
from bridge.finite.kernels import krylov
from bridge.finite.kernels.backup import propagate
from bridge.finite.kernels.threads import run_spans
from bridge.finite.rows import Rows

Preconditioner = Callable[[Floats, Floats], None]


def incomplete_lu(rows: Rows, discount: float, compensation: float = 0.0) -> Preconditioner:
    size = rows.n_rows
    factor, inverse_pivot = np.empty(len(rows.data), np.float32), np.empty(size)
    parts = factor, np.empty(size, rows.indptr.dtype), np.empty(size, rows.indptr.dtype), inverse_pivot
    krylov.factorise(*rows, discount, compensation, *parts, np.empty(size), np.zeros(size, rows.indptr.dtype))
    return lambda given, result: krylov.substitute(rows.indptr, rows.columns, *parts, given, result)


class System:
    """A system in the course of being solved, from zero.

    Each solver is an endless generator that improves ``solution``, and yields the span of the residual after
    each product with the matrix. The caller decides when to stop.
    """

    def __init__(self, rows: Rows, discount: float, given: Floats) -> None:
        self.rows, self.discount, self.given = rows, discount, given
        self.solution, self._spans = np.zeros(len(given)), rows.spans

    def sweeps(self, stride: int = 1) -> Iterator[float]:
        """Apply the policy again and again. Always converges, at the rate at which the chain mixes.

        A system too small for threads may take ``stride`` sweeps between yields.
        """
        self.solution += self.given
        residual, spare = self.given.copy(), np.empty_like(self.given)
        while True:
            arguments = *self.rows, self.discount, residual, spare, self.solution, stride
            ranges = run_spans(propagate, self._spans, *arguments)
            if stride % 2:
                residual, spare = spare, residual
            yield ranges[0][1] - ranges[0][0] if len(ranges) == 1 else float(np.ptp(ranges))

    def bicgstab(self, precondition: Preconditioner) -> Iterator[float]:
        """Van der Vorst's method, restarted at a breakdown. Fast, but it may stall or diverge."""
        shadow, residual = self.given, self.given.copy()
        direction, step, along, product = (np.empty_like(residual) for _ in range(4))
        while True:
            direction[:] = residual
            rho = float(np.einsum("i,i", residual, residual))
            while True:
                precondition(direction, step)
                across, _ = self._multiply(step, along, shadow)
                alpha = rho / across if across else 1.0
                yield krylov.advance(alpha, step, along, self.solution, residual, shadow)[0]
                precondition(residual, step)
                across, square = self._multiply(step, product, residual)
                omega = across / square if square else 1.0
                span, next_rho = krylov.advance(omega, step, product, self.solution, residual, shadow)
                yield span
                beta = next_rho / rho * alpha / omega if rho and omega else 0.0
                if not (beta and math.isfinite(beta)):
                    break
                krylov.turn(direction, residual, along, beta, omega)
                rho = next_rho
            shadow = residual.copy()

    def _multiply(self, given: Floats, product: Floats, other: Floats) -> tuple[float, float]:
        parts = run_spans(krylov.multiply, self._spans, *self.rows, self.discount, given, product, other)
        return parts[0] if len(parts) == 1 else (sum(part[0] for part in parts), sum(part[1] for part in parts))
