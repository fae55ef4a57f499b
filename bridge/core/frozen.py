"""The base class of problems."""

from typing import Any, NoReturn

import numpy as np

from bridge.core.arrays import read_only


class Frozen:
    """Refuses assignment, since a changed problem would skip validation and outdate its solutions."""

    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, _: object = None) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable. Build a new one to change {name}.")

    __delattr__ = __setattr__

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickled arrays are writable, so the public ones are locked again."""
        for name, entry in state.items():
            self.__dict__[name] = read_only(entry) if name[0] != "_" and type(entry) is np.ndarray else entry
