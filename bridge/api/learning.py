"""`learn`, and the grading of what it learns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bridge.api.calls import evaluate, solve
from bridge.constrained.problem import ConstrainedMDP
from bridge.constrained.solvers import judged
from bridge.core.arrays import as_count
from bridge.core.errors import ModelError, NoSolutionError
from bridge.finite.mdp import MDP
from bridge.finite.policies import mended
from bridge.learning import gains, tabular
from bridge.learning.ascent import ascend
from bridge.learning.budgets import primal_dual
from bridge.learning.gradient import start_of
from bridge.learning.results import Learned
from bridge.learning.sources import EnvironmentSource, Source, TableSource, usual_length
from bridge.linear.lq import LQ

_CONTROL, _PREDICTION = ("epsilon", "learning_rate", "episode_steps"), ("policy", "learning_rate", "episode_steps")
_SAMPLED = dict.fromkeys(tabular.RULES, _CONTROL) | {"monte-carlo": _PREDICTION, "td": (*_PREDICTION, "trace_decay")}
_EXACT = {
    "policy-gradient": ("learning_rate",),
    "natural-policy-gradient": ("learning_rate", "temperature"),
    "ppo": ("clip",),
}
# Each kind of problem's methods, with their options. The first is the default.
METHODS: dict[str, dict[str, Any]] = {
    "an MDP": _SAMPLED | _EXACT,
    "an environment": {name: (*options, "discount", "model") for name, options in _SAMPLED.items()},
    "a ConstrainedMDP": {"primal-dual": ()},
    "an LQ": {"lspi": (), "policy-gradient": ("policy",)},
}
USUAL_STEPS = {"lspi": 20_000, **dict.fromkeys(_EXACT, 2000)}


def learn(problem: Any, method: str = "auto", steps: int | None = None, seed: int = 0, **options: Any) -> Learned:
    """Learn on an `MDP`, a Gymnasium environment with discrete spaces, a `ConstrainedMDP` or an `LQ`.

    Parameters
    ----------
    method
        One that docs/learning.md lists. The default is "q-learning", "primal-dual" or "lspi".
    steps
        Samples, by default a million; or for a policy gradient, the most updates.
    epsilon, learning_rate
        Fixed ones. By default exploration falls from 1 to 0.1, and each pair's step size falls with its count.
    episode_steps
        The length at which an episode is truncated.
    policy, trace_decay
        The policy to evaluate, or the gain to start from; and TD's lambda, by default 0.5.
    temperature, clip
        The weight of the entropy in natural steps, and the limit on a clipped step's ratios.
    discount, model
        For an environment: by default 0.99 or the model's; and an MDP to grade by.
    """
    kinds = (MDP, "an MDP"), (ConstrainedMDP, "a ConstrainedMDP"), (LQ, "an LQ")
    kind = next((name for each, name in kinds if isinstance(problem, each)), "an environment")
    if kind == "an environment" and not hasattr(problem, "observation_space"):
        raise ModelError(f"learn takes {', '.join(METHODS)}, but was given a {type(problem).__name__}.")
    method, methods = next(iter(METHODS[kind])) if method == "auto" else method, METHODS[kind]
    if not isinstance(method, str) or method not in methods:
        raise ModelError(f"There is no method {method!r} to learn on {kind}. Use one of {list(methods)}.")
    options = {name: given for name, given in options.items() if given is not None}
    if unknown := options.keys() - set(methods[method]):
        raise ModelError(
            f"Method {method!r} on {kind} has no option {min(unknown)}=. Its options are {list(methods[method])}."
        )
    steps = USUAL_STEPS.get(method, 10**6) if steps is None else as_count(steps, "steps", least=1)
    model = options.pop("model", None) if kind == "an environment" else problem
    _require_steady(model)
    learned = _run(
        problem, model, method, steps, np.random.default_rng(seed if seed is None else as_count(seed, "seed")), options
    )
    grade = (
        None
        if model is None
        else Grader(model, learned.policy if method in ("monte-carlo", "td") else None, model is not problem)
    )
    labels: dict[str, Any]
    table, count = getattr(model, "mdp", model), len(learned.value)
    labels = (
        {}
        if isinstance(model, LQ)
        else {
            "states": table.states[:count] if table else range(count),
            "actions": table.actions if table else range(learned.q.shape[1]),
        }
    )
    return replace(learned, history=replace(learned.history, grade=grade), **labels)


@dataclass(frozen=True)
class Grader:
    """The regret from the model's start or, for the value of a given ``policy``, the largest error
    in any state visited.
    """

    model: Any
    policy: Any
    in_rewards: bool  # whatever the model's own sense, as an environment pays

    @cached_property
    def exact(self) -> Any:
        return solve(self.model) if self.policy is None else evaluate(self.model, self.policy)

    def __call__(self, snapshot: Any) -> float:
        model = self.model
        if self.policy is not None:
            return float(
                np.nanmax(abs(snapshot * (model.sign if self.in_rewards else 1) - self.exact.value[: len(snapshot)]))
            )
        if isinstance(model, ConstrainedMDP):
            return model.mdp.sign * (self.exact.objective - judged(model, snapshot)[0].objective)
        if isinstance(model, MDP) and model.discount == 1:
            snapshot = mended(model, snapshot, start_of(model), self.exact.policy)[0]
        try:
            own = evaluate(model, snapshot)
        except NoSolutionError:
            return np.inf
        if isinstance(model, LQ):
            return max(0.0, float(np.trace(own.value - self.exact.P)))
        counted = (start := start_of(model)) * np.isfinite(self.exact.value) > 0
        return float(start[counted] @ abs(self.exact.value[counted] - own.value[counted]))


def _run(
    problem: Any, model: Any, method: str, steps: int, random: np.random.Generator, options: dict[str, Any]
) -> Learned:
    if isinstance(problem, LQ):
        return (
            gains.least_squares_policy_iteration(problem, steps, random)
            if method == "lspi"
            else gains.gain_gradient(problem, steps, **options)
        )
    if isinstance(problem, ConstrainedMDP):
        return primal_dual(problem, steps, random)
    if method in _EXACT:
        return ascend(method, problem, steps, **options)
    longest = as_count(options.pop("episode_steps"), "episode_steps", least=1) if "episode_steps" in options else None
    source: Source
    if isinstance(problem, MDP):
        source = TableSource(problem, random, longest or usual_length(problem))
    else:
        discount = options.pop("discount", getattr(model or getattr(problem, "unwrapped", None), "discount", 0.99))
        source = EnvironmentSource(problem, discount, random, longest)
    return (tabular.control if method in tabular.RULES else tabular.prediction)(method, source, steps, **options)


def _require_steady(model: Any) -> None:
    if isinstance(model, LQ) and (not model.dt or model.horizon is not None or model.is_affine):
        raise ModelError(
            "learn takes an LQ in discrete time, with no horizon or references. If dt=0, use bridge.sample."
        )
    if (
        model is not None
        and not isinstance(model, LQ)
        and getattr(model, "criterion", None) not in ("discounted", "total-reward")
    ):
        raise ModelError(f"learn needs a model with a discount or a goal, and no horizon, but was given {model!r}.")
