"""Optimal control and reinforcement learning on one dynamic-programming core."""

from bridge import models
from bridge.api.calls import evaluate, solve
from bridge.checks.crosscheck import crosscheck
from bridge.checks.report import Report
from bridge.core.errors import BridgeError, ConvergenceError, DeviceError, ModelError, NoSolutionError
from bridge.finite.mdp import MDP
from bridge.finite.occupancy import occupancy
from bridge.finite.queries import advantages, backup, greedy, q_values
from bridge.finite.results import Evaluation, Solution
from bridge.io.gymnasium import from_gymnasium
from bridge.linear.lq import LQ
from bridge.linear.results import LQSolution

__version__ = "0.1.0"

__all__ = [
    "LQ",
    "MDP",
    "BridgeError",
    "ConvergenceError",
    "DeviceError",
    "Evaluation",
    "LQSolution",
    "ModelError",
    "NoSolutionError",
    "Report",
    "Solution",
    "advantages",
    "backup",
    "crosscheck",
    "evaluate",
    "from_gymnasium",
    "greedy",
    "models",
    "occupancy",
    "q_values",
    "solve",
]
