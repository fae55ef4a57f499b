"""What solving a POMDP returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from bridge.belief.pomdp import POMDP
from bridge.core.arrays import Floats, Indices, at_time
from bridge.core.history import History
from bridge.core.monitor import Monitor
from bridge.core.text import counted


class Vectors(NamedTuple):
    """A convex value: the most that any row of ``values`` is worth at a belief. Each row starts with its action."""

    values: Floats
    actions: Indices


class Bracket(NamedTuple):
    """Vectors to act by, and bounds at the first belief, with the sign that is maximised."""

    image: Vectors
    least: float
    most: float
    settled: bool = True

    @property
    def error(self) -> float:
        return self.most - self.least


@dataclass(frozen=True, eq=False, repr=False)
class BeliefController:
    """From a belief to the index of an action. With a horizon there are vectors for each step."""

    pomdp: POMDP
    steps: tuple[Vectors, ...]

    def at(self, t: int) -> Vectors:
        return self.steps[0] if self.pomdp.mdp.horizon is None else at_time(self.steps, t)

    def __call__(self, belief: Any, t: int = 0) -> int:
        values, actions = self.at(t)
        return int(actions[(values @ self.pomdp.read_belief(belief)).argmax()])


@dataclass(frozen=True, eq=False, repr=False)
class BeliefSolution:
    """The optimum at the first belief is from ``lower`` to ``upper``, in the model's own sign, rounding included."""

    controller: BeliefController
    lower: float
    upper: float
    method: str
    history: History

    @classmethod
    def of(cls, pomdp: POMDP, found: Bracket, monitor: Monitor, later: tuple[Vectors, ...] = ()) -> "BeliefSolution":
        lower, upper = sorted(pomdp.mdp.sign * float(side) + 0.0 for side in (found.least, found.most))
        return cls(BeliefController(pomdp, (found.image, *later)), lower, upper, monitor.method, monitor.history)

    @property
    def pomdp(self) -> POMDP:
        return self.controller.pomdp

    @property
    def value(self) -> float:
        return (self.lower + self.upper) / 2

    @property
    def error_bound(self) -> float:
        return self.upper - self.lower

    @property
    def iterations(self) -> int:
        return self.history.last.iteration

    @property
    def vectors(self) -> Floats:
        """The alpha vectors at time 0, in the model's own sign."""
        return self.pomdp.mdp.signed(self.controller.steps[0].values)

    def value_at(self, belief: Any, t: int = 0) -> float:
        """The best vector's worth. Away from the first belief, a point-based one may be far worse than the optimum."""
        return self.pomdp.mdp.sign * float((self.controller.at(t).values @ self.pomdp.read_belief(belief)).max())

    def action_at(self, belief: Any, t: int = 0) -> Any:
        """The action's label."""
        return self.pomdp.mdp.actions[self.controller(belief, t)]

    def __repr__(self) -> str:
        return (
            f"Solution of {self.pomdp!r}\nmethod {self.method!r}, {self.history.summary}, "
            f"{counted(len(self.vectors), 'vector')}\nat the first belief, from {self.lower:.9g} to {self.upper:.9g} "
            f"(proved)"
        )
