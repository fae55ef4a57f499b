"""What solving a linear-quadratic problem, or evaluating a gain, returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.core.arrays import Floats, at_time
from bridge.core.errors import ModelError
from bridge.core.history import History
from bridge.linear.affine import Terms
from bridge.linear.controllers import LinearController
from bridge.linear.lq import LQ
from bridge.linear.margins import Margins, loop_margins
from bridge.linear.reading import read_vector
from bridge.linear.stage import Stage


@dataclass(frozen=True, eq=False, repr=False)
class LQEvaluation:
    """The cost ``x'Px`` of the gain ``u = -Kx``, with the estimated relative Frobenius error of ``P``.

    ``poles`` are those of ``A - BK``. With a horizon there are none, ``P`` is (H+1, n, n) and ``K`` (H, m, n).
    """

    lq: LQ
    P: Floats
    K: Floats
    poles: Any
    error_estimate: float
    method: str
    history: History
    terms: Terms | None

    @property
    def iterations(self) -> int:
        return self.history.last.iteration

    @property
    def value(self) -> Floats:
        """``P``, under the name that every result has."""
        return self.P

    @property
    def feedforward(self) -> Floats:
        """The input is ``feedforward - Kx``."""
        return np.zeros(self.K.shape[:-1]) if self.terms is None else self.terms.feedforward

    @property
    def constant(self) -> Any:
        """The value at the reference, which includes the cost of the noise."""
        return 0.0 if self.terms is None else self.terms.constant[()]

    @property
    def average_cost(self) -> float | None:
        """The long-run cost of a step, or of a unit of time. None with a discount or a horizon."""
        if self.lq.horizon is not None or self.lq.discount < 1 or self.lq.discount_rate:
            return None
        return 0.0 if self.terms is None else self.terms.average_cost

    @property
    def controller(self) -> LinearController:
        return LinearController(self.lq, self.K, self.feedforward)

    def value_at(self, x: ArrayLike, t: float = 0) -> float:
        """The expected cost from the state ``x``. Where ``average_cost`` is not zero, it is the cost in excess."""
        P, linear, constant, period = self._value_terms(t)
        state = read_vector(x, "x", self.lq.n_states) - self.lq.term("reference", period)
        return float(state @ (P @ state + 2 * linear) + constant)

    @cached_property
    def q_matrix(self) -> Floats:
        """The matrix of the Q function over (x, u), or in continuous time of the Hamiltonian; one for each gain."""
        lq = self.lq
        if lq.horizon is None:
            return lq.stage.q_matrix(self.P, *lq.time_base)
        stages = (Stage(*(lq.term(name, period) for name in Stage._fields)) for period in self._periods())
        ahead = self.P[1:] if lq.dt else self.P
        return np.array([stage.q_matrix(P, *lq.time_base) for stage, P in zip(stages, ahead, strict=True)])

    @cached_property
    def residual(self) -> float:
        """The Frobenius norm of the residual of ``P`` as the cost of ``K``, relative to that of ``P``."""
        equation = self._steady("residual").equation()
        K = self.K / equation.input_unit[:, None] * equation.state_unit
        residual = equation.residual(self.P * equation.form_unit, K)[0] / equation.form_unit / equation.time_unit
        size = abs(self.P).max() or 1.0
        return float(np.linalg.norm(residual / size) / (np.linalg.norm(self.P / size) or 1.0))

    @property
    def stability_margin(self) -> float:
        """One less the largest pole's size or, in continuous time, the slowest rate of decay."""
        return float(1 - abs(self.poles).max() if self._steady("poles").dt else -self.poles.real.max())

    @cached_property
    def margins(self) -> Margins:
        """The gain and phase margins at the plant's inputs."""
        equation = self._steady("margins").equation()
        return loop_margins(equation, self.K / equation.input_unit[:, None] * equation.state_unit)

    def __repr__(self) -> str:
        shown = {"P": self.P, "K": self.K, "poles": self.poles}
        if self.lq.horizon is not None:
            shown = {f"{name}[0]": shown[name][0] for name in "PK" if len(shown[name])}
        elif self.feedforward.any():
            shown["feedforward"] = self.feedforward
        return "\n".join(
            [
                f"{'Solution' if isinstance(self, LQSolution) else 'Evaluation'} of {self.lq!r}",
                f"method {self.method!r}, {self.history.summary}",
                f"relative error of P about {self.error_estimate:.2g} (estimated)",
                *([f"average cost {self.average_cost:.6g}"] if self.average_cost else []),
                *(
                    f"{name} = " + np.array2string(array, precision=6, threshold=100, prefix=f"{name} = ")
                    for name, array in shown.items()
                ),
            ]
        )

    def _value_terms(self, t: float) -> tuple[Floats, Floats | float, Floats | float, int]:
        """P, the linear and the constant term, and the period whose reference they are about."""
        linear, constant = (0.0, 0.0) if self.terms is None else self.terms[:2]
        if self.lq.horizon is None:
            return self.P, linear, constant, 0
        return at_time(self.P, t), at_time(linear, t), at_time(constant, t), int(t)

    def _periods(self) -> Any:
        return range(len(self.K))

    def _steady(self, wanted: str) -> LQ:
        if self.lq.horizon is not None:
            raise ModelError(f"A problem with a horizon has no steady state, and so no {wanted}. Drop horizon=.")
        return self.lq


class LQSolution(LQEvaluation):
    """The optimal gain, and its cost."""
