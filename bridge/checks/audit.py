"""`audit`."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from bridge.api.calls import solve
from bridge.belief.pomdp import POMDP
from bridge.checks.audit_exact import Auditor, budget_auditor, gain_audit, table_auditor
from bridge.checks.audit_results import Audit, League
from bridge.checks.audit_runs import Pairing, shared_step
from bridge.checks.beliefs import belief_auditor
from bridge.checks.plants import trusted_states
from bridge.constrained.plants import ConstrainedPlant
from bridge.constrained.problem import ConstrainedMDP
from bridge.constrained.quadratic import ConstrainedLQ
from bridge.continuous.agents import Lottery, as_controller, own_step
from bridge.continuous.grid.results import GridSolution
from bridge.continuous.model import Model, count_states
from bridge.continuous.problem import ControlProblem, as_plant
from bridge.core.arrays import as_count, as_floats
from bridge.core.errors import ModelError
from bridge.core.rollout import unwrapped
from bridge.finite.mdp import MDP
from bridge.linear.controllers import LinearController
from bridge.linear.lq import LQ
from bridge.linear.reading import read_duration, read_vector

USUAL_STARTS, USUAL_RUNS = 100, 1000


def audit(
    problem: Any,
    controller: Any,
    *,
    grid: Any = None,
    starts: Any = None,
    steps: int | None = None,
    step: float | None = None,
    runs: int | None = None,
    seed: int = 0,
) -> Any:
    """Say how far a controller is from optimal. A dict of named controllers gives a `League` of audits.

    It is exact for an MDP, and for a linear law on an LQ. Otherwise it compares runs with those of the best reference
    at hand, on the same noise.

    Parameters
    ----------
    controller
        Anything that `simulate` takes.
    grid
        For a plant, a `Grid` to solve on, or a solution on one.
    starts
        For a plant, one start in each row; by default some from the middle of the grid. For an MDP, labels or a dict of
        chances; by default ``initial``, or else all states alike.
    steps
        The length of each run. By default 200, and up to 3,200 while the cost is still growing.
    step
        In continuous time, how long each input is held, by the reference too. By default it is the controller's own
        period or, if it has none and no memory, so short that it no longer matters.
    runs
        With noise, the least number of runs in all.
    """
    if isinstance(problem, ConstrainedLQ | ConstrainedPlant):
        raise ModelError("With budgets, audit takes an MDP only. Audit on the problem's own lq or plant instead.")
    named = controller if _is_league(problem, controller) else {"": controller}
    if isinstance(problem, MDP | ConstrainedMDP):
        if any(
            option is not None
            for option in (grid, steps, step, runs, starts if isinstance(problem, ConstrainedMDP) else None)
        ):
            raise ModelError(
                "An MDP's audit is exact, so it takes no grid, steps, step or runs; with budgets, no starts either."
            )
        auditor = table_auditor(problem, starts) if isinstance(problem, MDP) else budget_auditor(problem)
    elif isinstance(problem, POMDP):
        if any(option is not None for option in (grid, starts, steps, step)):
            raise ModelError("A POMDP's audit takes only runs= and seed=.")
        auditor = belief_auditor(
            problem, as_count(USUAL_RUNS if runs is None else runs, "runs", least=2), as_count(seed, "seed")
        )
    else:
        steps = None if steps is None else as_count(steps, "steps", least=1)
        count = as_count(USUAL_RUNS if runs is None else runs, "runs", least=2)
        auditor = _plant_auditor(
            problem, list(named.values()), grid, starts, steps, step, count, as_count(seed, "seed")
        )
    audits = {name: auditor(each) for name, each in named.items()}
    if named is not controller:
        return audits[""]
    return League(dict(sorted(audits.items(), key=lambda item: (item[1].violated > 0, item[1].regret))))


def _is_league(problem: Any, controller: Any) -> bool:
    """On an MDP, a dict may also be one policy, by label."""
    if not isinstance(controller, Mapping) or not controller:
        return False
    mdp = problem.mdp if isinstance(problem, ConstrainedMDP) else problem
    has_policies = any(
        callable(each) or hasattr(each, "policy") or isinstance(each, np.ndarray | list) for each in controller.values()
    )
    return not isinstance(mdp, MDP) or has_policies or not set(controller) <= set(mdp.states)


def _plant_auditor(
    problem: Any,
    controllers: list[Any],
    grid: Any,
    starts: Any,
    steps: int | None,
    step: float | None,
    runs: int,
    seed: int,
) -> Auditor:
    if not isinstance(problem, LQ | ControlProblem):
        raise ModelError(
            f"audit takes an MDP, a ConstrainedMDP, a POMDP, an LQ or a ControlProblem, but was given a "
            f"{type(problem).__name__}."
        )
    if starts is not None:
        n = problem.n_states or (
            as_floats(starts, "starts").shape[-1] if np.ndim(starts) == 2 else count_states(as_plant(problem, "audit"))
        )
        if not len(starts := np.atleast_2d(read_vector(starts, "starts", n, varying=True))):
            raise ModelError("starts is empty. Give one start in each row.")
    optimum = cache(lambda: solve(problem))

    @cache
    def pairing() -> Pairing:
        plant, rows = as_plant(problem, "audit"), starts
        solution = grid if grid is None or isinstance(grid, GridSolution) else solve(plant, grid=grid)
        if rows is None and solution is not None:
            rows = trusted_states(solution, USUAL_STARTS)
        elif rows is None and isinstance(problem, LQ):
            rows = problem.term("reference") + np.random.default_rng(seed).normal(size=(USUAL_STARTS, problem.n_states))
        if rows is None or not len(rows):
            raise ModelError(
                "A plant's audit needs starts=, with one start in each row, or a grid with room to pick them in."
            )
        given = [unwrapped(each, "controller") for each in controllers]
        period = float(plant.dt) or (
            shared_step(plant, given, solution) if step is None else read_duration(step, "step")
        )
        repeats = 1 if plant.noise is None else max(2, -(-runs // len(rows)))
        return Pairing(plant, rows, period, steps, repeats, seed, solution)

    def audit_one(controller: Any) -> Audit:
        given = unwrapped(controller, "controller")
        is_linear = type(given) is LinearController or isinstance(given, np.ndarray | list | tuple | float | int)
        if isinstance(problem, LQ) and is_linear and step is None and getattr(given, "lq", problem).dt == problem.dt:
            return gain_audit(optimum(), given, starts)
        model: Model = pairing().model
        law = as_controller(given, model.plant.lq, model.n, model.m)
        is_sampled = (
            problem.dt or step is not None or hasattr(law, "reset") or isinstance(law, Lottery) or own_step(law)
        )
        return pairing().audit(law) if is_sampled else pairing().audit_unheld(law)

    return audit_one
