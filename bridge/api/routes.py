"""Which method serves which problem. The first of each criterion, on the chosen device, is what "auto" means."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from bridge.finite import discounted, horizon, programs
from bridge.finite.escalation import Level
from bridge.finite.mdp import MDP
from bridge.finite.solvers import evaluate_discounted, solve_discounted
from bridge.linear import horizon as lq_horizon
from bridge.linear import solvers as riccati
from bridge.linear.lq import LQ


class Route(NamedTuple):
    """A solver, and the options that it takes besides ``tol``, ``max_iter``, ``time_limit`` and ``progress``."""

    run: Callable[..., Any]
    options: tuple[str, ...] = ()
    gpu: bool = False


Routes = dict[tuple[type, str], dict[str, Route]]

_ITERATIVE = "callback", "warm_start"
_TABULAR = *_ITERATIVE, "start_policy"

SOLVERS: Routes = {
    (MDP, "discounted"): {
        "ipi": Route(partial(solve_discounted, discounted.by_inexact_policy_iteration), _TABULAR),
        "mpi": Route(
            partial(solve_discounted, discounted.by_modified_policy_iteration), (*_TABULAR, "sweeps"), gpu=True
        ),
        "vi": Route(partial(solve_discounted, discounted.by_value_iteration), _TABULAR, gpu=True),
        "pi": Route(partial(solve_discounted, discounted.by_policy_iteration), _TABULAR),
        "lp": Route(partial(solve_discounted, programs.by_primal_program), ("callback",)),
        "dual-lp": Route(partial(solve_discounted, programs.by_dual_program), ("callback",)),
    },
    (MDP, "finite-horizon"): {"vi": Route(horizon.solve_horizon, gpu=True)},
    (LQ, "infinite-horizon"): {
        "doubling": Route(partial(riccati.solve_riccati, riccati.by_doubling), _ITERATIVE),
        "vi": Route(partial(riccati.solve_riccati, riccati.by_value_iteration), _ITERATIVE),
        "pi": Route(partial(riccati.solve_riccati, riccati.by_policy_iteration), _ITERATIVE),
    },
    (LQ, "finite-horizon"): {"vi": Route(lq_horizon.solve_horizon)},
}

_by_iteration = partial(discounted.by_inexact_policy_iteration, highest=Level.ALONG_FLOW)

EVALUATORS: Routes = {
    (MDP, "discounted"): {
        "adaptive": Route(partial(evaluate_discounted, discounted.by_inexact_policy_iteration), _ITERATIVE),
        "direct": Route(partial(evaluate_discounted, discounted.by_factorisation), _ITERATIVE),
        "iterative": Route(partial(evaluate_discounted, _by_iteration), _ITERATIVE),
    },
    (MDP, "finite-horizon"): {"direct": Route(horizon.evaluate_horizon)},
}
