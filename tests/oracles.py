"""Answers that share no code with bridge: exact rational arithmetic and brute force."""

import itertools
import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).parents[2] / "shared"
HARD_CASES = json.loads((Path(__file__).parent / "data" / "hard-cases.json").read_text())


def hard_cases(*prefixes):
    return [pytest.param(case, id=case["id"]) for case in HARD_CASES if case["id"].startswith(prefixes)]


def reference(name):
    if not (path := SHARED / "reference" / name).exists():
        pytest.skip(f"the published data set {name} is not distributed with bridge")
    return path


exact = np.vectorize(Fraction, otypes=[object])


def exact_solve(matrix, vector):
    rows = np.column_stack([matrix, vector])
    for pivot in range(len(rows)):
        best = next(row for row in range(pivot, len(rows)) if rows[row, pivot] != 0)
        rows[[pivot, best]] = rows[[best, pivot]]
        rows[pivot] = rows[pivot] / Fraction(rows[pivot, pivot])
        for row in range(len(rows)):
            if row != pivot:
                rows[row] = rows[row] - rows[row, pivot] * rows[pivot]
    return rows[:, -1]


class ExactMDP:
    """A model that maximises reward, with its rows normalised exactly."""

    def __init__(self, P, reward, discount, allowed=None):
        P, reward = exact(np.asarray(P, float)), exact(np.asarray(reward, float))
        self.allowed = np.ones(P.shape[:2], bool) if allowed is None else np.asarray(allowed)
        self.P = P / np.where(self.allowed, P.sum(axis=2), 1)[:, :, None]
        self.reward = (self.P * reward).sum(axis=2) if reward.ndim == 3 else reward
        self.discount = Fraction(discount)

    def weights(self, policy):
        policy = np.asarray(policy)
        weights = exact(np.eye(self.P.shape[1])[policy] if policy.ndim == 1 else policy)
        return weights / weights.sum(axis=1)[:, None]

    def chain(self, policy):
        weights = self.weights(policy)
        return (weights[:, :, None] * self.P).sum(axis=1), (weights * self.reward).sum(axis=1)

    def value(self, policy):
        P, reward = self.chain(policy)
        return exact_solve(exact(np.eye(len(P))) - self.discount * P, reward)

    def policies(self):
        return itertools.product(*map(np.flatnonzero, self.allowed))

    def optimum(self):
        return np.max([self.value(policy) for policy in self.policies()], axis=0)

    def q(self, value):
        return np.where(self.allowed, self.reward + self.discount * (self.P @ value), -np.inf)


def distance(computed, truth):
    return abs(exact(computed) - truth).max()


def random_model(seed, most_states=4):
    """Small and awkward: sparse rows, ties, masks, huge penalties, rewards by transition, any scale."""
    rng = np.random.default_rng(seed)
    S, A = rng.integers(1, most_states + 1), rng.integers(1, 4)
    P = rng.random((S, A, S)) ** 3 * (rng.random((S, A, S)) < 0.5)
    P[np.arange(S)[:, None], np.arange(A), rng.integers(S, size=(S, A))] += 0.1
    P /= P.sum(axis=2, keepdims=True)
    if rng.random() < 0.3:
        P = P.astype(np.float32)
    shape = (S, A, S) if rng.random() < 0.3 else (S, A)
    reward = rng.integers(-2, 3, shape) if rng.random() < 0.4 else rng.normal(size=shape)
    reward = (reward + rng.choice([0, 0, 100])) * 10.0 ** rng.choice([-200, -9, 0, 0, 12, 200])
    allowed = rng.random((S, A)) < 0.8
    allowed[:, 0] = True
    if A > 1 and rng.random() < 0.3:
        reward[rng.integers(S), -1] = -1e30 * max(1, abs(reward).max())
    return {"P": P, "reward": reward, "allowed": allowed}


def random_problem(seed):
    """A, B, Q, R and N of a small LQ problem."""
    rng = np.random.default_rng(seed)
    n, m = rng.integers(1, 8), rng.integers(1, 4)
    root = rng.normal(size=(n + m, n + m))
    cost = root.T @ root
    return rng.normal(size=(n, n)) / n**0.5, rng.normal(size=(n, m)), cost[:n, :n], cost[n:, n:], cost[:n, n:]


def relative(P, truth):
    return np.linalg.norm(P - truth) / np.linalg.norm(truth)
