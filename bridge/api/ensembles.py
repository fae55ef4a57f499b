"""One policy in many models, as in domain randomisation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.api.calls import evaluate
from bridge.core.arrays import ROUNDOFF, Floats, largest_finite
from bridge.core.text import counted
from bridge.finite.mdp import MDP, alike
from bridge.finite.results import Evaluation


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble:
    """A policy's `Evaluation` in each model. Every array here is within ``error_bound``."""

    evaluations: tuple[Evaluation, ...]

    @property
    def values(self) -> Floats:
        """One row for each model: its values or, under ``average=True``, its gains."""
        return np.array([getattr(result, "gain", result.value) for result in self.evaluations])

    @property
    def mean(self) -> Floats:
        return self.values.mean(axis=0)

    @property
    def worst(self) -> Floats:
        """Each state's value in the model that is worst for it, kept for the whole episode."""
        return (np.min if self.evaluations[0].mdp.sense == "reward" else np.max)(self.values, axis=0)

    @property
    def error_bound(self) -> float:
        averaging = (len(self.evaluations) + 2) * ROUNDOFF * largest_finite(self.values)
        return max(result.error_bound for result in self.evaluations) + averaging

    def __repr__(self) -> str:
        shown = (f"{name}: {np.array2string(getattr(self, name), threshold=20)}" for name in ("mean", "worst"))
        title = f"One policy in {counted(len(self.evaluations), 'model')}, within {self.error_bound:.2g} (proved)"
        return "\n".join([title, *shown])


def evaluate_across(models: Iterable[MDP], policy: Any, **options: Any) -> Ensemble:
    """Evaluate a policy in each of some models with the same states and actions. The options are `evaluate`'s."""
    models = alike(models, "models", ("criterion", "horizon"))
    return Ensemble(tuple(evaluate(model, policy, **options) for model in models))
