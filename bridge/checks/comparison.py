"""Running routes, and gathering their comparisons."""

from collections.abc import Callable, Mapping
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bridge.api.calls import solve
from bridge.checks.pages import Drawing
from bridge.checks.report import AGREE, DISAGREE, FAILED, SKIPPED, Report, Row
from bridge.core.errors import BridgeError, ConvergenceError, LimitError
from bridge.core.quiet import quietly

T = TypeVar("T")


class Gap(NamedTuple):
    """How far apart two routes are, how far they may be, and why."""

    gap: Any
    tolerance: Any
    basis: str


class Skip(Exception):
    """A route does not suit this problem."""


class Checks:
    """Each route is compared with one reference, so a row that goes red alone names the faulty route."""

    def __init__(self, tol: float | None, time_limit: float | None, claim_tol: float) -> None:
        self.tol, self.time_limit, self.claim_tol = tol, time_limit, claim_tol
        self.rows: list[Row] = []
        self.series: dict[str, tuple[list[float], list[float]]] = {}
        self.drawings: list[Drawing] = []

    def solve(self, problem: Any, method: str = "auto", **options: Any) -> Any:
        return solve(problem, method, **{"tol": self.tol, "time_limit": self.time_limit} | options)

    def reference(self, name: str, route: Callable[[], T]) -> T | None:
        """A route that others are compared with. If the problem has no solution, that is raised."""
        return self._attempt(name, route, (ConvergenceError,))

    def compare(self, name: str, against: str, route: Callable[[], Gap]) -> None:
        """Of several gaps, the row has the one that is largest beside its tolerance."""
        started = perf_counter()
        with quietly():  # the reference has given any that matter
            found = self._attempt(name, route, (BridgeError, np.linalg.LinAlgError))
        if found is not None:
            gaps, tolerances = (np.ravel(part) for part in np.broadcast_arrays(*found[:2]))
            with np.errstate(all="ignore"):
                worst = int(np.where(gaps == 0, 0, gaps / tolerances).argmax())
            verdict = AGREE if (gaps <= tolerances).all() else DISAGREE
            self.rows.append(
                Row(
                    name,
                    against,
                    verdict,
                    perf_counter() - started,
                    found.basis,
                    float(gaps[worst]),
                    float(tolerances[worst]),
                )
            )

    def judge(self, claims: Mapping[str, Any], against: str, gap_of: Callable[[Any, str, float], Gap]) -> None:
        """A malformed claim is the caller's error, so it is raised and does not become a row."""
        for label, claim in claims.items():
            self.compare(str(label), against, partial(Gap, *gap_of(claim, f"claims[{label!r}]", self.claim_tol)))

    def report(self, problem: Any) -> Report:
        return Report(repr(problem), tuple(self.rows), self.series, tuple(self.drawings))

    def _attempt(self, name: str, route: Callable[[], T], failures: tuple[type[Exception], ...]) -> T | None:
        started = perf_counter()
        try:
            return route()
        except Skip as reason:
            verdict, note = SKIPPED, str(reason)
        except LimitError:
            verdict, note = SKIPPED, "too slow for its limits"
        except failures as error:
            verdict, note = FAILED, str(error)
        self.rows.append(Row(name, "", verdict, perf_counter() - started, note))
        return None


def apart(first: Any, second: Any) -> Any:
    """Equal infinities have no gap."""
    first, second = np.broadcast_arrays(np.asarray(first, float), second)
    return abs(np.subtract(first, second, out=np.zeros(first.shape), where=first != second))


def require_telling(tolerance: Any, size: Any, why: str, share: float = 0.25) -> None:
    """A check with so wide a tolerance could not fail."""
    if not np.max(tolerance) <= share * np.max(size):
        raise Skip(why)
