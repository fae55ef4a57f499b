"""The methods for discounted MDPs: the core's loops, with different evaluation steps."""

from bridge.core.arrays import Floats, as_count
from bridge.core.iteration import policy_iteration, value_iteration
from bridge.core.monitor import Monitor
from bridge.finite.bellman import Certified, DiscountedBellman
from bridge.finite.direct import solve_directly
from bridge.finite.escalation import Escalation, Level
from bridge.finite.evaluation import FORCING, InexactEvaluation, corrected
from bridge.finite.programs import solve_program

MOST_SWEEPS = 10_000


def by_value_iteration(operator: DiscountedBellman, value: Floats, monitor: Monitor) -> Certified:
    return value_iteration(operator, value, monitor, operator.sweeper.repeat)


def by_policy_iteration(
    operator: DiscountedBellman, value: Floats, monitor: Monitor, exact: bool = False, highest: Level = Level.DIRECT
) -> Certified:
    solver = Escalation(operator.sweeper.selection, operator.sweeper.discount, monitor, highest, operator.sweeper.link)
    return policy_iteration(operator, value, InexactEvaluation(operator.sweeper, solver, exact=exact), monitor)


def by_modified_policy_iteration(
    operator: DiscountedBellman, value: Floats, monitor: Monitor, sweeps: int | None = None
) -> Certified:
    """Follow each backup with at most ``sweeps`` sweeps of its policy: by default, more while that stays."""
    sweeper = operator.sweeper
    count = sweeper.usual_policy_sweeps if sweeps is None else as_count(sweeps, "sweeps", least=1)

    def evaluate(backup: Certified) -> Floats:
        def correct(residual: Floats, span: float) -> Floats:
            nonlocal count
            target, solution = backup.useful_span / 2, residual.copy()
            if sweeps is None and (backup.sweep.changed or monitor.iterations == 1):
                count, target = sweeper.usual_policy_sweeps, max(target, FORCING**2 * span)
            elif sweeps is None:
                count = min(2 * count, MOST_SWEEPS)
            for left in sweeper.policy_sweeps(backup.sweep.policy, residual, solution, count):
                if left <= target or monitor.out_of_time():
                    break
            return solution

        return corrected(sweeper, backup.sweep, correct, polish=False)[0]

    return policy_iteration(operator, value, evaluate, monitor)


def by_factorisation(operator: DiscountedBellman, value: Floats, monitor: Monitor) -> Certified:
    table, discount = operator.sweeper.table, operator.sweeper.discount

    def evaluate(backup: Certified) -> Floats:
        rows = table.select(backup.sweep.policy)
        return corrected(
            operator.sweeper, backup.sweep, lambda given, _: solve_directly(rows, discount, given, monitor)
        )[0]

    return policy_iteration(operator, value, evaluate, monitor)


def by_program(operator: DiscountedBellman, _: Floats, monitor: Monitor, dual: bool) -> Certified:
    """The solver's word proves nothing, so one backup bounds its answer and gives the policy."""
    backup = operator.backup(solve_program(operator.sweeper.table, operator.sweeper.discount, monitor, dual=dual))
    monitor.record(backup)
    return backup
