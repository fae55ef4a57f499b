"""Results as text, JSON and self-contained HTML."""

import base64
import io
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from bridge.core.files import PathLike, write_text
from bridge.core.text import text_table

Drawing = tuple[str, Callable[[Any], object]]  # a caption, and a function of the axes

STYLE = """
.bridge { font: 15px/1.45 system-ui, sans-serif; color: #1a1a1a; background: #fff; }
.bridge { max-width: 68rem; margin: 0 auto; padding: 1rem; }
.bridge h1 { font-size: 1.25rem; overflow-wrap: anywhere; }
.bridge .scroll { overflow-x: auto; }
.bridge table { border-collapse: collapse; }
.bridge th, .bridge td { padding: .25rem .6rem; border-bottom: 1px solid #ddd; text-align: left; vertical-align: top; }
.bridge .number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
.bridge .bad { background: #fde7d9; font-weight: 600; }
.bridge .muted { color: #666; }
.bridge figure { display: inline-block; width: 32rem; max-width: 100%; margin: 1rem 1rem 0 0; vertical-align: top; }
.bridge img { width: 100%; }
"""


class Table(NamedTuple):
    """``align`` has a ``<`` or ``>`` for each column, and ``moods`` "bad", "muted" or nothing for each row."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str
    moods: Sequence[str] = ()


class Page(ABC):
    """A title, a table, some lines and some figures."""

    @abstractmethod
    def _parts(self) -> tuple[str, Table, list[str]]: ...

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    def _drawings(self) -> list[Drawing]:
        return []

    def to_json(self, path: PathLike | None = None) -> str:
        """Infinite numbers are the strings "inf" and "-inf", and NaN is null."""
        text = to_json(self.to_dict())
        if path is not None:
            write_text(path, text + "\n")
        return text

    def to_html(self, path: PathLike | None = None) -> str:
        """One page with its figures inside. It has no script, and loads nothing."""
        page = document_of([self])
        if path is not None:
            write_text(path, page)
        return page

    def _repr_html_(self) -> str:
        return html_of([self], figures=False)

    def __repr__(self) -> str:
        title, table, lines = self._parts()
        return "\n".join([title, text_table(*table[:3]), *lines])


def document_of(pages: Sequence[Page]) -> str:
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    head += f"<title>{escape(pages[0]._parts()[0])}</title>"
    body = html_of(pages, figures=True)
    return f'<!doctype html>\n<html lang="en"><head>{head}</head><body>{body}</body></html>\n'


def html_of(pages: Sequence[Page], figures: bool) -> str:
    parts = []
    for page in pages:
        title, table, lines = page._parts()
        moods = table.moods or [""] * len(table.rows)
        rows = [
            _row("th", table.header, table.align, ""),
            *(_row("td", row, table.align, mood) for row, mood in zip(table.rows, moods, strict=True)),
        ]
        parts += [f'<h1>{escape(title)}</h1><div class="scroll"><table>', *rows, "</table></div>"]
        parts += [f"<p>{escape(line)}</p>" for line in lines]
        parts += [_figure(*drawing) for drawing in (page._drawings() if figures else [])]
    return f'<style>{STYLE}</style><div class="bridge">' + "\n".join(parts) + "</div>"


def to_json(given: Any) -> str:
    return json.dumps(_plain(given), indent=1, ensure_ascii=False, allow_nan=False)


def _row(tag: str, cells: Sequence[str], align: str, mood: str) -> str:
    kinds = (' class="number"' * (side == ">") for side in align)
    return (
        f'<tr class="{mood}">'
        + "".join(f"<{tag}{kind}>{escape(cell)}</{tag}>" for kind, cell in zip(kinds, cells, strict=True))
        + "</tr>"
    )


def _figure(caption: str, draw: Callable[[Any], object]) -> str:
    from matplotlib.figure import Figure

    figure, picture = Figure(figsize=(5.6, 3.9), layout="constrained"), io.BytesIO()
    draw(figure.subplots())
    figure.savefig(picture, format="png", dpi=150, metadata={"Software": None})
    source = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
    return f'<figure><img src="{source}" alt="{escape(caption)}"><figcaption>{escape(caption)}</figcaption></figure>'


def _plain(given: Any) -> Any:
    if isinstance(given, np.ndarray | np.generic):
        return _plain(given.tolist())
    if isinstance(given, dict):
        return {str(key): _plain(entry) for key, entry in given.items()}
    if isinstance(given, list | tuple | range):
        return [_plain(entry) for entry in given]
    if isinstance(given, complex):
        return {"real": given.real, "imag": given.imag}
    if isinstance(given, float) and not math.isfinite(given):
        return None if math.isnan(given) else str(given)
    return given if given is None or isinstance(given, str | int | float) else str(given)
