"""The outcome of a cross-check."""

from dataclasses import dataclass

from bridge.core.text import duration, text_table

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
class Report:
    """Rows of comparisons. It is ``ok`` if something was compared, and nothing disagreed or failed."""

    title: str
    rows: tuple[Row, ...]

    @property
    def ok(self) -> bool:
        return all(row.ok for row in self.rows) and any(row.verdict == AGREE for row in self.rows)

    def __bool__(self) -> bool:
        return self.ok  # so that `assert crosscheck(problem)` can fail

    def __repr__(self) -> str:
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
        header = "route", "against", "gap", "tolerance", "time", "verdict", "basis"
        verdicts = [row.verdict for row in self.rows]
        counts = ", ".join(f"{verdicts.count(verdict)} {verdict.lower()}" for verdict in dict.fromkeys(verdicts))
        nothing = "" if {AGREE, DISAGREE} & set(verdicts) else "; nothing was compared"
        summary = f"{'OK' if self.ok else 'NOT OK'}: {counts}{nothing}"
        return "\n".join([f"Cross-check of {self.title}", text_table(header, cells, "<<>>><<"), summary])


def _number(number: float | None) -> str:
    return "" if number is None else f"{number:.1e}"
