"""Silencing warnings in one thread.

``warnings.catch_warnings`` swaps a list that all threads share, so two at once can leave every warning off for good.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_silenced: ContextVar[tuple[type[Warning], ...]] = ContextVar("silenced", default=())


class _ByContext(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return issubclass(category, _silenced.get())


class SilencedHere(Warning, metaclass=_ByContext):
    """As a filter's category, it matches only inside `quietly`."""


@contextmanager
def quietly(category: type[Warning] = Warning) -> Iterator[None]:
    if not warnings.filters or warnings.filters[0][2] is not SilencedHere:
        warnings.simplefilter("ignore", SilencedHere)
    token = _silenced.set((*_silenced.get(), category))
    try:
        yield
    finally:
        _silenced.reset(token)
