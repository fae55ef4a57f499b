"""Our own .npz: plain arrays, and a JSON description that says how they fit together."""

import json
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from scipy import sparse

from bridge.core.errors import BridgeError, ModelError
from bridge.core.memory import require_memory
from bridge.finite.options import overridden
from bridge.io.labels import from_json, to_json
from bridge.io.matrices import sound
from bridge.io.records import KINDS

VERSION = 1
MOST_BYTES = 64_000_000_000  # once unpacked
BY_NAME = {kind.__name__: entry for kind, entry in KINDS.items()}


class Packer:
    """An object that occurs twice, as the stages of a model may, is stored once."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self.objects: list[Any] = []
        self._seen: dict[int, tuple[int, Any]] = {}

    def pack(self, given: Any) -> Any:
        if isinstance(given, np.ndarray) and given.dtype.kind in "biufc":
            self.arrays[name := f"array{len(self.arrays)}"] = given
            return {"array": name}
        if sparse.issparse(given):
            return {"sparse": [*map(self.pack, (given.data, given.indices, given.indptr)), list(map(int, given.shape))]}
        if (kind := next((kind for kind in type(given).__mro__ if kind in KINDS), None)) is not None:
            if id(given) not in self._seen:
                parts = {name: self.pack(part) for name, part in KINDS[kind].parts_of(given).items()}
                self._seen[id(given)] = len(self.objects), given
                self.objects.append({"kind": kind.__name__, "parts": parts})
            return {"object": self._seen[id(given)][0]}
        if isinstance(given, Mapping):
            return {"dict": [[to_json(key), self.pack(entry)] for key, entry in given.items()]}
        if isinstance(given, list | tuple) and any(
            not isinstance(each, str | int | float) and type(each) is not tuple for each in given
        ):
            return {"list" if isinstance(given, list) else "items": list(map(self.pack, given))}
        return {"plain": to_json(given)}


def write_archive(given: Any, file: BinaryIO) -> None:
    if not isinstance(given, tuple(KINDS)):
        raise ModelError(
            f"save takes a problem or a solution that is made of arrays, but was given a {type(given).__name__}."
        )
    (packer := Packer()).pack(given)
    description = np.frombuffer(json.dumps(packer.objects).encode(), np.uint8)
    np.savez(file, format_version=np.array(VERSION), description=description, **packer.arrays)


def read_archive(file: BinaryIO, options: dict[str, Any]) -> Any:
    try:
        archive: Any
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            if "format_version" not in archive or "description" not in archive:
                raise ModelError(
                    f"It was not written by bridge.save: it has {archive.files[:8]}. Pass its arrays to bridge.MDP or "
                    f"bridge.LQ."
                )
            if (size := sum(entry.file_size for entry in archive.zip.infolist())) > MOST_BYTES:
                raise ModelError(f"It unpacks to {size:,} bytes, and the limit is {MOST_BYTES:,}.")
            require_memory(3 * size, "Loading it", "Use a larger machine.")
            if (version := int(archive["format_version"])) != VERSION:
                raise ModelError(
                    f"It has format version {version}, and this bridge reads version {VERSION}. Upgrade bridge."
                )
            return _built(json.loads(archive["description"].tobytes()), archive, options)
    except BridgeError:
        raise
    except Exception as error:  # damage can show as nearly anything
        raise ModelError(
            f"It is cut short or damaged ({type(error).__name__}: {error}). Save or copy it again."
        ) from None


def _built(descriptions: list[Any], archive: Any, options: dict[str, Any]) -> Any:
    """The objects come in an order in which each follows its parts. Options change the problem's own MDP or LQ."""
    objects: list[Any] = []

    def unpack(packed: Any) -> Any:
        ((how, content),) = packed.items()
        if how == "sparse":
            return sound(sparse.csr_array(tuple(map(unpack, content[:3])), tuple(content[3])))
        if how == "dict":
            return {from_json(key): unpack(entry) for key, entry in content}
        if how in ("list", "items"):
            return (list if how == "list" else tuple)(map(unpack, content))
        return archive[content] if how == "array" else objects[content] if how == "object" else from_json(content)

    plant, kinds = options.pop("plant", None), [description["kind"] for description in descriptions]
    changed = (
        len(kinds) - 1
        if kinds[-1] in ("MDP", "EstimatedMDP", "LQ")
        else kinds.index("MDP")
        if kinds[-1] == "POMDP"
        else None
    )
    if options and changed is None:
        raise ModelError(f"It holds a {kinds[-1]}, which takes no option {min(options)}=.")
    for index, description in enumerate(descriptions):
        parts = {name: unpack(part) for name, part in description["parts"].items()}
        parts |= {"plant": plant} if plant is not None and description["kind"] == "Model" else {}
        if index == changed and options:
            try:
                objects.append(BY_NAME[kinds[index]].build(**overridden(parts, options)))
            except TypeError as error:
                raise ModelError(f"The options do not suit it: {error}.") from None
        else:
            objects.append(BY_NAME[kinds[index]].build(**parts))
    repr(objects[-1])  # a result has no constructor that checks it, but cannot describe parts that do not fit
    return objects[-1]
