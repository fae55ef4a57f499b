"""From continuous time to discrete time, with the input held over each step."""

import math
from typing import Any

import numpy as np

from bridge.core.arrays import Floats
from bridge.core.errors import ModelError
from bridge.linear.flow import Rates
from bridge.linear.lq import LQ
from bridge.linear.reading import read_duration, whole_steps
from bridge.linear.stage import Stage


def sample(lq: LQ, step: float) -> LQ:
    """The discrete-time problem of a controller that holds its input for ``step``.

    The dynamics, the cost and the noise are exact, so any such controller has the same expected cost in both problems.
    The cost gains a cross term, and with noise a ``constant``, which is what the noise costs within a step.
    """
    if not isinstance(lq, LQ):
        raise ModelError(f"sample takes a bridge.LQ, but was given a {type(lq).__name__}.")
    if lq.dt:
        raise ModelError(f"This LQ is already in discrete time, with dt={lq.dt}. sample needs one with dt=0.")
    step = read_duration(step, "step")
    horizon = None if lq.horizon is None else whole_steps(lq.horizon, step, "The horizon")
    periods = [_sample_period(lq, period, step) for period in range(lq.periods or 1)]
    terms = periods[0]
    if lq.periods:
        steps = whole_steps(lq.horizon / lq.periods, step, "Each period")
        terms = {name: np.repeat([period[name] for period in periods], steps, axis=0) for name in terms}
        if lq.is_affine:
            terms["reference"] = np.concatenate([terms["reference"], terms["reference"][-1:]])
    discount = math.exp(-lq.discount_rate * step)
    return LQ(**terms, dt=step, discount=discount, horizon=horizon, terminal=lq.terminal, signals=lq.signals)


def _sample_period(lq: LQ, period: int, step: float) -> dict[str, Any]:
    stage, n, noise = lq.stage_at(period), lq.n_states, lq.term("noise", period)
    size, whole = stage.dynamics.shape
    motion, nothing = np.pad(stage.dynamics, ((0, whole - size), (0, 0))), np.zeros((whole, whole))
    costing = Rates(motion - lq.discount_rate / 2 * np.eye(whole), nothing, stage.cost)
    with np.errstate(all="ignore"):
        transition, covariance, _ = Rates(motion, np.pad(noise, (0, whole - n)), nothing).over(step)
        cost = costing.over(step).H
    if not all(np.isfinite(matrix).all() for matrix in (transition, covariance, cost)):
        raise ModelError(f"The plant grows beyond float64 within a step of {step:g}. Use a shorter step.")
    A, B, Q, R, N = Stage.of(transition[:size], cost)
    terms: dict[str, Floats] = {"A": A[:n, :n], "B": B[:n], "Q": Q[:n, :n], "R": R, "N": N[:n]}
    if lq.is_affine:
        x, u = lq.term("reference", period), lq.term("input_reference", period)
        terms |= {"reference": x, "input_reference": u, "offset": A[:n, n] + x - A[:n, :n] @ x - B[:n] @ u}
        terms |= {"q": Q[n, :n], "r": N[n], "constant": Q[n, n] - 2 * (Q[n, :n] @ x + N[n] @ u)}
    if lq.noise is not None:
        within = costing.noise_cost(np.pad(noise, (0, whole - n)), lq.discount_rate, nothing[None], step)[0]
        terms |= {"noise": covariance[:n, :n], "constant": terms.get("constant", 0) + within}
    return terms
