"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

# Unsigned indices spare numba's test for a negative index, on every access of an inner loop.
unsigned: Callable[[Any], int] = numba.uint64
signed: Callable[[Any], int] = numba.int64  # mixing the two in one variable would make it a float


def kernel(function: F, *, fused: bool = True) -> F:
    """Compile on first call, and release the GIL, so that threads can share the work."""
    options = {
        "nogil": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "fastmath": {"contract"} if fused else False,
    }
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return cast(F, numba.njit(**options)(function))


def exact_kernel(function: F) -> F:
    """A kernel that rounds each operation as written, as error-free transformations require."""
    return kernel(function, fused=False)


def inline(function: F) -> F:
    return cast(F, numba.njit(inline="always")(function))


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, numba.intp)
        address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
        word = ir.IntType(32)
        form = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, form, "llvm.prefetch.p0")
        builder.call(hint, [address, word(0), word(3), word(1)])  # a read, of data, into every cache level

    return numba.void(array, index), generate


# prefetch(array, index) starts loading an entry. A policy's rows lie scattered, so the processor cannot
# guess them. It is only a hint, and an index past the end is harmless.
prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)
AHEAD = 8  # rows between a prefetch and its use
