"""Optimal control and reinforcement learning on one dynamic-programming core."""

from bridge import models, plot
from bridge.api.calls import evaluate, solve
from bridge.api.ensembles import evaluate_across
from bridge.api.learning import learn
from bridge.api.simulation import simulate
from bridge.belief.pomdp import POMDP
from bridge.checks.audit import audit
from bridge.checks.audit_results import Audit, League
from bridge.checks.crosscheck import crosscheck
from bridge.checks.report import Report
from bridge.constrained.ascent import dual_ascent, dual_function
from bridge.constrained.budgets import Budget
from bridge.constrained.custom import OccupancyProgram
from bridge.constrained.frontier import Frontier, frontier
from bridge.constrained.plants import ConstrainedPlant
from bridge.constrained.problem import ConstrainedMDP
from bridge.constrained.quadratic import ConstrainedLQ
from bridge.constrained.results import ConstrainedSolution
from bridge.continuous.equilibria import linearize
from bridge.continuous.grid.discretize import GridMDP, discretize
from bridge.continuous.grid.grid import Grid
from bridge.continuous.grid.results import GridSolution
from bridge.continuous.mpc.controller import MPC
from bridge.continuous.mpc.plan import Plan
from bridge.continuous.paths.solver import PathSolution
from bridge.continuous.problem import ControlProblem
from bridge.core.errors import BridgeError, ConvergenceError, DeviceError, EdgeWarning, ModelError, NoSolutionError
from bridge.core.rollout import Trajectory
from bridge.finite.lookahead import lookahead, rollout
from bridge.finite.mdp import MDP
from bridge.finite.occupancy import occupancy, stationary_distribution
from bridge.finite.queries import advantages, backup, greedy, q_values
from bridge.finite.results import Evaluation, Solution
from bridge.finite.robust import RobustMDP
from bridge.finite.undiscounted.reachability import reach_probability
from bridge.io.control import to_control
from bridge.io.gymnasium import from_gymnasium, to_gymnasium
from bridge.learning.estimation import estimate_mdp
from bridge.learning.gradient import policy_gradient
from bridge.linear.estimation import kalman, lqg
from bridge.linear.lq import LQ
from bridge.linear.results import LQEvaluation, LQSolution
from bridge.linear.sampling import sample

__version__ = "0.1.0"

__all__ = [
    "LQ",
    "MDP",
    "MPC",
    "POMDP",
    "Audit",
    "BridgeError",
    "Budget",
    "ConstrainedLQ",
    "ConstrainedMDP",
    "ConstrainedPlant",
    "ConstrainedSolution",
    "ControlProblem",
    "ConvergenceError",
    "DeviceError",
    "EdgeWarning",
    "Evaluation",
    "Frontier",
    "Grid",
    "GridMDP",
    "GridSolution",
    "LQEvaluation",
    "LQSolution",
    "League",
    "ModelError",
    "NoSolutionError",
    "OccupancyProgram",
    "PathSolution",
    "Plan",
    "Report",
    "RobustMDP",
    "Solution",
    "Trajectory",
    "advantages",
    "audit",
    "backup",
    "crosscheck",
    "discretize",
    "dual_ascent",
    "dual_function",
    "estimate_mdp",
    "evaluate",
    "evaluate_across",
    "from_gymnasium",
    "frontier",
    "greedy",
    "kalman",
    "learn",
    "linearize",
    "lookahead",
    "lqg",
    "models",
    "occupancy",
    "plot",
    "policy_gradient",
    "q_values",
    "reach_probability",
    "rollout",
    "sample",
    "simulate",
    "solve",
    "stationary_distribution",
    "to_control",
    "to_gymnasium",
]
