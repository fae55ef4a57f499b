"""Value iteration, policy iteration and backward recursion, for any operator."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from bridge.core.monitor import Monitor
from bridge.core.operator import Backup, Operator

V = TypeVar("V")
B = TypeVar("B", bound=Backup[Any])


def policy_iteration(operator: Operator[V, B], value: V, evaluate: Callable[[B], V], monitor: Monitor) -> B:
    """Alternate a greedy backup with an evaluation of its policy, until the operator is settled.

    ``evaluate`` decides the variant: exact if it solves for the policy's value, modified if it applies
    the policy a few times, inexact if it stops a linear solver early.
    """
    while True:
        backup = operator.backup(value)
        monitor.record(backup)
        if backup.settled:
            return backup
        monitor.enforce_limits()
        value = evaluate(backup)


def value_iteration(
    operator: Operator[V, B], value: V, monitor: Monitor, leap: Callable[[V, int], V] | None = None
) -> B:
    """Back up until the operator is settled: policy iteration with no evaluation.

    ``leap(value, n)`` makes n backups at once. It is used for those that the monitor need not see.
    """

    def advance(backup: B) -> Any:
        if leap is not None and (count := monitor.skip()):
            return leap(backup.image, count)
        return backup.image

    return policy_iteration(operator, value, advance, monitor)


def backward_recursion(
    operator_at: Callable[[int], Operator[V, B]], terminal: V, horizon: int, monitor: Monitor
) -> Iterator[tuple[int, B]]:
    """Yield each step's backup, from ``horizon - 1`` down to 0. The caller keeps what it needs."""
    value = terminal
    for step in reversed(range(horizon)):
        monitor.enforce_limits()
        backup = operator_at(step).backup(value)
        monitor.record(backup)
        yield step, backup
        value = backup.image
