"""`solve` and `evaluate`."""

from collections.abc import Callable
from typing import Any, overload

from bridge.api.routes import EVALUATORS, SOLVERS, Route, Routes
from bridge.continuous.problem import as_plant
from bridge.core.errors import ModelError
from bridge.core.monitor import Monitor, Settings
from bridge.finite.mdp import MDP
from bridge.finite.results import Evaluation, Solution
from bridge.finite.robust import RobustMDP
from bridge.finite.sharded.problem import ShardedMDP
from bridge.finite.sharded.ranks import agreed, together
from bridge.learning.results import Learned
from bridge.linear.lq import LQ
from bridge.linear.results import LQEvaluation, LQSolution


@overload
def solve(problem: MDP | RobustMDP, method: str = ..., tol: float | None = ..., **options: Any) -> Solution: ...
@overload
def solve(problem: LQ, method: str = ..., tol: float | None = ..., **options: Any) -> LQSolution: ...
@overload
def solve(problem: Any, method: str = ..., tol: float | None = ..., **options: Any) -> Any: ...
def solve(
    problem: Any,
    method: str = "auto",
    tol: float | None = None,
    *,
    max_iter: int | None = None,
    time_limit: float | None = None,
    callback: Callable[[Any], object] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Any:
    """Solve a problem, and say how wrong the answer can be.

    Parameters
    ----------
    method
        "auto", or one that docs/methods.md lists for the problem.
    tol
        For an MDP, the largest absolute error of any value. The default is 1e-9 of the largest value, or the
        float64 floor where that is larger. For an LQ, the relative error of ``P``.
    max_iter, time_limit
        Limits on the backups and the seconds.
    callback
        Called after each iteration with the solution so far.
    progress
        Whether a solve that lasts over a second shows a progress line. By default it does on a terminal.
    device
        "cpu" (the default) or "cuda".
    warm_start
        An earlier solution, or a value (for an LQ, a ``P``) to start from.
    start_policy
        For an MDP, a policy to start from instead.
    temperature
        For a discounted MDP, the weight of the policy's entropy in each step. The policy is then a softmax.
    keep
        With a horizon, "first" keeps only what the first step needs: two rows of values and one of actions.
    seed
        For "rtdp", the seed of its trials.
    grid, inputs, step, riccati
        For a plant, the `Grid`; and optionally the points on each input axis, the time step, and False to do without
        the Riccati value near an equilibrium.
    start, horizon, step, terminal, guess
        For "ilqr" and "ddp": the first state; the number of steps and their length; the last state's cost, as for
        `MPC`; and inputs or a controller to start from.
    checkpoint, checkpoint_every
        For a `ShardedMDP`, a folder to resume from and to save to, and the seconds between saves (default 10).
    refine
        For "schur" and "sdp", False returns the outside solver's own answer, with no Newton steps.
    sweeps
        For "mpi", the most sweeps of the policy between two backups. By default it adapts.

    Raises
    ------
    ConvergenceError
        If the tolerance is not certified within the limits, or is beyond float64.
    NoSolutionError
        If the problem has no answer.
    """
    problem = as_plant(problem, "solve") if isinstance(problem, LQ) and "grid" in options else problem
    if isinstance(problem, ShardedMDP):  # one rank's mistake must not leave the others waiting
        with together(problem.comm):
            _find(SOLVERS, "solve", problem, method, callback, options.copy())
            Settings(tol, max_iter, time_limit)
        shared = {name: options.get(name) for name in ("sweeps", "checkpoint_every")}
        agreed(
            problem.comm,
            method=method,
            tol=tol,
            max_iter=max_iter,
            time_limit=time_limit,
            checkpointing=options.get("checkpoint") is not None,
            **shared,
        )
        progress = progress if problem.comm.rank == 0 else False
    method, route, options = _find(SOLVERS, "solve", problem, method, callback, options)
    with Monitor(method, Settings(tol, max_iter, time_limit, callback, progress)) as monitor:
        return route.run(problem, monitor, **options)


@overload
def evaluate(
    problem: MDP | RobustMDP, policy: Any, method: str = ..., tol: float | None = ..., **options: Any
) -> Evaluation: ...
@overload
def evaluate(problem: LQ, policy: Any, method: str = ..., tol: float | None = ..., **options: Any) -> LQEvaluation: ...
def evaluate(
    problem: MDP | RobustMDP | LQ,
    policy: Any,
    method: str = "auto",
    tol: float | None = None,
    *,
    max_iter: int | None = None,
    time_limit: float | None = None,
    callback: Callable[[Any], object] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Any:
    """The value of a policy, and how wrong it can be. The options are those of `solve`.

    Parameters
    ----------
    policy
        (S,) action indices, (S, A) probabilities, or a dict from state labels to action labels or to dicts of
        probabilities. With a horizon, also one of those for each step. For an LQ, the gain K of ``u = -Kx``, one for
        each step or period, or a solution that has such gains.
    method
        "direct" factorises the policy's linear system, "iterative" iterates on it, and "auto" picks.
    """
    policy = policy.policy if isinstance(policy, Learned) else policy
    method, route, options = _find(EVALUATORS, "evaluate", problem, method, callback, options)
    with Monitor(method, Settings(tol, max_iter, time_limit, callback, progress)) as monitor:
        return route.run(problem, policy, monitor, **options)


def _find(
    table: Routes, verb: str, problem: Any, method: str, callback: object, options: dict[str, Any]
) -> tuple[str, Route, dict[str, Any]]:
    kind = type(problem)
    if (kind, getattr(problem, "criterion", None)) not in table:
        kind = next((kind for kind, _ in table if isinstance(problem, kind)), object)
    if kind is object:
        kinds = " or ".join(dict.fromkeys(f"bridge.{kind.__name__}" for kind, _ in table))
        raise ModelError(f"{verb} takes a {kinds}, but was given a {type(problem).__name__}.")
    criterion = problem.criterion
    if options.get("temperature") is not None and criterion == "discounted" and (kind, "entropy-regularised") in table:
        criterion = "entropy-regularised"
    routes, what = table[kind, criterion], f"{criterion} {kind.__name__}s"
    if (device := options.pop("device", "cpu")) not in ("cpu", "cuda"):
        raise ModelError(f"device must be 'cpu' or 'cuda', but is {device!r}.")
    if device == "cuda":
        routes, what = {name: route for name, route in routes.items() if route.gpu}, f"{what} on a GPU"
        if not routes:
            raise ModelError(f"There is no method to {verb} {what}. Leave device= out.")
    if method == "auto":
        method = "ilqr" if "ilqr" in routes and "start" in options else next(iter(routes))
    if not isinstance(method, str) or method not in routes:
        raise ModelError(f"There is no method {method!r} to {verb} {what}. Use one of {['auto', *routes]}.")
    options = options and {name: given for name, given in options.items() if given is not None}
    for name in options if callback is None else [*options, "callback"]:
        if name not in routes[method].options:
            known = ", ".join(["tol", "max_iter", "time_limit", "progress", *routes[method].options])
            raise ModelError(f"Method {method!r} for {what} has no option {name}=. Its options are {known}.")
    return method, routes[method], options | {"device": device} if routes[method].gpu else options
