"""What planning returns."""

from dataclasses import dataclass

from bridge.core.arrays import Floats
from bridge.core.text import counted


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The ``states`` (N+1, n) and ``inputs`` (N, m) from the given state, and their ``cost`` with the terminal cost.

    ``error_estimate`` is how far the cost is from the optimum, by the duality gap, and ``violation`` the most by which
    the plan passes a constraint. The price of passing soft constraints is not in the cost. A nonlinear plant's plan
    ``is_local``: another may cost less.
    """

    states: Floats
    inputs: Floats
    cost: float
    error_estimate: float
    violation: float
    method: str
    converged: bool = True
    is_local: bool = False

    def __repr__(self) -> str:
        kind = "unconverged, " if not self.converged else "a local optimum, " if self.is_local else ""
        return (
            f"Plan({kind}{counted(len(self.inputs), 'step')} by {self.method!r}, cost {self.cost:.9g} with an error "
            f"of about {self.error_estimate:.2g}, violation {self.violation:.2g})"
        )
