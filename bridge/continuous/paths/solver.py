"""Finding a locally optimal path: from the user's options to the result."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.continuous.bounds import Box
from bridge.continuous.grid.results import GridSolution
from bridge.continuous.model import Model
from bridge.continuous.paths.ilqr import Iterate, optimise
from bridge.continuous.paths.shooting import Law, Path, Shooting
from bridge.continuous.paths.terminal import read_terminal, wrapped_like
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import Floats, as_count, as_floats, as_number, at_time
from bridge.core.errors import BridgeError, ConvergenceError, ModelError, NoSolutionError
from bridge.core.history import History
from bridge.core.monitor import Monitor
from bridge.core.rollout import unwrapped, with_time
from bridge.core.text import counted
from bridge.linear.lq import LQ
from bridge.linear.reading import read_duration, read_vector, whole_steps
from bridge.linear.solvers import solve_by_default

USUAL_STEPS, MOST_STEPS, MOST_ITERATIONS = 100, 1_000_000, 2000
ESCAPE = 1e8  # times the start's size
STIR = 1e-2  # of an input's range


@dataclass(frozen=True, eq=False, repr=False)
class PathController:
    """The path's input, corrected by its gain and clipped."""

    plant: ControlProblem
    step: float
    states: Floats
    inputs: Floats
    gains: Floats
    bounds: Box

    @property
    def sizes(self) -> tuple[int, int]:
        return self.states.shape[1], self.inputs.shape[1]

    def __call__(self, x: ArrayLike, t: float = 0) -> Floats:
        index = t if self.plant.dt else np.floor(as_number(t, "t") / self.step + 1e-6)
        error = read_vector(x, "x", self.states.shape[1]) - at_time(self.states[:-1], index)
        return (at_time(self.inputs, index) - at_time(self.gains, index) @ error).clip(*self.bounds)


@dataclass(frozen=True, eq=False, repr=False)
class PathSolution:
    """A local optimum: another path may cost less. ``error_estimate`` is what more iterations would gain.

    ``costates`` are the gradients of the cost-to-go at the ``states``, and ``gains`` the feedback about the path.
    """

    controller: PathController
    cost: float
    costates: Floats
    converged: bool
    error_estimate: float
    method: str
    history: History
    is_local = True

    @property
    def states(self) -> Floats:
        return self.controller.states

    @property
    def inputs(self) -> Floats:
        return self.controller.inputs

    @property
    def gains(self) -> Floats:
        return self.controller.gains

    @property
    def times(self) -> Floats:
        return self.controller.step * np.arange(len(self.states), dtype=float)

    @property
    def iterations(self) -> int:
        return self.history.last.iteration

    def __repr__(self) -> str:
        return (
            f"{'A local optimum' if self.converged else 'An unconverged path'} of {self.controller.plant!r}, over "
            f"{counted(len(self.inputs), 'step')}\nmethod {self.method!r}, {self.history.summary}\n"
            f"cost {self.cost:.9g}, about {self.error_estimate:.2g} above that optimum (estimated)"
        )


def solve_path(
    second_order: bool,
    plant: ControlProblem,
    monitor: Monitor,
    start: ArrayLike | None = None,
    horizon: int | None = None,
    step: float | None = None,
    terminal: Any = None,
    guess: Any = None,
) -> PathSolution:
    if start is None:
        raise ModelError("A path needs start=, the state that it begins at.")
    x = read_vector(start, "start", plant.n_states or as_floats(start, "start").size)
    model, (span, steps) = Model(wrapped_like(terminal, plant), x), _read_steps(plant, horizon, step)

    def present(iterate: Iterate) -> PathSolution:
        states, inputs, cost = iterate.image
        controller = PathController(plant, span, states, inputs, iterate.gains, model.inputs)
        return PathSolution(
            controller, float(cost), iterate.costates, iterate.converged, iterate.error, monitor.method, monitor.history
        )

    monitor.present, monitor.keeps_last = present, True
    monitor.limit_by_default(MOST_ITERATIONS, "Raise max_iter, or give a better guess=.")
    with np.errstate(all="ignore"):
        if plant.horizon is not None and terminal is None and plant.terminal is None:
            terminal = np.zeros((model.n, model.n))
        ending, point = read_terminal(terminal, model, span)
        guess = terminal if guess is None and isinstance(terminal, GridSolution) else guess
        shooting, path = first_path(Shooting(model, span, steps, ending), x, guess, point[model.n :])
        solution = present(optimise(shooting, path, second_order, monitor))
    if not solution.converged:
        if (excess := model.states.excess(solution.states[1:])) > 1e-6 * abs(solution.states).max():
            raise NoSolutionError(
                f"No path was found within the state bounds: the best passes one by {excess:.3g}. The search is "
                f"local, so a better guess= may find one."
            )
        raise ConvergenceError(
            f"Method {monitor.method!r} found no further descent, though it expected to gain "
            f"{solution.error_estimate:.3g}. The dynamics or the cost may have a kink there. The path is this "
            f"exception's `best`.",
            solution,
        )
    return solution


