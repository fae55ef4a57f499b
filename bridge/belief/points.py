"""The point-based solver: a heuristic search, of the kind of HSVI and SARSOP, between two proved bounds.

From below, vectors are the values of real plans. From above, each belief that follows a point is written as a mixture
of points. The value is convex, so the finite MDP over the points is worth at least as much, and the table solver bounds
that. The gap at the first belief is then a sum over the children that this MDP's policy visits, and those that add most
to it become the next points.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from bridge.belief import kernels
from bridge.belief.bounds import blind_vectors, informed_values, slack_of, solve_table
from bridge.belief.pomdp import POMDP
from bridge.belief.results import BeliefSolution, Bracket, Vectors
from bridge.core.arrays import Flags, Floats, Indices
from bridge.core.errors import LimitError
from bridge.core.iteration import value_iteration
from bridge.core.monitor import Monitor
from bridge.core.threads import even_spans, run_spans
from bridge.finite.rows import Rows
from bridge.finite.table import Table

USUAL_GAP, USUAL_SECONDS = 1e-4, 30.0  # with no tol: a share of the value, and the time after which any gap will do
GROWTH, LEAST_GROWTH = 0.25, 12  # new points in a round: a share of those that are visited
MOST_PASSES, STALE = 5, 0.02  # renewing rows, until only this share of the visits goes through old ones
MOST_POINTS, MOST_IDLE = 200_000, 50
SLICE = 2e8  # entries between two looks at the clock


class Points:
    """Beliefs as rows: an empty one that stands for the end, the corners, the first belief, and those added since."""

    def __init__(self, pomdp: POMDP, monitor: Monitor) -> None:
        size = pomdp.mdp.n_states
        self.model, self.monitor, self.root, self.actions = pomdp.arrays, monitor, size + 1, pomdp.mdp.n_actions
        self.matrix, self._known = sparse.eye_array(size + 1, size, k=-1, format="csr"), dict[bytes, int]()
        self.add(pomdp.initial[None])

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def add(self, beliefs: Floats) -> list[int]:
        """Return their numbers. Beliefs that differ only by rounding count as one."""
        new: list[int] = []
        numbers = []
        for index, belief in enumerate(beliefs := beliefs / beliefs.sum(axis=1, keepdims=True)):
            support = np.flatnonzero(belief)
            key = support.tobytes() + belief[support].astype(np.float32).tobytes()
            if key not in self._known and (len(support) > 1 or len(self) == self.root):
                self._known[key] = len(self) + len(new)
                new.append(index)
            numbers.append(self._known[key] if len(support) > 1 else int(support[0]) + 1)
        matrix = self.matrix = sparse.vstack([self.matrix, sparse.csr_array(beliefs[new])], format="csr")
        self.rows = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
        return numbers

    def run(self, kernel: Callable[..., Any], count: int, work_each: float, *arguments: Any) -> list[Any]:
        """Share a kernel's range among threads, and keep to the time limit."""
        found, size = [], max(16, int(SLICE / work_each))
        for first in range(0, count, size):
            self.monitor.enforce_time_limit()
            spans = even_spans(min(size, count - first), int(min(size, count - first) * work_each))
            found += run_spans(kernel, [(first + start, first + stop) for start, stop in spans], *arguments)
        return found


class Floor:
    """The vectors that are best at some point, with the ``values`` that they give the points."""

    def __init__(self, points: Points, vectors: Vectors) -> None:
        self.points = points
        self.keep(vectors)

    def keep(self, vectors: Vectors) -> None:
        points, winners, self.values = self.points, np.empty(len(self.points), np.int64), np.empty(len(self.points))
        work = len(vectors.values) * points.matrix.nnz / len(points)
        points.run(kernels.best_at, len(points), work, points.rows, vectors.values.T.copy(), winners, self.values)
        kept, self.winners = np.unique(winners, return_inverse=True)
        self.vectors = Vectors(vectors.values[kept], vectors.actions[kept])
        self.by_state = self.vectors.values.T.copy()

    def look_ahead(self, pairs: Indices) -> tuple[Floats, Indices, Floats]:
        points, shape = self.points, (len(pairs), self.points.model[7])
        found = np.empty(len(pairs)), np.empty(shape, np.int64), np.empty(shape)
        work = 2 * self.by_state.shape[1] * shape[1] * points.matrix.nnz / len(points) + len(self.by_state)
        points.run(kernels.look_ahead, len(pairs), work, points.model, points.rows, pairs, self.by_state, *found)
        return found

    def improve(self, pairs: Indices, sweeps: int) -> None:
        """Back up each point by the best of its pairs. Then let those plans lead to each other, for many more steps."""
        (q, onward, _), (owners, actions) = self.look_ahead(pairs), np.divmod(pairs, self.points.actions)
        order = np.lexsort((-q, owners))
        best = order[np.unique(owners[order], return_index=True)[1]]
        plans, plan_of = np.unique(np.column_stack([actions[best], onward[best]]), axis=0, return_inverse=True)
        actions, onward, old = plans[:, 0].copy(), plans[:, 1:].copy(), self.vectors
        heirs = np.arange(len(old.values))
        heirs[self.winners[owners[best]][::-1]] = len(old.values) + plan_of[::-1]
        first = self._follow(actions, onward, old.values)
        both, onward = np.vstack([old.values, first]), heirs[onward]
        for _ in range(sweeps):
            both[len(old.values) :] = self._follow(actions, onward, both)
        self.keep(Vectors(np.vstack([both, first]), np.concatenate([old.actions, actions, actions])))

    def _follow(self, actions: Indices, onward: Indices, vectors: Floats) -> Floats:
        model, image = self.points.model, np.empty((len(actions), vectors.shape[1]))
        work = (len(model[2]) + len(model[5])) / self.points.actions
        self.points.run(kernels.follow_plans, len(actions), work, model, actions, onward, vectors, image)
        return image


