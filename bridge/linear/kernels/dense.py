"""Dense matrix arithmetic for kernels, on C-ordered float64.

BLAS and LAPACK are SciPy's. NumPy's wheels bring a second copy, and alternating between the two makes their thread
pools fight: a 200-state solve took three times as long. They are called directly, since numba's own wrappers and its
array expressions take many times longer to compile.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bridge.core.arrays import Floats, Poles
from bridge.core.jit import SYMBOL_DECLARATIONS, StandIn, kernel

AS_IT_IS, LOWER, SCALE_ONLY = map(ord, "NLS")
TINY = 256  # multiplications, for which a call of BLAS costs more than a loop


def _fortran(library: str, name: str) -> Callable[[tuple[Any, ...]], int]:
    """A routine that takes one tuple of arrays, integers and floats. It returns LAPACK's ``info``, the last of them."""
    SYMBOL_DECLARATIONS.append(lambda: _declare(library, name))
    return StandIn(lambda: _intrinsic(f"bridge_{name}"))


def _declare(library: str, name: str) -> None:
    from llvmlite import binding
    from numba.extending import get_cython_function_address

    binding.add_symbol(f"bridge_{name}", get_cython_function_address(f"scipy.linalg.cython_{library}", name))


def _intrinsic(symbol: str) -> Any:
    import numba
    from llvmlite import ir
    from numba.core import cgutils
    from numba.extending import intrinsic

    word = ir.IntType(32)

    def routine(_: Any, kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def address(kind: Any, value: Any) -> Any:
                if isinstance(kind, numba.types.Array):
                    return context.make_array(kind)(context, builder, value).data
                is_integer = isinstance(kind, numba.types.Integer)
                return cgutils.alloca_once_value(builder, builder.trunc(value, word) if is_integer else value)

            addresses = list(map(address, kinds, cgutils.unpack_tuple(builder, arguments[0])))
            form = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(addresses))
            function = cgutils.get_or_insert_function(builder.module, form, symbol)
            builder.call(function, [builder.bitcast(each, cgutils.voidptr_t) for each in addresses])
            return builder.load(addresses[-1])

        return numba.int32(kinds), generate

    return intrinsic(routine)


_dgemm = _fortran("blas", "dgemm")
_dgetrf, _dgetri, _dposv = (_fortran("lapack", name) for name in ("dgetrf", "dgetri", "dposv"))
_dgebal, _dgeev = (_fortran("lapack", name) for name in ("dgebal", "dgeev"))


@kernel
def add_product(total: Floats, weight: float, left: Floats, right: Floats) -> Floats:
    """Add ``weight * left @ right`` to ``total``, and return it. Fortran sees every matrix transposed."""
    rows, inner, columns = left.shape[0], left.shape[1], right.shape[1]
    if rows * inner * columns > TINY:
        _dgemm((AS_IT_IS, AS_IT_IS, columns, rows, inner, weight, right, columns, left, inner, 1.0, total, columns))
        return total
    for i in range(rows):
        for j in range(columns):
            entry = 0.0
            for k in range(inner):
                entry += left[i, k] * right[k, j]
            total[i, j] += weight * entry
    return total


@kernel
def product(left: Floats, right: Floats) -> Floats:
    return add_product(np.zeros((left.shape[0], right.shape[1])), 1.0, left, right)


@kernel
def transposed(matrix: Floats) -> Floats:
    result = np.empty((matrix.shape[1], matrix.shape[0]))
    for i in range(result.shape[0]):
        for j in range(result.shape[1]):
            result[i, j] = matrix[j, i]
    return result


@kernel
def plus(first: Floats, weight: float, second: Floats) -> Floats:
    """``first + weight * second``"""
    result = np.empty(first.shape)
    for i in range(first.shape[0]):
        for j in range(first.shape[1]):
            result[i, j] = first[i, j] + weight * second[i, j]
    return result


@kernel
def scaled(weight: float, matrix: Floats, shift: float) -> Floats:
    """``weight * matrix + shift * I``"""
    result = np.empty(matrix.shape)
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            result[i, j] = weight * matrix[i, j] + (shift if i == j else 0.0)
    return result


