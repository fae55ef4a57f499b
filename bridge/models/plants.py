"""Ready-made plants. Their functions are defined at module level, so the problems can be pickled."""

from functools import partial
from typing import Any

import numpy as np

from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import as_count
from bridge.linear.lq import LQ


def scalar_lqr(discount: float = 0.99, horizon: int | None = None) -> LQ:
    """The unstable plant ``x+ = 1.1 x + u``, with cost ``x^2 + 0.1 u^2``."""
    return LQ(1.1, 1.0, 1.0, 0.1, dt=1, discount=discount, horizon=horizon)


def double_integrator(dt: float = 0.1) -> LQ:
    """A unit mass pushed by a force that is held for ``dt``, which may be 0. The cost is ``x'x + u^2``."""
    if not dt:
        return LQ([[0, 1], [0, 0]], [0, 1], np.eye(2), 1.0, dt=0)
    return LQ([[1.0, dt], [0.0, 1.0]], [dt**2 / 2, dt], np.eye(2), 1.0, dt=dt)


def dc_motor(
    inertia: float = 0.01,
    friction: float = 0.1,
    constant: float = 0.01,
    resistance: float = 1.0,
    inductance: float = 0.5,
) -> LQ:
    """Angle, speed and current in continuous time, from a voltage, at the cost ``100 angle^2 + speed^2 + 0.01 u^2``."""
    A: Any = [
        [0, 1, 0],
        [0, -friction / inertia, constant / inertia],
        [0, -constant / inductance, -resistance / inductance],
    ]
    return LQ(A, [0, 0, 1 / inductance], np.diag([100.0, 1, 0]), 0.01, dt=0)


def mass_chain(masses: int = 6) -> LQ:
    """Unit masses and springs between two walls, in continuous time, with a force on every other mass from the first.

    The state is the positions and then the speeds. Both weights are the identity.
    """
    count = as_count(masses, "masses", least=1)
    springs, pushed = np.eye(count, k=1) + np.eye(count, k=-1) - 2 * np.eye(count), np.eye(count)[:, ::2]
    A = np.block([[0 * springs, np.eye(count)], [springs, 0 * springs]])
    return LQ(A, np.vstack([0 * pushed, pushed]), np.eye(2 * count), np.eye(pushed.shape[1]), dt=0)


def pendulum(discount: float = 0.999, torque: float = 2.0) -> ControlProblem:
    """Gymnasium's Pendulum-v1: the angle from upright, which is periodic, and the speed, which is clipped at 8."""
    bounds = [-torque], [torque]
    return ControlProblem(_swing, _swing_cost, dt=0.05, discount=discount, input_bounds=bounds, n_states=2)


def cart_pole(force: float = 10.0, discount_rate: float = 0.0) -> ControlProblem:
    """Gymnasium's cart and pole in continuous time: position, speed, the pole's periodic angle from upright, its rate.

    The cost is ``position^2 + 0.1 speed^2 + 10 (1 - cos angle) + 0.1 rate^2 + 0.01 force^2``.
    """
    bounds = [-force], [force]
    return ControlProblem(_balance, _balance_cost, dt=0, discount_rate=discount_rate, input_bounds=bounds, n_states=4)


def mountain_car(power: float = 0.001) -> ControlProblem:
    """Gymnasium's MountainCar-v0: position, speed, three pushes, and a cost of 1 a step until the position is 0.5."""
    return ControlProblem(partial(_climb, power), _one, dt=1, input_set=[-1, 0, 1], goal=_at_flag, n_states=2)


def _swing(x: Any, u: Any) -> Any:
    speed = np.minimum(np.maximum(x[1] + 0.75 * np.sin(x[0]) + 0.15 * u[0], -8), 8)
    return [x[0] + 0.05 * speed, speed]


def _swing_cost(x: Any, u: Any) -> Any:
    return ((x[0] + np.pi) % (2 * np.pi) - np.pi) ** 2 + 0.1 * x[1] ** 2 + 0.001 * u[0] ** 2


def _balance(x: Any, u: Any) -> Any:
    total, pole, half_length, sine, cosine = 1.1, 0.1, 0.5, np.sin(x[2]), np.cos(x[2])
    push = (u[0] + pole * half_length * x[3] ** 2 * sine) / total
    turn = (9.8 * sine - cosine * push) / (half_length * (4 / 3 - pole * cosine**2 / total))
    return [x[1], push - pole * half_length * turn * cosine / total, x[3], turn]


def _balance_cost(x: Any, u: Any) -> Any:
    return x[0] ** 2 + 0.1 * x[1] ** 2 + 20 * np.sin(x[2] / 2) ** 2 + 0.1 * x[3] ** 2 + 0.01 * u[0] ** 2


def _climb(power: float, x: Any, u: Any) -> Any:
    speed = np.clip(x[1] + power * u[0] - 0.0025 * np.cos(3 * x[0]), -0.07, 0.07)
    position = np.clip(x[0] + speed, -1.2, 0.6)
    return [position, np.where((position <= -1.2) & (speed < 0), 0.0, speed)]


def _one(x: Any, u: Any) -> float:
    return 1.0


def _at_flag(x: Any) -> Any:
    return (x[0] >= 0.5) & (x[1] >= 0)
