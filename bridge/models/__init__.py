"""Ready-made problems."""

from bridge.models.plants import cart_pole, dc_motor, double_integrator, mass_chain, mountain_car, pendulum, scalar_lqr
from bridge.models.tabular import forest, inventory, maze, random, two_states
from bridge.models.worlds import grid_world, robot

__all__ = [
    "cart_pole",
    "dc_motor",
    "double_integrator",
    "forest",
    "grid_world",
    "inventory",
    "mass_chain",
    "maze",
    "mountain_car",
    "pendulum",
    "random",
    "robot",
    "scalar_lqr",
    "two_states",
]
