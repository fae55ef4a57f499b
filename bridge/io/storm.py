"""Storm's explicit .drn format, for MDPs and Markov chains."""

import json
import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from bridge.core.errors import ModelError
from bridge.finite.mdp import MDP
from bridge.finite.options import CRITERION, goal_list, overridden
from bridge.io.exports import steady_mdp
from bridge.io.labels import from_json, to_json

OURS = "// bridge: "  # a remark that carries what the format has no place for
HEAD = re.compile(r"(state|action)\s+(\S+)\s*(?:\[([^\]]*)\])?(.*)")


class Listing:
    """The body of a file. A choice's payoff is its own reward plus its state's."""

    def __init__(self, column: int) -> None:
        self.column, self.count, self.paid = column, 0, 0.0
        self.owners, self.starts, self.targets, self.chances, self.payoffs = (
            *(array("q") for _ in range(3)),
            array("d"),
            array("d"),
        )
        self.names: list[str] = []
        self.labels: dict[str, list[int]] = {}

    def take(self, line: str) -> None:
        if line[0].isdigit() and self.owners and self.owners[-1] == self.count - 1:
            target, _, chance = line.partition(":")
            self.targets.append(int(target))
            self.chances.append(_number(chance))
            return
        if (
            (head := HEAD.fullmatch(line)) is None
            or (head[1] == "state" and int(head[2]) != self.count)
            or (head[1] == "action" and not self.count)
        ):
            raise ValueError(f"expected 'state {self.count}', an action or 'target : probability'")
        reward = _number(head[3].split(",")[self.column]) if head[3] else 0.0
        if head[1] == "state":
            for quoted, word in re.findall(r'"([^"]*)"|(\S+)', head[4]):
                self.labels.setdefault(quoted or word, []).append(self.count)
            self.count, self.paid = self.count + 1, reward
        else:
            self.owners.append(self.count - 1)
            self.starts.append(len(self.targets))
            self.payoffs.append(self.paid + reward)
            self.names.append(head[2])


def read_drn(text: str, options: dict[str, Any]) -> MDP:
    """``goal`` may list Storm's labels. Rewards are costs to minimise, unless ``payoff`` says otherwise."""
    if (marker := re.search(r"^@model[ \t]*$", text, re.MULTILINE)) is None:
        raise ModelError("It has no line '@model', so it is not in Storm's DRN format.")
    head = text[: marker.start()]
    header = {
        name: rest.split()
        for name, rest in re.findall(r"^@(\w+):?([^@]*)", re.sub(r"(?m)^\s*//.*", "", head), re.MULTILINE)
    }
    if header.get("type") not in (["MDP"], ["DTMC"]) or header.get("parameters"):
        raise ModelError(
            f"Its type is {' '.join(header.get('type', ['missing']))}. Only an MDP or a DTMC, with no parameters, can "
            f"be read."
        )
    listing = Listing(_reward_column(header.get("reward_models", []), options.pop("reward_model", None)))
    for number, line in enumerate(text[marker.end() :].split("\n"), head.count("\n") + 1):
        try:
            if (line := line.strip()) and not line.startswith("//"):
                listing.take(line)
        except (ValueError, IndexError, ArithmeticError) as error:
            raise ModelError(f"Line {number}: {line[:80]!r} cannot be read: {error}.") from None
    for name, count in (("nr_states", listing.count), ("nr_choices", len(listing.owners))):
        if header.get(name, [str(count)]) != [str(count)] or not count:
            raise ModelError(
                f"@{name} is {' '.join(header.get(name, ['missing']))}, but there are {count}. The file may be cut "
                f"short."
            )
    return _assembled(listing, _remembered(head), options)


