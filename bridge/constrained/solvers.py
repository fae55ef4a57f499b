"""Solving a constrained MDP by either route. Both end with a policy that is evaluated, and a proved gap."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from bridge.constrained.budgets import Sides
from bridge.constrained.flows import Flow, Space
from bridge.constrained.generation import Column, Infeasible, Mixture, Pricer, generate_columns
from bridge.constrained.problem import ConstrainedMDP
from bridge.constrained.programs import Program
from bridge.constrained.results import ConstrainedPolicy, ConstrainedSolution
from bridge.constrained.spaces import AverageSpace, space_of
from bridge.constrained.vertex import Goalposts, fewest_choices, mixed_flow, policy_of
from bridge.core.arrays import ROUNDOFF, Floats, Indices
from bridge.core.errors import ConvergenceError, ModelError, NoSolutionError
from bridge.core.monitor import Monitor, Settings
from bridge.finite.bellman import DEFAULT_RELATIVE_TOLERANCE
from bridge.finite.graph import Graph
from bridge.finite.policies import read_policy, read_schedule
from bridge.finite.undiscounted.cycles import BadCycle
from bridge.finite.undiscounted.solvers import naming_cycles

KEPT = 1e-9  # of a budget's scale
USELESS_GAP = 1e-6  # of the objective's scale: an answer that rounding leaves further off is not returned


class Gap(NamedTuple):
    image: None
    error: float
    settled: bool = True


def solve_by_prices(
    problem: ConstrainedMDP, monitor: Monitor, device: str = "cpu", warm_start: Any = None
) -> ConstrainedSolution:
    """Where some prices make a cycle pay without limit, there is no policy to mix, and the program
    is solved instead.
    """
    space = _space(problem, monitor, device)
    try:
        mixture = best_mixture(space, problem.sides, monitor, _columns_of(space, warm_start))
    except BadCycle:
        monitor.method = "lp"
        return solve_by_program(False, problem, monitor)
    posts = Goalposts(problem.sides.matrix, mixture.limits, mixture.scales)
    try:
        chances = _policy_of_mixture(space, mixture, posts)
    except NoSolutionError:  # another optimal flow may be a policy's
        monitor.method = "lp"
        return solve_by_program(False, problem, monitor)
    bound = mixture.bound + mixture.prices @ (problem.sides.limits - mixture.limits)
    return _proved(space, fewest_choices(space, chances, posts, mixture), mixture.prices, bound, mixture.scales)


def solve_by_program(dual: bool, problem: ConstrainedMDP, monitor: Monitor) -> ConstrainedSolution:
    """The solver's word proves nothing, so the bound comes from a solve at its prices, which also fills idle states."""
    space, sides = _space(problem, monitor), problem.sides
    if isinstance(found := Program(space).solve(dual), str):
        with naming_cycles(space.mdp, space.mdp.table):
            best_mixture(space, sides, monitor.aside())  # says what is infeasible or unbounded
        monitor.fail(f"HiGHS ended with the status {found!r}", "The program is too ill-conditioned: use method='auto'.")
    flow, prices = found
    scales = np.maximum(abs(sides.matrix) @ abs(space.payoffs) @ flow.occupancy, np.append(0, abs(sides.limits)))
    scales[scales == 0] = 1
    tolerance = (monitor.settings.tol or DEFAULT_RELATIVE_TOLERANCE * scales[0]) / 4
    greedy, bound, prices = _best_near(space, prices, scales, tolerance)
    posts = Goalposts(sides.matrix, sides.limits, scales)
    try:
        chances = _attained(space, flow, greedy, posts, 1e-11)
    except NoSolutionError as unattained:  # another optimal flow may be a policy's
        try:
            chances = _policy_of_mixture(space, best_mixture(space, sides, monitor.aside()), posts)
        except BadCycle:
            raise unattained from None
    chances = fewest_choices(space, chances, posts, None)
    monitor.record(Gap(None, abs(bound + prices @ sides.limits - space.totals(flow)[0])))
    if ((sides.matrix @ space.totals(space.flow(chances)))[1:] > sides.limits + KEPT * scales[1:]).any():
        best_mixture(space, sides, monitor.aside())  # HiGHS's tolerance can pass a problem that is just infeasible
    return _proved(space, chances, prices, bound + prices @ sides.limits, scales)


