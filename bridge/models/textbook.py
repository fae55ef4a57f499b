"""Problems from the textbooks, whose answers are published. All maximise reward. Cells are (row, column)."""

from itertools import product
from typing import Any

import numpy as np
from scipy import special

from bridge.belief.pomdp import POMDP
from bridge.core.arrays import Floats, as_count
from bridge.finite.mdp import MDP
from bridge.models.worlds import MOVES, Cell


def jumping_grid(discount: float = 0.9) -> MDP:
    """Sutton and Barto's 5x5 gridworld: (0, 1) pays 10 and (0, 3) pays 5, with a jump, and the edge costs 1."""
    jumps = {(0, 1): ((4, 1), 10), (0, 3): ((2, 3), 5)}

    def outcome(cell: Cell, target: Cell) -> tuple[Cell, float]:
        return jumps.get(cell, (target, -(target == cell)))

    return _board(5, 5, outcome, discount=discount, initial={(0, 0): 1})


def corner_grid(side: int = 4) -> MDP:
    """Sutton and Barto's 4x4 gridworld: -1 a step until either of two opposite corners."""
    return _board(side, side, lambda _, target: (target, -1), discount=1, goal=[(0, 0), (side - 1, side - 1)])


def cliff_walk(rows: int = 4, columns: int = 12, discount: float = 1.0) -> MDP:
    """Sutton and Barto's: -1 a step along the bottom row's cliff, and -100 and back to the start for falling off."""
    start, goal = (rows - 1, 0), (rows - 1, columns - 1)

    def outcome(_: Cell, target: Cell) -> tuple[Cell, float]:
        return (start, -100) if start < target < goal else (target, -1)

    return _board(rows, columns, outcome, discount=discount, goal=[goal], initial={start: 1})


def car_rental(capacity: int = 20, most_moved: int = 5, discount: float = 0.9) -> MDP:
    """Jack's two sites, from Sutton and Barto. States are pairs of stocks, and an action moves cars from the first."""
    stocks, moves = (
        list(product(range(as_count(capacity, "capacity") + 1), repeat=2)),
        range(-most_moved, most_moved + 1),
    )
    (first, first_income), (second, second_income) = _site(capacity, 3, 3), _site(capacity, 4, 2)
    state, action = np.array(
        [(s, a) for s, (i, j) in enumerate(stocks) for a, move in enumerate(moves) if -j <= move <= i]
    ).T
    move = action - most_moved
    i, j = (np.array(stocks)[state].T + np.array([-move, move])).clip(max=capacity)
    P, reward = (
        (first[i][:, :, None] * second[j][:, None, :]).reshape(len(i), -1),
        first_income[i] + second_income[j] - 2 * abs(move),
    )
    return MDP.from_pairs(
        state, action, P, reward, states=stocks, actions=moves, discount=discount, initial={(0, 0): 1}
    )


def gambler(target: int = 100, luck: float = 0.4) -> MDP:
    """Sutton and Barto's: stake at least 1 on a coin, until ruin or the target, which pays 1."""
    rows = (
        (held, stake, held + sign * stake, chance, held + sign * stake == target)
        for held in range(1, as_count(target, "target", least=2))
        for stake in range(1, min(held, target - held) + 1)
        for sign, chance in ((1, luck), (-1, 1 - luck))
    )
    return MDP.from_transitions(rows, discount=1, goal=[0, target], initial={target // 2: 1})


def four_by_three(step: float = -0.04, discount: float = 1.0) -> MDP:
    """Russell and Norvig's, with cells (x, y) from (1, 1) at the bottom left.

    Its two exits pay on leaving, to "end".
    """

    def move(cell: Any, action: str) -> list[tuple[Any, float, float]]:
        if cell in ((4, 3), (4, 2)):
            return [("end", 1, 1 if cell == (4, 3) else -1)]
        down, right = MOVES[action]
        ways = ((right, -down), 0.8), ((down, right), 0.1), ((-down, -right), 0.1)
        targets = [((cell[0] + x, cell[1] + y), chance) for (x, y), chance in ways]
        return [
            (to if to != (2, 2) and 1 <= to[0] <= 4 and 1 <= to[1] <= 3 else cell, chance, step)
            for to, chance in targets
        ]

    return MDP.from_function(move, (1, 1), list(MOVES), discount=discount, goal=["end"])


def puterman_two_states(discount: float = 0.95) -> MDP:
    """Puterman's first example: take 5 and perhaps stay, or take 10 and move to a state that costs 1 for ever."""
    return MDP.from_pairs(
        [0, 0, 1], [0, 1, 0], [[0.5, 0.5], [0, 1], [0, 1]], [5, 10, -1], discount=discount, initial={0: 1}
    )


def puterman_inventory(capacity: int = 3, horizon: int = 3) -> MDP:
    """Puterman's: a demand of 0 to 2 at a price of 8, holding 1, and orders at 4 plus 2 a unit."""
    rows = (
        (stock, order, max(held - demand, 0), chance, 8 * min(demand, held) - held - (4 + 2 * order) * (order > 0))
        for stock in range(as_count(capacity, "capacity") + 1)
        for order, held in enumerate(range(stock, capacity + 1))
        for demand, chance in enumerate([0.25, 0.5, 0.25])
    )
    return MDP.from_transitions(rows, horizon=horizon, initial={0: 1})


def tiger(accuracy: float = 0.85, discount: float = 0.95, horizon: int | None = None) -> POMDP:
    """Listening costs 1. The right door pays 10 and the tiger's costs 100, and then it hides anew."""
    anew, heard = np.full((2, 2), 0.5), [[accuracy, 1 - accuracy], [1 - accuracy, accuracy]]
    labels: dict[str, Any] = {"states": ["tiger-left", "tiger-right"], "actions": ["listen", "open-left", "open-right"]}
    P, reward = np.stack([np.eye(2), anew, anew], axis=1), [[-1, -100, 10], [-1, 10, -100]]
    mdp = MDP(P, reward, discount=discount, horizon=horizon, initial=[0.5, 0.5], **labels)
    return POMDP(mdp, np.stack([heard, anew, anew], axis=1), ["hear-left", "hear-right"])


def poisson(mean: float, most: int) -> Floats:
    """The chances of 0 to ``most``, of which the last has the whole tail."""
    counts = np.arange(most)
    return np.append(
        np.exp(special.xlogy(counts, mean) - mean - special.gammaln(counts + 1)),
        special.pdtrc(most - 1, mean) if most else 1,
    )


def _site(capacity: int, requests: float, returns: float) -> tuple[Floats, Floats]:
    following, income = np.zeros((capacity + 1, capacity + 1)), np.zeros(capacity + 1)
    for cars in range(capacity + 1):
        for rented, chance in enumerate(poisson(requests, cars)):
            following[cars, cars - rented :] += chance * poisson(returns, capacity - cars + rented)
            income[cars] += 10 * rented * chance
    return following, income


def _board(rows: int, columns: int, outcome: Any, **options: Any) -> MDP:
    """``outcome(cell, the cell that the move aims at)`` gives the next cell and the reward."""
    cells = list(product(range(as_count(rows, "rows", least=2)), range(as_count(columns, "columns", least=2))))
    aims = (
        (cell, name, (min(max(cell[0] + down, 0), rows - 1), min(max(cell[1] + right, 0), columns - 1)))
        for cell in cells
        for name, (down, right) in MOVES.items()
    )
    found = ((cell, name, *outcome(cell, aim)) for cell, name, aim in aims)
    return MDP.from_transitions(
        ((cell, name, target, 1, paid) for cell, name, target, paid in found), states=cells, **options
    )
