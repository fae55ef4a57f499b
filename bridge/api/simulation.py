"""`simulate`."""

from typing import Any

import numpy as np

from bridge.belief.pomdp import POMDP
from bridge.belief.simulation import simulate_hidden
from bridge.constrained.plants import ConstrainedPlant
from bridge.constrained.problem import ConstrainedMDP
from bridge.constrained.quadratic import ConstrainedLQ
from bridge.continuous.problem import ControlProblem
from bridge.continuous.simulation import simulate_plant
from bridge.core.arrays import as_count
from bridge.core.errors import ModelError
from bridge.core.rollout import USUAL_STEPS, Trajectory
from bridge.finite.mdp import MDP
from bridge.finite.simulation import simulate_table
from bridge.linear.lq import LQ

BUDGETED = (ConstrainedMDP, "mdp"), (ConstrainedLQ, "lq"), (ConstrainedPlant, "plant")


def simulate(
    problem: Any,
    controller: Any,
    start: Any = None,
    steps: int | None = None,
    seed: int | np.random.Generator | None = 0,
    *,
    step: float | None = None,
    memory: Any = None,
) -> Trajectory:
    """Run a controller once, until a goal, the horizon or the last of ``steps``.

    Parameters
    ----------
    controller
        A solution; ``f(x)`` or ``f(x, t)``; or an object with memory and ``reset()``. For an MDP also any policy, and
        for a plant a gain K, an `MPC`, an LQG controller or a python-control system. For a POMDP, ``f`` takes the
        belief.
    start
        The first state. For an MDP it is a label, and by default is drawn from ``initial``.
    steps
        By default the horizon or, if there is none, 200; or with a goal in continuous time, 5,000.
    seed
        The same seed gives any controller the same noise.
    step
        In continuous time, how long each input is held. By default it is the controller's own period, or the horizon
        over any given ``steps``, or a twentieth of the closed loop's fastest time constant.
    memory
        What the controller starts with: a rate-limited MPC's previous input, a filter's estimate a system's state, or
        a POMDP's first belief.
    """
    problem = next((getattr(problem, name) for kind, name in BUDGETED if isinstance(problem, kind)), problem)
    steps = None if steps is None else as_count(steps, "steps")
    random = np.random.default_rng(
        seed if seed is None or isinstance(seed, np.random.Generator) else as_count(seed, "seed")
    )
    if isinstance(problem, LQ | ControlProblem):
        return simulate_plant(problem, controller, start, steps, random, step, memory)
    if isinstance(problem, POMDP) and step is None:
        return simulate_hidden(problem, controller, start, _steps_of(problem.mdp, steps), random, memory)
    if not isinstance(problem, MDP):
        raise ModelError(
            f"simulate takes a bridge.MDP, POMDP, LQ or ControlProblem, but was given a {type(problem).__name__}."
        )
    if step is not None or memory is not None:
        raise ModelError("step= and memory= are for plants. Leave them out for an MDP.")
    return simulate_table(problem, controller, start, _steps_of(problem, steps), random)


def _steps_of(mdp: MDP, steps: int | None) -> int:
    return steps if steps is not None else USUAL_STEPS if mdp.horizon is None else mdp.horizon