def best_mixture(space: Space, sides: Sides, monitor: Monitor, known: list[Column] | None = None) -> Mixture:
    with naming_budgets(sides):
        return generate_columns(
            pricer_of(space, sides.matrix), sides.limits, DEFAULT_RELATIVE_TOLERANCE, monitor, known
        )


def pricer_of(space: Space, matrix: Floats) -> Pricer:
    """``matrix`` turns the space's totals into an objective and constraints."""

    def price(weights: Floats, tolerance: float) -> tuple[Column, float]:
        size = abs(weights[0]) or 1.0  # values keep one scale, so that each solve is a good start for the next
        column, bound = space.price(weights @ matrix / size, tolerance / size)
        return Column(column.policy, matrix @ column.totals, abs(matrix) @ column.sizes), bound * size

    return price


@contextmanager
def naming_budgets(sides: Sides) -> Iterator[None]:
    try:
        yield
    except Infeasible as proof:
        raise sides.infeasible(*proof.args) from None


def evaluated(space: Space, chances: Floats) -> tuple[ConstrainedPolicy, Floats]:
    """A policy with its totals, and a proved bound on the error of each."""
    visits = space.flow(chances).occupancy
    sizes = np.einsum("ij,j", abs(space.payoffs[:, visits > 0]), visits[visits > 0])
    totals, errors = np.array([space.evaluate(chances, row, 1e-11 * size) for row, size in enumerate(sizes)]).T
    usage = dict(zip(space.problem.sides.names, totals[1:].tolist(), strict=True))
    return ConstrainedPolicy(space.problem, chances, visits, space.mdp.sign * float(totals[0]) + 0.0, usage), errors


def judged(problem: ConstrainedMDP, policy: Any) -> tuple[ConstrainedPolicy, Floats]:
    """`evaluated`, for a user's policy."""
    mdp, policy = problem.mdp, getattr(policy, "policy", policy)
    steps = [read_policy(mdp, policy)] if mdp.horizon is None else map(read_schedule(mdp, policy), range(mdp.horizon))
    with naming_cycles(mdp, mdp.table):
        return evaluated(
            _space(problem, Monitor("evaluate", Settings())), np.concatenate([step.sum(axis=0) for step in steps])
        )


def _columns_of(space: Space, earlier: Any) -> list[Column] | None:
    """The deterministic policies that an earlier solution mixes. With no discount they might not end in this model."""
    if earlier is None:
        return None
    if not isinstance(earlier, ConstrainedPolicy) or len(earlier.chances) != space.offsets[-1]:
        raise ModelError("warm_start must be the solution of a constrained MDP with the same states and actions.")
    if space.mdp.criterion not in ("discounted", "finite-horizon"):
        return None
    used, matrix = np.flatnonzero(earlier.chances), space.problem.sides.matrix
    policies = [used[used.searchsorted(space.first_pair[:-1])]]
    for pair in np.setdiff1d(used, policies[0]):
        policies.append(np.where(np.arange(len(policies[0])) == space.owner[pair], pair, policies[0]))
    return [Column(each.policy, matrix @ each.totals, abs(matrix) @ each.sizes) for each in map(space.column, policies)]


def _space(problem: ConstrainedMDP, monitor: Monitor, device: str = "cpu") -> Space:
    if problem.mdp.horizon == 0:
        raise ModelError("A horizon of 0 leaves nothing to choose. Give the MDP at least one step.")
    return space_of(problem, monitor, device)


