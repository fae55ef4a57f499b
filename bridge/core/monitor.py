"""Watching a solve: its history, limits, callback and progress line."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NoReturn, Self, TypeVar

from bridge.core.arrays import as_count, as_number
from bridge.core.errors import ConvergenceError, LimitError, ModelError
from bridge.core.history import History, Record
from bridge.core.operator import Backup

T = TypeVar("T")

FULL_HISTORY = 20_000  # iterations that are always recorded one by one
FIRST_PROGRESS_SECONDS = 1.0
PROGRESS_SECONDS = 0.25


@dataclass(frozen=True)
class Settings:
    """The options that every solver takes. See `bridge.solve`."""

    tol: float | None = None
    max_iter: int | None = None
    time_limit: float | None = None
    callback: Callable[[Any], object] | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        for name in ("tol", "time_limit"):
            if (given := getattr(self, name)) is not None and not as_number(given, name) > 0:
                raise ModelError(f"{name} must be positive, but is {given}. Leave it out for the default.")
        if self.max_iter is not None:
            as_count(self.max_iter, "max_iter", least=1)
        if self.callback is not None and not callable(self.callback):
            raise ModelError(f"callback must be a function of the current solution, but is {self.callback!r}.")


class Monitor:
    """Records backups and enforces limits. Use it as a context manager, which clears the progress line.

    A solver whose iterates are answers in their own right sets ``present``, which turns a backup into
    the solution that a callback or a `ConvergenceError` receives.
    """

    def __init__(self, method: str, settings: Settings) -> None:
        self.method, self.settings = method, settings
        self.present: Callable[[Any], Any] | None = None
        self.iterations = 0
        self.best: Any = None
        self.keeps_last = False  # for a method whose iterates only improve, whatever their errors say
        self._records: list[Record] = []
        self._started = perf_counter()
        self._time_limit = settings.time_limit or math.inf
        self._max_iter = settings.max_iter or math.inf
        self._cap_advice = "Raise max_iter or tol."
        self._next_line = math.inf if settings.progress is False else FIRST_PROGRESS_SECONDS
        self._line_width = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._line_width:
            print("\r" + " " * self._line_width + "\r", end="", file=sys.stderr, flush=True)

    @property
    def history(self) -> History:
        return History(self._records)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._time_limit - (perf_counter() - self._started))

    def aside(self, max_iter: int | None = None, tol: float | None = None) -> "Monitor":
        """A monitor for a solve within this one: it shares the time limit and the progress line, and nothing else."""
        inner = Monitor(self.method, Settings(tol or None, max_iter))
        inner.out_of_time, inner._time_limit = self.out_of_time, self._time_limit  # type: ignore[method-assign]
        return inner

    def record(self, backup: Backup[Any]) -> None:
        self.iterations += 1
        changed = getattr(backup, "policy_changed", False)
        self._records.append(Record(self.iterations, backup.error, perf_counter() - self._started, changed))
        if self.present is not None:
            if self.best is None or self.keeps_last or backup.error <= self.best.error:
                self.best = backup
            if self.settings.callback is not None:
                self.settings.callback(self.present(backup))

    def skip(self) -> int:
        """Count, and return the number of, backups that may now go unrecorded."""
        if self.iterations < FULL_HISTORY or self.settings.callback is not None:
            return 0
        count = int(min(self.iterations // 100, FULL_HISTORY, self._max_iter - self.iterations - 1))
        self.iterations += count
        return count

    def out_of_time(self) -> bool:
        """Whether the time limit has passed. Long inner loops ask often, which also keeps progress live."""
        seconds = perf_counter() - self._started
        if seconds >= self._next_line:
            self._show_progress(seconds)
        return seconds > self._time_limit

    def enforce_time_limit(self) -> None:
        if self.out_of_time():
            self.fail(f"it reached time_limit={self._time_limit:g} s", "Raise time_limit or tol.", LimitError)

    def enforce_limits(self) -> None:
        self.enforce_time_limit()
        if self.iterations >= self._max_iter:
            self.fail(f"it reached max_iter={self._max_iter}", self._cap_advice, LimitError)

    def limit_by_default(self, max_iter: int, advice: str) -> None:
        """Cap the iterations of a method that could otherwise run for days, unless the user set a limit."""
        if self.settings.max_iter is None and self.settings.time_limit is None:
            self._max_iter, self._cap_advice = max_iter, advice

    def limit_time_by_default(self, seconds: float) -> None:
        if self.settings.max_iter is None and self.settings.time_limit is None:
            self._time_limit = seconds

    def accept(self, result: T, error: float) -> T:
        """Return the result of a method that has no tolerance to work to, if it meets the user's."""
        if self.settings.tol is not None and not error <= self.settings.tol:
            raise ConvergenceError(
                f"Rounding leaves {self.method!r} with an error of {error:.3g}, above tol={self.settings.tol:g}. "
                "Raise tol. The result is this exception's `best`.",
                result,
            )
        return result

    def fail(self, cause: str, advice: str, kind: type[ConvergenceError] = ConvergenceError) -> NoReturn:
        """Raise a `ConvergenceError` that carries the best iterate."""
        message = f"Method {self.method!r} stopped after {self.iterations} iterations because {cause}."
        if self.best is None or self.present is None:
            raise kind(f"{message} {advice}")
        wanted = "the default tolerance" if self.settings.tol is None else f"tol={self.settings.tol:g}"
        raise kind(
            f"{message} The smallest error reached is {self.best.error:.3g}, above {wanted}. {advice} "
            "The best iterate is this exception's `best`.",
            self.present(self.best),
        )

    def _show_progress(self, seconds: float) -> None:
        if not (self.settings.progress or (sys.stderr is not None and sys.stderr.isatty())):
            self._next_line = math.inf
            return
        error = f", error {self._records[-1].error:.2e}" if self._records else ""
        line = f"{self.method}: iteration {self.iterations:,}{error}, {seconds:.0f} s"
        print("\r" + line.ljust(self._line_width), end="", file=sys.stderr, flush=True)
        self._line_width = max(self._line_width, len(line))
        self._next_line = seconds + PROGRESS_SECONDS
