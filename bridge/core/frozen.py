"""The base class of problems."""

from typing import Any, NoReturn


class Frozen:
    """Refuses assignment, since a changed problem would skip validation and outdate its solutions."""

    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, _: object = None) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable. Build a new one to change {name}.")

    __delattr__ = __setattr__