def _best_near(space: Space, prices: Floats, scales: Floats, tolerance: float) -> tuple[Indices, float, Floats]:
    """At the optimal prices a cycle may pay exactly nothing, and rounding can tip it.

    Slightly higher ones prove as well.
    """
    for nudge in (0, 1e-12, 1e-10, 1e-8):
        try:
            raised = prices * (1 + nudge)
            return *space.best(np.append(1, -raised) @ space.problem.sides.matrix @ space.payoffs, tolerance), raised
        except BadCycle:
            continue
    raise ConvergenceError("At the program's prices some cycle still pays, so no gap can be proved. Use a discount.")


def _policy_of_mixture(space: Space, mixture: Mixture, posts: Goalposts) -> Floats:
    heaviest = mixture.columns[int(mixture.weights.argmax())].policy
    return _attained(space, mixed_flow(space, mixture), heaviest, posts)


def _attained(space: Space, flow: Flow, elsewhere: Indices, posts: Goalposts, floor: float = 1e-13) -> Floats:
    """The policy of a flow. With no discount a flow can be the limit of policies without being any one's."""
    chances = policy_of(space, flow, elsewhere, floor)
    if space.mdp.criterion in ("discounted", "finite-horizon") or _gives(space, chances, flow, posts):
        return chances
    if isinstance(space, AverageSpace):  # the idle states may have kept the chain to themselves
        used = np.flatnonzero(space.per_state(flow.occupancy) > floor)
        distance, towards = Graph(space.mdp.table).paths(used, np.ones(len(chances), bool))
        if _gives(
            space,
            chances := policy_of(space, flow, np.where(distance < np.inf, towards, elsewhere), floor),
            flow,
            posts,
        ):
            return chances
    raise NoSolutionError(
        f"No stationary policy was found that attains the optimum, {space.mdp.sign * space.totals(flow)[0]:.9g}. It "
        f"shares its time between parts of the model that such a policy cannot move between, or cannot choose between "
        f"at the start. Use a discount near 1, or a horizon."
    )


def _gives(space: Space, chances: Floats, flow: Flow, posts: Goalposts) -> bool:
    with np.errstate(invalid="ignore"):
        change = posts.matrix @ (totals := space.totals(space.flow(chances))) - posts.matrix @ space.totals(flow)
        excess = (posts.matrix @ totals)[1:] - posts.limits
    return bool(change[0] >= -USELESS_GAP * posts.scales[0] and (excess <= USELESS_GAP * posts.scales[1:]).all())


def _proved(space: Space, chances: Floats, prices: Floats, bound: Any, scales: Floats) -> ConstrainedSolution:
    """What a budget's own rounding could be worth counts too, at twice its price."""
    (policy, errors), sides, monitor = evaluated(space, chances), space.problem.sides, space.monitor
    own, errors = sides.matrix @ [space.mdp.sign * policy.objective, *policy.usage.values()], abs(sides.matrix) @ errors
    excess = own[1:] - sides.limits
    bound += (len(own) + 8) * ROUNDOFF * (scales[0] + prices @ scales[1:])  # of the weighted sum of the payoffs
    error = float(max(bound - own[0], 2 * prices @ (excess + errors[1:]).clip(0)) + errors[0])
    fields = policy.problem, chances, policy.visits, policy.objective, policy.usage
    solution = ConstrainedSolution(
        *fields, prices, space.mdp.sign * float(bound), error, monitor.method, monitor.history
    )
    if (excess > KEPT * scales[1:]).any() or (monitor.settings.tol is None and not error <= USELESS_GAP * scales[0]):
        raise ConvergenceError(
            f"Rounding leaves {monitor.method!r} with a gap of {error:.3g}, and a budget passed by "
            f"{excess.max(initial=0):.3g}. Try another method. The result is this exception's `best`.",
            solution,
        )
    return monitor.accept(solution, error)
