"""Finding a table's columns, in text as people save it or in a DataFrame."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, product
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from bridge.core.arrays import Floats, Indices, first_true
from bridge.core.errors import ModelError
from bridge.io.numerals import Notation, NumberError, split_cells

Cells = dict[str, Any]  # an Arrow array of strings for each column

SEPARATORS, MOST_TITLE_LINES = ",;\t| ", 200
CHUNK, JOINED = 500, 20_000  # rows that are split, and numbers that are read, at a time
ESCAPED = re.compile(r"'(?='*[=+\-@])")  # the apostrophe that keeps a spreadsheet from reading a formula


class Wanted(NamedTuple):
    """Each column's spellings, the best first. A header has all those that are ``needed``."""

    spellings: Mapping[str, Sequence[str]]
    needed: Sequence[str]
    labelled: Sequence[str]


class Sheet(NamedTuple):
    """``labels`` has each labelled column's distinct cells and each row's index in them. ``place`` names a row."""

    labels: dict[str, tuple[list[Any], Indices]]
    numbers: dict[str, Floats]
    place: Callable[[int], str]

    def fail(self, row: int, problem: str) -> NoReturn:
        raise ModelError(f"{self.place(int(row))}: {problem}")

    def require(self, is_fine: Any, name: str, advice: str) -> None:
        if (bad := first_true(~is_fine)) is not None:
            self.fail(bad[0], f"the {name} is {self.numbers[name][bad]:g}. {advice}")


def plain(title: Any, brackets: bool = False) -> str:
    """A column's title without its case, spaces and punctuation, and unless ``brackets``, without any unit in them."""
    return re.sub(r"[\W_]" if brackets else r"[(\[].*[)\]]|[\W_]", "", str(title).casefold().replace("'", "next"))


def tidy(cell: str) -> str:
    cell = unicodedata.normalize("NFC", cell.strip())
    return cell[1:] if cell[:1] == "'" and ESCAPED.match(cell) else cell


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

    cells = _plain_cells(text, separator, skipped, width, columns)
    if cells is None:
        cells = _any_cells(text, separator, skipped, width, columns, place)
    if not len(cells[wanted.needed[0]]):
        raise ModelError(f"There are no rows below the header on line {skipped}.")
    labels = {name: _distinct(column) for name, column in cells.items() if name in wanted.labelled}
    joined = {name: _joined(column) for name, column in cells.items() if name not in labels}
    return _with_numbers(Sheet(labels, {}, place), joined, separator, decimal, _in_percent(header, columns))


