"""The exact policy gradient of a discounted MDP."""

from typing import Any, NamedTuple

import numpy as np

from bridge.core.arrays import Floats, as_floats
from bridge.core.errors import ModelError
from bridge.core.monitor import Monitor, Settings
from bridge.finite.discounted import by_policy_iteration
from bridge.finite.mdp import MDP
from bridge.finite.occupancy import occupancy
from bridge.finite.queries import require_mdp
from bridge.finite.results import Evaluation
from bridge.finite.solvers import evaluate_discounted


class Gradient(NamedTuple):
    """A softmax ``policy``, its ``objective`` from the start, and that objective's ``gradient`` in the logits."""

    policy: Floats
    objective: float
    gradient: Floats
    evaluation: Evaluation
    occupancy: Floats


def policy_gradient(mdp: MDP, logits: Any) -> Gradient:
    """By the policy gradient theorem: each pair's occupancy times its advantage. It is in the model's own sign."""
    require_mdp(mdp)
    if mdp.criterion != "discounted":
        raise ModelError(f"The policy gradient needs a discount below 1 and no horizon, but the model is {mdp!r}.")
    logits, allowed = as_floats(logits, "logits"), mdp.allowed
    if logits.shape != allowed.shape or not np.isfinite(logits[allowed]).all():
        raise ModelError(f"logits must be finite, with shape (S, A) = {allowed.shape}, but has shape {logits.shape}.")
    policy, start = softmax(np.where(allowed, logits, -np.inf)), start_of(mdp)
    evaluation = evaluate_discounted(by_policy_iteration, mdp, policy, Monitor("adaptive", Settings()))
    visits = occupancy(mdp, policy, initial=start)
    return Gradient(
        policy, float(start @ evaluation.value), visits * np.where(allowed, evaluation.advantage, 0), evaluation, visits
    )


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def start_of(mdp: MDP) -> Floats:
    """The model's own, or else uniform."""
    return np.full(mdp.n_states, 1 / mdp.n_states) if mdp.initial is None else mdp.initial
