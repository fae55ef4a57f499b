"""Solving and evaluating an MDP with no discount: from the user's options to the result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from bridge.core.arrays import Indices, largest_finite
from bridge.core.errors import ConvergenceError, NoSolutionError
from bridge.core.monitor import Monitor
from bridge.finite.graph import Graph
from bridge.finite.mdp import MDP
from bridge.finite.policies import follow, read_policy
from bridge.finite.results import AverageEvaluation, AverageSolution, Evaluation, Solution
from bridge.finite.solvers import start_value
from bridge.finite.table import Table
from bridge.finite.undiscounted.average import optimal_average
from bridge.finite.undiscounted.cycles import BadCycle
from bridge.finite.undiscounted.iteration import Method
from bridge.finite.undiscounted.shortest_path import Answer
from bridge.finite.undiscounted.total import optimal_total

R = TypeVar("R", bound=Evaluation)

NAMED_STEPS = 8
CYCLE_MESSAGES = {
    "gains": "The total is unbounded: repeating {} improves it without limit. Use a discount or average=True.",
    "loses": "The total is unbounded: some states cannot avoid losing for ever, as on {}. Name the states that end "
    "the episode with goal=, or use a discount or average=True.",
    "balances": "The total does not exist: gains and losses on {} balance, so the sum swings for ever. Name the "
    "states that end the episode with goal=, or use a discount or average=True.",
}


def solve_total(method: Method | None, mdp: MDP, monitor: Monitor, warm_start: Any = None) -> Solution:
    def present(answer: Answer) -> Solution:
        value, policy = mdp.signed(answer.value), mdp.actions_of(answer.policy)
        return Solution(mdp, value, answer.error, monitor.method, monitor.history, policy, answer.policy_loss)

    return _total(mdp, mdp.table, method, monitor, present, warm_start)


def evaluate_total(method: Method, mdp: MDP, policy: Any, monitor: Monitor, warm_start: Any = None) -> Evaluation:
    def present(answer: Answer) -> Evaluation:
        return Evaluation(mdp, mdp.signed(answer.value), answer.error, monitor.method, monitor.history)

    chosen = read_policy(mdp, policy)
    table = follow(mdp.table, chosen)
    if not len(mdp.goal_indices):
        # A mixture whose payoffs cancel on average is not free: the running sum is a random walk.
        swings = (table.reward == 0) & (chosen @ abs(mdp.table.reward) > 0)
        graph = Graph(table)
        if swings.any() and (endless := graph.end_components(table.reward == 0).inside)[swings].any():
            with naming_cycles(mdp, table):
                raise BadCycle("balances", graph.cycle_through(int((swings & endless).argmax()), endless))
    return _total(mdp, table, method, monitor, present, warm_start)


def solve_average(method: Method, mdp: MDP, monitor: Monitor) -> AverageSolution:
    gain, bias, pairs, error, loss = optimal_average(mdp.table, method, monitor)
    common = mdp, mdp.signed(bias), error, monitor.method, monitor.history
    return accepted(AverageSolution(*common, mdp.actions_of(pairs), loss, gain=mdp.signed(gain)), monitor)


def evaluate_average(method: Method, mdp: MDP, policy: Any, monitor: Monitor) -> AverageEvaluation:
    gain, bias, _, error, _ = optimal_average(follow(mdp.table, read_policy(mdp, policy)), method, monitor)
    common = mdp, mdp.signed(bias), error, monitor.method, monitor.history
    return accepted(AverageEvaluation(*common, gain=mdp.signed(gain)), monitor)


def accepted(result: R, monitor: Monitor) -> R:
    """By default the float64 floor is accepted, but not one that leaves hardly a digit."""
    size = largest_finite(getattr(result, "gain", result.value))
    if (
        monitor.settings.tol is None
        and result.error_bound > 1e-3 * size
        and result.error_bound > 1e-6 * payoff_scale(result.mdp)
    ):
        raise ConvergenceError(
            f"Some near-optimal policy takes too many steps for float64: the proved error is {result.error_bound:.3g}. "
            "Use a discount just below 1, or a small cost in every step. The result is this exception's `best`.",
            result,
        )
    return monitor.accept(result, result.error_bound)


def payoff_scale(mdp: MDP) -> float:
    """The smallest payoff, for judging the error of an answer that is zero."""
    sizes = abs(mdp.table.reward[mdp.table.reward != 0])
    return float(sizes.min()) if len(sizes) else 0.0


@contextmanager
def naming_cycles(mdp: MDP, table: Table) -> Iterator[None]:
    try:
        yield
    except BadCycle as cycle:
        kind, pairs = cycle.args
        states: Indices = table.first_pair.searchsorted(pairs, side="right") - 1
        steps = [mdp.state_labels.describe(state) for state in states[:NAMED_STEPS]]
        if table is mdp.table:
            actions = (mdp.action_labels.describe(mdp.pair_keys[pair] % mdp.n_actions) for pair in pairs)
            steps = [f"{state} ({action})" for state, action in zip(steps, actions, strict=False)]
        steps += ["..."] * (len(pairs) > NAMED_STEPS) + [mdp.state_labels.describe(states[0])]
        raise NoSolutionError(CYCLE_MESSAGES[kind].format("the cycle " + " -> ".join(steps))) from None


def _total(
    mdp: MDP, table: Table, method: Method | None, monitor: Monitor, present: Callable[[Answer], R], warm_start: Any
) -> R:
    warm_start = None if warm_start is None else start_value(mdp, warm_start)
    goal = mdp.goal_indices if len(mdp.goal_indices) else None
    with naming_cycles(mdp, table):
        return accepted(present(optimal_total(table, goal, method, monitor, present, warm_start)), monitor)
