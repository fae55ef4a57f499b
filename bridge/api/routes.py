"""Which method serves which problem. The first of each criterion, on the chosen device, is what "auto" means."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from bridge.belief.bounds import solve_loosely
from bridge.belief.exact import solve_exactly
from bridge.belief.points import solve_by_points
from bridge.belief.pomdp import POMDP
from bridge.constrained.plants import ConstrainedPlant, solve_budgeted
from bridge.constrained.problem import ConstrainedMDP
from bridge.constrained.quadratic import ConstrainedLQ, solve_moments, solve_quadratic
from bridge.constrained.solvers import solve_by_prices, solve_by_program
from bridge.continuous.grid.solver import solve_on_grid
from bridge.continuous.paths.solver import solve_path
from bridge.continuous.problem import ControlProblem
from bridge.finite import asynchronous, discounted, horizon
from bridge.finite.batch import MDPBatch, solve_mdp_batch
from bridge.finite.escalation import Level
from bridge.finite.mdp import MDP
from bridge.finite.robust import RobustMDP, evaluate_robust, solve_robust
from bridge.finite.rtdp import solve_by_trials
from bridge.finite.sharded.problem import ShardedMDP
from bridge.finite.sharded.solver import solve_sharded
from bridge.finite.soft import solve_soft
from bridge.finite.solvers import evaluate_discounted, solve_discounted
from bridge.finite.undiscounted import iteration as undiscounted
from bridge.finite.undiscounted.solvers import evaluate_average, evaluate_total, solve_average, solve_total
from bridge.linear import methods as riccati
from bridge.linear.batch import LQBatch, solve_lq_batch
from bridge.linear.differential import evaluate_differential, solve_differential
from bridge.linear.horizon import evaluate_steps, solve_steps
from bridge.linear.lq import LQ
from bridge.linear.solvers import evaluate_gain, solve_riccati


class Route(NamedTuple):
    """A solver, and the options that it takes besides ``tol``, ``max_iter``, ``time_limit`` and ``progress``."""

    run: Callable[..., Any]
    options: tuple[str, ...] = ()
    gpu: bool = False


Routes = dict[tuple[type, str], dict[str, Route]]

_ITERATIVE = "callback", "warm_start"
_GRID = "grid", "inputs", "step", "riccati"
_SHARDED = "warm_start", "checkpoint", "checkpoint_every"
_TABULAR = *_ITERATIVE, "start_policy"


def _route(run: Callable[..., Any], method: Any, options: tuple[str, ...], gpu: bool = False, **fixed: Any) -> Route:
    return Route(partial(run, partial(method, **fixed) if fixed else method), options, gpu)


def _by_time_base(discrete: Callable[..., Any], continuous: Callable[..., Any]) -> Route:
    return Route(lambda problem, *arguments: (discrete if problem.dt else continuous)(problem, *arguments))


_PATHS = {
    name: _route(solve_path, name == "ddp", ("start", "horizon", "step", "terminal", "guess", "callback"))
    for name in ("ilqr", "ddp")
}

SOLVERS: Routes = {
    (MDP, "discounted"): {
        "ipi": _route(solve_discounted, discounted.by_policy_iteration, _TABULAR),
        "mpi": _route(solve_discounted, discounted.by_modified_policy_iteration, (*_TABULAR, "sweeps"), gpu=True),
        "vi": _route(solve_discounted, discounted.by_value_iteration, _TABULAR, gpu=True),
        "pi": _route(solve_discounted, discounted.by_policy_iteration, _TABULAR, exact=True),
        "gauss-seidel": _route(solve_discounted, asynchronous.by_gauss_seidel, _TABULAR),
        "prioritized": _route(solve_discounted, asynchronous.by_prioritised_sweeping, _TABULAR),
        "rtdp": Route(solve_by_trials, ("callback", "seed")),
        "lp": _route(solve_discounted, discounted.by_program, ("callback",), dual=False),
        "dual-lp": _route(solve_discounted, discounted.by_program, ("callback",), dual=True),
    },
    (MDP, "total-reward"): {
        "ipi": _route(solve_total, None, _ITERATIVE),
        "vi": _route(solve_total, undiscounted.by_value_iteration, _ITERATIVE),
        "pi": _route(solve_total, undiscounted.by_policy_iteration, _ITERATIVE, exact=True),
        "gauss-seidel": _route(solve_total, asynchronous.by_gauss_seidel, _ITERATIVE),
        "prioritized": _route(solve_total, asynchronous.by_prioritised_sweeping, _ITERATIVE),
        "rtdp": Route(solve_by_trials, ("callback", "seed")),
        "lp": _route(solve_total, undiscounted.by_program, ("callback",), dual=False),
        "dual-lp": _route(solve_total, undiscounted.by_program, ("callback",), dual=True),
    },
    (MDP, "average-reward"): {
        "ipi": _route(solve_average, undiscounted.by_policy_iteration, ()),
        "vi": _route(solve_average, undiscounted.by_value_iteration, ()),
        "pi": _route(solve_average, undiscounted.by_policy_iteration, (), exact=True),
        "lp": _route(solve_average, undiscounted.by_program, (), dual=False),
        "dual-lp": _route(solve_average, undiscounted.by_program, (), dual=True),
    },
    (MDP, "finite-horizon"): {"vi": Route(horizon.solve_horizon, ("keep",), gpu=True)},
    (MDP, "entropy-regularised"): {
        "pi": _route(solve_soft, True, (*_ITERATIVE, "temperature")),
        "vi": _route(solve_soft, False, (*_ITERATIVE, "temperature")),
    },
    (ShardedMDP, "discounted"): {
        "ipi": _route(solve_sharded, discounted.by_policy_iteration, _SHARDED, highest=Level.ALONG_FLOW),
        "mpi": _route(solve_sharded, discounted.by_modified_policy_iteration, (*_SHARDED, "sweeps")),
        "vi": _route(solve_sharded, discounted.by_value_iteration, _SHARDED),
    },
    (MDPBatch, "discounted"): {"ipi": Route(solve_mdp_batch)},
    (LQBatch, "infinite-horizon"): {"doubling": Route(solve_lq_batch)},
    (RobustMDP, "discounted"): {"vi": Route(solve_robust, _ITERATIVE)},
    (LQ, "infinite-horizon"): {
        "doubling": _route(solve_riccati, riccati.by_doubling, _ITERATIVE),
        "schur": _route(solve_riccati, riccati.by_schur, ("refine",)),
        "vi": _route(solve_riccati, riccati.by_value_iteration, _ITERATIVE),
        "pi": _route(solve_riccati, riccati.by_policy_iteration, _ITERATIVE),
        "sdp": _route(solve_riccati, riccati.by_program, ("refine",)),
    },
    (LQ, "finite-horizon"): {"vi": _by_time_base(solve_steps, solve_differential)},
    (ControlProblem, "infinite-horizon"): {
        "semi-lagrangian": _route(solve_on_grid, None, _GRID, gpu=True),
        "upwind": Route(partial(solve_on_grid, None, upwind=True), _GRID, gpu=True),
        "vi": _route(solve_on_grid, discounted.by_value_iteration, _GRID, gpu=True),
        "pi": _route(solve_on_grid, discounted.by_policy_iteration, _GRID, exact=True),
        **_PATHS,
    },
    (ControlProblem, "finite-horizon"): {
        "semi-lagrangian": _route(solve_on_grid, None, _GRID),
        "upwind": Route(partial(solve_on_grid, None, upwind=True), _GRID),
        **_PATHS,
    },
    **{
        (ConstrainedMDP, criterion): {
            "lagrangian": Route(solve_by_prices, ("warm_start",), gpu=criterion == "discounted"),
            "lp": _route(solve_by_program, False, ()),
            "dual-lp": _route(solve_by_program, True, ()),
        }
        for criterion in ("discounted", "total-reward", "average-reward", "finite-horizon")
    },
    (POMDP, "discounted"): {
        "hsvi": Route(solve_by_points, ("callback",)),
        "vi": Route(solve_exactly, ("callback",)),
        "qmdp": _route(solve_loosely, False, ()),
        "fib": _route(solve_loosely, True, ()),
    },
    (POMDP, "finite-horizon"): {"vi": Route(solve_exactly)},
    (ConstrainedLQ, "infinite-horizon"): {"lagrangian": Route(solve_quadratic), "sdp": Route(solve_moments)},
    (ConstrainedLQ, "finite-horizon"): {"lagrangian": Route(solve_quadratic)},
    **{
        (ConstrainedPlant, criterion): {"lagrangian": Route(solve_budgeted, (*_GRID, "runs"))}
        for criterion in ("infinite-horizon", "finite-horizon")
    },
}

EVALUATORS: Routes = {
    (MDP, "discounted"): {
        "adaptive": _route(evaluate_discounted, discounted.by_policy_iteration, _ITERATIVE),
        "direct": _route(evaluate_discounted, discounted.by_factorisation, _ITERATIVE),
        "iterative": _route(evaluate_discounted, discounted.by_policy_iteration, _ITERATIVE, highest=Level.ALONG_FLOW),
    },
    (MDP, "total-reward"): {"adaptive": _route(evaluate_total, undiscounted.by_policy_iteration, _ITERATIVE)},
    (MDP, "average-reward"): {"adaptive": _route(evaluate_average, undiscounted.by_policy_iteration, ())},
    (MDP, "finite-horizon"): {"direct": Route(horizon.evaluate_horizon, ("keep",))},
    (RobustMDP, "discounted"): {"iterative": Route(evaluate_robust, _ITERATIVE)},
    (LQ, "infinite-horizon"): {"doubling": Route(evaluate_gain)},
    (LQ, "finite-horizon"): {"direct": _by_time_base(evaluate_steps, evaluate_differential)},
}
