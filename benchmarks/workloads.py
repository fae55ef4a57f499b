"""Benchmark problems as plain arrays, so that any solver can be given the same work.

Row ``s * n_actions + a`` of ``P`` is the next-state distribution of action ``a`` in state ``s``.
Every problem maximises discounted reward. Sizes and seeds are parameters: vary them.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, stats


class Workload(NamedTuple):
    P: sparse.csr_array  # (n_states * n_actions, n_states)
    reward: np.ndarray  # (n_states, n_actions)
    discount: float


def _assemble(targets: np.ndarray, weights: np.ndarray, reward: np.ndarray, discount: float) -> Workload:
    """Build a workload from (state, action, branch) arrays of next states and probabilities."""
    n_states, n_actions, branches = targets.shape
    weights = np.broadcast_to(weights, targets.shape)
    indptr = np.arange(0, targets.size + 1, branches, dtype=np.int32)
    P = sparse.csr_array(
        (weights.flatten(), targets.ravel().astype(np.int32), indptr), shape=(n_states * n_actions, n_states)
    )
    P.sum_duplicates()
    P.eliminate_zeros()
    return Workload(P, np.ascontiguousarray(reward, dtype=float), discount)


def garnet(
    n_states: int = 100_000, n_actions: int = 10, branches: int = 10, discount: float = 0.99, seed: int = 0
) -> Workload:
    """Random successors: mixes fast, has no locality, and fills in under sparse LU."""
    rng = np.random.default_rng(seed)
    targets = rng.integers(n_states, size=(n_states, n_actions, branches))
    weights = rng.dirichlet(np.ones(branches), size=(n_states, n_actions))
    return _assemble(targets, weights, rng.random((n_states, n_actions)), discount)


def maze(side: int = 300, walls: float = 0.15, discount: float = 0.999, seed: int = 0) -> Workload:
    """A slippery grid with walls and one absorbing goal: value travels one cell per sweep."""
    rng = np.random.default_rng(seed)
    cells = np.arange(side * side)
    row, col = np.divmod(cells, side)
    blocked = rng.random(cells.size) < walls
    goal = rng.choice(cells[~blocked])
    moves = []
    for d_row, d_col in ((-1, 0), (1, 0), (0, -1), (0, 1)):
        target = np.clip(row + d_row, 0, side - 1) * side + np.clip(col + d_col, 0, side - 1)
        moves.append(np.where(blocked[target] | (cells == goal), cells, target))
    targets = np.repeat(np.stack(moves, axis=1)[:, None, :], 4, axis=1)
    reward = np.repeat(-rng.uniform(0.5, 1.5, (cells.size, 1)), 4, axis=1)
    reward[goal] = 0.0
    return _assemble(targets, 0.1 + 0.6 * np.eye(4), reward, discount)


def tandem_queue(capacity: int = 250, arrival: float = 0.25, discount: float = 0.999) -> Workload:
    """Two queues in series, three service speeds each: diffusive, so it mixes slowly."""
    size = capacity + 1
    first, second = (part[:, None] for part in np.divmod(np.arange(size * size), size))
    speed_1, speed_2 = (grid.ravel() for grid in np.meshgrid([0.1, 0.25, 0.35], [0.1, 0.25, 0.35]))
    here = first * size + second
    events = [
        np.where(first < capacity, here + size, here),
        np.where((first > 0) & (second < capacity), here - size + 1, here),
        np.where(second > 0, here - 1, here),
        here,
    ]
    targets = np.repeat(np.stack(events, axis=2), speed_1.size, axis=1)
    weights = np.stack([np.full(9, arrival), speed_1, speed_2, 1 - arrival - speed_1 - speed_2], axis=1)
    cost = (first + 1.5 * second) / capacity + 4 * (speed_1**2 + speed_2**2)
    return _assemble(targets, weights, -cost, discount)


def inventory(capacity: int = 2000, max_order: int = 100, demand: float = 20.0, discount: float = 0.995) -> Workload:
    """Lost-sales stock control with a fixed order cost: many actions, wide rows, a cyclic optimum."""
    stock, order = np.arange(capacity + 1)[:, None], np.arange(max_order + 1)
    sizes = np.arange(int(demand + 6 * demand**0.5))
    odds = stats.poisson.pmf(sizes, demand)
    odds /= odds.sum()
    available = np.minimum(stock + order, capacity)[:, :, None]
    left = np.maximum(available - sizes, 0)
    reward = (10.0 * (available - left) - 0.1 * left) @ odds - 3.0 * order - 15.0 * (order > 0)
    return _assemble(left, odds, reward, discount)


def pendulum(points: int = 201, torques: int = 21, discount: float = 0.999, dt: float = 0.02) -> Workload:
    """Torque-limited swing-up on a bilinear grid, periodic in angle: transport along orbits."""
    angle, rate, torque = np.meshgrid(
        np.linspace(-np.pi, np.pi, points - 1, endpoint=False),
        np.linspace(-8, 8, points),
        np.linspace(-2, 2, torques),
        indexing="ij",
    )
    new_rate = np.clip(rate + dt * (15 * np.sin(angle) + 3 * torque), -8, 8)
    x = (angle + dt * new_rate + np.pi) / (2 * np.pi) * (points - 1)
    y = (new_rate + 8) / 16 * (points - 1)
    i, j = np.floor(x).astype(int), np.minimum(y.astype(int), points - 2)
    corners = [(di, dj) for di in (0, 1) for dj in (0, 1)]
    targets = np.stack([(i + di) % (points - 1) * points + j + dj for di, dj in corners], axis=-1)
    weights = np.stack([abs(1 - di - (x - i)) * abs(1 - dj - (y - j)) for di, dj in corners], axis=-1)
    cost = dt * (angle**2 + 0.1 * rate**2 + 0.001 * torque**2)
    shape = (-1, torques, 4)
    return _assemble(targets.reshape(shape), weights.reshape(shape), -cost.reshape(-1, torques), discount)


FAMILIES = {build.__name__: build for build in (garnet, maze, tandem_queue, inventory, pendulum)}


def shuffled(workload, seed=0):
    """The same model with its states in a random order."""
    P, reward, discount = workload
    order = np.random.default_rng(seed).permutation(len(reward))
    rows = (order[:, None] * reward.shape[1] + np.arange(reward.shape[1])).ravel()
    return Workload(sparse.csr_array(P[rows][:, order]).sorted_indices(), reward[order], discount)


def ageing(n_states=50_000, discount=0.999):
    """Machine replacement: wear grows by 0 to 3 a step, and renewing costs a fixed sum."""
    wear = np.arange(n_states)
    targets = np.stack([np.minimum(wear[:, None] + np.arange(4), n_states - 1), np.zeros((n_states, 4), int)], axis=1)
    return _assemble(
        targets, [0.4, 0.3, 0.2, 0.1], -np.column_stack([wear / n_states, np.full(n_states, 20.0)]), discount
    )


def ring(n_states=50_000, n_actions=5, discount=0.995, seed=0):
    """Deterministic short hops round a circle, so every policy is periodic."""
    rng = np.random.default_rng(seed)
    targets = (np.arange(n_states)[:, None, None] + rng.integers(-20, 21, (n_states, n_actions, 1))) % n_states
    return _assemble(targets, 1.0, rng.random((n_states, n_actions)), discount)


def clusters(n_states=40_000, size=200, discount=0.9999, seed=0):
    """Groups that mix fast within, and leak into each other once in a thousand steps."""
    rng = np.random.default_rng(seed)
    targets = np.arange(n_states)[:, None, None] // size * size + rng.integers(size, size=(n_states, 3, 6))
    targets[..., -1] = rng.integers(n_states, size=(n_states, 3))
    reward = rng.random((n_states, 3)) + rng.random(n_states // size).repeat(size)[:, None]
    return _assemble(targets, [0.1998] * 5 + [0.001], reward, discount)


def savings(n_assets=400, discount=0.96):
    """Income fluctuation: seven incomes, and any affordable next asset level as the action."""
    assets, income = np.linspace(0, 40, n_assets), np.exp(np.linspace(-0.6, 0.6, 7))
    moves = 0.8 * np.eye(7) + 0.2 / 7
    consumed = (1.02 * assets[:, None, None] + income[:, None] - assets).reshape(-1, n_assets)
    targets = np.broadcast_to(7 * np.arange(n_assets)[:, None] + np.arange(7), (7 * n_assets, n_assets, 7))
    reward = np.where(consumed > 0, np.log(consumed.clip(1e-9)), -1e3)
    return _assemble(targets, np.tile(moves, (n_assets, 1))[:, None, :], reward, discount)


def with_discount(workload, discount):
    return workload._replace(discount=discount)
