"""A shard's value on disk.

Any value is a valid start, and the bound is proved afresh. So the ranks' files need not be of one iteration, and a run
may resume on another number of ranks.
"""

import re
from pathlib import Path

import numpy as np

from bridge.core.arrays import Floats
from bridge.core.errors import ModelError
from bridge.core.files import PathLike, replacing

NAME = re.compile(r"states-(\d+)-to-(\d+)-of-(\d+)\.npy")


def write_checkpoint(folder: PathLike, states: range, total: int, value: Floats) -> None:
    with replacing(Path(folder) / f"states-{states.start}-to-{states.stop}-of-{total}.npy") as file:
        np.save(file, value)


def read_checkpoint(folder: PathLike, states: range, total: int, value: Floats) -> None:
    """Write into ``value`` whatever the folder has of these states, the newest last."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        names = [name for path in Path(folder).iterdir() if (name := NAME.fullmatch(path.name))]
        for name in sorted(names, key=lambda name: (Path(folder) / name[0]).stat().st_mtime_ns):
            start, stop, whole = map(int, name.groups())
            if whole != total:
                raise ValueError(f"{name[0]} is of a model with {whole} states, and this one has {total}")
            if (first := max(start, states.start)) < (last := min(stop, states.stop)):
                stored = np.load(Path(folder) / name[0], mmap_mode="r")
                value[first - states.start : last - states.start] = stored[first - start : last - start]
        if not np.isfinite(value).all():
            raise ValueError("a value is not finite")
    except (OSError, TypeError, ValueError, EOFError) as error:
        raise ModelError(
            f"The checkpoint in {folder} cannot be used: {error}. Choose another folder, or empty it."
        ) from None
