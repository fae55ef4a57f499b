"""From the command's arguments to a problem, a grid and controllers."""

import difflib
import inspect
import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from bridge import models
from bridge.api.calls import solve
from bridge.belief.pomdp import POMDP
from bridge.constrained.problem import ConstrainedMDP
from bridge.continuous.equilibria import linearize
from bridge.continuous.grid.grid import Grid
from bridge.continuous.model import count_states
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import as_floats
from bridge.core.errors import BridgeError, ModelError
from bridge.finite.mdp import MDP
from bridge.finite.options import CRITERION
from bridge.io import sheets
from bridge.io.files import TABLES, load, read_text
from bridge.io.transitions import POLICY, read_policy_table
from bridge.linear.lq import LQ

OPTIONS = "discount", "horizon", "average", "goal", "dt", "payoff", "reward_model", "decimal", "encoding"
GRIDS = {
    "pendulum": ([-np.pi, -8], [np.pi, 8], [128, 129], [0]),
    "cart_pole": ([-2.4, -5, -np.pi, -10], [2.4, 5, np.pi, 10], [15, 15, 16, 15], [2]),
    "mountain_car": ([-1.2, -0.07], [0.6, 0.07], [151, 151], []),
}


def problem_of(given: Namespace) -> Any:
    options = {name: getattr(given, name) for name in OPTIONS if getattr(given, name) is not None}
    if (name := given.source.replace("-", "_")) in models.__all__:
        return _ready_made(name, options, given)
    if not Path(given.source).suffix:
        near = difflib.get_close_matches(name, models.__all__, 1)
        raise ModelError(
            f"There is no ready-made model {given.source!r}. "
            + (f"Did you mean {near[0]}?" if near else "`bridge models` lists them.")
        )
    if given.set:
        raise ModelError("--set is for ready-made models.")
    if Path(given.source).suffix.lower() in TABLES:
        if not options.keys() & CRITERION:
            raise ModelError(
                "A table does not say how the future counts. Give --discount (1 for the plain total), --horizon or "
                "--average."
            )
        options |= {"budgets": dict(given.budget)} if given.budget else {}
        options |= {} if given.initial is None else {"initial": {given.initial: 1}}
        return load(given.source, **options)
    if given.goal:
        options["goal"] = [int(label) if label.isdecimal() else label for label in given.goal]
    return _adjusted(load(given.source, **options), {}, given)


def grid_of(given: Namespace, problem: Any) -> dict[str, Any]:
    """The option ``grid=``, if there is to be one."""
    if given.grid is not None:
        if (axes := np.atleast_2d(as_floats(given.grid, "--grid"))).shape[1:] != (3,):
            raise ModelError("--grid must have [lower,upper,points] for each axis, as in [[-2,2,81],[-2,2,81]].")
        return {"grid": Grid(axes[:, 0], axes[:, 1], axes[:, 2], given.periodic or ())}
    if (usual := GRIDS.get(given.source.replace("-", "_"))) is not None:
        return {"grid": Grid(*usual)}
    if isinstance(problem, ControlProblem) and not getattr(given, "starts", None):
        raise ModelError("A plant needs a grid, as in --grid [[-2,2,81],[-2,2,81]].")
    return {}


def controller_of(text: str, problem: Any) -> Any:
    if text == "lqr" and isinstance(problem, LQ | ControlProblem):
        return solve(
            problem if isinstance(problem, LQ) else problem.lq or linearize(problem, np.zeros(count_states(problem)))
        )
    if Path(text).suffix.lower() in TABLES:
        if not isinstance(mdp := problem.mdp if isinstance(problem, ConstrainedMDP) else problem, MDP):
            raise ModelError("A table of states and actions is a policy for an MDP only.")
        try:
            return read_policy_table(sheets.of_text(read_text(text), POLICY), mdp)
        except (OSError, ModelError) as error:
            raise ModelError(f"{text}: {getattr(error, 'strerror', error)}") from None
    try:
        return json.loads(text)
    except ValueError:
        return load(text, plant=problem) if isinstance(problem, ControlProblem) else load(text)


def _ready_made(name: str, options: dict[str, Any], given: Namespace) -> Any:
    known, settings = inspect.signature(function := getattr(models, name)).parameters, dict(given.set or ())
    if unknown := settings.keys() - known:
        raise ModelError(f"{name} has no parameter {min(unknown)!r}. Its parameters are {', '.join(known)}.")
    settings |= {
        option: options.pop(option) for option in ("discount", "horizon", "dt") if option in options and option in known
    }
    try:
        problem = function(**settings)
    except BridgeError:
        raise
    except (TypeError, ValueError, AttributeError, ArithmeticError, LookupError, MemoryError) as error:
        raise ModelError(f"{name} cannot be built with {settings}: {error}") from None
    return _adjusted(problem, options, given)


def _adjusted(problem: Any, options: dict[str, Any], given: Namespace) -> Any:
    mdp = problem.mdp if isinstance(problem, POMDP | ConstrainedMDP) else problem
    if given.initial is not None and isinstance(mdp, MDP):
        options["initial"] = {
            {str(state).replace(" ", ""): state for state in mdp.states}.get(
                given.initial.replace(" ", ""), given.initial
            ): 1
        }
    allowed = {*CRITERION, "initial"} if isinstance(mdp, MDP) else {"discount", "horizon"}
    stray = options.keys() - allowed | (
        {"budget"} if given.budget and not isinstance(problem, ConstrainedMDP) else set()
    )
    if stray or (given.initial is not None and not isinstance(mdp, MDP)):
        raise ModelError(f"--{min(stray or ['initial']).replace('_', '-')} does not apply to {given.source}.")
    changed = mdp.replace(**options) if options else mdp
    if isinstance(problem, ConstrainedMDP):
        return (ConstrainedMDP(changed, problem.budgets) if options else problem).with_limits(dict(given.budget or ()))
    return (
        POMDP(changed, problem.sights, problem.observations)
        if isinstance(problem, POMDP) and options
        else changed
        if mdp is problem
        else problem
    )