def first_path(shooting: Shooting, x: Floats, guess: Any, rest: Floats) -> tuple[Shooting, Path]:
    """Follow some inputs or a controller. By default the ``rest`` input is stirred, so as not to start on a saddle."""
    model, guess = shooting.model, unwrapped(guess, "controller")
    period, is_default = 1 if model.plant.dt else shooting.span, guess is None
    if callable(guess):
        function = with_time(guess)

        def law(t: int, states: Floats) -> Floats:
            return read_vector(function(states[:, 0].copy(), t * period), "The guess's input", model.m)[:, None]
    else:
        if guess is None:
            reach = np.minimum(model.inputs.upper - model.inputs.lower, 1 + abs(rest))
            guess = rest + STIR * reach * np.cos(
                np.outer(np.arange(shooting.steps), 1 + np.arange(model.m)) * 3 / shooting.steps
            )
        inputs = read_vector(guess, "guess", model.m, varying=True)
        if inputs.ndim == 2 and len(inputs) != shooting.steps:
            raise ModelError(f"guess has {len(inputs)} inputs, but the path has {shooting.steps} steps.")
        inputs = np.broadcast_to(inputs, (shooting.steps, model.m))

        def law(t: int, states: Floats) -> Floats:
            return inputs[t, :, None]

    held = np.tile(x, (shooting.steps + 1, 1)), np.tile(rest, (shooting.steps, 1))
    shooting = shooting.with_substeps(shooting.substeps_for(*held))
    path = shooting.follow(x, law)[0]
    if is_default and not abs(path.states).max() + abs(path.cost) < ESCAPE * (1 + abs(x).max()):
        with suppress(BridgeError, np.linalg.LinAlgError):
            path = min(path, shooting.follow(x, _holding(shooting, x, rest))[0], key=lambda each: each.cost)
    if not path.cost < np.inf:
        raise shooting.explain(path.states, np.nan_to_num(path.inputs))
    return shooting, path


def _holding(shooting: Shooting, x: Floats, rest: Floats) -> Law:
    """Feedback that keeps an unstable plant near its start."""
    states, inputs, n = np.array([x, x]), rest[None], len(x)
    sizes = shooting.sizes(states, inputs)
    value, slope, _ = shooting.expand(states, inputs, sizes)[0]
    A, B = slope[0, :n, :n], slope[0, :n, n:]
    effort = (B.T / sizes[:n] ** 2) @ B
    K = solve_by_default(LQ(A, B, np.diag(sizes[:n] ** -2), effort + 1e-9 * np.diag(sizes[n:] ** -2), dt=1)).K
    held = rest + np.linalg.lstsq(B, x - value[0, :n])[0]
    return lambda _, states: held[:, None] - K @ (states - x[:, None])


def _read_steps(plant: ControlProblem, horizon: int | None, step: float | None) -> tuple[float, int]:
    """The length of a step, and how many there are."""
    span = float(plant.dt) if plant.dt else None if step is None else read_duration(step, "step")
    if plant.dt and step is not None and step != plant.dt:
        raise ModelError(f"step= is for continuous time, but this plant has dt={plant.dt}. Leave step out.")
    steps = None if horizon is None else as_count(horizon, "horizon", least=1)
    if plant.horizon is not None:
        span = span or plant.horizon / (steps or USUAL_STEPS)
        own = plant.horizon if plant.dt else whole_steps(plant.horizon, span, "The horizon")
        if steps not in (None, own):
            raise ModelError(f"horizon is {steps} steps, but the plant's own is {own}. Leave horizon out.")
        steps = own
    if span is None or not steps:
        raise ModelError("A path needs horizon=, its number of steps, and when dt=0 also step=, their length.")
    if steps > MOST_STEPS:
        raise ModelError(f"A path may have {MOST_STEPS:,} steps, but this one has {steps:,}. Use a longer step.")
    return span, steps
