"""Ready-made problems."""

from bridge.models.plants import double_integrator, scalar_lqr
from bridge.models.tabular import forest, inventory, maze, random, two_states

__all__ = ["double_integrator", "forest", "inventory", "maze", "random", "scalar_lqr", "two_states"]
