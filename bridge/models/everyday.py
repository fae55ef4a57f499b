"""Small decisions with labelled states, and two problems with budgets."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from bridge.constrained.budgets import Budget
from bridge.constrained.problem import ConstrainedMDP
from bridge.core.arrays import as_count
from bridge.finite.mdp import MDP
from bridge.models.worlds import grid_world

WEATHER = {"sunny": (0.6, 0.3, 0.1), "cloudy": (0.3, 0.4, 0.3), "rainy": (0.2, 0.4, 0.4)}
MEALS = {"canteen": 4.0, "takeaway": 3.0, "packed": 6.0}
HAZARDS = "....... ....... ..HHH.. S.HHH.G ..HHH.. ....... ......."


def lunch(repeat: float = 3.0, squeeze: float = 2.0, discount: float = 0.9) -> MDP:
    """States are (weather, budget, last lunch), and the canteen, a takeaway and a packed lunch are worth 4, 3 and 6.

    A repeat is worth ``repeat`` less, the walk to the canteen in rain 1 less, and buying on a tight budget ``squeeze``
    less. Buying tightens a loose budget with the chance 0.4, and a packed lunch loosens a tight one with the chance
    0.7.
    """

    def rows() -> Iterator[tuple[Any, ...]]:
        for state, meal in product(states, MEALS):
            (weather, budget, last), bought = state, meal != "packed"
            worth = (
                MEALS[meal]
                - repeat * (meal == last)
                - squeeze * (bought and budget == "tight")
                - (weather == "rainy" and meal == "canteen")
            )
            tight = (1 if bought else 0.3) if budget == "tight" else 0.4 * bought
            for following, chance in zip(WEATHER, WEATHER[weather], strict=True):
                yield state, meal, (following, "tight", meal), chance * tight, worth
                yield state, meal, (following, "loose", meal), chance * (1 - tight), worth

    states = list(product(WEATHER, ("loose", "tight"), MEALS))
    return MDP.from_transitions(rows(), states=states, discount=discount, initial={states[0]: 1})


def commute(metro_delay: float = 0.2, bus_delay: float = 0.5, walk_delay: float = 0.75) -> MDP:
    """From the office to home at -1 a step. Reaching the metro or the bus stop takes a step, and one can also walk.

    Each delay is the chance that a step of that leg gets nowhere, so the leg takes 1 / (1 - delay) steps on average.
    """
    legs = ("metro", "ride", metro_delay), ("bus stop", "ride", bus_delay), ("office", "walk", walk_delay)
    rows = [("office", f"go to {stop}", stop, 1.0, -1) for stop in ("metro", "bus stop")]
    rows += [
        (place, action, target, chance, -1)
        for place, action, delay in legs
        for target, chance in ((place, delay), ("home", 1 - delay))
    ]
    return MDP.from_transitions(rows, discount=1, goal=["home"], initial={"office": 1})


def invest_or_consume(levels: int = 200, exponent: float = 0.3, risk: float = 0.1, discount: float = 0.95) -> MDP:
    """Brock and Mirman's growth model. The state is the wealth, and the action the part of it that is invested.

    The rest is consumed, for its logarithm. An investment k returns ``k**exponent`` times ``1 + risk`` or ``1 - risk``,
    which is shared between the two nearest levels. It is best to invest ``exponent * discount`` of any wealth.
    """
    wealth = np.linspace(0.2, 1.2, as_count(levels, "levels", least=2))
    invested = np.linspace(0.02, 0.5, levels)
    state, action = np.nonzero(invested < wealth[:, None])
    place = np.interp(np.outer(invested**exponent, [1 - risk, 1 + risk]), wealth, np.arange(levels))
    below = place.astype(int).clip(max=levels - 2)
    entries = (
        np.hstack([1 + below - place, place - below]).ravel() / 2,
        np.hstack([below, below + 1]).ravel(),
        np.arange(0, 4 * levels + 1, 4),
    )
    P, labels = (
        sparse.csr_array(entries, (levels, levels))[action],
        (wealth.round(12).tolist(), invested.round(12).tolist()),
    )
    utility = np.log(wealth[state] - invested[action])
    return MDP.from_pairs(
        state,
        action,
        P,
        utility,
        states=labels[0],
        actions=labels[1],
        discount=discount,
        initial={labels[0][levels // 2]: 1},
    )


def hazard_world(
    limit: float = 1.0, layout: str = HAZARDS, success: float = 0.9, discount: float = 0.98
) -> ConstrainedMDP:
    """A `grid_world` at -1 a step, with a budget on the steps that are taken from a cell marked ``H``."""
    mdp, lines = grid_world(layout, success, -1.0, {}, "G", discount), layout.split()
    return ConstrainedMDP(mdp, {"hazard": Budget(lambda cell, _: lines[cell[0]][cell[1]] == "H", limit)})


def power_queue(limit: float = 0.9, capacity: int = 20, arrival: float = 0.4) -> ConstrainedMDP:
    """Keep a queue short on average, with a budget on the average power.

    In a step, a job arrives with the chance ``arrival`` if there is room, and one is served with the chance 0.1, 0.5 or
    0.9, at a power of 0, 1 or 3.
    """
    speeds, capacity = {"idle": (0.1, 0), "slow": (0.5, 1), "fast": (0.9, 3)}, as_count(capacity, "capacity", least=1)
    rows = (
        (
            length,
            name,
            min(max(length - served, 0) + came, capacity),
            (arrival if came else 1 - arrival) * (rate if served else 1 - rate),
            length,
        )
        for length, (name, (rate, _)), came, served in product(range(capacity + 1), speeds.items(), (0, 1), (0, 1))
    )
    mdp = MDP.from_transitions(rows, payoff="cost", average=True, initial={0: 1})
    return ConstrainedMDP(mdp, {"power": Budget(lambda _, name: speeds[name][1], limit)})
