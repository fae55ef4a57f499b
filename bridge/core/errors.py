"""The exceptions that bridge raises."""

from typing import Any


class BridgeError(Exception):
    """Base class of every error that bridge raises on purpose."""


class ModelError(BridgeError, ValueError):
    """The input is malformed."""


class NoSolutionError(BridgeError):
    """The problem is well formed but has no answer: unstabilisable, infeasible, unbounded or undefined."""


class ConvergenceError(BridgeError):
    """The tolerance was not certified.

    ``best`` is the best iterate as a solution with its own, larger, error, or None if there was none.
    """

    def __init__(self, message: str, best: Any = None) -> None:
        super().__init__(message)
        self.best = best


class LimitError(ConvergenceError):
    """The iteration or time limit came first."""


class DeviceError(BridgeError):
    """The GPU that was asked for is missing, or too small."""


class EdgeWarning(UserWarning):
    """A grid's answer was asked for where it depends on what lies outside the grid."""
