"""Running routes, and comparing every pair of their answers."""

from collections.abc import Callable, Mapping
from itertools import combinations
from time import perf_counter
from typing import NamedTuple

import numpy as np

from bridge.checks.report import AGREE, DISAGREE, FAILED, SKIPPED, Row
from bridge.core.arrays import Floats
from bridge.core.errors import ConvergenceError, LimitError


class Answer(NamedTuple):
    """A route's result, and how far that route says it can be from the truth."""

    value: Floats
    error: float


class Skip(Exception):
    """A route does not suit this problem."""


Routes = Mapping[str, Callable[[], Answer]]


def compare(routes: Routes, distance: Callable[[Floats, Floats], float], basis: str) -> tuple[Row, ...]:
    """Two answers agree if they are no further apart than their errors add up to."""
    answers, seconds, absent = {}, {}, []
    for name, route in routes.items():
        started = perf_counter()
        try:
            answers[name] = route()
        except Skip as reason:
            absent.append(Row(name, "", SKIPPED, perf_counter() - started, str(reason)))
        except LimitError:
            absent.append(Row(name, "", SKIPPED, perf_counter() - started, "too slow for time_limit"))
        except (ConvergenceError, np.linalg.LinAlgError) as error:
            absent.append(Row(name, "", FAILED, perf_counter() - started, str(error)))
        seconds[name] = perf_counter() - started
    rows = []
    for first, second in combinations(answers, 2):
        gap = distance(answers[first].value, answers[second].value)
        tolerance = answers[first].error + answers[second].error
        verdict = AGREE if gap <= tolerance else DISAGREE
        rows.append(Row(first, second, verdict, seconds[first] + seconds[second], basis, gap, tolerance))
    return *rows, *absent
