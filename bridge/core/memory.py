"""Refusing work that would not fit in memory, before any is allocated."""

from bridge.core.errors import ModelError


def require_memory(needed: float, what: str, advice: str) -> None:
    import psutil

    if needed > 2**28 and needed > (free := psutil.virtual_memory().available):
        raise ModelError(
            f"{what} needs about {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB of memory is free. {advice}"
        )
