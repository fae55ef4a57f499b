"""Optimal control and reinforcement learning on one dynamic-programming core."""

from bridge import models
from bridge.api.calls import evaluate, solve
from bridge.api.ensembles import evaluate_across
from bridge.checks.crosscheck import crosscheck
from bridge.checks.report import Report
from bridge.core.errors import BridgeError, ConvergenceError, DeviceError, ModelError, NoSolutionError
from bridge.finite.lookahead import lookahead, rollout
from bridge.finite.mdp import MDP
from bridge.finite.occupancy import occupancy, stationary_distribution
from bridge.finite.queries import advantages, backup, greedy, q_values
from bridge.finite.results import Evaluation, Solution
from bridge.finite.robust import RobustMDP
from bridge.finite.undiscounted.reachability import reach_probability
from bridge.io.gymnasium import from_gymnasium
from bridge.linear.lq import LQ
from bridge.linear.results import LQEvaluation, LQSolution
from bridge.linear.sampling import sample

__version__ = "0.1.0"

__all__ = [
    "LQ",
    "MDP",
    "BridgeError",
    "ConvergenceError",
    "DeviceError",
    "Evaluation",
    "LQEvaluation",
    "LQSolution",
    "ModelError",
    "NoSolutionError",
    "Report",
    "RobustMDP",
    "Solution",
    "advantages",
    "backup",
    "crosscheck",
    "evaluate",
    "evaluate_across",
    "from_gymnasium",
    "greedy",
    "lookahead",
    "models",
    "occupancy",
    "q_values",
    "reach_probability",
    "rollout",
    "sample",
    "solve",
    "stationary_distribution",
]
