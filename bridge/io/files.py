"""`load` and `save`, which go by a file's suffix."""

import codecs
from pathlib import Path
from typing import Any

from bridge.core.errors import ModelError
from bridge.core.files import PathLike, replacing
from bridge.core.memory import require_memory
from bridge.io import archive, cassandra, cassandra_writer, exports, matlab, sheets, storm, transitions

TABLES, TEXTS = (".csv", ".tsv", ".txt"), (".pomdp", ".mdp", ".drn")
SUFFIXES = *TABLES, *TEXTS, ".npz", ".mat"
MOST_TEXT_BYTES = 4_000_000_000


def load(path: Any, *, encoding: str | None = None, **options: Any) -> Any:
    """Read a problem or a solution from a file, or a table of transitions from a pandas DataFrame. No code is ever run.

    docs/files.md has the formats. Options are those of `MDP` or `LQ`, and take the place of what the file says.

    Parameters
    ----------
    encoding
        Of a text file. By default it is Unicode or, failing that, Windows-1252.
    payoff
        "reward" or "cost": the column to use where a table has both, or how to count a .drn file's rewards.
    budgets
        For a table, the limit of each of some columns of costs. The result is then a `ConstrainedMDP`.
    decimal
        For a table, "." or ",", if its numbers leave that open.
    reward_model
        For a .drn file that has several.
    plant
        For a grid solution whose plant has Python functions, which a file cannot hold.
    """
    if hasattr(path, "itertuples"):
        sheet = sheets.of_frame(path, transitions.columns_for(options), options.pop("decimal", None))
        return transitions.read_transitions(sheet, options)
    if options.get("payoff") not in (None, "reward", "cost"):
        raise ModelError(f"payoff must be 'reward' or 'cost', but is {options['payoff']!r}.")
    suffix = _suffix(path)
    try:
        if suffix in TABLES:
            sheet = sheets.of_text(
                read_text(path, encoding), transitions.columns_for(options), options.pop("decimal", None)
            )
            return transitions.read_transitions(sheet, options)
        if suffix in TEXTS:
            return (storm.read_drn if suffix == ".drn" else cassandra.read_pomdp)(read_text(path, encoding), options)
        with open(path, "rb") as file:
            return archive.read_archive(file, options) if suffix == ".npz" else matlab.read_mat(path, options)
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror or error}.") from None
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def save(problem_or_solution: Any, path: PathLike) -> None:
    """Write a file, whole or not at all. Only .npz keeps everything; a solution in a table is its values and policy."""
    suffix, given = _suffix(path), problem_or_solution
    with replacing(path) as file:
        if suffix in TABLES:
            exports.write_table(given, file, "," if suffix == ".csv" else "\t")
        elif suffix in TEXTS:
            lines = (storm.drn_lines if suffix == ".drn" else cassandra_writer.pomdp_lines)(given)
            file.writelines(f"{line}\n".encode() for line in lines)
        else:
            (archive.write_archive if suffix == ".npz" else matlab.write_mat)(given, file)


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """With every line ending in a plain newline."""
    from bs4.dammit import UnicodeDammit

    if (size := Path(path).stat().st_size) > MOST_TEXT_BYTES:
        raise ModelError(f"It has {size:,} bytes, and the limit for text is {MOST_TEXT_BYTES:,}. Use .npz.")
    require_memory(10 * size, "Reading it", "Use .npz.")
    try:
        given = [codecs.lookup(encoding).name] if encoding else []
    except LookupError:
        raise ModelError(f"There is no encoding {encoding!r}.") from None
    raw = Path(path).read_bytes() + b"\n" * (size < 4)  # the decoder takes an empty text for a failure
    decoded = UnicodeDammit(raw, given, user_encodings=["utf-8", "windows-1252"])
    if "\0" in (text := decoded.unicode_markup or "") or decoded.contains_replacement_characters:
        raise ModelError(
            "It is not text. Save a spreadsheet as CSV; for UTF-16 with no byte-order mark, pass encoding=."
        )
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _suffix(path: Any) -> str:
    try:
        suffix = Path(path).suffix.lower()
    except TypeError:
        raise ModelError(
            f"path must be a file's name, but is a {type(path).__name__}. save takes the path second."
        ) from None
    if suffix not in SUFFIXES:
        advice = " Save a spreadsheet as CSV." if suffix in (".xls", ".xlsx", ".ods") else ""
        raise ModelError(f"{path} must end in one of {', '.join(SUFFIXES)}.{advice}")
    return suffix
