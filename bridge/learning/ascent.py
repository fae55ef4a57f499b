"""Climbing a softmax policy's exact objective: plain, natural and clipped steps."""

from typing import Any

import numpy as np

from bridge.core.arrays import Floats, as_number
from bridge.core.errors import ModelError
from bridge.finite.mdp import MDP
from bridge.learning.gradient import Gradient, policy_gradient, softmax
from bridge.learning.results import Learned, Progress
from bridge.learning.sources import read_share

SETTLED = 1e-7  # of the largest value: the regret that the advantages still leave room for
EPOCHS, MOST_HALVINGS, LOWEST_LOGIT = 10, 40, -300.0


def ascend(
    method: str, mdp: MDP, steps: int, learning_rate: Any = None, temperature: Any = 0.0, clip: Any = 0.2
) -> Learned:
    """A natural step is ``logits += rate * (Q - temperature * logits)``, so at a rate of 1 / temperature it is soft
    policy iteration.
    """
    temperature, clip, allowed = as_number(temperature, "temperature"), read_share(clip, "clip"), mdp.allowed
    rate = None if learning_rate is None else as_number(learning_rate, "learning_rate")
    if temperature < 0 or (rate is not None and not 0 < rate * (temperature or 1e-300) <= 1 + 1e-12):
        raise ModelError(
            "temperature must not be negative, and learning_rate must be above 0 and at most 1 / temperature."
        )
    logits, length = np.zeros(allowed.shape), 1.0
    here = policy_gradient(mdp, logits)
    policies = [here.policy]
    for step in range(steps):
        advantage = mdp.sign * np.where(allowed, here.evaluation.advantage, 0)
        if temperature:
            advantage = _soft_advantage(mdp, here.policy, temperature)
        gain, size = np.where(allowed, advantage, -np.inf).max(), abs(here.evaluation.value).max() + temperature
        if gain <= SETTLED * (1 - mdp.discount) * size + 2 * here.evaluation.error_bound:
            break
        if method == "policy-gradient":
            logits, length = _plain_step(mdp, logits, here, rate, length)
        elif method == "ppo":
            logits = _clipped_step(logits, here.policy, advantage, allowed, clip)
        else:  # growing steps converge linearly
            logits = logits + (rate or (1 / temperature if temperature else 1.5 ** min(step, 10) / gain)) * advantage
        logits = np.maximum(logits - np.where(allowed, logits, -np.inf).max(axis=1, keepdims=True), LOWEST_LOGIT)
        policies.append((here := policy_gradient(mdp, logits)).policy)
    marks = np.unique(np.geomspace(1, len(policies), 60).round().astype(int)) - 1
    history = Progress(marks, [policies[mark] for mark in marks])
    return Learned(here.policy, here.evaluation.q, here.evaluation.value, method, history)


def _soft_advantage(mdp: MDP, policy: Floats, temperature: float) -> Floats:
    """The entropy's bonus is one more payoff."""
    bonus = -temperature * np.log(np.maximum(policy, 1e-300))
    paid = mdp.with_payoffs(mdp.table.reward + bonus[mdp.pairs] * (policy[mdp.pairs] < 1))
    return mdp.sign * np.where(mdp.allowed, policy_gradient(paid, -bonus / temperature).evaluation.advantage, 0)


def _plain_step(mdp: MDP, logits: Floats, here: Gradient, rate: float | None, length: float) -> tuple[Floats, float]:
    """By default the length is searched for, up to a unit change in any logit: longer steps end on plateaus."""
    slope = mdp.sign * here.gradient
    if rate is not None:
        return logits + rate * slope, length
    length = min(2 * length, 1 / (abs(slope).max() or 1))
    for _ in range(MOST_HALVINGS):
        gain = mdp.sign * (policy_gradient(mdp, logits + length * slope).objective - here.objective)
        if gain >= 0.3 * length * (slope**2).sum() - 2 * here.evaluation.error_bound:
            break
        length /= 2
    return logits + length * slope, length


def _clipped_step(logits: Floats, old: Floats, advantage: Floats, allowed: Any, clip: float) -> Floats:
    """A few small natural steps on the surrogate, in which an action whose ratio has passed the clip pulls no more."""
    for _ in range(EPOCHS):
        ratio = softmax(np.where(allowed, logits, -np.inf)) / old.clip(1e-300)
        pulls = np.where(advantage > 0, ratio < 1 + clip, ratio > 1 - clip)
        scale = np.where(pulls, abs(advantage), 0).max(axis=1, keepdims=True).clip(1e-6 * abs(advantage).max())
        logits = logits + 3 * clip / EPOCHS * pulls * advantage / scale
    return logits