def drn_lines(given: Any) -> Iterator[str]:
    mdp = steady_mdp(given, ".drn")
    ours: dict[str, Any] = {
        "payoff": mdp.sense,
        "horizon": mdp.horizon,
        "goal": mdp.goal or None,
        "states": mdp.states,
        "actions": mdp.actions,
    }
    ours |= {"average": True} if mdp.criterion == "average-reward" else {"discount": mdp.discount}
    ours |= {name: None if (each := getattr(mdp, name)) is None else each.tolist() for name in ("initial", "terminal")}
    yield OURS + json.dumps({name: to_json(entry) for name, entry in ours.items()})
    yield from ("@type: MDP", "@parameters", "", "@reward_models", mdp.sense)
    yield from ("@nr_states", str(mdp.n_states), "@nr_choices", str(mdp.table.n_pairs), "@model")
    rows, first_pair, goals = mdp.table.matrix(), mdp.table.first_pair.tolist(), set(mdp.goal_indices.tolist())
    actions, payoffs, starts = mdp.pairs[1].tolist(), mdp.signed(mdp.table.reward).tolist(), rows.indptr.tolist()
    for state in range(mdp.n_states):
        yield (
            f"state {state} [0]"
            + " init" * bool(not state if mdp.initial is None else mdp.initial[state])
            + " goal" * (state in goals)
        )
        for pair in range(first_pair[state], first_pair[state + 1]):
            yield f"\taction {actions[pair]} [{payoffs[pair]!r}]"
            part = slice(starts[pair], starts[pair + 1])
            yield from (
                f"\t\t{target} : {chance!r}"
                for target, chance in zip(rows.indices[part].tolist(), rows.data[part].tolist(), strict=True)
            )


def _number(text: str) -> float:
    return float(Fraction(text)) if "/" in text else float(text)


def _reward_column(models: list[str], chosen: Any) -> int:
    if chosen not in models and (chosen is not None or len(models) > 1):
        raise ModelError(f"Its reward models are {models}. Choose one with reward_model=.")
    return models.index(chosen) if chosen else 0  # a lone model may have no name


def _remembered(head: str) -> dict[str, Any]:
    if not head.startswith(OURS):
        return {}
    with suppress(ValueError, TypeError, AttributeError, KeyError, RecursionError):
        return {name: from_json(entry) for name, entry in json.loads(head.partition("\n")[0][len(OURS) :]).items()}
    raise ModelError("Line 1: bridge's remark is damaged. Delete it, and pass the criterion as options.")


def _assembled(listing: Listing, ours: dict[str, Any], options: dict[str, Any]) -> MDP:
    owners, size, settings = np.asarray(listing.owners), listing.count, dict[str, Any]()
    names, indices = np.unique(listing.names, return_inverse=True)
    if ours and all(name.isdecimal() for name in names):
        indices = names.astype(float)[indices]
    elif len(np.unique(owners * len(names) + indices)) == len(owners) and not any(name.isdecimal() for name in names):
        settings["actions"] = names.tolist()
    else:  # a name may serve several choices of one state
        indices = np.arange(len(owners)) - owners.searchsorted(owners)
    if "init" in listing.labels:
        settings["initial"] = np.bincount(listing.labels["init"], minlength=size) / len(listing.labels["init"])
    settings |= overridden(ours, options)
    listed = [goal] if isinstance(goal := options.get("goal"), str) else goal_list(goal)
    if listed and ours:
        settings["goal"] = ours.get("goal") if listed == ["goal"] else listed
    elif listed:
        if unknown := [label for label in listed if isinstance(label, str) and label not in listing.labels]:
            raise ModelError(f"No state has the label {unknown[0]!r}. The labels are {list(listing.labels)}.")
        settings["goal"] = [
            state for label in listed for state in (listing.labels[label] if isinstance(label, str) else [label])
        ]
        settings |= {} if settings.keys() & CRITERION else {"discount": 1.0}
    if (sense := settings.pop("payoff", "cost")) not in ("reward", "cost"):
        raise ModelError(f"payoff must be 'reward' or 'cost', but is {sense!r}.")
    P = sparse.csr_array(
        (listing.chances, listing.targets, [*listing.starts, len(listing.targets)]), (len(owners), size)
    )
    settings[sense] = np.asarray(listing.payoffs)
    return MDP.from_pairs(owners, indices, P, **settings)
