"""What an .npz file holds of each kind of problem and solution. These names are the format: see docs/files.md.

A problem is stored as its constructor's arguments, so that loading validates it again. A result is its fields.
"""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np

from bridge.belief.pomdp import POMDP
from bridge.belief.results import BeliefController, BeliefSolution, Vectors
from bridge.belief.simulation import FilteredTrajectory
from bridge.constrained.budgets import Budget
from bridge.constrained.frontier import Frontier
from bridge.constrained.plants import ConstrainedPlant
from bridge.constrained.problem import ConstrainedMDP
from bridge.constrained.quadratic import BudgetedGain, ConstrainedLQ
from bridge.constrained.results import ConstrainedPolicy, ConstrainedSolution
from bridge.continuous.bounds import Box
from bridge.continuous.grid.grid import Grid
from bridge.continuous.grid.horizon import Slice
from bridge.continuous.grid.rest import Rest
from bridge.continuous.grid.results import GridSolution
from bridge.continuous.model import Model
from bridge.continuous.problem import ControlProblem
from bridge.core.errors import ModelError
from bridge.core.history import History, Record
from bridge.core.rollout import Trajectory
from bridge.finite import results
from bridge.finite.mdp import MDP
from bridge.finite.robust import RobustEvaluation, RobustMDP, RobustSolution
from bridge.finite.soft import SoftSolution
from bridge.learning.estimation import EstimatedMDP
from bridge.learning.results import Learned, Progress
from bridge.linear.affine import Terms
from bridge.linear.controllers import LinearController
from bridge.linear.differential import Period, TimedEvaluation, TimedSolution
from bridge.linear.lq import AXES, LQ
from bridge.linear.results import LQEvaluation, LQSolution
from bridge.linear.signals import Signals

Parts = dict[str, Any]


class Kind(NamedTuple):
    parts_of: Callable[[Any], Parts]
    build: Callable[..., Any]


def _attributes(*names: str) -> Callable[[Any], Parts]:
    return lambda given: {name: getattr(given, name) for name in names}


def _fields(given: Any) -> Parts:
    return (
        {each.name: getattr(given, each.name) for each in fields(given) if each.init}
        if is_dataclass(given)
        else given._asdict()
    )


def _of_mdp(mdp: MDP) -> Parts:
    shared = _attributes("initial", "terminal", "has_sink")(mdp)
    if mdp._stages is not None:
        return shared | {"stages": list(mdp._stages), "discount": mdp.discount}
    shared |= {"average": True} if mdp.criterion == "average-reward" else _attributes("discount", "horizon")(mdp)
    rows = {"pair_keys": mdp.pair_keys, "P": mdp.table.matrix(), mdp.sense: mdp.signed(mdp.table.reward)}
    return shared | rows | {"states": mdp.states, "actions": mdp.actions, "goal": mdp.goal or None}


def _mdp(has_sink: bool, pair_keys: Any = None, **parts: Any) -> MDP:
    if "stages" not in parts and len(parts["states"]) > len(pair_keys):
        raise ValueError("there are more states than pairs")
    mdp = (
        MDP.from_stages(**parts)
        if "stages" in parts
        else MDP.from_pairs(*np.divmod(pair_keys, len(parts["actions"])), **parts)
    )
    mdp._set(has_sink=bool(has_sink))
    return mdp


def _estimated(counts: Any, **parts: Any) -> EstimatedMDP:
    mdp = EstimatedMDP.__new__(EstimatedMDP)
    mdp._set(**vars(_mdp(**parts)), counts=counts)
    return mdp


def _of_lq(lq: LQ) -> Parts:
    return _attributes(*AXES, "dt", "horizon", "terminal", "signals", "discount")(lq) | {
        "discount_rate": lq.discount_rate or None
    }


def _of_plant(plant: ControlProblem) -> Parts:
    if not is_storable(plant):
        raise ModelError(
            "This plant is given by Python functions, which a file cannot hold, since loading never runs code."
        )
    bounds = plant.input_bounds if plant.input_set is None else None
    return {"lq": plant.lq, "input_bounds": bounds, "state_bounds": plant.state_bounds, "input_set": plant.input_set}


