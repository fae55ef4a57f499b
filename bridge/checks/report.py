"""The outcome of a cross-check."""

from dataclasses import asdict, dataclass, field
from typing import Any

from bridge.checks.pages import Drawing, Page, Table
from bridge.core.text import duration

AGREE, DISAGREE, FAILED, SKIPPED = "agree", "DISAGREE", "FAILED", "skipped"


@dataclass(frozen=True)
class Row:
    """One comparison of two routes, or one route that gave no answer (then ``second`` is empty)."""

    first: str
    second: str
    verdict: str
    seconds: float
    note: str  # where the tolerance comes from, or why there was no answer
    gap: float | None = None
    tolerance: float | None = None

    @property
    def ok(self) -> bool:
        return self.verdict in (AGREE, SKIPPED)


@dataclass(frozen=True, repr=False)
class Report(Page):
    """Rows of comparisons. It is ``ok`` if something was compared, and nothing disagreed or failed.

    ``series`` holds what some routes measured on the way: for each name, the sizes that were tried and their errors.
    """

    title: str
    rows: tuple[Row, ...]
    series: dict[str, tuple[list[float], list[float]]] = field(default_factory=dict)
    drawings: tuple[Drawing, ...] = field(default=(), compare=False)

    @property
    def ok(self) -> bool:
        return all(row.ok for row in self.rows) and any(row.verdict == AGREE for row in self.rows)

    def __bool__(self) -> bool:
        return self.ok  # so that `assert crosscheck(problem)` can fail

    def assert_ok(self) -> None:
        """Raise an `AssertionError` that shows the report, unless it is ``ok``."""
        __tracebackhide__ = True  # pytest then points at the user's own line
        if not self.ok:
            raise AssertionError(f"\n{self}")

    def to_dict(self) -> dict[str, Any]:
        return {"title": self.title, "ok": self.ok, "rows": list(map(asdict, self.rows)), "series": self.series}

    def _parts(self) -> tuple[str, Table, list[str]]:
        cells = [
            (
                row.first,
                row.second,
                _number(row.gap),
                _number(row.tolerance),
                duration(row.seconds),
                row.verdict,
                row.note,
            )
            for row in self.rows
        ]
        header, verdicts = (
            ("route", "against", "gap", "tolerance", "time", "verdict", "basis"),
            [row.verdict for row in self.rows],
        )
        counts = ", ".join(f"{verdicts.count(verdict)} {verdict.lower()}" for verdict in dict.fromkeys(verdicts))
        nothing = "" if {AGREE, DISAGREE} & set(verdicts) else "; nothing was compared"
        moods = [{AGREE: "", SKIPPED: "muted"}.get(verdict, "bad") for verdict in verdicts]
        summary = f"{'OK' if self.ok else 'NOT OK'}: {counts}{nothing}"
        return f"Cross-check of {self.title}", Table(header, cells, "<<>>><<", moods), [summary]

    def _drawings(self) -> list[Drawing]:
        from bridge import plot

        compared = any(row.gap is not None for row in self.rows)
        return [("Each gap as a share of its tolerance", lambda ax: plot.gaps(self, ax=ax))] * compared + list(
            self.drawings
        )


def _number(number: float | None) -> str:
    return "" if number is None else f"{number:.1e}"
