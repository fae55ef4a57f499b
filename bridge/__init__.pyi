from . import models, plot
from .api.calls import evaluate, solve
from .api.ensembles import evaluate_across
from .api.learning import learn
from .api.simulation import simulate
from .api.sweeps import Sweep, sweep
from .belief.pomdp import POMDP
from .belief.results import BeliefSolution
from .checks.audit import audit
from .checks.audit_results import Audit, League
from .checks.crosscheck import crosscheck
from .checks.report import Report
from .constrained.ascent import dual_ascent, dual_function
from .constrained.budgets import Budget
from .constrained.custom import OccupancyProgram
from .constrained.frontier import Frontier, frontier
from .constrained.plants import ConstrainedPlant
from .constrained.problem import ConstrainedMDP
from .constrained.quadratic import ConstrainedLQ
from .constrained.results import ConstrainedSolution
from .continuous.equilibria import linearize
from .continuous.grid.discretize import GridMDP, discretize
from .continuous.grid.grid import Grid
from .continuous.grid.results import GridSolution
from .continuous.mpc.controller import MPC
from .continuous.mpc.plan import Plan
from .continuous.paths.solver import PathSolution
from .continuous.problem import ControlProblem
from .core.errors import BridgeError, ConvergenceError, DeviceError, EdgeWarning, ModelError, NoSolutionError
from .core.rollout import Trajectory
from .finite.batch import MDPBatch
from .finite.lookahead import lookahead, rollout
from .finite.mdp import MDP
from .finite.occupancy import occupancy, stationary_distribution
from .finite.queries import advantages, backup, greedy, q_values
from .finite.results import Evaluation, Solution
from .finite.robust import RobustMDP
from .finite.sharded.problem import ShardedMDP
from .finite.undiscounted.reachability import reach_probability
from .io.control import to_control
from .io.files import load, save
from .io.gymnasium import from_gymnasium, to_gymnasium
from .learning.estimation import estimate_mdp
from .learning.gradient import policy_gradient
from .learning.results import Learned
from .linear.batch import LQBatch
from .linear.estimation import kalman, lqg
from .linear.lq import LQ
from .linear.results import LQEvaluation, LQSolution
from .linear.sampling import sample

__version__: str

__all__ = [
    "LQ",
    "MDP",
    "MPC",
    "POMDP",
    "Audit",
    "BeliefSolution",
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
    "LQBatch",
    "LQEvaluation",
    "LQSolution",
    "League",
    "Learned",
    "MDPBatch",
    "ModelError",
    "NoSolutionError",
    "OccupancyProgram",
    "PathSolution",
    "Plan",
    "Report",
    "RobustMDP",
    "ShardedMDP",
    "Solution",
    "Sweep",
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
    "load",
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
    "save",
    "simulate",
    "solve",
    "stationary_distribution",
    "sweep",
    "to_control",
    "to_gymnasium",
]
