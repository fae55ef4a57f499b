"""Expected quadratic budgets on a linear-quadratic problem."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.constrained.budgets import Budget, Sides, read_budgets
from bridge.constrained.generation import Column, generate_columns
from bridge.constrained.results import budget_table
from bridge.constrained.solvers import KEPT, Gap, naming_budgets
from bridge.continuous.functions import QuadraticCost
from bridge.core.arrays import Floats, read_only
from bridge.core.errors import ModelError
from bridge.core.frozen import Frozen
from bridge.core.history import History
from bridge.core.monitor import Monitor, Settings
from bridge.core.quiet import quietly
from bridge.linear.controllers import LinearController
from bridge.linear.horizon import evaluate_steps, solve_steps
from bridge.linear.lq import LQ
from bridge.linear.reading import read_vector
from bridge.linear.results import LQEvaluation, LQSolution
from bridge.linear.solvers import evaluate_gain, solve_by_default
from bridge.linear.stage import Stage, is_indefinite

LEAST_WEIGHT = 1e-10  # of the objective, while a feasible gain is sought: a budget alone may leave the input free
RELATIVE_TOLERANCE = 1e-9


class ConstrainedLQ(Frozen):
    """An `LQ` with upper limits on expected quadratic totals. Each budget's cost is ``(Q, R)`` or ``(Q, R, N)``,
    which weighs the distance from any references, as the objective does.

    Totals are means over the rows of ``start``. With noise and no discount or horizon they are averages over time, and
    need no start.
    """

    lq: LQ
    budgets: dict[str, Budget]
    sides: Sides
    starts: Floats | None
    parts: list[LQ]  # the objective, and then each budget, as a problem of its own

    def __init__(self, lq: LQ, budgets: Mapping[str, Budget], start: ArrayLike | None = None) -> None:
        if not isinstance(lq, LQ) or (lq.horizon is not None and not lq.dt):
            raise ModelError(
                f"ConstrainedLQ takes a bridge.LQ, sampled first if it has a horizon, but was given {lq!r}."
            )
        is_average = lq.horizon is None and lq.discount == 1 and not lq.discount_rate and lq.term("noise").any()
        if start is None and not is_average:
            raise ModelError("Budgets are expectations from the start, so this problem needs start=.")
        budgets, parts = read_budgets(budgets), [lq]
        for name, budget in budgets.items():
            if (
                not isinstance(budget.cost, tuple | list)
                or len(budget.cost) not in (2, 3)
                or budget.at_least is not None
            ):
                raise ModelError(f"The budget {name!r} needs cost=(Q, R) or (Q, R, N), and only an upper limit.")
            if budget.terminal is not None and lq.horizon is None:
                raise ModelError(f"The budget {name!r} has a terminal cost, but the problem has no horizon.")
            cost = QuadraticCost(*budget.cost)
            ending = {} if lq.horizon is None else {"terminal": budget.terminal}
            parts.append(
                lq.replace(**dict(zip("QRN", cost.matrices, strict=True)), q=None, r=None, constant=None, **ending)
            )
            if is_indefinite(cost.form):
                raise ModelError(f"The cost of the budget {name!r} must be positive semidefinite.")
        starts = (
            None if is_average else read_only(np.atleast_2d(read_vector(start, "start", lq.n_states, varying=True)))
        )
        self._set(lq=lq, budgets=budgets, sides=Sides.of(budgets), starts=starts, parts=parts)

    @property
    def criterion(self) -> str:
        return self.lq.criterion

    def total(self, result: LQEvaluation) -> float:
        if self.starts is None:
            return float(result.average_cost or 0.0)
        return float(np.mean([result.value_at(start) for start in self.starts]))

    def __repr__(self) -> str:
        return f"ConstrainedLQ({self.lq!r}, budgets {self.sides.names})"


@dataclass(frozen=True, eq=False, repr=False)
class BudgetedController:
    """A controller with its own ``objective`` and ``usage``.

    ``error_estimate`` is the objective's gap to the optimum.
    """

    problem: Any
    controller: Any
    objective: float
    usage: dict[str, float]
    prices: dict[str, float]
    error_estimate: float
    method: str
    history: History

    def __repr__(self) -> str:
        return (
            f"Solution of {self.problem!r}\nmethod {self.method!r}, {self.history.summary}\nobjective "
            f"{self.objective:.9g}, within about {self.error_estimate:.2g} of optimal (estimated)\n"
            + budget_table(self.problem.budgets, self.usage, self.prices)
        )


class BudgetedGain(BudgetedController):
    @property
    def K(self) -> Floats:
        return self.controller.K


def solve_quadratic(problem: ConstrainedLQ, monitor: Monitor) -> BudgetedGain:
    """The dual function is smooth here, so the best gain at the right prices is the answer, and nothing is mixed."""
    sides, sizes = problem.sides, np.ones(len(problem.sides.limits) + 1)
    monitor.limit_by_default(300, "A limit may be the very least possible: raise it.")

    def pricer(weights: Floats, _: float) -> tuple[Column, float]:
        least = LEAST_WEIGHT * (abs(weights) * sizes).max() / sizes[0]
        solution = _at_prices(problem, -weights[1:] / max(weights[0], least))
        totals = sides.matrix @ _totals(problem, solution.controller) * np.append(-1, np.ones(len(sides.limits)))
        sizes[:] = sizes if weights[1:].any() else np.where(totals, abs(totals), 1)
        return Column(solution, totals, abs(totals)), float(weights @ totals)

    with naming_budgets(sides), quietly():
        # At a limit of 0 the price is infinite. So the search is for a limit just above, and Newton's method goes on.
        limits = np.where(sides.limits < 0, sides.limits, _scales(problem))
        prices = _levelled(problem, generate_columns(pricer, limits, RELATIVE_TOLERANCE, monitor).prices)
    solution = _at_prices(problem, prices)
    return _result(
        problem, solution.controller, prices, problem.total(solution) - float(prices @ sides.limits), monitor
    )


def solve_moments(problem: ConstrainedLQ, monitor: Monitor) -> BudgetedGain:
    """The semidefinite program over the second moments of (x, u), which are this world's occupancies."""
    import cvxpy as cp

    lq, sides, n = problem.lq, problem.sides, problem.lq.n_states
    if lq.is_affine or sum(lq.B.shape) > 60:
        raise ModelError(
            "Method 'sdp' takes no references or offsets, and at most 60 states and inputs. Use method='auto'."
        )
    continuous, discount = lq.time_base
    supply = lq.term("noise")
    if problem.starts is not None:
        lasting = 0.0 if not supply.any() else 1 / discount if continuous else discount / (1 - discount)
        supply = problem.starts.T @ problem.starts / len(problem.starts) + lasting * supply
    size = float(np.trace(supply)) or 1.0
    moments, dynamics = cp.Variable((sum(lq.B.shape),) * 2, PSD=True), lq.stage.dynamics
    moved = dynamics @ moments[:, :n]
    change = (
        moved + moved.T - discount * moments[:n, :n]
        if continuous
        else discount * dynamics @ moments @ dynamics.T - moments[:n, :n]
    )
    costs = [cp.trace(part.stage.cost @ moments) for part in problem.parts]
    limits = [costs[index + 1] <= limit / size for index, limit in zip(sides.budgets, sides.limits, strict=True)]
    program = cp.Problem(cp.Minimize(costs[0]), [change + supply / size == 0, *limits])
    with quietly(), suppress(cp.SolverError):
        program.solve(cp.CLARABEL)
    if moments.value is None:
        solve_quadratic(problem, monitor.aside())  # says what is infeasible
        monitor.fail(f"Clarabel ended with the status {program.status!r}", "Use method='auto'.")
    prices = _levelled(problem, np.array([float(limit.dual_value) for limit in limits]))
    bound = size * program.value + size * float(lq.term("constant"))
    monitor.record(Gap(None, np.nan))
    return _result(problem, _at_prices(problem, prices).controller, prices, bound, monitor)


