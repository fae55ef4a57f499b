"""`MDPBatch`: many small models, solved as the one table in which they lie side by side."""

from dataclasses import dataclass
from operator import mul
from typing import Any

import numpy as np

from bridge.core.arrays import Floats, Indices, as_floats, as_number
from bridge.core.errors import ConvergenceError, ModelError
from bridge.core.frozen import Frozen
from bridge.core.monitor import Monitor
from bridge.finite import layouts
from bridge.finite.bellman import DEFAULT_RELATIVE_TOLERANCE
from bridge.finite.discounted import by_policy_iteration
from bridge.finite.labels import Labels
from bridge.finite.mdp import MDP
from bridge.finite.results import Solution
from bridge.finite.solvers import solve_discounted
from bridge.finite.sweeper import require_representable

NEVER_PAID = 1e100  # times a model's scale: a larger penalty changes nothing


class Members(Labels):
    def __init__(self, count: int, size: int) -> None:
        super().__init__("state", count * size)
        self.size = size

    def describe(self, index: int | np.integer[Any]) -> str:
        return "model {}, state {}".format(*divmod(int(index), self.size))


class MDPBatch(Frozen):
    """Discounted MDPs of one shape: ``P`` is (k, S, A, S) and the payoff (k, S, A). Either may be shared by all."""

    criterion = "discounted"
    whole: MDP
    shape: tuple[int, int]

    def __init__(self, P: Any, reward: Any = None, *, cost: Any = None, discount: float | None = None) -> None:
        sense, payoff = layouts.one_payoff(reward, cost)
        P, payoff = as_floats(P, "P"), as_floats(payoff, sense)
        counts = {*P.shape[:-3], *payoff.shape[:-2]}
        if (
            P.ndim not in (3, 4)
            or payoff.shape[-2:] != P.shape[-3:-1]
            or P.shape[-1] != P.shape[-3]
            or payoff.ndim > 3
            or len(counts) != 1
            or not P.size * payoff.size
        ):
            raise ModelError(
                f"P must have shape (k, S, A, S) and {sense} (k, S, A), but they have {P.shape} and {payoff.shape}."
            )
        if not 0 <= (discount := as_number(discount, "discount")) < 1:
            raise ModelError(f"An MDPBatch needs a discount from 0 to below 1, but it is {discount}.")
        count, (size, actions) = counts.pop(), payoff.shape[-2:]
        rows, paid = (
            np.broadcast_to(P, (count, size, actions, size)).reshape(-1, size),
            np.broadcast_to(payoff, (count, size, actions)),
        )
        draft = layouts.draft_of(Members(count, size), Labels("action", actions), rows, paid.ravel(), sense, None)
        draft.columns = draft.columns + (size * np.arange(count, dtype=np.int32)).repeat(
            np.diff(draft.indptr[:: size * actions])
        )
        self._set(whole=MDP._of(draft, {"discount": discount}), shape=(count, size))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"MDPBatch({len(self):,} models of {self.shape[1]:,} states, discount {self.whole.discount})"


@dataclass(frozen=True, eq=False)
class MDPBatchSolution:
    """``value`` and ``policy`` are (k, S), and the proved bounds (k,)."""

    value: Floats
    policy: Indices
    error_bound: Floats
    policy_loss_bound: Floats


def solve_mdp_batch(batch: MDPBatch, monitor: Monitor) -> MDPBatchSolution:
    """By default each model is scaled by its payoffs and, if that leaves its bound too large, by its values."""
    table = batch.whole.table
    if monitor.settings.tol is not None:
        return _in_units(batch, np.ones(len(batch)), monitor)
    found = _in_units(batch, _units(table.best_of(table.reward)[0].reshape(batch.shape)), monitor)
    largest = abs(found.value).max(axis=1)
    if ((found.error_bound <= DEFAULT_RELATIVE_TOLERANCE * largest) | (largest == 0)).all():
        return found
    return _in_units(batch, _units(abs(found.value) + found.error_bound[:, None]), monitor, found.value)


def _units(numbers: Floats) -> Floats:
    """For each model, a power of two, by which dividing is exact."""
    require_representable(float(abs(numbers).max()))
    return np.ldexp(1.0, np.frexp(abs(numbers).max(axis=1))[1])


def _in_units(batch: MDPBatch, units: Floats, monitor: Monitor, start: Floats | None = None) -> MDPBatchSolution:
    def restored(found: Solution) -> MDPBatchSolution:
        value, policy = found.value.reshape(batch.shape), found.policy.reshape(batch.shape)
        require_representable(max(map(mul, abs(value).max(axis=1).tolist(), units.tolist())))
        bounds = (np.nextafter(bound * units, np.inf) for bound in (found.error_bound, found.policy_loss_bound))
        return MDPBatchSolution(value * units[:, None], policy, *bounds)

    table = batch.whole.table
    with np.errstate(over="ignore"):
        reward = table.reward / units.repeat(np.diff(table.first_pair[:: batch.shape[1]]))
    if monitor.settings.tol is None:
        reward = reward.clip(-NEVER_PAID)
    guess = None if start is None else (start / units[:, None]).ravel()
    try:
        return restored(
            solve_discounted(by_policy_iteration, batch.whole.with_payoffs(reward), monitor, warm_start=guess)
        )
    except ConvergenceError as error:
        error.best = error.best and restored(error.best)
        raise
