"""The tabular update rules, and the loop that runs them on a table. An environment's loop calls the same ones.

``memory`` has a row for each pair: two estimates of its Q value, how often each was updated, and a fixed policy's
chance. State s owns the pairs from ``first_pair[s]`` up to ``first_pair[s + 1]``.
"""

import numpy as np

from bridge.core.arrays import Flags, Floats, Indices
from bridge.core.jit import inline, kernel, signed
from bridge.finite.kernels.sampling import pick

Q_LEARNING, DOUBLE_Q, SARSA, EXPECTED_SARSA, FOLLOWING = range(5)
Q, OTHER_Q, COUNT, OTHER_COUNT, CHANCE = range(5)
GOING, TRUNCATED, TERMINATED = range(3)
DRAWS = 4  # uniform numbers for each step
# Updates after which a pair's step size starts to fall, and after which it falls faster: a steady one leaves a bias.
SLOWING, SETTLING = 4.0, 5000.0


@inline
def _rate(count: float, fixed: float) -> float:
    return fixed if fixed else np.sqrt(SLOWING / (SLOWING + count) / np.sqrt(1 + count / SETTLING))


@inline
def _greedy(memory: Floats, first: int, last: int, column: int, both: bool, luck: float) -> int:
    """Ties are broken at random, so that a flat start explores."""
    best, most, ties = first, -np.inf, 0
    for pair in range(first, last):
        q = memory[pair, column] + memory[pair, OTHER_Q] if both else memory[pair, column]
        if q > most:
            best, most, ties = pair, q, 1
        elif q == most:
            ties += 1
            luck *= ties
            best, luck = (pair, luck) if luck < 1 else (best, (luck - 1) / (ties - 1))
    return best


@kernel
def choose(rule: int, memory: Floats, first: int, last: int, epsilon: float, luck: float) -> int:
    if rule == FOLLOWING:
        return pick(memory[:, CHANCE], first, last, luck)
    if luck < epsilon:
        return min(first + int(luck / epsilon * (last - first)), last - 1)
    return _greedy(memory, first, last, Q, rule == DOUBLE_Q, (luck - epsilon) / (1 - epsilon))


@kernel
def update(
    rule: int,
    memory: Floats,
    pair: int,
    reward: float,
    discount: float,
    first: int,
    last: int,
    epsilon: float,
    rate: float,
    luck: float,
    coin: float,
) -> int:
    """Learn from a step to the state whose pairs are given, and return the pair to take there.

    After a termination the caller passes a discount of 0. After a truncation it does not: the future still counts.
    """
    following = choose(rule, memory, first, last, epsilon, luck)
    if rule == FOLLOWING:
        return following
    own = OTHER_Q if rule == DOUBLE_Q and coin < 0.5 else Q
    future = memory[following, Q]
    if rule != SARSA:
        future = memory[_greedy(memory, first, last, own, False, luck), 1 - own if rule == DOUBLE_Q else Q]
    if rule == EXPECTED_SARSA:
        future *= 1 - epsilon
        for other in range(first, last):
            future += epsilon / (last - first) * memory[other, Q]
    memory[pair, own] += _rate(memory[pair, COUNT + own], rate) * (reward + discount * future - memory[pair, own])
    memory[pair, COUNT + own] += 1
    return following


@kernel
def walk(
    rule: int,
    memory: Floats,
    structure: tuple[Indices, Indices, Indices, Indices, Floats],
    reward: Floats,
    ends: Flags,
    running_start: Floats,
    discount: float,
    epsilon: float,
    rate: float,
    longest: int,
    luck: Floats,
    place: Indices,
    log: Indices,
) -> None:
    """Go on from ``place``, a pair and its episode's age, or -1.

    Each row of ``log`` gets a pair, a state and a flag.
    """
    first_pair, starts, stops, columns, data = structure
    pair, age = place[0], place[1]
    for step in range(len(luck)):
        if pair < 0:
            state = np.searchsorted(running_start[:-1], luck[step, 3], side="right")
            pair, age = (
                choose(rule, memory, signed(first_pair[state]), signed(first_pair[state + 1]), epsilon, luck[step, 2]),
                0,
            )
        state, age = signed(columns[pick(data, starts[pair], stops[pair], luck[step, 0])]), age + 1
        flag = TERMINATED if ends[state] else TRUNCATED if age >= longest else GOING
        log[step, 0], log[step, 1], log[step, 2] = pair, state, flag
        first, last, factor = (
            signed(first_pair[state]),
            signed(first_pair[state + 1]),
            discount * (flag != TERMINATED),
        )
        pair = update(
            rule, memory, pair, reward[pair], factor, first, last, epsilon, rate, luck[step, 1], luck[step, 2]
        )
        pair = pair if flag == GOING else -1
    place[0], place[1] = pair, age


@kernel
def learn_returns(
    log: Indices,
    rewards: Floats,
    owners: Indices,
    discount: float,
    decay: float,
    rate: float,
    memory: Floats,
    values: Floats,
) -> None:
    """Move each visited pair and state towards its lambda-return, from the last step back.

    ``values`` is (S, 2), with counts.

    With a ``decay`` of 1 that is the plain return. Where a run was cut short, the estimate there stands for the rest.
    """
    total = 0.0
    for step in range(len(log) - 1, -1, -1):
        pair, flag, estimate = log[step, 0], log[step, 2], values[log[step, 1], 0]
        future = (1 - decay) * estimate + decay * total if flag == GOING and step < len(log) - 1 else estimate
        total, state = rewards[step] + (0.0 if flag == TERMINATED else discount * future), owners[pair]
        if decay == 1 and not rate:  # a mean that weighs later returns more, since early ones lean on poor estimates
            shares = 2 / (2 + memory[pair, COUNT]), 2 / (2 + values[state, 1])
        else:
            shares = _rate(memory[pair, COUNT], rate), _rate(values[state, 1], rate)
        memory[pair, Q] += shares[0] * (total - memory[pair, Q])
        values[state, 0] += shares[1] * (total - values[state, 0])
        memory[pair, COUNT] += 1
        values[state, 1] += 1
