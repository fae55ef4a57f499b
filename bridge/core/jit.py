"""How kernels are compiled.

Starting numba takes longer than all the rest of a tiny script. So each kernel is a stand-in that starts numba when it
is first needed, and until then the ``portable`` ones run as the plain Python that they are. They round each operation
as written, so both ways give the same bits.
"""

import sys
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

MOST_INTERPRETED_CALLS, MOST_INTERPRETED_ENTRIES = 40, 32
AHEAD = 8  # rows between a prefetch and its use

# A kernel from the cache is not typed again, so the outside routines that it calls must be known before it loads.
SYMBOL_DECLARATIONS: list[Callable[[], None]] = []

_interpreted_calls = iter(range(MOST_INTERPRETED_CALLS))


class StandIn:
    """Compiled code sees what ``make`` returns. So does Python, unless a ``plain`` function does the same."""

    def __init__(self, make: Callable[[], Any], plain: Callable[..., Any] | None = None) -> None:
        self._make, self._plain = make, plain

    @cached_property
    def real(self) -> Any:
        _numba()
        for declare in SYMBOL_DECLARATIONS:
            declare()
        return self._make()

    def __call__(self, *arguments: Any) -> Any:
        try:
            return (self._plain or self.real)(*arguments)
        except SystemError as error:  # what numba makes of a Ctrl-C that it meets while handing back arrays
            cause: BaseException | None = error
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            raise (cause if isinstance(cause, KeyboardInterrupt) else error) from None


class _Inlined(StandIn):
    """numba inlines a call by these two attributes."""

    targetoptions = property(lambda self: self.real.targetoptions)
    py_func = property(lambda self: self._plain)


class _Portable(StandIn):
    def __call__(self, *arguments: Any) -> Any:
        if "numba" in sys.modules or not _is_slight(arguments):
            return self.real(*arguments)
        with np.errstate(all="ignore"):
            found = super().__call__(*arguments)
        return tuple(np.asarray(each).item() for each in found) if isinstance(found, tuple) else found


def kernel(function: F) -> F:
    """Compile on first call, and release the GIL, so that threads can share the work."""
    return cast(F, StandIn(partial(_compiled, function, True)))


def exact_kernel(function: F) -> F:
    """A kernel that rounds each operation as written, as error-free transformations require."""
    return cast(F, StandIn(partial(_compiled, function, False)))


def portable_kernel(function: F) -> F:
    """An exact kernel that means the same in plain Python, and calls only `inline` helpers."""
    return cast(F, _Portable(partial(_compiled, function, False), function))


def inline(function: F) -> F:
    return cast(F, _Inlined(lambda: _numba().njit(inline="always")(function), function))


@cache
def _numba() -> Any:
    import numba.extending

    def type_of(stand_in: StandIn, _: Any) -> Any:
        real, context = stand_in.real, numba.core.registry.cpu_target.typing_context
        context.refresh()  # an intrinsic is known only from the next refresh
        return context.resolve_value_type(real)

    numba.extending.typeof_impl.register(StandIn, type_of)
    return numba


def _is_slight(arguments: tuple[Any, ...]) -> bool:
    sizes = (getattr(each, "size", each) for each in arguments if not isinstance(each, float))
    return max(sizes) <= MOST_INTERPRETED_ENTRIES and next(_interpreted_calls, None) is not None


def _compiled(function: Callable[..., Any], fused: bool) -> Any:
    options = {
        "nogil": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "fastmath": {"contract"} if fused else False,
    }
    try:
        return _numba().njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return _numba().njit(**options)(function)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    import numba
    from llvmlite import ir
    from numba.core import cgutils

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, numba.intp)
        address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
        word = ir.IntType(32)
        form = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, form, "llvm.prefetch.p0")
        builder.call(hint, [address, word(0), word(3), word(1)])  # a read, of data, into every cache level

    return numba.void(array, index), generate


# Unsigned indices spare numba's test for a negative index, on every access of an inner loop.
unsigned: Callable[[Any], int] = StandIn(lambda: _numba().uint64, int)
signed: Callable[[Any], int] = StandIn(lambda: _numba().int64, int)  # mixing the two in a variable makes it a float

# prefetch(array, index) starts loading an entry. A policy's rows lie scattered, so the processor cannot
# guess them. It is only a hint, and an index past the end is harmless.
prefetch: Callable[[Any, Any], None] = StandIn(lambda: _numba().extending.intrinsic(_prefetch), lambda *_: None)
