"""The linear-quadratic problem."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.core.arrays import Floats, as_count, as_floats, read_only
from bridge.core.errors import ModelError
from bridge.core.frozen import Frozen
from bridge.core.text import counted
from bridge.linear import reading as read
from bridge.linear.equation import ContinuousEquation, Equation
from bridge.linear.signals import Signals, period_of, require_state_space, signals_of
from bridge.linear.stage import Stage

# The axes that each term has, if it does not vary in time.
AXES = dict.fromkeys(["A", "B", "Q", "R", "N", "noise"], 2) | {"constant": 0}
AXES |= dict.fromkeys(["offset", "q", "r", "reference", "input_reference"], 1)


class LQ(Frozen):
    """Minimise the sum or the integral of ``x'Qx + u'Ru + 2x'Nu``, for the dynamics ``Ax + Bu``.

    Gains mean ``u = -Kx``. With a horizon, every term but ``terminal`` may have a leading axis for time: one entry for
    each step, or in continuous time for each of any number of equal periods.

    Parameters
    ----------
    A, B, Q, R, N
        Matrices of shapes (n, n), (n, m), (n, n), (m, m) and (n, m). A number does for a 1 by 1 matrix, and
        with one input ``B`` and ``N`` may be vectors.
    dt
        The sampling period, or 0 for continuous time. It is required, and does not scale the cost.
    discount, discount_rate
        The factor for each step or, in continuous time, the rate.
    noise
        The covariance of the noise that is added to the state in each step, or in each unit of time.
    horizon, terminal
        The number of steps, or the time; and the matrix of the cost of the last state (default 0).
    reference, input_reference
        The quadratic costs, ``terminal`` too, weigh the distance from these. In discrete time a ``reference`` that
        varies has ``horizon + 1`` rows.
    offset
        A vector that is added to the dynamics.
    q, r, constant
        They add ``2q'x + 2r'u + constant`` to the cost.
    """

    A: Floats
    B: Floats
    Q: Floats
    R: Floats
    N: Floats
    dt: float
    discount: float
    discount_rate: float
    stage: Stage  # without the affine terms
    horizon: Any = None
    terminal: Floats | None = None
    noise: Floats | None = None
    reference: Floats | None = None
    input_reference: Floats | None = None
    offset: Floats | None = None
    q: Floats | None = None
    r: Floats | None = None
    constant: Floats | None = None
    signals: Signals | None = None
    is_affine = False
    periods: int | None = None  # how many stages there are, if they differ

    def __init__(
        self,
        A: ArrayLike,
        B: ArrayLike,
        Q: ArrayLike,
        R: ArrayLike,
        N: ArrayLike | None = None,
        *,
        dt: float | None = None,
        discount: float | None = None,
        discount_rate: float | None = None,
        noise: ArrayLike | None = None,
        horizon: float | None = None,
        terminal: ArrayLike | None = None,
        reference: ArrayLike | None = None,
        input_reference: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        q: ArrayLike | None = None,
        r: ArrayLike | None = None,
        constant: ArrayLike | None = None,
        signals: Signals | None = None,
    ) -> None:
        A, B, dt, varying = as_floats(A, "A"), as_floats(B, "B"), read.read_period(dt), horizon is not None
        n, m = read.plant_sizes(A, B)
        discount, rate = read.read_discount(dt, discount, discount_rate)
        stage = Stage(
            read.read_matrix(A, "A", n, n, varying),
            read.read_matrix(B, "B", n, m, varying),
            read.read_form(Q, "Q", n, varying),
            read.read_form(R, "R", m, varying),
            np.zeros((n, m)) if N is None else read.read_matrix(N, "N", n, m, varying),
        )
        vars(self).update(zip(Stage._fields, map(read_only, stage), strict=True))
        self._set(stage=stage, dt=dt, discount=discount, discount_rate=rate, signals=signals)
        if noise is not None:
            self._set(noise=read_only(read.read_covariance(noise, "noise", n, varying)))
        for name, given, size in (
            ("reference", reference, n),
            ("input_reference", input_reference, m),
            ("offset", offset, n),
            ("q", q, n),
            ("r", r, m),
            ("constant", constant, 1),
        ):
            if given is not None:
                vector = read.read_vector(given, name, size, varying)
                self._set(is_affine=True, **{name: read_only(vector if AXES[name] else vector[..., 0])})
        if varying:
            self._set(horizon=as_count(horizon, "horizon") if dt else read.read_duration(horizon, "horizon"))
            last = np.zeros((n, n)) if terminal is None else read.read_form(terminal, "terminal", n)
            self._set(terminal=read_only(last), periods=self._count_periods())
        elif terminal is not None:
            raise ModelError("terminal= is the cost after the last step, so it needs horizon=.")

    @classmethod
    def from_system(cls, system: Any, Q: ArrayLike, R: ArrayLike, N: ArrayLike | None = None, **options: Any) -> "LQ":
        """The problem of a python-control ``StateSpace``, with its ``dt`` and its signals' names."""
        require_state_space(system)
        dt = period_of(system, options.pop("dt", None))
        return cls(system.A, system.B, Q, R, N, dt=dt, signals=signals_of(system), **options)

    def replace(self, **changes: Any) -> "LQ":
        """A problem like this one, with some of the constructor's arguments changed."""
        kept = {name: getattr(self, name) for name in (*AXES, "dt", "horizon", "signals")}
        kept |= {"discount": self.discount, "discount_rate": self.discount_rate or None}
        if changes.get("horizon", self.horizon) is not None:
            kept["terminal"] = self.terminal
        return LQ(**kept | changes)

    @property
    def criterion(self) -> str:
        return "infinite-horizon" if self.horizon is None else "finite-horizon"

    @property
    def n_states(self) -> int:
        return self.A.shape[-1]

    @property
    def n_inputs(self) -> int:
        return self.R.shape[-1]

    @property
    def time_base(self) -> tuple[bool, float]:
        """Whether time is continuous, and the rate or the factor of the discount."""
        return (False, self.discount) if self.dt else (True, self.discount_rate)

    def equation(self) -> Equation:
        return Equation(self.stage, self.discount) if self.dt else ContinuousEquation(self.stage, self.discount_rate)

    def term(self, name: str, period: int = 0) -> Floats:
        """A term of the problem in one step or period. One that was not given is zero."""
        if (given := getattr(self, name)) is None:
            size = self.n_inputs if name in ("r", "input_reference") else self.n_states
            return np.zeros((size,) * AXES[name])
        return given if given.ndim == AXES[name] else given[min(period, len(given) - 1)]

    def stage_at(self, period: int = 0) -> Stage:
        """One stage. If the problem is affine, its states are ``(x - reference, 1)``, and its inputs likewise shifted.

        So a far-off reference loses no digits. In discrete time, the next state is measured from the next reference.
        """
        stage = self.stage if self.periods is None else Stage(*(self.term(name, period).copy() for name in "ABQRN"))
        if not self.is_affine:
            return stage
        n, names = self.n_states, ("reference", "input_reference", "offset", "q", "r", "constant")
        x, u, offset, q, r, constant = (self.term(name, period) for name in names)
        offset = offset + stage.A @ x + stage.B @ u - (self.term("reference", period + 1) if self.dt else 0)
        dynamics = np.insert(np.insert(stage.dynamics, n, offset, axis=1), n, 0, axis=0)
        dynamics[n, n] = bool(self.dt)
        cost = np.insert(np.insert(stage.cost, n, 0, axis=0), n, 0, axis=1)
        cost[n] = cost[:, n] = np.concatenate([q, [constant + 2 * (q @ x + r @ u)], r])
        return Stage.of(dynamics, cost)

    def __repr__(self) -> str:
        parts = [counted(self.n_states, "state"), counted(self.n_inputs, "input")]
        parts.append(f"dt {self.dt}" if self.dt else "continuous time")
        parts += [f"discount {self.discount}"] * (self.discount != 1)
        parts += [f"discount rate {self.discount_rate}"] * (self.discount_rate != 0)
        parts += [f"horizon {self.horizon}"] * (self.horizon is not None) + ["noise"] * (self.noise is not None)
        return f"LQ({', '.join(parts)})"

    def _count_periods(self) -> int | None:
        periods = None
        for name, axes in AXES.items():
            if (given := getattr(self, name)) is not None and given.ndim > axes:
                periods = self.horizon if self.dt else periods or max(len(given), 1)
                if len(given) != (wanted := periods + bool(self.dt and name == "reference")):
                    why = f"the horizon is {self.horizon}" if self.dt else "all terms must share their periods"
                    raise ModelError(f"{name} has {len(given)} entries in time, but needs {wanted}, since {why}.")
        return periods