@kernel
def copied(matrix: Floats) -> Floats:
    return scaled(1.0, matrix, 0.0)


@kernel
def symmetric(matrix: Floats) -> Floats:
    result = np.empty(matrix.shape)
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            result[i, j] = 0.5 * (matrix[i, j] + matrix[j, i])
    return result


@kernel
def squared_norm(matrix: Floats) -> float:
    total = 0.0
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            total += matrix[i, j] ** 2
    return total


@kernel
def _eliminated(matrix: Floats) -> Floats:
    """The inverse by Gauss and Jordan's method, which uses up ``matrix``. LAPACK takes a lock that threads wait for."""
    result, size = scaled(1.0, np.zeros(matrix.shape), 1.0), matrix.shape[0]
    for k in range(size):
        best = k
        for i in range(k + 1, size):
            best = i if abs(matrix[i, k]) > abs(matrix[best, k]) else best
        share = 1 / matrix[best, k] if matrix[best, k] else np.nan
        for j in range(size):
            matrix[best, j], matrix[k, j] = matrix[k, j], matrix[best, j] * share
            result[best, j], result[k, j] = result[k, j], result[best, j] * share
        for i in range(size):
            factor = matrix[i, k] if i != k else 0.0
            for j in range(size):
                matrix[i, j] -= factor * matrix[k, j]
                result[i, j] -= factor * result[k, j]
    return result


@kernel
def inverse(matrix: Floats) -> Floats:
    """The inverse, which is NaN if there is none."""
    result, size = copied(matrix), matrix.shape[0]
    if size**3 <= TINY:
        return _eliminated(result)
    pivots, work = np.empty(size, np.int32), np.empty((size, min(size, 64)))
    _dgetrf((size, size, result, size, pivots, 0))
    return scaled(np.nan, result, 0.0) if _dgetri((size, result, size, pivots, work, work.size, 0)) else result


@kernel
def typical_eigenvalue(matrix: Floats) -> float:
    """The geometric mean of the eigenvalues' sizes, or 1 if that is zero."""
    factors, size, total = copied(matrix), matrix.shape[0], 0.0
    _dgetrf((size, size, factors, size, np.empty(size, np.int32), 0))
    for i in range(size):
        total += math.log(abs(factors[i, i]))
    return math.exp(total / size) if abs(total) < np.inf else 1.0


@kernel
def solve_definite(matrix: Floats, given: Floats) -> tuple[Floats, int, float]:
    """Solve by Cholesky's method.

    Also return the order of the first minor that is not positive, or 0, and the least share of a diagonal entry that
    is left in its pivot.
    """
    factor, solution, size, least = copied(matrix), transposed(given), matrix.shape[0], 1.0
    failed = _dposv((LOWER, size, solution.shape[0], factor, size, solution, size, 0))
    for i in range(size):
        least = min(least, factor[i, i] ** 2 / matrix[i, i])
    return transposed(solution), failed, least


@kernel
def balancing(matrix: Floats) -> Floats:
    """Powers of two, d, for which ``matrix[i, j] * d[i] / d[j]`` is balanced. ``matrix`` is overwritten."""
    size, scale = matrix.shape[0], np.empty((1, matrix.shape[0]))
    _dgebal((SCALE_ONLY, size, matrix, size, 0, 0, scale, 0))
    return scale


@kernel
def eigenvalues(matrix: Floats) -> Poles:
    """In NumPy's order, or NaN if they cannot be found. ``matrix`` is overwritten."""
    size = matrix.shape[0]
    real, imaginary, work = np.empty(size), np.empty(size), np.empty(70 * size)
    result, left, right = np.empty(size, np.complex128), AS_IT_IS, AS_IT_IS  # "N" also means no vectors
    failed = (
        not squared_norm(matrix) < np.inf
        or _dgeev((left, right, size, matrix, size, real, imaginary, work, 1, work, 1, work, work.size, 0)) != 0
    )
    for i in range(size):
        rank = 0
        for j in range(size):
            rank += real[j] < real[i] or (real[j] == real[i] and (imaginary[j], j) < (imaginary[i], i))
        result[i if failed else rank] = complex(np.nan if failed else real[i], imaginary[i])
    return result
