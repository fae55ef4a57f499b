"""What the iteration loops ask of a Bellman operator.

A value is opaque to the loops: a vector, a Riccati matrix or a device array.
"""

from typing import Protocol, TypeVar

V_co = TypeVar("V_co", covariant=True)
V_contra = TypeVar("V_contra", contravariant=True)
B_co = TypeVar("B_co", covariant=True)


class Backup(Protocol[V_co]):
    """One application of an operator, with the operator's own verdict on it."""

    @property
    def image(self) -> V_co:
        """The backed-up value, T V."""

    @property
    def error(self) -> float:
        """How far the answer read from this backup can be from the fixed point."""

    @property
    def settled(self) -> bool:
        """Whether to stop: the error is small enough, or more backups cannot reduce it."""


class Operator(Protocol[V_contra, B_co]):
    """A Bellman operator. Its backups also carry their greedy policy, in a form of its own."""

    def backup(self, value: V_contra) -> B_co:
        """Apply the operator once, leaving ``value`` as it is."""
