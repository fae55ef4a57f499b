"""What learning returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.core.text import counted


@dataclass(frozen=True, eq=False, repr=False)
class Progress:
    """What had been learned after each number of ``steps``: policies or gains, or for an evaluation, values."""

    steps: Indices
    snapshots: list[Any]
    grade: Callable[[Any], float] | None = None

    @cached_property
    def regret(self) -> Floats | None:
        """Each policy's true regret, or each value's largest error. It is None if there is no model."""
        return None if self.grade is None else np.array([self.grade(snapshot) for snapshot in self.snapshots])

    def __len__(self) -> int:
        return len(self.steps)

    def __repr__(self) -> str:
        return f"Progress({counted(len(self), 'checkpoint')})"


@dataclass(frozen=True, eq=False, repr=False)
class Learned:
    """Estimates, in the problem's own sign.

    They have no bound of their own: the history's regret, or `audit`, grades them.

    ``policy`` has action indices or, from a policy gradient, (S, A) probabilities. ``visits`` counts each pair's
    samples. For an LQ, ``policy`` is the gain ``K``, ``value`` is ``P`` and ``q`` the Q function's matrix.
    """

    policy: Any
    q: Floats
    value: Floats
    method: str
    history: Progress
    visits: Any = None
    prices: dict[str, float] = field(default_factory=dict)
    states: Any = None
    actions: Any = None

    @property
    def K(self) -> Floats:
        return self.policy

    @property
    def controller(self) -> Any:
        return self.policy

    @property
    def regret(self) -> float | None:
        """The last of the history's."""
        if self.history.grade is not None:
            return self.history.grade(self.history.snapshots[-1])
        return None if self.history.regret is None else float(self.history.regret[-1])

    def __repr__(self) -> str:
        graded = "no model to grade it by" if self.regret is None else f"{self.regret:.3g} from the exact answer"
        return f"Learned by {self.method!r} in {counted(int(self.history.steps[-1]), 'step')}: {graded}"
