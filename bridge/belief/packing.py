"""The small linear program behind interpolating between beliefs, and behind pruning vectors.

There are millions of them, each of a few microseconds, so an outside solver's call would cost more than the work. No
bound depends on their accuracy: callers check the weights that come back.
"""

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.core.jit import kernel


@kernel
def pack(columns: Floats, count: int, gains: Floats, most_pivots: int) -> tuple[Indices, Floats, Floats]:
    """Maximise ``gains @ w`` over ``w >= 0`` with ``columns[:, :count] @ w <= 1``, by the revised simplex method.

    Return the basis, in which a slack is negative, its weights, and the prices.
    """
    size = columns.shape[0]
    basis, weights, prices, inverse = np.full(size, -1), np.ones(size), np.zeros(size), np.eye(size)
    profit, direction, enough = np.empty(count), np.empty(size), 0.0
    for _ in range(most_pivots):
        for column in range(count):
            profit[column] = gains[column]
        entering, best = -1, 0.0
        for row in range(size):
            price = prices[row]
            if price != 0:
                for column in range(count):
                    profit[column] -= price * columns[row, column]
            if -price > best:
                entering, best = -1 - row, -price
        for column in range(count):
            if profit[column] > best:
                entering, best = column, profit[column]
        enough = enough or 1e-14 * best
        if not best > enough:
            break
        leaving, length = -1, np.inf
        for row in range(size):
            total = inverse[row, -1 - entering] if entering < 0 else 0.0
            for other in range(size if entering >= 0 else 0):
                total += inverse[row, other] * columns[other, entering]
            direction[row] = total
            if total > 1e-11 and weights[row] < length * total:
                leaving, length = row, weights[row] / total
        if leaving < 0:
            break
        for other in range(size):
            inverse[leaving, other] /= direction[leaving]
            prices[other] += best * inverse[leaving, other]
        for row in range(size):
            if row != leaving and direction[row] != 0:
                weights[row] = max(weights[row] - length * direction[row], 0.0)
                for other in range(size):
                    inverse[row, other] -= direction[row] * inverse[leaving, other]
        basis[leaving], weights[leaving] = entering, length
    return basis, weights, prices


@kernel
def most_above(vector: Floats, others: Floats, count: int) -> tuple[float, Floats]:
    """A bound on how far a vector rises above the first ``count`` others at any belief, and a belief where it does.

    This is the value of a matrix game. The bound is its excess over a mixture of the others.
    """
    size, reach = len(vector), 0.0
    columns = np.empty((size, count))
    for other in range(count):
        for state in range(size):
            columns[state, other] = vector[state] - others[other, state]
            reach = max(reach, abs(columns[state, other]))
    for state in range(size):
        for other in range(count):
            columns[state, other] = 2 + columns[state, other] / (reach or 1.0)
    basis, weights, prices = pack(columns, count, np.ones(count), 20 * size + 50)
    excess, total = -np.inf, 0.0
    for row in range(size):
        total += weights[row] if basis[row] >= 0 else 0.0
    for state in range(size):
        mixed = 0.0
        for row in range(size):
            mixed += weights[row] * others[basis[row], state] if basis[row] >= 0 else 0.0
        excess = max(excess, vector[state] - mixed / total)
    return excess, prices


@kernel
def prune(vectors: Floats, slack: float) -> tuple[Indices, float]:
    """Lark's filter: the vectors to keep, and a bound, of at most ``slack``, on what the rest would add."""
    order, kept, count, left, lost = np.arange(len(vectors)), np.empty_like(vectors), 0, len(vectors), 0.0
    while count < left:
        excess, belief = np.inf, np.ones(vectors.shape[1])
        for other in range(count):
            most = -np.inf
            for state in range(len(belief)):
                most = max(most, vectors[order[left - 1], state] - kept[other, state])
            excess = min(excess, most)
        if count and excess > slack:
            excess, belief = most_above(vectors[order[left - 1]], kept, count)
        if excess <= slack:
            left, lost = left - 1, max(lost, excess)
            continue
        winner, best = left - 1, -np.inf
        for place in range(count, left):
            worth = 0.0
            for state in range(len(belief)):
                worth += vectors[order[place], state] * belief[state]
            if worth > best:
                winner, best = place, worth
        order[count], order[winner] = order[winner], order[count]
        for state in range(len(belief)):
            kept[count, state] = vectors[order[count], state]
        count += 1
    return order[:count], lost