def _at_prices(problem: ConstrainedLQ, prices: Floats) -> LQSolution:
    weights, lq = np.append(1, prices) @ problem.sides.matrix, problem.lq
    names = [*Stage._fields[2:], *["terminal"] * (lq.horizon is not None)]
    weighted = lq.replace(
        **{name: sum(w * getattr(part, name) for w, part in zip(weights, problem.parts, strict=True)) for name in names}
    )
    return solve_by_default(weighted) if lq.horizon is None else solve_steps(weighted, Monitor("vi", Settings()))


def _totals(problem: ConstrainedLQ, controller: LinearController) -> Floats:
    evaluate = evaluate_gain if problem.lq.horizon is None else evaluate_steps
    return np.array(
        [problem.total(evaluate(part, controller, Monitor("evaluate", Settings()))) for part in problem.parts]
    )


def _scales(problem: ConstrainedLQ) -> Floats:
    """Each limit or, where that is next to nothing, a small share of what the optimum with no budgets uses."""
    with quietly():
        free = problem.sides.matrix @ _totals(problem, _at_prices(problem, 0 * problem.sides.limits).controller)
    return np.maximum(abs(problem.sides.limits), 1e-6 * abs(free[1:])).clip(1e-300)


def _levelled(problem: ConstrainedLQ, prices: Floats) -> Floats:
    """Newton's method on the logarithms of the prices, so that each budget that binds is used up exactly."""
    from scipy.optimize import least_squares

    sides, scales = problem.sides, _scales(problem)

    def excess(given: Floats) -> Floats:
        with quietly():
            totals = sides.matrix @ _totals(problem, _at_prices(problem, given).controller)
        return (totals[1:] - sides.limits) / scales

    def filled(logarithms: Floats) -> Floats:
        prices[binding] = np.exp(logarithms)
        return prices

    prices, tight = (
        np.where(excess(prices) > -1e-3, prices, 0),
        {"xtol": 1e-14, "ftol": None, "gtol": None, "max_nfev": 60},
    )
    while (binding := prices > 0).any():
        result = least_squares(lambda each: excess(filled(each))[binding], np.log(prices[binding]), **tight)
        filled(result.x)
        if abs(result.fun).max() <= KEPT:
            break
        prices[np.flatnonzero(binding)[result.fun.argmin()]] = 0  # it was only nearly binding
    return prices


def _result(
    problem: ConstrainedLQ, controller: LinearController, prices: Floats, bound: float, monitor: Monitor
) -> BudgetedGain:
    totals, sides = _totals(problem, controller), problem.sides
    if ((sides.matrix @ totals)[1:] > sides.limits + KEPT * _scales(problem)).any():
        monitor.fail(
            "no gain keeps the budgets to within rounding", "A limit may be the very least possible: raise it."
        )
    usage, error = (
        dict(zip(sides.names, totals[1:].tolist(), strict=True)),
        abs(totals[0] - bound) + 1e-12 * abs(totals[0]),
    )
    controller = LinearController(problem.lq, controller.K, controller.feedforward)
    result = BudgetedGain(
        problem,
        controller,
        float(totals[0]),
        usage,
        sides.by_name(prices),
        float(error),
        monitor.method,
        monitor.history,
    )
    return monitor.accept(result, error)