def _plain_cells(text: str, separator: str, skipped: int, width: int, columns: dict[str, int]) -> Cells | None:
    """Arrow splits a full rectangle with no quotes or remarks ten times as fast, but cannot tell a stray quote."""
    body, names = text.split("\n", skipped)[skipped:], list(map(str, range(width)))
    if not body or '"' in body[0] or "#" in body[0] or separator == " ":
        return None
    options = arrow_csv.ReadOptions(column_names=names), arrow_csv.ParseOptions(delimiter=separator)
    try:
        table = arrow_csv.read_csv(
            io.BytesIO(body[0].encode()),
            *options,
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    cells = {name: table.column(index) for name, index in columns.items()}
    shortest = pc.min(pc.binary_length(pc.utf8_trim_whitespace(cells["state"]))).as_py()
    return cells if shortest else None


def _any_cells(
    text: str, separator: str, skipped: int, width: int, columns: dict[str, int], place: Callable[[int], str]
) -> Cells:
    reader, count, parts = _reader(text, separator, skipped), 0, {name: list[str]() for name in columns}
    try:
        while rows := list(islice(reader, CHUNK)):
            cells = list(zip(*rows, strict=True)) if set(map(len, rows)) == {width} else []
            if not cells or not all(map(str.strip, cells[columns["state"]])) or "#" in "".join(cells[0]):
                rows = [
                    _fitted(row, width, place, count + offset) for offset, row in enumerate(filter(_is_filled, rows))
                ]
                cells = list(zip(*rows, strict=True))
            for name, index in columns.items() if rows else ():
                parts[name].append("\0".join(cells[index]))
            count += len(rows)
    except csv.Error as error:
        reader, start = _reader(text, separator, skipped), 0
        with suppress(csv.Error):
            for _ in reader:
                start = reader.line_num
        raise ModelError(
            f"Line {start + skipped + 1}: {error}. Look for a stray quotation mark, or a space after a closing one."
        ) from None
    return {name: pa.chunked_array([split_cells(part)]) for name, part in parts.items()}


def _distinct(column: Any) -> tuple[list[str], Any]:
    coded = column.combine_chunks().dictionary_encode()
    seen, is_odd = coded.dictionary.to_pylist(), pc.match_substring_regex(coded.dictionary, r"^[\s']|\s$|[^ -~]")
    for index in pc.indices_nonzero(is_odd).to_pylist():
        seen[index] = tidy(seen[index])
    return seen, np.from_dlpack(coded.indices)


def _joined(column: Any) -> list[str]:
    cells = column.combine_chunks()
    return pc.binary_join(
        pa.ListArray.from_arrays([*range(0, len(cells), JOINED), len(cells)], cells), pa.scalar("\0", cells.type)
    ).to_pylist()


def of_frame(frame: Any, wanted: Wanted, decimal: str | None = None) -> Sheet:
    """Labels that are strings or numbers are read as text is, and others, such as tuples, are kept."""
    if any(name is not None for name in frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    frame = frame.dropna(how="all")
    titles, joined = list(frame.columns), {}
    if not len(frame) or (missing := _missing(titles, wanted)):
        raise ModelError(f"The DataFrame has no {f'column {missing[0]!r}; it has {titles}' if len(frame) else 'rows'}.")
    sheet, columns = Sheet({}, {}, lambda row: f"Row {frame.index[row]}"), _match(titles, wanted, "The DataFrame")
    percent = _in_percent(titles, columns)
    for name, index in columns.items():
        if (column := frame.iloc[:, index]).dtype.kind in "iuf" and name not in wanted.labelled:
            sheet.numbers[name] = column.to_numpy(float, na_value=np.nan) / (100 if name in percent else 1)
        elif name not in wanted.labelled:
            joined[name] = ["\0".join(map(str, column))]
        else:
            rows, seen = column.factorize()
            cells = [tidy(str(cell)) if isinstance(cell, str | int | float) else cell for cell in seen.tolist()]
            sheet.labels[name] = cells + [""] * int(rows.min() < 0), np.where(rows < 0, len(seen), rows)
    return _with_numbers(sheet, joined, ",", decimal, percent)


def _in_percent(titles: list[Any], columns: dict[str, int]) -> list[str]:
    return [name for name, index in columns.items() if name == "probability" and "%" in str(titles[index])]


def _with_numbers(
    sheet: Sheet, joined: dict[str, list[str]], separator: str, decimal: str | None, percent: list[str]
) -> Sheet:
    notation = Notation.of([chunk for chunks in joined.values() for chunk in chunks], separator, decimal)
    for name, chunks in joined.items():
        parts: list[Floats] = []
        for chunk in chunks:
            try:
                parts.append(notation.read(chunk, name in percent))
            except NumberError as error:
                sheet.fail(sum(map(len, parts)) + error.args[0], f"the {name} {error.args[1]}")
        sheet.numbers[name] = np.concatenate(parts)
    return sheet


def _lines(text: str) -> Iterator[str]:
    """In pieces, since a buffer of the whole would be four times the size of the text."""

    def pieces() -> Iterator[io.StringIO]:
        start = 0
        while start < len(text):
            stop = text.find("\n", start + (1 << 16)) + 1 or len(text)
            yield io.StringIO(text[start:stop])
            start = stop

    return chain.from_iterable(pieces())


def _reader(text: str, separator: str, skipped: int) -> Any:
    return csv.reader(islice(_lines(text), skipped, None), delimiter=separator, skipinitialspace=True, strict=True)


def _find_header(text: str, wanted: Wanted) -> tuple[list[str], str, int]:
    """The titles, the separator, and the number of the line that they end on."""
    known = {spelling for spellings in wanted.spellings.values() for spelling in spellings}
    nearest: tuple[int, int, list[str]] = (len(wanted.needed), 0, [])
    # A remark may describe the columns above the real header, but NumPy writes the header itself as one.
    for number, line in sorted(
        enumerate(islice(_lines(text), MOST_TITLE_LINES), 1), key=lambda each: each[1][0] == "#"
    ):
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
    found = {plain(title, brackets) for title in titles for brackets in (True, False)}
    return [name for name in wanted.needed if found.isdisjoint(wanted.spellings[name])]


def _match(titles: list[Any], wanted: Wanted, where: str) -> dict[str, int]:
    """Whole titles are matched first, and then those that are left without their brackets."""
    columns: dict[str, int] = {}
    for brackets, (name, spellings) in product((True, False), wanted.spellings.items()):
        found = ["" if index in columns.values() else plain(title, brackets) for index, title in enumerate(titles)]
        if name not in columns and (spelling := next((each for each in spellings if each in found), None)):
            if found.count(spelling) > 1:
                raise ModelError(
                    f"{where} has {found.count(spelling)} columns for {name!r}. Remove or rename all but one."
                )
            columns[name] = found.index(spelling)
    if missing := [name for name in wanted.needed if name not in columns]:
        raise ModelError(f"{where} has no column of its own for {missing[0]}.")
    return columns


def _is_filled(row: list[str]) -> bool:
    """A remark is not.

    It starts with ``#`` and a space, or has ``#`` and nothing in other cells: "#1" may be a label.
    """
    is_remark = bool(row) and row[0].startswith("#") and (row[0][1:2].isspace() or not any(map(str.strip, row[1:])))
    return not is_remark and any(map(str.strip, row))


def _fitted(row: list[str], width: int, place: Callable[[int], str], number: int) -> list[str]:
    if any(map(str.strip, row[width:])):
        raise ModelError(
            f"{place(number)} has more cells than the header's {width}: {str(row)[:200]}. Quote any label or decimal "
            f"comma that holds the separator."
        )
    return row[:width] + [""] * (width - len(row))
