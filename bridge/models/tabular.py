"""Ready-made finite problems."""

import numpy as np
from scipy import sparse, special

from bridge.core.arrays import Floats, Indices, as_count
from bridge.finite.mdp import MDP


def two_states(discount: float = 0.9) -> MDP:
    """Small enough to solve by hand: at the default discount the values are (1940, 1540) / 41."""
    P = [[[0.7, 0.3], [0.4, 0.6]], [[0.5, 0.5], [0.2, 0.8]]]
    return MDP(P, reward=[[5, 10], [-1, 2]], discount=discount, initial=[0.5, 0.5])


def forest(n_states: int = 3, fire: float = 0.1, discount: float = 0.9) -> MDP:
    """The MDP toolbox's forest. It ages while one waits, and a fire or a cut takes it back to age 0.

    Waiting pays 4 at the greatest age. Cutting pays 2 there, nothing at age 0, and 1 in between.
    """
    age = np.arange(as_count(n_states, "n_states", least=2))
    targets = np.zeros((len(age), 2, 2), int)
    targets[:, 0, 1] = np.minimum(age + 1, age[-1])
    reward = np.stack([np.zeros(len(age)), age > 0], axis=1)
    reward[-1] = 4, 2
    P = _branches(targets, np.array([[fire, 1 - fire], [1, 0]]))
    return MDP(P, reward, discount=discount, actions=["wait", "cut"], initial={0: 1})


def inventory(
    capacity: int = 10,
    demand: float = 3.0,
    price: float = 10.0,
    unit_cost: float = 3.0,
    holding: float = 1.0,
    order_cost: float = 0.0,
    discount: float = 0.95,
) -> MDP:
    """Order up to the free space, then meet Poisson demand. Unmet demand is lost, and what is left costs ``holding``.

    The state is the stock, which starts at 0. An order arrives at once, and costs ``order_cost`` on top of its units.
    """
    units = np.arange(as_count(capacity, "capacity") + 1)
    stock, order = np.nonzero(units[:, None] + units <= capacity)
    sold = units[:, None] - units  # from the stock after ordering, to the stock that is left
    exactly = np.exp(special.xlogy(units, demand) - demand - special.gammaln(units + 1))
    left = np.where(sold >= 0, exactly[abs(sold)], 0.0)
    left[:, 0] = np.append(1.0, special.pdtrc(units[:-1], demand))
    income = (left * (price * sold - holding * units)).sum(axis=1)
    reward = income[stock + order] - unit_cost * order - order_cost * (order > 0)
    return MDP.from_pairs(stock, order, left[stock + order], reward, discount=discount, initial={0: 1})


def random(n_states: int = 100, n_actions: int = 4, branches: int = 5, discount: float = 0.99, seed: int = 0) -> MDP:
    """Each pair has ``branches`` random successors and a reward drawn uniformly from 0 to 1. It starts anywhere."""
    rng = np.random.default_rng(seed)
    shape = as_count(n_states, "n_states", least=1), as_count(n_actions, "n_actions", least=1)
    targets = rng.integers(shape[0], size=(*shape, as_count(branches, "branches", least=1)))
    P = _branches(targets, rng.dirichlet(np.ones(targets.shape[2]), size=shape))
    return MDP(P, rng.random(shape), discount=discount, initial=np.full(shape[0], 1 / shape[0]))


def maze(side: int = 300, walls: float = 0.15, slip: float = 0.3, discount: float = 0.999, seed: int = 0) -> MDP:
    """A square grid, numbered by rows, with random walls and the goal in the middle. It starts in cell 0.

    Each step costs 1. With probability ``slip`` a move goes one of the three other ways. A move into a wall or
    off the grid stays where it is.
    """
    side = as_count(side, "side", least=1)
    cells = np.arange(side * side)
    row, column = np.divmod(cells, side)
    goal = side // 2 * (side + 1)
    blocked = (np.random.default_rng(seed).random(len(cells)) < walls) & (cells != goal)
    steps = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
    moves = np.stack(
        [(row + r).clip(0, side - 1) * side + (column + c).clip(0, side - 1) for r, c in steps.values()], 1
    )
    moves = np.where(blocked[moves], cells[:, None], moves)
    P = _branches(np.repeat(moves[:, None], 4, axis=1), np.where(np.eye(4), 1 - slip, slip / 3))
    return MDP(P, cost=1.0, discount=discount, actions=list(steps), goal=[goal], initial={0: 1})


def _branches(targets: Indices, chances: Floats) -> sparse.csr_array:
    """P from (S, A, branches) arrays of next states and their probabilities."""
    n_states, n_actions, count = targets.shape
    data = np.broadcast_to(chances, targets.shape).ravel()
    return sparse.csr_array(
        (data, targets.ravel(), np.arange(0, data.size + 1, count)), (n_states * n_actions, n_states)
    )
