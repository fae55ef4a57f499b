"""Labels in JSON, with their types."""

from typing import Any

import numpy as np

from bridge.core.errors import ModelError

SEQUENCES = {"tuple": tuple, "frozenset": frozenset}


def to_json(given: Any) -> Any:
    if isinstance(given, np.generic):
        given = given.item()
    if given is None or type(given) in (str, int, float, bool):
        return given
    if isinstance(given, range):
        return {"range": [given.start, given.stop, given.step]}
    if isinstance(given, list):
        return list(map(to_json, given))
    for name, kind in SEQUENCES.items():
        if isinstance(given, kind):
            return {name: list(map(to_json, given))}
    raise ModelError(
        f"The {type(given).__name__} {given!r} cannot be stored. Labels must be strings, numbers or tuples of those."
    )


def from_json(given: Any) -> Any:
    if isinstance(given, list):
        return list(map(from_json, given))
    if not isinstance(given, dict):
        return given
    ((name, items),) = given.items()
    return range(*items) if name == "range" else SEQUENCES[name](map(from_json, items))
