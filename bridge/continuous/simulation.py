"""Running a controller on a plant or an LQ problem."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bridge.continuous.agents import Lottery, as_agent, as_controller, own_step
from bridge.continuous.grid.controller import GridController
from bridge.continuous.model import Model
from bridge.continuous.problem import ControlProblem
from bridge.continuous.worlds import LinearWorld, PlantWorld
from bridge.core.arrays import Floats, as_floats
from bridge.core.errors import ModelError
from bridge.core.rollout import USUAL_STEPS, Trajectory, roll_out
from bridge.linear.controllers import LinearController
from bridge.linear.estimation import LQGController
from bridge.linear.lq import LQ
from bridge.linear.reading import read_duration, read_vector

FINE = 0.05  # the default step, in the fastest time constant
STEPS_TO_GOAL, MOST_DEFAULT_STEPS = 5000, 100_000


def simulate_plant(
    problem: ControlProblem | LQ,
    controller: Any,
    start: Any,
    steps: int | None,
    random: np.random.Generator,
    step: float | None = None,
    memory: Any = None,
) -> Trajectory:
    if start is None:
        raise ModelError("start is required: give the state to start from.")
    x = read_vector(start, "start", problem.n_states or as_floats(start, "start").size)
    model = None if isinstance(problem, LQ) else Model(problem, x)
    lq, m = (problem, problem.n_inputs) if isinstance(problem, LQ) else (problem.lq, model and model.m)
    controller = as_controller(controller, lq, len(x), m or 0)
    if isinstance(controller, Lottery):
        controller = controller.controllers[random.spawn(1)[0].choice(len(controller.chances), p=controller.chances)]
    if model is not None and isinstance(controller, GridController) and controller.model.n == model.n:
        model.wrap = controller.grid.wrapped
    period = _period(problem, model, controller, x, steps, step)
    world = LinearWorld(lq, period, random) if model is None and lq else PlantWorld(model, period, random)  # type: ignore[arg-type]
    if steps is None:
        usual = STEPS_TO_GOAL if not problem.dt and getattr(problem, "goal", None) else USUAL_STEPS
        steps = usual if problem.horizon is None else round(problem.horizon / (1 if problem.dt else period))
    agent = as_agent(controller, problem, None if problem.dt else period, memory, random.spawn(1)[0])
    with np.errstate(over="ignore"):
        run = roll_out(world, agent, x, steps, period)
    violation = 0.0 if model is None else model.states.excess(run.states[1:])
    if model is not None and model.plant.obstacles is not None:
        run = replace(
            run,
            collided=bool(
                model.in_obstacle(model.wrap(run.states[1:][np.isfinite(run.states[1:]).all(axis=1)].T)).any()
            ),
        )
    return replace(run, inputs=run.inputs.reshape(len(run.costs), m or 0), violation=violation)


def _period(
    problem: ControlProblem | LQ, model: Model | None, controller: Any, x: Floats, steps: int | None, step: float | None
) -> float:
    """The problem's own period, or the user's, or the controller's, or one that resolves the closed loop."""
    own, given = own_step(controller), None if step is None else read_duration(step, "step")
    if problem.dt:
        for other, name in ((given, "step"), (own, "The controller's period")):
            if other is not None and problem.dt is not True and not math.isclose(other, problem.dt):
                raise ModelError(f"{name} is {other:g}, but the plant has dt={problem.dt:g}. They must agree.")
        return float(problem.dt)
    if given is not None and own is not None and isinstance(getattr(controller, "dt", None), float) and given != own:
        raise ModelError(f"step is {given:g}, but the controller has dt={own:g}. Leave step out.")
    if (chosen := given or own) is not None:
        return chosen
    if problem.horizon is None or not steps:
        fine = FINE / (abs(_poles(problem, model, controller, x)).max() or 1.0)
        if problem.horizon is None:
            return fine
        steps = max(USUAL_STEPS, min(math.ceil(problem.horizon / fine), MOST_DEFAULT_STEPS))
    periods = getattr(problem, "periods", None) or 1
    return float(problem.horizon / periods / math.ceil(steps / periods))


def _poles(problem: ControlProblem | LQ, model: Model | None, controller: Any, x: Floats) -> Any:
    if isinstance(controller, LQGController):
        return np.concatenate([controller.solution.poles, controller.filter.poles])
    if isinstance(controller, LinearController):
        lq, gains = controller.lq, controller.K.reshape(-1, *controller.K.shape[-2:])
        periods = [index * (lq.periods or 1) // len(gains) for index in range(len(gains))]
        return np.linalg.eigvals([lq.term("A", t) - lq.term("B", t) @ K for t, K in zip(periods, gains, strict=True)])
    if hasattr(controller, "reset") or hasattr(controller, "dt"):
        raise ModelError("step is required when dt=0 and the controller has memory: give the time between its calls.")
    agent = as_agent(controller, problem, 1.0, None, np.random.default_rng(0))

    def rate(state: Floats) -> Floats:
        u = read_vector(agent(state, 0), "The controller's input", model.m if model else problem.n_inputs or 0)
        if isinstance(problem, LQ):
            return problem.term("A") @ state + problem.term("B") @ u
        assert model is not None
        return model.motion.at(state, u.clip(*model.inputs))

    # Secants towards the origin, rather than tangents, see a saturated or switching controller's overall gain.
    reach = np.where(x != 0, x, abs(x).max() or 1.0)
    return np.linalg.eigvals(
        [(rate(x) - rate(x - move)) / size for move, size in zip(np.diag(reach), reach, strict=True)]
    )
