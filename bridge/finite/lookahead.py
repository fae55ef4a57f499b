"""Policies that plan a few steps ahead, and how much they can lose."""

from collections import deque
from typing import Any

from bridge.core.arrays import Floats, as_count
from bridge.core.errors import ModelError
from bridge.core.iteration import backward_recursion
from bridge.core.monitor import Monitor, Settings
from bridge.finite.bellman import SAFETY, Base, DiscountedBellman
from bridge.finite.discounted import by_policy_iteration
from bridge.finite.host import HostSweeper
from bridge.finite.mdp import MDP
from bridge.finite.queries import require_mdp
from bridge.finite.refinement import estimate
from bridge.finite.results import PlannedPolicy
from bridge.finite.solvers import evaluate_discounted, start_value


def lookahead(mdp: MDP, steps: int, terminal: Any = None) -> PlannedPolicy:
    """The receding-horizon policy: in every state, plan ``steps`` steps up to ``terminal``, and take the first.

    ``terminal`` is a value or a solution, and by default 0. The result has the policy's own value for ever, and a
    proved bound on how far that is from optimal.
    """
    _require_discounted(mdp, "lookahead")
    with Monitor("lookahead", Settings()) as monitor:
        return _plan(mdp, steps, start_value(mdp, terminal, "terminal"), monitor)


def rollout(mdp: MDP, base_policy: Any, steps: int = 1) -> PlannedPolicy:
    """`lookahead` up to the value of ``base_policy``. In no state is it worse than that policy."""
    _require_discounted(mdp, "rollout")
    with Monitor("rollout", Settings()) as monitor:
        base = evaluate_discounted(by_policy_iteration, mdp, base_policy, monitor.aside())
        return _plan(mdp, steps, mdp.sign * base.value, monitor)


def _plan(mdp: MDP, steps: int, terminal: Floats, monitor: Monitor) -> PlannedPolicy:
    operator = DiscountedBellman(HostSweeper(mdp.table, mdp.discount), Base(), None, patience=1)
    ((_, first),) = deque(
        backward_recursion(lambda _: operator, terminal, as_count(steps, "steps", least=1), monitor), 1
    )
    policy = mdp.actions_of(first.sweep.policy)
    own = evaluate_discounted(by_policy_iteration, mdp, policy, monitor.aside())
    # One more backup, of the policy's own value, bounds the optimum from above. That is often the tighter bound.
    value = mdp.sign * own.value
    above = operator.backup(value)
    shortfall = float((estimate(above) - value).max()) + above.error * (1 + 1e-3) + own.error_bound
    loss = min(first.policy_loss, shortfall * SAFETY)
    return PlannedPolicy(mdp, own.value, own.error_bound, monitor.method, monitor.history, policy, loss)


def _require_discounted(mdp: MDP, name: str) -> None:
    require_mdp(mdp)
    if mdp.criterion != "discounted":
        raise ModelError(f"{name} needs a discount below 1 and no horizon, but was given {mdp!r}.")
