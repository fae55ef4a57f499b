"""What a table's solver must ask of any other processes that hold the rest of the table."""

from bridge.core.arrays import Floats, Indices


class Link:
    """This one is for a table that is all here.

    A shard's table ends in ``ghosts``: states that only stay put, and stand for those of other shards that its rows
    lead to. Every decision of a solver is taken on numbers that have passed through here, so all shards decide alike.
    """

    ghosts = 0

    def fill(self, vector: Floats) -> None:
        """Give the ghosts their owners' entries."""

    def clear(self, vector: Floats) -> float:
        """Zero the ghosts' entries, and return what the sum of their squares was."""
        return 0.0

    def sums(self, *numbers: float) -> tuple[float, ...]:
        return numbers

    def maxima(self, *numbers: float) -> tuple[float, ...]:
        return numbers

    def span_and_sum(self, low: float, high: float, number: float) -> tuple[float, float]:
        return high - low, number

    def extremes(self, vector: Floats) -> tuple[float, float]:
        return float(vector.min()), float(vector.max())

    def median(self, number: float) -> float:
        return number

    def reordered(self, order: Indices) -> "Link":
        """For vectors whose entry i is state ``order[i]``."""
        return self


ALONE = Link()
