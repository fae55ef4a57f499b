"""The best mixture of the policies found so far: a linear program with one row for each constraint.

Near the end, columns differ in their seventh digit, which is within a library's tolerances. The simplex method on so
few rows needs none, and starts from its last basis.
"""

import numpy as np

from bridge.core.arrays import Floats

NOISE = 1e-14
MOST_PIVOTS = 10_000


class Master:
    """Columns are an objective and constraints, in units of their scales, with each limit taken off.

    Until it is `feasible`, it minimises the sum of the excesses.
    """

    def __init__(self, first: Floats) -> None:
        size = len(first) - 1
        self._objective = np.append(np.zeros(size), np.full(size, -1.0))  # the slacks, and then the excesses
        self._matrix, self._own = np.hstack([np.eye(size + 1, size), -np.eye(size + 1, size)]), np.zeros(2 * size)
        self._wanted, self.size, self.feasible = np.eye(size + 1)[-1], size, False
        self._basis = np.append(np.arange(size) + size * (first[1:] > 0), 2 * size)
        self.add(first)

    def add(self, column: Floats) -> None:
        self._matrix = np.column_stack([self._matrix, np.append(column[1:], 1)])
        self._own, self._objective = (
            np.append(self._own, column[0]),
            np.append(self._objective, column[0] * self.feasible),
        )
        self._solve()

    def accept_excess(self) -> None:
        """Relax the limits by what excess is left, and turn to the objective."""
        self._wanted[:-1], size = self.excess, self.size
        self._basis[(self._basis >= size) & (self._basis < 2 * size)] -= size
        self._objective, self.feasible = self._own.copy(), True
        self._objective[size : 2 * size] = -np.inf
        self._solve()

    @property
    def relaxation(self) -> Floats:
        return self._wanted[:-1]

    @property
    def weights(self) -> Floats:
        return self._levels[2 * self.size :]

    @property
    def excess(self) -> Floats:
        return self._levels[self.size : 2 * self.size]

    def _solve(self) -> None:
        seen = set()
        for _ in range(MOST_PIVOTS):
            square = self._matrix[:, self._basis]
            duals = np.linalg.solve(square.T, self._objective[self._basis])
            gains = self._objective - duals @ self._matrix
            gains[self._basis] = 0
            entering = int(gains.argmax())
            levels, rates = np.linalg.solve(square, np.column_stack([self._wanted, self._matrix[:, entering]])).T
            if gains[entering] <= NOISE * (1 + abs(duals).sum()) or (key := frozenset(self._basis.tolist())) in seen:
                break
            seen.add(key)
            falling = np.flatnonzero(rates > 1e-11 * abs(rates).max())
            if not len(falling):
                break
            ratios = levels[falling].clip(0) / rates[falling]
            tied = falling[ratios <= ratios.min() * (1 + 1e-12)]
            self._basis[tied[rates[tied].argmax()]] = entering
        self._levels = np.zeros(len(self._own))
        self._levels[self._basis] = levels.clip(0)
        self.prices, self.value = duals[:-1].clip(0), float(duals @ self._wanted)
        self.prices[self._basis[self._basis < self.size]] = 0
