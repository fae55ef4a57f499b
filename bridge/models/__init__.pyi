from .everyday import commute, hazard_world, invest_or_consume, lunch, power_queue
from .plants import cart_pole, dc_motor, double_integrator, mass_chain, mountain_car, pendulum, scalar_lqr
from .tabular import forest, inventory, maze, random, two_states
from .textbook import (
    car_rental,
    cliff_walk,
    corner_grid,
    four_by_three,
    gambler,
    jumping_grid,
    puterman_inventory,
    puterman_two_states,
    tiger,
)
from .worlds import grid_world, robot

__all__ = [
    "car_rental",
    "cart_pole",
    "cliff_walk",
    "commute",
    "corner_grid",
    "dc_motor",
    "double_integrator",
    "forest",
    "four_by_three",
    "gambler",
    "grid_world",
    "hazard_world",
    "inventory",
    "invest_or_consume",
    "jumping_grid",
    "lunch",
    "mass_chain",
    "maze",
    "mountain_car",
    "pendulum",
    "power_queue",
    "puterman_inventory",
    "puterman_two_states",
    "random",
    "robot",
    "scalar_lqr",
    "tiger",
    "two_states",
]