class Ceiling:
    """The MDP over the points. A pair's row stays valid as points are added, so only those that matter are renewed."""

    def __init__(self, pomdp: POMDP, points: Points, informed: Floats) -> None:
        self.pomdp, self.points, self.informed = pomdp, points, informed
        self.rows, self.payoffs, self.values = sparse.csr_array((0, 1)), np.zeros(0), np.zeros(0)
        self.grow()

    def grow(self) -> None:
        """A new point's pairs end at once, at the informed bound."""
        q = self.points.matrix[len(self.values) :] @ self.informed
        ending = sparse.csr_array(
            (np.ones(q.size), np.zeros(q.size, int), np.arange(q.size + 1)), (q.size, len(self.points))
        )
        self.rows.resize((self.rows.shape[0], len(self.points)))
        self.rows = sparse.vstack([self.rows, ending], format="csr")
        self.payoffs, self.values = np.append(self.payoffs, q), np.append(self.values, q.max(axis=1))

    def renew(self, pairs: Indices, lower: Floats) -> Floats:
        """Return each child's mixture of the ``lower`` values."""
        points, shape = self.points, (len(pairs), self.points.model[7])
        dips = points.matrix @ self.values[1 : points.root] - self.values
        dips[: points.root] = 0
        by_dip = np.argsort(-dips)[: np.count_nonzero(dips > 0)]
        payoffs, lengths, floors = np.empty(len(pairs)), np.empty(len(pairs), np.int64), np.empty(shape)
        given = points.model, points.rows, pairs, self.values, lower, dips, by_dip, self.informed
        work = shape[1] * len(by_dip) * min(40, 8 * points.matrix.nnz / len(points)) + len(points)
        columns, data = zip(
            *points.run(kernels.interpolate, len(pairs), work, *given, payoffs, lengths, floors), strict=True
        )
        entries = np.concatenate(data), np.concatenate(columns), np.append(0, lengths.cumsum())
        source = np.arange(len(self.payoffs))
        source[pairs], self.payoffs[pairs] = len(source) + np.arange(len(pairs)), payoffs
        self.rows = sparse.vstack([self.rows, sparse.csr_array(entries, (len(pairs), len(points)))], format="csr")[
            source
        ]
        return floors

    def solve(self, tolerance: float, starts: Floats) -> tuple[Indices, Floats]:
        """Each point's best pair, and the discounted visits that those pay it from the ``starts``."""
        first_pair = np.arange(0, len(self.payoffs) + 1, self.points.actions, dtype=np.uint32)
        table = Table(first_pair, Rows.of(self.rows), self.payoffs, int(np.diff(self.rows.indptr).max()))
        values, self.error, policy = solve_table(self.pomdp, table, self.values, tolerance)
        self.values, discount = np.append(0, values[1:]), self.pomdp.mdp.discount
        onward, visits, mass = discount * self.rows[policy].T, np.zeros(len(values)), starts
        for _ in range(min(int(5 / (1 - discount)), 1000)):
            visits, mass = visits + mass, onward @ mass
        visits[0] = 0
        return policy.astype(np.int64), visits

    def q(self) -> Floats:
        return self.payoffs + self.pomdp.mdp.discount * (self.rows @ self.values)


