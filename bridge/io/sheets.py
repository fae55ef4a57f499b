"""Finding a table's columns, in text as people save it or in a DataFrame."""

import csv
import re
import unicodedata
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, NoReturn

import numpy as np

from bridge.core.arrays import Floats, Indices, first_true
from bridge.core.errors import ModelError
from bridge.io.numerals import Notation, NumberError

SEPARATORS, MOST_TITLE_LINES, CHUNK = ",;\t| ", 200, 500
ESCAPED = re.compile(r"'(?='*[=+\-@])")  # the apostrophe that keeps a spreadsheet from reading a formula


class Wanted(NamedTuple):
    """Each column's spellings, the best first. A header has all those that are ``needed``."""

    spellings: Mapping[str, Sequence[str]]
    needed: Sequence[str]
    labelled: Sequence[str]


class Codes(dict[Any, int]):
    """Numbers distinct cells as they appear."""

    def __missing__(self, cell: Any) -> int:
        self[cell] = len(self)
        return len(self) - 1


class Sheet(NamedTuple):
    """``labels`` has each labelled column's distinct cells and each row's index in them. ``place`` names a row."""

    labels: dict[str, tuple[list[Any], Indices]]
    numbers: dict[str, Floats]
    place: Callable[[int], str]
    is_text: bool

    def fail(self, row: int, problem: str) -> NoReturn:
        raise ModelError(f"{self.place(int(row))}: {problem}")

    def require(self, is_fine: Any, name: str, advice: str) -> None:
        if (bad := first_true(~is_fine)) is not None:
            self.fail(bad[0], f"the {name} is {self.numbers[name][bad]:g}. {advice}")


def plain(title: Any) -> str:
    """A column's title without its case, spaces, punctuation and any unit in brackets."""
    return re.sub(r"[(\[].*[)\]]|[\W_]", "", str(title).casefold().replace("'", "next"))


def tidy(cell: str) -> str:
    cell = unicodedata.normalize("NFC", cell.strip())
    return cell[1:] if ESCAPED.match(cell) else cell


def of_text(text: str, wanted: Wanted, decimal: str | None = None) -> Sheet:
    header, separator, skipped = _find_header(text, wanted)
    columns, width = (
        _match(header, wanted, f"Line {skipped}"),
        max(index + 1 for index, title in enumerate(header) if title.strip()),
    )

    def place(row: int) -> str:
        reader = _reader(text, separator, skipped)
        next(islice(filter(_is_filled, reader), row, None))
        return f"Line {reader.line_num + skipped}"

    codes = {name: (Codes(), array("i")) for name in columns if name in wanted.labelled}
    joined: dict[str, list[str]] = {name: [] for name in columns if name not in codes}
    reader, count = _reader(text, separator, skipped), 0
    try:
        while rows := list(islice(reader, CHUNK)):
            if set(map(len, rows)) != {width} or not all(
                map(str.strip, (cells := list(zip(*rows, strict=True)))[columns[wanted.needed[0]]])
            ):
                rows = [
                    _fitted(row, width, place, count + offset) for offset, row in enumerate(filter(_is_filled, rows))
                ]
                cells = list(zip(*rows, strict=True))
            for name, index in columns.items() if rows else ():
                if name in codes:
                    codes[name][1].extend(map(codes[name][0].__getitem__, cells[index]))
                else:
                    joined[name].append("\0".join(cells[index]))
            count += len(rows)
    except csv.Error as error:
        raise ModelError(
            f"Line {reader.line_num + skipped}: {error}. Look for a stray quotation mark on it or above it."
        ) from None
    if not count:
        raise ModelError(f"There are no rows below the header on line {skipped}.")
    labels = {name: (list(map(tidy, seen)), np.asarray(rows)) for name, (seen, rows) in codes.items()}
    percent = [name for name in joined if "%" in header[columns[name]] and name == "probability"]
    return _with_numbers(Sheet(labels, {}, place, True), joined, separator, decimal, percent)


