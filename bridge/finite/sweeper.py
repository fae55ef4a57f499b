"""Backups of a table, wherever its values live."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

from bridge.core.arrays import Floats, Indices
from bridge.core.errors import ModelError
from bridge.finite.link import ALONE, Link
from bridge.finite.selection import Selection
from bridge.finite.table import Table

LARGEST_VALUE = 1e305


class Sweep(NamedTuple):
    """A backup of ``source``, and the numbers that bounds are made from."""

    source: Floats
    image: Floats
    policy: Indices  # the chosen pair of each state
    low: float  # the range of image - source
    high: float
    least: float  # the range of image
    most: float
    changed: bool  # whether the policy differs from the last sweep's
    rounding: float  # bounds the error of each entry of image, and of image - source
    tie: float  # bounds how far a chosen pair's computed Q value is below image


class Sweeper(ABC):
    """Backs up one value after another. On a tie, each state keeps the action that it last had."""

    usual_policy_sweeps = 20  # between two backups, in modified policy iteration
    link: Link = ALONE
    refinable = True  # whether the backup is the table's own, so that its rewards can be reshaped

    def __init__(self, table: Table, discount: float, incumbents: Indices | None = None) -> None:
        self.table, self.discount, self.selection = table, discount, Selection(table.rows)
        self._incumbents = self.place(table.first_pair[:-1] if incumbents is None else incumbents)

    def sweep(self, value: Floats) -> Sweep:
        size = self._prepare(value)
        tie = self.table.rounding(size, size)
        # From zero, the transitions need not be read.
        image, policy, low, high, least, most, changed = self._back_up(value, self.discount if size else 0.0, tie)
        require_representable(max(size, most, -least))
        self._incumbents, rounding = policy, self.table.rounding(size, max(most, -least))
        return Sweep(value, image, policy, low, high, least, most, bool(changed), rounding, tie)

    def on(self, table: Table, incumbents: Indices) -> "Sweeper":
        """One like this, for the same moves with other rewards."""
        return type(self)(table, self.discount, incumbents)

    def place(self, array: Any) -> Any:
        """Move a NumPy array to where this sweeper works."""
        return array

    def repeat(self, value: Floats, count: int) -> Floats:
        """Make ``count`` backups, without the bookkeeping if that can be left out."""
        for _ in range(count):
            value = self.sweep(value).image
        return value

    def policy_sweeps(self, policy: Indices, residual: Floats, solution: Floats, count: int) -> Iterator[float]:
        """Add ``residual``, carried on by 1 to ``count`` steps of the policy, to ``solution``.

        Now and then, yield the span of the latest term. ``residual`` may be overwritten.
        """
        raise NotImplementedError("only a plain backup has a linear policy operator")

    @abstractmethod
    def _prepare(self, value: Floats) -> float:
        """Get ready to back up ``value``, and return its largest magnitude."""

    @abstractmethod
    def _back_up(self, value: Floats, discount: float, tie: float) -> tuple[Any, ...]:
        """The fields of `Sweep`, from ``image`` to ``changed``."""


def require_representable(size: float) -> None:
    if not size < LARGEST_VALUE:
        raise ModelError(
            f"Values grow beyond {LARGEST_VALUE:g}, too near the limit of float64. Divide the payoffs by a constant."
        )
