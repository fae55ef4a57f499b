"""The quadratic program of a linear plan, about the plan that ignores the constraints.

A plan is one vector with a block (previous input, state) for each step from 0 to N. Inputs are written as the gains of
the core's backward recursion plus a correction v, scaled so that the extra cost is v'v. Predictions then stay bounded
on unstable plants, and where no constraint is active the answer is the recursion's own.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from bridge.continuous.mpc.limits import Limits, along_plan
from bridge.core.arrays import Floats
from bridge.core.monitor import Monitor, Settings
from bridge.linear.horizon import solve_steps
from bridge.linear.lq import LQ

LEAST_WEIGHT = 1e-100  # of a discounted step
TOLERANCE = 1e-10  # of a constraint, relative to its bound
NEGLIGIBLE = 100 * TOLERANCE  # the last move's rounding can leave a state this far outside


class Program:
    """``lq`` has the horizon and the terminal cost. ``last`` limits the last block."""

    def __init__(self, lq: LQ, limits: Limits, last: Limits | None) -> None:
        (n, m), steps = lq.B.shape, lq.horizon
        self.lq, self.limits, self.width = lq, limits, n + m
        plain = LQ(*lq.stage, dt=1, discount=lq.discount, horizon=steps, terminal=lq.terminal)
        recursion = solve_steps(plain, Monitor("vi", Settings()))
        self.weights = np.maximum(lq.discount ** np.arange(steps + 1.0), LEAST_WEIGHT)
        stages = sparse.kron(sparse.diags_array(self.weights[:-1]), lq.stage.cost)
        self.cost = sparse.block_diag([np.zeros((m, m)), stages, self.weights[-1] * lq.terminal], format="csr")
        self.sizes = np.tile(np.roll(abs(recursion.q_matrix).diagonal(0, 1, 2).max(axis=0), m), steps + 1)

        transition = np.block([np.zeros((n, m)), -lq.A, -lq.B, np.eye(n)])
        self.dynamics = sparse.vstack(
            [sparse.eye_array(n + m, self.cost.shape[0]), along_plan(transition, steps)], format="csr"
        )
        closing = np.zeros((steps, n + m, n + m))
        closing[:, :m, m:], closing[:, m:, m:] = recursion.K, -lq.A
        pushes = sparse.kron(sparse.diags_array(np.sign(np.arange(steps + 1.0))), np.pad(-lq.B, ((m, 0), (0, n))))
        below = sparse.bsr_array((closing, np.arange(steps), np.append(0, np.arange(steps + 1))), self.cost.shape)
        closed_loop = sparse.csc_array(sparse.eye_array(self.cost.shape[0]) + below + pushes)
        self._forward = splu(closed_loop, permc_spec="NATURAL", diag_pivot_thresh=0)
        roots = np.linalg.cholesky(recursion.q_matrix[:, n:, n:] * self.weights[:-1, None, None])
        entering = np.pad(np.linalg.inv(roots).mT, ((0, 0), (0, n), (0, 0)))
        shape = self.cost.shape[0], steps * m
        self._entering = sparse.bsr_array(
            (entering, np.arange(steps), np.append(0, np.arange(steps + 1))), shape
        ).tocsr()
        self._leaving = self._entering.T.tocsr()
        self.from_start = self._forward.solve(np.eye(shape[0], n + m))

        last = last or Limits(np.zeros((0, n + m)), np.zeros(0), np.zeros(0), [], [])
        ending = sparse.hstack([sparse.csr_array((len(last.rows), steps * (n + m))), sparse.csr_array(last.rows)])
        self.rows = sparse.vstack([along_plan(limits.rows, steps), ending], format="csr")
        self.lower, self.upper = (np.append(np.tile(a, steps), b) for a, b in zip(limits[1:3], last[1:3], strict=True))
        self.names, self.kinds = limits.names * steps + last.names, np.array(limits.kinds * steps + last.kinds)
        self.step_of = np.append(np.arange(steps).repeat(len(limits.rows)), np.full(len(last.rows), steps))
        self.sizes[self.sizes == 0] = self.sizes.max()
        self.scale, self.distance = self._scales()

    def from_corrections(self, count: int) -> Floats:
        """How the plan answers to each of the first ``count`` corrections."""
        return self._forward.solve(self._entering[:, :count].toarray())

    def slope_in_corrections(self, slope: Floats) -> Floats:
        return self._leaving @ self._forward.solve(slope, trans="T")

    def free_plan(self, target: Floats, slope: Floats) -> Floats:
        """From a zero start, the best plan for the cost ``(z - target)'W(z - target) + 2 slope'z``."""
        plan = np.zeros((self.lq.horizon + 1, self.width))
        plan[1:, self.lq.n_inputs :] = self.lq.term("offset")
        drift = self._forward.solve(plan.ravel()) if plan.any() else plan.ravel()
        correction = self.slope_in_corrections(self.cost @ (target - drift) - slope)
        return drift + self._forward.solve(self._entering @ correction)

    def _scales(self) -> tuple[Floats, float]:
        """Each constraint's size in its own units, and the root of the cost at which the tightest is reached.

        A bound at zero has no size of its own, and so is given the one that this cost implies, or 1 if that is less.
        """
        reach = np.sqrt(self.rows.power(2) @ (1 / self.sizes))
        sizes = abs(np.array([self.lower, self.upper, self.upper - self.lower]))
        own = sizes.min(axis=0)
        with np.errstate(all="ignore"):
            implied = (own / reach).min(where=own > 0, initial=np.inf) * reach
            implied = np.fmin(sizes.min(axis=0, where=sizes > 0, initial=1), np.where(reach > 0, implied, 1))
            scale = np.where(own > 0, own, implied)
            distance = float((scale / reach).min(initial=np.inf))
        return scale, distance if distance < np.inf else 1.0