def is_storable(plant: ControlProblem) -> bool:
    return plant.lq is not None and plant.goal is None and plant.obstacles is None


def _model(near: Any, plant: ControlProblem | None) -> Model:
    if plant is None:
        raise ModelError("This solution's plant has Python functions, which are not in the file. Pass it as plant=.")
    return Model(plant, near)


def _grid_solution(model: Model, grid: Grid, **parts: Any) -> GridSolution:
    if model.n != len(grid.shape) or parts["node_inputs"].shape != (model.m, grid.size):
        raise ModelError(f"The solution is for another number of states or inputs than {model.plant!r}.")
    model.wrap = grid.wrapped
    return GridSolution(model, grid, **parts)


def _of_budgeted(problem: ConstrainedMDP) -> Parts:
    return {"mdp": problem.mdp, "budgets": dict(problem.budgets)}


def _of_history(history: History) -> Parts:
    return {"records": np.array([tuple(record) for record in history], float).reshape(-1, 4)}


def _progress(steps: Any, snapshots: Any, regret: Any) -> Progress:
    progress = Progress(steps, list(snapshots))
    vars(progress)["regret"] = regret
    return progress


_PLAIN: list[type] = [
    *(
        results.Evaluation,
        results.Solution,
        results.AverageEvaluation,
        results.AverageSolution,
        results.BracketedSolution,
    ),
    *(results.PlannedPolicy, SoftSolution, RobustEvaluation, RobustSolution, ConstrainedPolicy, ConstrainedSolution),
    *(
        LQEvaluation,
        LQSolution,
        TimedEvaluation,
        TimedSolution,
        Terms,
        Signals,
        LinearController,
    ),
    *(
        BudgetedGain,
        Budget,
        BeliefSolution,
        BeliefController,
        Vectors,
        Learned,
        Trajectory,
        FilteredTrajectory,
        Box,
        Slice,
        Rest,
    ),
]
KINDS: dict[type, Kind] = {kind: Kind(_fields, kind) for kind in _PLAIN} | {
    MDP: Kind(_of_mdp, _mdp),
    EstimatedMDP: Kind(lambda given: _of_mdp(given) | {"counts": given.counts}, _estimated),
    LQ: Kind(_of_lq, LQ),
    ControlProblem: Kind(_of_plant, ControlProblem.from_lq),
    ConstrainedMDP: Kind(_of_budgeted, ConstrainedMDP),
    ConstrainedLQ: Kind(lambda given: {"lq": given.lq, "budgets": given.budgets, "start": given.starts}, ConstrainedLQ),
    ConstrainedPlant: Kind(
        lambda given: {"plant": given.plant, "budgets": given.budgets, "start": given.starts}, ConstrainedPlant
    ),
    POMDP: Kind(
        lambda given: {"mdp": given.mdp, "observation": given.sights, "observations": given.observations}, POMDP
    ),
    RobustMDP: Kind(
        lambda given: {
            "models": list(given.models),
            "radius": given.models[0].spread(given._radius, 0.0),
            "keep_support": given.keep_support,
        },
        RobustMDP,
    ),
    Period: Kind(lambda given: _attributes("lq", "index", "K")(given) | {"checked": given.rates.checked}, Period),
    Grid: Kind(_attributes("lower", "upper", "points", "periodic"), Grid),
    GridSolution: Kind(_fields, _grid_solution),
    Model: Kind(lambda given: {"near": given.near, "plant": given.plant if is_storable(given.plant) else None}, _model),
    History: Kind(
        _of_history,
        lambda records: History(
            [Record(int(count), error, time, bool(changed)) for count, error, time, changed in records.tolist()]
        ),
    ),
    Progress: Kind(
        lambda given: {"steps": given.steps, "snapshots": np.array(given.snapshots), "regret": given.regret}, _progress
    ),
    Frontier: Kind(lambda given: _fields(given) | {"policies": np.array(list(given.policies))}, Frontier),
}
