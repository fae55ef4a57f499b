"""A policy's totals by Monte Carlo, and by a long horizon. Neither uses a solver."""

import math
from collections.abc import Iterator

import numpy as np

from bridge.checks.comparison import Skip
from bridge.core.arrays import Floats, Indices
from bridge.finite.kernels.sampling import run_chain
from bridge.finite.mdp import MDP
from bridge.finite.policies import Policy, follow
from bridge.finite.table import Table

RUNS, MOST_STEPS, MOST_WORK, BLOCK = 4000, 4000, 500_000_000, 250
SIGMAS, RARE = 5.0, 10.0  # a false alarm in a million, with room for a rare outcome that no run met

Stretch = tuple[Table, Floats, int]  # a chain, its payoffs as (S, rows), and how many steps it lasts


def stretch_of(mdp: MDP, policy: Policy, payoffs: Floats, steps: int) -> Stretch:
    """``payoffs`` has rows with a number for each pair."""
    return follow(mdp.table, policy), np.ascontiguousarray(policy @ payoffs.T), steps


def steps_for(mdp: MDP, left: float, entries: int = 0) -> int:
    """Enough for the discount to fall to ``left``, within what is affordable."""
    most = MOST_STEPS if not entries else min(25 * MOST_STEPS, MOST_WORK // entries)
    if most < 20:
        raise Skip("too large")
    return most if mdp.discount == 1 else min(most, math.ceil(math.log(left) / math.log(mdp.discount or 1e-300)))


def sampled_totals(stretches: Iterator[Stretch], discount: float, start: Floats) -> tuple[Floats, Indices, float]:
    """Each run's totals, its last state, and the discount there."""
    random = np.random.default_rng(0)
    states, totals, weight = random.choice(len(start), RUNS, p=start), 0.0, 1.0
    for chain, payoffs, steps in stretches:
        for done in range(0, steps, BLOCK):
            part, luck = np.zeros((RUNS, payoffs.shape[1])), random.random((RUNS, min(BLOCK, steps - done)))
            run_chain(*chain.rows, payoffs, discount, luck, states, part)
            totals, weight = totals + weight * part, weight * discount ** luck.shape[1]  # type: ignore[assignment]
    return np.asarray(totals), states, weight


def sampling_error(totals: Floats, spread: Floats | float) -> Floats:
    """``spread`` is how much an outcome that was never met could change a run."""
    return (
        SIGMAS * totals.std(axis=0) / len(totals) ** 0.5
        + RARE * spread / len(totals)
        + 1e-12 * abs(totals).mean(axis=0)
    )