def of_frame(frame: Any, wanted: Wanted) -> Sheet:
    frame = (
        frame.reset_index()
        if any(name is not None for name in frame.index.names) and not set(frame.index.names) & set(frame.columns)
        else frame
    )
    titles, joined = list(frame.columns), {}
    if not len(frame) or (missing := _missing(titles, wanted)):
        raise ModelError(f"The DataFrame has no {f'column {missing[0]!r}; it has {titles}' if len(frame) else 'rows'}.")
    sheet = Sheet({}, {}, lambda row: f"Row {frame.index[row]}", False)
    for name, index in _match(titles, wanted, "The DataFrame").items():
        if (column := frame.iloc[:, index]).dtype.kind in "iuf" and name not in wanted.labelled:
            sheet.numbers[name] = column.to_numpy(float, na_value=np.nan)
        elif name not in wanted.labelled:
            joined[name] = ["\0".join(map(str, column))]
        else:
            rows, seen = column.factorize()
            sheet.labels[name] = (
                [*seen.tolist(), ""][: len(seen) + (rows.min() < 0)],
                np.where(rows < 0, len(seen), rows),
            )
    return _with_numbers(sheet, joined, ",", None, [])


def _with_numbers(
    sheet: Sheet, joined: dict[str, list[str]], separator: str, decimal: str | None, percent: list[str]
) -> Sheet:
    notation = Notation.of([chunk for chunks in joined.values() for chunk in chunks], separator, decimal)
    for name, chunks in joined.items():
        numbers = array("d")
        for chunk in chunks:
            try:
                numbers.extend(notation.read(chunk, name in percent))
            except NumberError as error:
                sheet.fail(len(numbers) + error.args[0], f"the {name} {error.args[1]}")
        sheet.numbers[name] = np.asarray(numbers)
    return sheet


def _lines(text: str) -> Iterator[str]:
    """In pieces, since a list of all the lines would be several times the size of the text."""
    start = 0
    while start < len(text):
        stop = text.find("\n", start + (1 << 16)) + 1 or len(text)
        yield from re.findall(".*\n|.+", text[start:stop])
        start = stop


def _reader(text: str, separator: str, skipped: int) -> Any:
    return csv.reader(islice(_lines(text), skipped, None), delimiter=separator, skipinitialspace=True)


def _find_header(text: str, wanted: Wanted) -> tuple[list[str], str, int]:
    """The titles, the separator, and the number of the line that they end on."""
    known = {spelling for spellings in wanted.spellings.values() for spelling in spellings}
    nearest: tuple[int, int, list[str]] = (len(wanted.needed), 0, [])
    for number, line in enumerate(islice(_lines(text), MOST_TITLE_LINES), 1):
        for separator in SEPARATORS:
            titles = next(csv.reader([line[:50_000]], delimiter=separator, skipinitialspace=True), [])
            if not (missing := _missing(titles, wanted)) and (
                separator != " " or all(plain(title) in known for title in titles if title)
            ):
                return titles, separator, number
            nearest = min(nearest, (len(missing) or len(wanted.needed), number, missing))
    if nearest[2]:
        raise ModelError(
            f"Line {nearest[1]} looks like the header, but has no column {nearest[2][0]!r}. It needs "
            f"{', '.join(wanted.needed)}."
        )
    raise ModelError(
        f"No header was found in the first {MOST_TITLE_LINES} lines. It needs the columns {', '.join(wanted.needed)}."
    )


def _missing(titles: list[Any], wanted: Wanted) -> list[str]:
    found = set(map(plain, titles))
    return [name for name in wanted.needed if found.isdisjoint(wanted.spellings[name])]


def _match(titles: list[Any], wanted: Wanted, where: str) -> dict[str, int]:
    found, columns = list(map(plain, titles)), {}
    for name, spellings in wanted.spellings.items():
        if (spelling := next((each for each in spellings if each in found), None)) is not None:
            if found.count(spelling) > 1:
                raise ModelError(
                    f"{where} has {found.count(spelling)} columns for {name!r}. Remove or rename all but one."
                )
            columns[name] = found.index(spelling)
    return columns


def _is_filled(row: list[str]) -> bool:
    """A line that has nothing but a remark after ``#`` is not."""
    return any(map(str.strip, row[1:])) or bool(row and row[0].strip() and not row[0].startswith("#"))


def _fitted(row: list[str], width: int, place: Callable[[int], str], number: int) -> list[str]:
    if any(map(str.strip, row[width:])):
        raise ModelError(
            f"{place(number)} has more cells than the header's {width}: {str(row)[:200]}. Quote any label or decimal "
            f"comma that holds the separator."
        )
    return row[:width] + [""] * (width - len(row))
