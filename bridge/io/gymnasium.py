"""Gymnasium's tabular environments as MDPs, and any problem as an environment."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bridge.belief.pomdp import POMDP
from bridge.constrained.problem import ConstrainedMDP
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import as_count
from bridge.core.errors import ModelError
from bridge.core.rollout import USUAL_STEPS
from bridge.finite.mdp import MDP
from bridge.learning.sources import usual_length
from bridge.linear.lq import LQ


def from_gymnasium(env: Any, discount: float | None = None, **options: Any) -> MDP:
    """Read the model that an environment such as FrozenLake, Taxi or CliffWalking keeps in ``unwrapped.P``.

    States and actions keep their numbers. One more state, the last, follows every transition that terminates,
    and is worth 0. Wrappers, the time limit among them, are not part of the model.

    The default discount is 0.99, or none with a horizon or an average. Other options are those of `bridge.MDP`.
    """
    core = getattr(env, "unwrapped", None)
    if core is None:
        raise ModelError(f"env must be an environment, such as gymnasium.make('FrozenLake-v1'), but is {env!r}.")
    if not (hasattr(core, "P") and hasattr(core.observation_space, "n") and hasattr(core.action_space, "n")):
        raise ModelError(
            f"{type(core).__name__} has no table of transitions: it needs discrete spaces and unwrapped.P. "
            "Describe it with MDP.from_function instead."
        )
    if getattr(core, "fickle_passenger", False):
        raise ModelError("Taxi's table leaves out the fickle passenger. Make it with fickle_passenger=False.")
    states, actions = _numbers(core.observation_space), _numbers(core.action_space)
    sink = states.stop
    if hasattr(core, "initial_state_distrib"):
        options.setdefault("initial", np.append(core.initial_state_distrib, 0.0))
    if discount is None and options.get("horizon") is None and not options.get("average"):
        discount = 0.99
    mdp = MDP.from_transitions(
        _transitions(core.P, states, actions, sink),
        states=range(states.start, sink + 1),
        actions=actions,
        discount=discount,
        **options,
    )
    mdp._set(has_sink=True)
    return mdp


def to_gymnasium(
    problem: Any, steps: int | None = None, *, step: float | None = None, starts: Any = None, beliefs: bool = False
) -> Any:
    """An `MDP`, `ConstrainedMDP`, `POMDP`, `LQ` or `ControlProblem` as an environment, whose
    rewards are minus any costs.

    Parameters
    ----------
    steps
        The length at which an episode is truncated. By default it is long enough for a discount to have done its work.
    step
        In continuous time, how long each input is held.
    starts
        For a plant, rows to draw the first state from, or a function of a NumPy generator. By default it is uniform
        within the state bounds, and otherwise standard normal.
    beliefs
        For a POMDP, whether the agent is shown the belief, rather than the last observation.
    """
    try:
        from bridge.io.environments import HiddenEnv, PlantEnv, TableEnv
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "to_gymnasium needs Gymnasium. Install bridge with its extra, [gymnasium]."
        ) from error
    is_plant, given = (
        isinstance(problem, LQ | ControlProblem),
        None if steps is None else as_count(steps, "steps", least=1),
    )
    if not is_plant and not isinstance(problem, MDP | ConstrainedMDP | POMDP):
        raise ModelError(
            f"to_gymnasium takes an MDP, ConstrainedMDP, POMDP, LQ or ControlProblem, not a {type(problem).__name__}."
        )
    if (not is_plant and (step is not None or starts is not None)) or (beliefs and not isinstance(problem, POMDP)):
        raise ModelError("step= and starts= are for plants, and beliefs= is for POMDPs.")
    core = getattr(problem, "mdp", problem)
    longest = given or (np.inf if core.horizon is not None else USUAL_STEPS if is_plant else usual_length(core))
    if is_plant:
        return PlantEnv(problem, longest, step, starts)
    return HiddenEnv(problem, longest, not beliefs) if isinstance(problem, POMDP) else TableEnv(problem, longest)


def _numbers(space: Any) -> range:
    return range(int(space.start), int(space.start + space.n))


def _transitions(table: Any, states: range, actions: range, sink: int) -> Iterator[tuple[Any, ...]]:
    # The state that a terminating transition names need not be absorbing, and may be entered without ending.
    for action in actions:
        yield sink, action, sink, 1.0, 0.0
        for state in states:
            try:
                for probability, target, reward, terminated in table[state][action]:
                    if not terminated and target == sink:
                        raise ValueError(f"there is no state {target}")
                    yield state, action, sink if terminated else target, probability, reward
            except (LookupError, TypeError, ValueError) as error:
                raise ModelError(
                    f"P[{state}][{action}] must list (probability, next_state, reward, terminated): {error!r}"
                ) from None
