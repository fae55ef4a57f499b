"""The program over the corrections alone, by DAQP's dual active-set method."""

import threading

import daqp
import numpy as np

from bridge.continuous.mpc.kernels import from_active_set, shifted
from bridge.continuous.mpc.program import NEGLIGIBLE, TOLERANCE, Program
from bridge.core.arrays import Floats, Indices

MOST_VARIABLES = 160  # beyond these, corrections are taken as zero, which is checked
LEAST_WEIGHT = 1e-8  # of a discounted step whose correction is a variable
WORTH_SHIFTING = 5000  # entries of the constraints, above which a better warm start repays a new factorisation
OPTIMAL = 1


class Condensed:
    """Finds the least correction within some gaps. It keeps its last active set, as a warm start.

    Gaps are in units of each constraint's scale, and in this object's ``order``.
    """

    def __init__(self, program: Program) -> None:
        m = program.lq.n_inputs
        steps = min(max(1, MOST_VARIABLES // m), int((program.weights[:-1] >= LEAST_WEIGHT).sum()))
        self.is_whole = steps == program.lq.horizon
        self.to_plan = program.from_corrections(steps * m) * program.distance
        rows = program.rows @ self.to_plan / program.scale[:, None]
        solved = (abs(rows).max(axis=1) > TOLERANCE / 100) & (self.is_whole | (program.step_of < steps))
        self.order, self.count = np.argsort(~solved, kind="stable"), int(solved.sum())
        self._rows, self._columns = rows[solved], rows[self.order].T.copy()
        self._first = ((self._columns != 0).cumsum(axis=1) == 0).sum(axis=1)
        place = np.append(np.where(solved, solved.cumsum() - 1, -1), np.full(len(program.limits.rows), -1))
        place[: len(solved)][program.step_of == program.lq.horizon] = -1
        self._later = (
            place[self.order[: self.count] + len(program.limits.rows)] if self._rows.size > WORTH_SHIFTING else None
        )
        self._last = np.zeros(self.count), b""
        self._lock, self._cold = threading.Lock(), np.zeros(self.count, np.int32)
        self._model = daqp.Model()
        if self.count:
            ones = np.ones(self.count)
            self._model.setup(np.eye(steps * m), np.zeros(steps * m), self._rows, ones, -ones, self._cold.copy())
            self._model.settings |= {"primal_tol": TOLERANCE, "iter_limit": 1000 + 20 * self.count}

    def solve(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats] | None:
        """The correction and the multipliers, or None if there is none or DAQP fails.

        A warm start changes DAQP's rounding, and python-control compares outputs for equality. So the answer is
        computed afresh from the active set. Where that set is in doubt, it is found from a cold start.
        """
        if not (count := self.count):
            return None
        for warm in (True, False):
            with self._lock:
                sense = self._cold.copy() if not warm else None if self._later is None else self._guess(upper)
                if self._model.update(None, None, None, upper[:count], lower[:count], sense) < 0:
                    continue
                _, _, flag, details = self._model.solve()
            if flag == OPTIMAL:
                multipliers = details["lam"]
                correction, excess, clearance = from_active_set(
                    self._rows, self._columns, self._first, multipliers, lower, upper
                )
                if excess <= NEGLIGIBLE and (clearance > NEGLIGIBLE or not warm):
                    if self._later is not None:
                        self._last = multipliers, upper.tobytes()
                    return correction, multipliers
        return None

    def _guess(self, upper: Floats) -> Indices | None:
        """In a closed loop, the last plan's active set has moved one step nearer."""
        multipliers, question = self._last
        assert self._later is not None
        return None if upper.tobytes() == question else shifted(multipliers, self._later)