class SearchOperator:
    """One backup is a round of the search. The bounds themselves are its state."""

    def __init__(self, pomdp: POMDP, monitor: Monitor, blind: Vectors, informed: Floats, first: Bracket) -> None:
        self.pomdp, self.monitor, self.slack, self.last, self.idle = pomdp, monitor, slack_of(pomdp), first, 0
        self.points = Points(pomdp, monitor)
        self.floor, self.ceiling = Floor(self.points, blind), Ceiling(pomdp, self.points, informed)
        self.visited = np.arange(len(self.points)) == self.points.root
        self.seen, self.starts = self.visited.copy(), self.visited.astype(float)

    def backup(self, _: Vectors) -> Bracket:
        points, floor, ceiling, discount = self.points, self.floor, self.ceiling, self.pomdp.mdp.discount
        floor.improve(self._promising(self.visited), min(int(1 / (1 - discount)), 100))
        pairs, visits, floors = self._tighten()
        least, most = floor.values[points.root] - self.slack, ceiling.values[points.root] + ceiling.error + self.slack
        found = Bracket(floor.vectors, least, min(most, self.last.most))
        self.idle, self.last = 0 if found.error < 0.9999 * self.last.error else self.idle + 1, found
        if not (
            settled := is_closed(found, self.monitor, self.slack) or self.idle > MOST_IDLE or len(points) > MOST_POINTS
        ):
            self._expand(pairs, visits, visits[:, None] * (floors - floor.look_ahead(pairs)[2]))
        return found._replace(settled=settled)

    def _promising(self, chosen: Flags) -> Indices:
        """The chosen points' pairs that the bounds do not rule out."""
        q, lower = self.ceiling.q().reshape(len(chosen), -1), self.floor.values
        return np.flatnonzero(chosen[:, None] & (q >= np.minimum(lower, q.max(axis=1))[:, None]))

    def _tighten(self) -> tuple[Indices, Floats, Floats]:
        """Renew the rows that the policy uses. Return those pairs, their visits and their children's floors."""
        ceiling, floor, tolerance = self.ceiling, self.floor, self.last.error / 200 + self.slack
        fresh, floors = np.zeros(len(ceiling.payoffs), bool), np.empty((len(ceiling.payoffs), self.points.model[7]))
        pairs, opened = self._promising(self.visited & ~self.seen), self.seen | self.visited
        for attempt in range(MOST_PASSES + 1):
            if len(pairs):
                floors[pairs], fresh[pairs] = ceiling.renew(pairs, floor.values), attempt > 0
            policy, visits = ceiling.solve(tolerance, self.starts)
            stale = (visits > 0) & ~fresh[policy]
            if visits[stale].sum() <= STALE * visits.sum():
                break
            pairs, opened = np.union1d(policy[stale], self._promising(stale & ~opened)), opened | stale
        self.visited, self.seen, used = visits > 0, opened, (visits > 0) & fresh[policy]
        return policy[used], visits[used], floors[policy[used]]

    def _expand(self, pairs: Indices, visits: Floats, shares: Floats) -> None:
        points, count = self.points, max(LEAST_GROWTH, int(GROWTH * len(pairs)))
        best = np.argsort(-shares, axis=None)[:count]
        rows, seen = np.divmod(best[shares.flat[best] > max(1e-3 * shares.max(initial=0), self.slack)], shares.shape[1])
        beliefs, before = np.zeros((len(rows), points.root - 1)), len(points)
        kernels.write_children(points.model, points.rows, pairs[rows], seen, beliefs)
        chosen = np.array(points.add(beliefs[beliefs.any(axis=1)]), int)
        self.ceiling.grow()
        self.floor.keep(self.floor.vectors)
        self.visited, self.seen = (np.pad(flags, (0, len(points) - before)) for flags in (self.visited, self.seen))
        self.visited[chosen], self.seen[chosen] = True, False
        # An old point that is chosen was passed over for the informed bound. The search starts there too, to lower it.
        self.starts = np.bincount(
            chosen, (visits[rows] * beliefs.sum(axis=1))[beliefs.any(axis=1)], len(points)
        ).astype(float)
        self.starts[before:], self.starts[points.root] = 0, 1


def is_closed(found: Bracket, monitor: Monitor, slack: float) -> bool:
    usual = USUAL_GAP * max(abs(found.least), abs(found.most)) + 1e3 * slack
    return bool(found.error <= (monitor.settings.tol or usual))


def solve_by_points(pomdp: POMDP, monitor: Monitor) -> BeliefSolution:
    """With no ``tol``, a limit ends the search as closing the gap does."""
    monitor.present, monitor.keeps_last = lambda found: BeliefSolution.of(pomdp, found, monitor), True
    if monitor.settings.tol is None:
        monitor.limit_time_by_default(USUAL_SECONDS)
    blind, informed, slack = blind_vectors(pomdp), informed_values(pomdp, monitor), slack_of(pomdp)
    monitor.record(
        found := Bracket(blind, (blind.values @ pomdp.initial).max() - slack, (pomdp.initial @ informed).max() + slack)
    )
    try:
        if not is_closed(found, monitor, slack):
            monitor.enforce_limits()
            found = value_iteration(SearchOperator(pomdp, monitor, blind, informed, found), blind, monitor)
    except LimitError as limit:
        if monitor.settings.tol is None:
            return limit.best
        raise
    if monitor.settings.tol is not None and not is_closed(found, monitor, slack):
        monitor.fail("more points no longer close the gap, or there is no room for them", "Raise tol.")
    return BeliefSolution.of(pomdp, found, monitor)
