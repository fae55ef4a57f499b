"""Learning a table of values from samples."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.core.errors import ModelError
from bridge.finite.mdp import MDP
from bridge.finite.policies import read_policy
from bridge.finite.queries import laid_out
from bridge.learning import kernels
from bridge.learning.kernels import CHANCE, COUNT, OTHER_COUNT, OTHER_Q, Q
from bridge.learning.results import Learned, Progress
from bridge.learning.sources import Behaviour, Source, TableSource, read_share

RULES = {
    "q-learning": kernels.Q_LEARNING,
    "double-q": kernels.DOUBLE_Q,
    "sarsa": kernels.SARSA,
    "expected-sarsa": kernels.EXPECTED_SARSA,
}
CHECKPOINTS, BLOCK = 50, 2048
LAST_EPSILON, EXPLORED = 0.1, 0.5  # exploration falls from 1 to the first, over this share of the steps
AVERAGED = 0.3  # the last share of the steps, whose estimates are averaged: that removes the noise of large step sizes
# With no discount, waiting ties with the best action. So a first share of the steps is discounted, and breaks the ties.
HASTE, HASTY = 0.995, 0.6


def blocks(steps: int, mdp: MDP) -> Iterator[tuple[int, int, bool]]:
    """Each block's length, the steps done after it, and whether it ends at a checkpoint."""
    done, block = 0, min(max(BLOCK, 4 * mdp.table.n_pairs), 1 << 20)
    for mark in np.unique(np.linspace(0, steps, CHECKPOINTS + 1).round().astype(int))[1:].tolist():
        while done < mark:
            length, done = min(block, mark - done), min(done + block, mark)
            yield length, done, done == mark


class Average:
    """Of an estimate's late values. Until then it is the latest."""

    def __init__(self, steps: int) -> None:
        self.first, self.weight, self.mean = (1 - AVERAGED) * steps, 0, np.zeros(1)

    def add(self, estimate: Floats, length: int, done: int) -> Floats:
        self.weight = self.weight * (done > self.first) + length
        self.mean = self.mean + length / self.weight * (estimate - self.mean)
        return self.mean


def new_memory(mdp: MDP, policy: Any = None) -> Floats:
    memory = np.zeros((mdp.table.n_pairs, CHANCE + 1))
    if policy is not None:
        memory[:, CHANCE] = read_policy(mdp, policy).sum(axis=0)
    return memory


def control(method: str, source: Source, steps: int, epsilon: Any = None, learning_rate: Any = None) -> Learned:
    mdp, rule, rate = source.layout, RULES[method], _read_rate(learning_rate)
    fixed = None if epsilon is None else read_share(epsilon, "epsilon")
    memory, average, marks, policies = new_memory(mdp), Average(steps), [], []
    hasty = Average(int(HASTY * steps))
    for length, done, is_marked in blocks(steps, mdp):
        falling = max(LAST_EPSILON, 1 - (1 - LAST_EPSILON) * (done - length / 2) / (EXPLORED * steps))
        haste = HASTE if mdp.discount == 1 and done <= HASTY * steps else 1.0
        source.run(Behaviour(rule, memory, falling if fixed is None else fixed, rate, haste), length)
        q = average.add(
            (memory[:, Q] + memory[:, OTHER_Q]) / 2 if rule == kernels.DOUBLE_Q else memory[:, Q], length, done
        )
        if haste < 1:
            hasty.add(q, length, done)
        if is_marked:
            visits = memory[:, COUNT] + memory[:, OTHER_COUNT]
            marks.append(done)
            policies.append(
                mdp.actions_of(
                    mdp.table.best_of(np.where(source.allowed, np.where(visits > 0, q + hasty.mean, -1e308), -np.inf))[
                        1
                    ]
                )
            )
    value = mdp.signed(q[mdp.find_pairs(np.arange(mdp.n_states), policies[-1])[0]])
    return _learned(method, mdp, policies[-1], q, value, Progress(np.array(marks), policies), visits)


def prediction(
    method: str, source: Source, steps: int, policy: Any = None, trace_decay: Any = 0.5, learning_rate: Any = None
) -> Learned:
    if policy is None:
        raise ModelError(f"Method {method!r} evaluates a policy. Give one with policy=.")
    mdp, rate, policy = source.layout, _read_rate(learning_rate), getattr(policy, "policy", policy)
    if not isinstance(source, TableSource) and np.shape(policy)[:1] == (
        mdp.n_states + 1,
    ):  # with `from_gymnasium`'s sink
        policy = policy[:-1]
    decay = 1.0 if method == "monte-carlo" else read_share(trace_decay, "trace_decay")
    memory, values, owners = new_memory(mdp, policy), np.zeros((mdp.n_states, 2)), mdp.table.pair_state
    averages, marks, snapshots = (Average(steps), Average(steps)), [], []
    for length, done, is_marked in blocks(steps, mdp):
        log, rewards = source.run(Behaviour(kernels.FOLLOWING, memory), length)
        kernels.learn_returns(log, rewards, owners, mdp.discount, decay, rate, memory, values)
        q, value = averages[0].add(memory[:, Q], length, done), averages[1].add(values[:, 0], length, done)
        if is_marked:
            marks.append(done)
            snapshots.append(np.where(values[:, 1] > 0, mdp.signed(value), np.nan))
    return _learned(method, mdp, policy, q, mdp.signed(value), Progress(np.array(marks), snapshots), memory[:, COUNT])


def _learned(
    method: str, mdp: MDP, policy: Indices, q: Floats, value: Floats, history: Progress, visits: Floats
) -> Learned:
    return Learned(
        policy, laid_out(mdp, q, per_pair=False), value, method, history, mdp.spread(visits.astype(np.int64), 0)
    )


def _read_rate(given: Any) -> float:
    if given is not None and not read_share(given, "learning_rate"):
        raise ModelError("learning_rate must be above 0. Leave it out for one that falls by itself.")
    return 0.0 if given is None else float(given)
