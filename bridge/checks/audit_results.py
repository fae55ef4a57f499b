"""What auditing a controller returns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from bridge.checks.pages import Drawing, Page, Table
from bridge.core.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Page):
    """How much worse than the ``reference`` a controller is, for rewards and costs alike: the mean over the starts.

    The true regret is within ``interval``, which allows for sampling at 95%, for the ``reference_error`` and for the
    ``tail``: the value that was left after the last step, and is counted as if the controller were optimal from there.
    ``by_start`` has each of the ``starts``' own regret. ``violation`` is the most by which a constraint was passed, and
    ``violated`` and ``diverged`` are shares of the runs.
    """

    title: str
    regret: float
    interval: tuple[float, float]
    cost: float
    reference_cost: float
    reference: str
    reference_error: float
    starts: Any
    by_start: Floats
    is_exact: bool = False
    tail: float = 0.0
    violation: float = 0.0
    violated: float = 0.0
    diverged: float = 0.0
    notes: tuple[str, ...] = ()
    by_state: Floats | None = None  # for an MDP: each state's visits times what its choice loses
    along_the_way: Callable[[], Floats] | None = field(default=None, repr=False)

    @property
    def relative_regret(self) -> float:
        return self.regret / abs(self.reference_cost) if self.reference_cost else np.inf if self.regret else 0.0

    @property
    def beats_reference(self) -> bool:
        """By more than the errors explain: the controller breaks a constraint, or the reference is not optimal."""
        return bool(self.interval[1] < 0)

    @cached_property
    def by_step(self) -> Floats | None:
        """The mean discounted regret that each step adds, which is the advantage that its input gives up."""
        return None if self.along_the_way is None else self.along_the_way()

    def remarks(self) -> list[str]:
        found = [f"{self.diverged:.0%} of the runs diverge or stop."] if self.diverged else []
        found += (
            [f"{self.violated:.0%} of the runs break a constraint, by up to {self.violation:.3g}."]
            if self.violated
            else []
        )
        found += [
            "It beats the reference." if self.violated else "It beats the reference, which is therefore not optimal."
        ] * self.beats_reference
        return [*found, *self.notes]

    def to_dict(self) -> dict[str, Any]:
        plain = {name: entry for name, entry in vars(self).items() if name not in ("along_the_way", "by_step", "notes")}
        return plain | {
            "relative_regret": self.relative_regret,
            "beats_reference": self.beats_reference,
            "remarks": self.remarks(),
        }

    def _parts(self) -> tuple[str, Table, list[str]]:
        worst, lines = (
            int(np.nan_to_num(self.by_start, nan=-np.inf).argmax()),
            [_about_reference(self), *self.remarks()],
        )
        if len(self.by_start) > 1 and self.interval[0] > 0:
            lines.append(
                f"The worst start is {_show(self.starts[worst])}, with a regret of {self.by_start[worst]:.4g}."
            )
        if self.by_state is not None and self.interval[0] > 0 and 0 < self.by_state.sum() < np.inf:
            dearest = (state for state in np.argsort(-self.by_state)[:3] if self.by_state[state] > 0)
            lines.append(
                "By state, it arises in "
                + ", ".join(
                    f"{_show(self.starts[state])} ({self.by_state[state] / self.by_state.sum():.0%})"
                    for state in dearest
                )
                + "."
            )
        return f"Audit on {self.title}", _table({"controller": self}), lines

    def _drawings(self) -> list[Drawing]:
        from bridge import plot

        found: list[Drawing] = [("The regret from each start", lambda ax: plot.regret_map(self, ax=ax))]
        return found + [("The regret along the way", partial(_draw_steps, {"controller": self}))] * (
            self.along_the_way is not None
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"by_step": self.by_step, "along_the_way": None}


@dataclass(frozen=True, eq=False, repr=False)
class League(Page, Mapping[str, Audit]):
    """Audits by name, best first. Controllers that break a constraint come after those that do not."""

    audits: dict[str, Audit]

    def __getitem__(self, name: str) -> Audit:
        return self.audits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.audits)

    def __len__(self) -> int:
        return len(self.audits)

    def to_dict(self) -> dict[str, Any]:
        return {name: audit.to_dict() for name, audit in self.items()}

    def _parts(self) -> tuple[str, Table, list[str]]:
        first = next(iter(self.values()))
        lines = [f"{name}: {remark}" for name, audit in self.items() for remark in audit.remarks()]
        return f"Audit on {first.title}", _table(self), [_about_reference(first), *lines]

    def _drawings(self) -> list[Drawing]:
        found = [(f"{name}: the regret from each start", audit._drawings()[0][1]) for name, audit in self.items()]
        traced = {name: audit for name, audit in self.items() if audit.along_the_way is not None}
        return found + [("The regret along the way", partial(_draw_steps, traced))] * bool(traced)


def _draw_steps(audits: dict[str, Audit], ax: Any) -> None:
    from bridge import plot

    plot.regret_along(audits, ax=ax)


def _table(audits: Mapping[str, Audit]) -> Table:
    rows = [
        (
            str(name),
            f"{audit.cost:.6g}",
            f"{audit.regret:.4g}",
            f"{audit.relative_regret:.2%}",
            "{:.4g} to {:.4g}".format(*audit.interval),
        )
        for name, audit in audits.items()
    ]
    moods = ["bad" * bool(audit.diverged or audit.violated) for audit in audits.values()]
    return Table(("", "total", "regret", "relative", "interval"), rows, "<>>>>", moods)


def _about_reference(audit: Audit) -> str:
    error = "unknown" if np.isnan(audit.reference_error) else f"{audit.reference_error:.2g}"
    return f"The reference is {audit.reference}: total {audit.reference_cost:.6g}, error {error}."


def _show(start: Any) -> str:
    return np.array2string(start, precision=3) if isinstance(start, np.ndarray) else repr(start)
