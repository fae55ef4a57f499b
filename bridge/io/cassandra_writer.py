"""Writing Cassandra's .pomdp format."""

import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bridge.belief.pomdp import POMDP
from bridge.core.errors import ModelError
from bridge.io.cassandra import KEYWORDS
from bridge.io.exports import steady_mdp

NAME = re.compile(r"[^\W\d_][\w-]*")
RESERVED = {*KEYWORDS, "uniform", "identity", "reset", "reward", "cost", "include", "exclude"} - set("tor") | set("TOR")


def pomdp_lines(given: Any) -> Iterator[str]:
    """A goal becomes a state that every action stays in, for nothing."""
    mdp = steady_mdp(given.mdp if isinstance(given, POMDP) else given, ".pomdp")
    if mdp.criterion != "discounted" and (mdp.criterion != "total-reward" or len(mdp.goal_indices)):
        raise ModelError(
            f"A .pomdp file has no horizon or average, and no goal without a discount, but the model is {mdp!r}. Save "
            f"it as .npz."
        )
    if not np.delete(mdp.allowed, mdp.goal_indices, axis=0).all():
        raise ModelError("A .pomdp file cannot forbid an action, but this model does. Save it as .npz, .drn or .csv.")
    whole = given if isinstance(given, POMDP) else POMDP(mdp.replace(discount=0.5), np.ones((mdp.n_states, 1)))
    axes = {"states": mdp.states, "actions": mdp.actions} | (
        {"observations": whole.observations} if whole is given else {}
    )
    names = {axis: _names(axis, labels) for axis, labels in axes.items()}
    yield from (f"discount: {_number(mdp.discount)}", f"values: {mdp.sense}")
    yield from (f"{axis}: {len(own) if isinstance(own, range) else ' '.join(own)}" for axis, own in names.items())
    if mdp.initial is not None:
        yield "start: " + " ".join(map(_number, mdp.initial))
    states, actions = names["states"], names["actions"]
    for keyword, matrix, axis in (("T", whole.moves, "states"), ("O", whole.sights, "observations"))[: len(names) - 1]:
        entries = matrix.tocoo()
        for row, column, chance in zip(entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), strict=True):
            state, action = divmod(row, len(actions))
            yield f"{keyword}: {actions[action]} : {states[state]} : {names[axis][column]} {_number(chance)}"
    for state, action in np.argwhere(payoffs := mdp.signed(whole.gains)):
        yield f"R: {actions[action]} : {states[state]}{' : *' * (len(names) - 1)} {_number(payoffs[state, action])}"


def _names(axis: str, labels: Sequence[Any]) -> Sequence[Any]:
    if all(isinstance(label, str) and NAME.fullmatch(label) and label not in RESERVED for label in labels):
        return labels
    if list(labels) != list(range(len(labels))):
        warnings.warn(
            f"The labels of the {axis} are not names in the .pomdp format, so they are numbered. .npz keeps them.",
            stacklevel=6,
        )
    return range(len(labels))


def _number(number: float) -> str:
    """pomdp-solve reads no exponents."""
    return np.format_float_positional(number, trim="0")
