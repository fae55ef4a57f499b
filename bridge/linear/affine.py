"""What references, offsets and noise add to a quadratic value and a linear law."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from bridge.core.arrays import Floats
from bridge.linear.lq import LQ


class Terms(NamedTuple):
    """With ``z = x - reference``, the value is ``z'Pz + 2 linear'z + constant``, and ``u = feedforward - Kx``."""

    linear: Floats
    constant: Floats
    feedforward: Floats
    average_cost: float | None = None


def steady_terms(lq: LQ, P: Floats, K: Floats, feedforward: Floats | None = None) -> Terms | None:
    """The terms with no horizon, for the given ``feedforward`` or the best one. None stands for all zero."""
    if not lq.is_affine:
        if lq.noise is None and (feedforward is None or not feedforward.any()):
            return None
        lq = lq.replace(constant=0)
    stage, n, (continuous, discount) = lq.stage_at(), lq.n_states, lq.time_base
    loop, ahead, lost = lq.A - lq.B @ K, 1.0 if continuous else discount, discount if continuous else 1 - discount
    resolvent = (discount if continuous else 1) * np.eye(n) - ahead * loop.T

    def along(push: Floats) -> tuple[Any, Floats, Any]:
        """The value's linear term, the loop's offset and the cost at the reference, for the input ``push`` there."""
        cost, drift = stage.cost_under(np.column_stack([K, -push])), stage.A[:n, n] + lq.B @ push
        pull = P @ drift if continuous else discount * loop.T @ P @ drift
        return np.linalg.solve(resolvent, cost[n, :n] + pull), drift, cost[n, n]

    at_reference = lq.term("input_reference") + K @ lq.term("reference")
    if feedforward is None:  # the best K makes the linear term the same for any push
        form = with_constant(P, along(np.zeros(len(K)))[0])
        feedforward = at_reference - stage.gain(form, continuous, discount)[:, n]
    linear, drift, rent = along(feedforward - at_reference)
    rent += ahead * (2 * linear @ drift + (0 if continuous else drift @ P @ drift) + np.sum(P * lq.term("noise")))
    if lost:
        return Terms(linear, np.array(rent / lost), feedforward)
    rest = np.linalg.solve(resolvent.T, drift)  # where the loop settles is worth 0
    return Terms(linear, np.array(-rest @ (P @ rest + 2 * linear)), feedforward, float(rent))


def with_constant(P: Floats, linear: Floats | float = 0.0) -> Floats:
    """A form over ``(z, 1)``."""
    form = np.pad(P, (0, 1))
    form[-1, :-1] = form[:-1, -1] = linear
    return form


def split_terms(
    lq: LQ, forms: Floats, gains: Floats, noise_cost: Floats, periods: Iterable[int]
) -> tuple[Floats, Floats, Terms]:
    """P, K and the terms, from stacks over the states of `LQ.stage_at`. ``periods`` has the period of each gain."""
    n = lq.n_states
    if not lq.is_affine:
        return forms, gains, Terms(np.zeros(forms.shape[:2]), noise_cost, np.zeros(gains.shape[:2]))
    K = gains[:, :, :n].copy()
    feedforward = -gains[:, :, n]
    for row, gain, period in zip(feedforward, K, periods, strict=True):
        row += lq.term("input_reference", period) + gain @ lq.term("reference", period)
    return forms[:, :n, :n].copy(), K, Terms(forms[:, n, :n].copy(), forms[:, n, n] + noise_cost, feedforward)


def joined_gain(lq: LQ, K: Floats, feedforward: Floats, period: int) -> Floats:
    """A law as a gain over the states of an affine `LQ.stage_at`."""
    return np.column_stack([K, lq.term("input_reference", period) + K @ lq.term("reference", period) - feedforward])
