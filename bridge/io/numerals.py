"""Numbers as spreadsheets and people write them. Cells come joined by NUL."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bridge.core.arrays import Floats
from bridge.core.errors import ModelError

OTHER = {".": ",", ",": "."}
# What shows a mark to be the decimal one: it is not followed by just three digits, or follows a lone 0 or the other
# mark.
TELLING = {
    mark: re.compile(
        rf"\{mark}(?:\d{{1,2}}(?!\d)|\d{{4}}|\d{{3}}[eE]|(?<![1-9]\{mark})(?<!\d0\{mark})\d|(?<=\{other}\d{{3}}\{mark})\d)"
    )
    for mark, other in OTHER.items()
}
GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?") for mark, other in OTHER.items()}
FULLY_GROUPED = {mark: re.compile(rf"\{mark}(?=\d{{3}}(?:\{mark}\d{{3}})*\{other})") for mark, other in OTHER.items()}
DECORATION = re.compile(r"[$€£¥]|(?<=\d)[ \u00a0\u202f'\u2019](?=\d{3}(?!\d))|(?<!\d)\s|\s(?!\d)")


def split_cells(chunks: list[str]) -> Any:
    return pc.split_pattern(pa.array(chunks, pa.large_string()), "\0").flatten()


class NumberError(Exception):
    """Its arguments are the cell's position, and what is wrong with it."""


class Notation(NamedTuple):
    """The decimal ``mark``, if the file shows one, and whether the other one may part thousands."""

    mark: str | None
    groups: bool

    @classmethod
    def of(cls, chunks: Sequence[str], separator: str, given: str | None) -> "Notation":
        if given not in (None, *OTHER):
            raise ModelError(f"decimal must be '.' or ',', but is {given!r}.")
        shown = [
            mark
            for mark, telling in TELLING.items()
            if any(mark in chunk and telling.search(chunk) for chunk in chunks)
        ]
        if given is not None:
            return cls(given, True)
        if len(shown) == 1:
            return cls(shown[0], shown == ["."] and separator == ",")
        return cls("." if not shown and separator != ";" else None, False)

    def read(self, chunk: str, in_percent: bool) -> Floats:
        """All cells at once if a few replacements make them plain, and otherwise one by one."""
        text = chunk.replace("%", "") if in_percent else chunk.replace(" %", "%")
        if self.mark and OTHER[self.mark] in text:
            text = FULLY_GROUPED[OTHER[self.mark]].sub("", text)
        if self.mark and OTHER[self.mark] not in text and "_" not in text:
            text = text.replace(",", ".").replace("%", "e-2")
            with suppress(ValueError):
                cells = split_cells([f"{text}\0".replace("\0", "e-2\0")[:-1] if in_percent else text])
                return np.asarray(np.from_dlpack(pc.utf8_trim_whitespace(cells).cast(pa.float64())))
        return np.array([self._read_one(cell, position, in_percent) for position, cell in enumerate(chunk.split("\0"))])

    def _read_one(self, cell: str, position: int, in_percent: bool) -> float:
        text = DECORATION.sub("", cell).replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-").removeprefix("'")
        text = f"-{text[1:-1]}" if text[:1] + text[-1:] == "()" else text  # as accountants write a loss
        scale, text = 100 if in_percent or text.endswith("%") else 1, text.removesuffix("%")
        for mark, other in OTHER.items():
            if GROUPED[mark].fullmatch(text):
                if other in text or text.count(mark) > 1 or (self.groups and self.mark == other):
                    text = text.replace(mark, "")
                elif self.mark != mark:
                    raise NumberError(
                        position,
                        f"{cell!r} may have a decimal mark or a thousands mark. Pass decimal='.' or decimal=','.",
                    )
        try:
            top, slash, bottom = text.replace(",", ".").replace("_", "?").partition("/")
            return float(top) / (int(bottom) if slash else 1) / scale
        except (ValueError, ZeroDivisionError, OverflowError):
            raise NumberError(position, f"{cell[:60]!r} is not a number." if cell.strip() else "is missing.") from None
