"""Choosing where a table is swept."""

from collections.abc import Iterator
from contextlib import contextmanager

from bridge.core.errors import DeviceError
from bridge.finite.host import HostSweeper
from bridge.finite.sweeper import Sweeper


@contextmanager
def sweepers_on(device: str) -> Iterator[type[Sweeper]]:
    """The sweeper for "cpu" or "cuda". A GPU that is missing or too small is an error, never a fall-back."""
    if device == "cpu":
        yield HostSweeper
        return
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(
            "device='cuda' needs CuPy, which cannot be imported. Install bridge with the extra for your CUDA "
            "version, [cuda12] or [cuda13], or leave device= out."
        ) from error
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise DeviceError(f"device='cuda' needs an NVIDIA GPU and its driver ({error}). Leave device= out.") from error
    from bridge.finite.cuda.sweeper import DeviceSweeper

    try:
        yield DeviceSweeper
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise DeviceError(
            f"The GPU has too little free memory for this model, which needs about 12 bytes for each transition "
            f"({error}). Delete other models that were solved on it, or leave device= out."
        ) from None
