"""The occupancy program in cvxpy, for users' own constraints and objectives."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from bridge.constrained.problem import ConstrainedMDP, stages_of
from bridge.constrained.programs import Program, occupancy_form
from bridge.constrained.results import ConstrainedPolicy
from bridge.constrained.solvers import evaluated
from bridge.constrained.spaces import space_of
from bridge.constrained.vertex import policy_of
from bridge.core.arrays import at_time
from bridge.core.errors import ConvergenceError, ModelError, NoSolutionError
from bridge.core.monitor import Monitor, Settings
from bridge.finite.mdp import MDP


class OccupancyProgram:
    """A constrained MDP, or a plain one, as a cvxpy ``problem``.

    ``occupancy`` is an (S, A) expression of its variable, summed over any horizon. ``objective`` and ``usage`` are
    expressions too, in the model's own sign.
    """

    def __init__(self, problem: ConstrainedMDP | MDP) -> None:
        import cvxpy as cp

        problem = problem if isinstance(problem, ConstrainedMDP) else ConstrainedMDP(problem, {})
        self._space = space = space_of(problem, Monitor("lp", Settings()))
        self._program, self._shape = Program(space), (problem.mdp.n_states, problem.mdp.n_actions)
        self.variable, _, _, self.constraints = occupancy_form(self._program.coefficients)
        pairs, count = self._program.pairs, len(self._program.pairs)
        choose = sparse.csr_array((np.ones(count), (pairs, np.arange(count))), (2 * space.offsets[-1], count))
        self._steps = []
        for stage, first, last in zip(stages_of(space.mdp), space.offsets, space.offsets[1:], strict=False):
            live = 1.0 * ~np.isin(stage.table.pair_state, stage.goal_indices)
            placing = sparse.csr_array(
                (live, (stage.pair_keys, np.arange(last - first))), (np.prod(self._shape), last - first)
            )
            self._steps.append(placing @ choose[first:last])
        self.occupancy = cp.reshape(sum(self._steps) @ self.variable, self._shape, order="C")
        objective, *usage = (row @ choose[: space.offsets[-1]] @ self.variable for row in space.payoffs)
        self.objective, self.usage = space.mdp.sign * objective, dict(zip(problem.sides.names, usage, strict=True))
        self.problem = cp.Problem(
            (cp.Maximize if space.mdp.sign > 0 else cp.Minimize)(self.objective), self.constraints
        )

    def occupancy_at(self, t: int) -> Any:
        """One step's (S, A) occupancy, with its discount."""
        import cvxpy as cp

        return cp.reshape(at_time(self._steps, t) @ self.variable, self._shape, order="C")

    def solve(self, constraints: Iterable[Any] = (), objective: Any = None, **options: Any) -> ConstrainedPolicy:
        """Add convex constraints, or put a cvxpy objective in place of the model's. ``options`` go to cvxpy.

        A linear program goes to HiGHS, whose vertices do not randomise needlessly, and any other to Clarabel.
        """
        import cvxpy as cp

        problem = cp.Problem(
            self.problem.objective if objective is None else objective, [*self.constraints, *constraints]
        )
        if not problem.is_dcp():
            raise ModelError("cvxpy cannot tell that the program is convex. Restate it by the rules of DCP.")
        try:
            problem.solve(**{"solver": cp.HIGHS if problem.is_lp() else cp.CLARABEL} | options)
        except cp.SolverError as error:
            raise ConvergenceError(str(error)) from None
        if self.variable.value is None:
            raise NoSolutionError(f"The program is {problem.status.replace('_', ' ')}. Relax some constraint.")
        return self.result()

    def result(self) -> ConstrainedPolicy:
        """The policy of the variable's present value, evaluated.

        Idle states take the unconstrained optimum's action.
        """
        if self.variable.value is None:
            raise ModelError("The program has not been solved yet. Call solve, here or on a cvxpy problem.")
        space, flow = self._space, self._program.flow_of(self.variable.value)
        reward = space.payoffs[0] - (space.payoffs[0].max() if space.mdp.criterion == "total-reward" else 0)
        policy = evaluated(space, policy_of(space, flow, space.best(reward, np.inf)[0], 1e-11))[0]
        if not abs(policy.visits - flow.occupancy).sum() <= 1e-4 * flow.occupancy.sum():
            raise NoSolutionError(
                "No stationary policy has this occupancy from the start. Use a discount, or a horizon."
            )
        return policy
