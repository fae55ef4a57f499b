"""Reading Cassandra's .pomdp format.

What a statement means depends on the sizes that came before it, and a later one overwrites an earlier. That leaves a
grammar nothing to do but split words, so there is none.
"""

import math
import re
from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy import sparse

from bridge.belief.pomdp import POMDP
from bridge.core.arrays import Floats
from bridge.core.errors import ModelError
from bridge.finite.labels import Labels
from bridge.finite.mdp import MDP

AXES = "states", "actions", "observations"
KEYWORDS = {"discount", "values", "start", *AXES, "t", "o", "r"}
MOST_PAIRS, MOST_WRITES = 5_000_000, 50_000_000
WORD = re.compile(r"[^\s:]+|:")


class Statement(NamedTuple):
    keyword: str
    words: list[str]
    lines: list[int]  # of the keyword, and then of each word

    def fail(self, problem: str, word: int = -1) -> NoReturn:
        raise ModelError(f"Line {self.lines[min(word + 1, len(self.lines) - 1)]}: {problem}")

    def numbers(self, first: int, count: int) -> Floats:
        numbers = np.empty(len(self.words) - first)
        for place, word in enumerate(self.words[first:]):
            try:
                numbers[place] = float(word)
            except ValueError:
                numbers[place] = math.nan
            if not math.isfinite(numbers[place]):
                self.fail(f"expected a number or a new statement, but found {word!r}.", first + place)
        if len(numbers) != count:
            self.fail(f"this statement needs {count} number{'s' * (count != 1)}, but has {len(numbers)}.")
        return numbers


class Reader:
    def __init__(self, statements: list[Statement]) -> None:
        self.statements, self.writes = statements, 0
        self.header = {each.keyword: each for each in statements if len(each.keyword) > 1}
        if repeated := next((each for each in statements if self.header.get(each.keyword, each) is not each), None):
            repeated.fail(
                f"{repeated.keyword} is given again on line {self.header[repeated.keyword].lines[0]}. Keep one."
            )
        for keyword in ("states", "actions"):
            if keyword not in self.header:
                raise ModelError(f"The file has no line '{keyword}:', with a count or with names.")
        self.labels = {axis: _read_labels(self.header[axis]) for axis in AXES if axis in self.header}
        self.numbers = {
            axis: {} if isinstance(labels.names, range) else {name: number for number, name in enumerate(labels.names)}
            for axis, labels in self.labels.items()
        }
        self.sizes = {axis: len(self.labels.get(axis, [None])) for axis in AXES}
        if self.sizes["states"] * self.sizes["actions"] > MOST_PAIRS:
            self.header["states"].fail(f"a .pomdp file may have {MOST_PAIRS:,} state-action pairs.")
        self.start = self._read_start()

    def chances(self, keyword: str, axis: str) -> sparse.csr_array:
        """The transitions or the observations, with a row for each state and action."""
        rows: dict[tuple[int, int], dict[int, float]] = {}
        (size, count, _), width = self.sizes.values(), self.sizes[axis]
        for statement in self._all(keyword):
            fields, first = self._fields(statement, ("actions", "states", axis))
            for key, entries in self._entries(statement, fields, first, width):
                self._count(statement, 1 + len(entries))
                if len(fields) == 3 and len(fields[2]) == 1:
                    rows.setdefault(key, {}).update(entries)
                else:
                    rows[key] = dict(entries)
        listed = [rows.get((action, state), {}) for state in range(size) for action in range(count)]
        data, columns = (
            [chance for row in listed for chance in row.values()],
            [column for row in listed for column in row],
        )
        matrix = sparse.csr_array(
            (data, columns, np.cumsum([0, *map(len, listed)])), (size * count, width), dtype=float
        )
        matrix.eliminate_zeros()
        return matrix

    def payoffs(self, P: sparse.csr_array, sights: sparse.csr_array | None) -> Floats:
        """The expected payoffs, (S, A). Statements are applied only to the outcomes that can happen."""
        size, count, _ = self.sizes.values()
        axes = ("actions", "states", "states", "observations")
        read = [(each, *self._fields(each, axes)) for each in self._all("r")]
        moves = P.tocoo()
        pair, target, chance, seen = moves.row, moves.col, moves.data, np.zeros(moves.nnz, int)
        if sights is not None and any(len(fields) < 4 or len(fields[3]) == 1 for _, fields, _ in read):
            arrivals = target.astype(np.int64) * count + pair % count
            self._count(read[0][0], int(np.diff(sights.indptr)[arrivals].sum()))
            both = sights[arrivals].tocoo()
            pair, target, chance, seen = pair[both.row], target[both.row], chance[both.row] * both.data, both.col
        where, paid = np.array([pair % count, pair // count, target, seen]), np.zeros(len(pair))
        starts = pair.searchsorted(np.arange(size + 1) * count)
        for statement, fields, first in read:
            if len(fields) < 2 and sights is not None:
                statement.fail("R needs at least an action and a state, as in 'R: a : s : * : * 1.5'.")
            shape = [self.sizes[axis] for axis in axes[len(fields) :]]
            table = statement.numbers(first, math.prod(shape)).reshape(shape)
            is_one = len(fields) > 1 and len(fields[1]) == 1
            chosen = np.arange(*starts[fields[1][0] :][:2]) if is_one else np.arange(len(pair))
            self._count(statement, len(chosen) // 200)
            for field, index in zip(fields, where, strict=False):
                chosen = chosen[index[chosen] == field[0]] if len(field) == 1 else chosen
            paid[chosen] = table[tuple(where[len(fields) :, chosen])]
        totals = np.bincount(pair, chance, size * count)
        return (np.bincount(pair, chance * paid, size * count) / np.where(totals, totals, 1)).reshape(size, count)

    def _all(self, keyword: str) -> Iterator[Statement]:
        return (each for each in self.statements if each.keyword == keyword)

    def _count(self, statement: Statement, writes: int) -> None:
        self.writes += writes
        if self.writes > MOST_WRITES:
            statement.fail(
                f"the file sets more than {MOST_WRITES:,} entries, which is the limit. Use .npz for this model."
            )

    def _fields(self, statement: Statement, axes: tuple[str, ...]) -> tuple[list[range], int]:
        """What the names between the colons stand for, and where the words after them start."""
        fields: list[range] = []
        for axis in axes:
            fields.append(self._named(statement, 2 * len(fields), axis))
            if statement.words[2 * len(fields) - 1 : 2 * len(fields)] != [":"]:
                break
        return fields, 2 * len(fields) - 1

    def _named(self, statement: Statement, place: int, axis: str) -> range:
        word, size = statement.words[place] if place < len(statement.words) else "", self.sizes[axis]
        if word == "*":
            return range(size)
        number = self.numbers.get(axis, {}).get(word, int(word) if word.isdecimal() and len(word) < 20 else size)
        if number >= size:
            statement.fail(
                f"{word!r} is not one of the {axis}. Use a declared name, a number below {size}, or *.", place
            )
        return range(number, number + 1)

    def _entries(
        self, statement: Statement, fields: list[range], first: int, width: int
    ) -> Iterator[tuple[tuple[int, int], dict[int, float]]]:
        actions, states = fields[0], fields[1] if len(fields) > 1 else range(self.sizes["states"])
        word = " ".join(statement.words[first : first + 1]).lower()
        if word in ("identity", "uniform", "reset") and len(statement.words) > first + 1:
            statement.fail(f"expected a new statement, but found {statement.words[first + 1]!r}.", first + 1)
        if len(fields) == 1 and word == "identity" and width == len(states):
            return (((action, state), {state: 1.0}) for action, state in product(actions, states))
        if len(fields) < 3 and (word == "uniform" or (word == "reset" and statement.keyword == "t")):
            numbers = np.full(width, 1 / width) if word == "uniform" or self.start is None else self.start
        else:
            numbers = statement.numbers(first, (len(states) * width, width, 1)[len(fields) - 1])
        if not -1e-9 <= min(listed := numbers.tolist()) <= max(listed) <= 1 + 1e-5:
            statement.fail("a probability is not from 0 to 1.", first + int(abs(numbers - 0.5).argmax()))
        if len(fields) == 3:
            rows = [dict.fromkeys(fields[2] if numbers[0] or len(fields[2]) == 1 else (), float(numbers[0]))]
        else:
            rows = [
                dict(zip(np.flatnonzero(row).tolist(), row[row != 0].tolist(), strict=True))
                for row in numbers.reshape(-1, width)
            ]
        self._count(statement, len(actions) * len(states) * len(rows[0]) // 2)
        return (((action, state), rows[state % len(rows)]) for action, state in product(actions, states))

    def _read_start(self) -> Floats | None:
        if (statement := next((each for each in self.statements[::-1] if each.keyword[:5] == "start"), None)) is None:
            return None
        size, words = self.sizes["states"], statement.words
        if statement.keyword == "start" and [word.lower() for word in words] == ["uniform"]:
            return np.full(size, 1 / size)
        is_named = all(word in self.numbers["states"] for word in words) or (
            len(words) == 1 and words[0].isdecimal() and int(words[0]) < size
        )
        if statement.keyword == "start" and not (words and is_named):
            start = statement.numbers(0, size)
        else:
            listed = [state for place in range(len(words)) for state in self._named(statement, place, "states")]
            start = 1.0 * (np.isin(np.arange(size), listed) != statement.keyword.endswith("exclude"))
            start /= start.sum() or 1
        if start.min() < 0 or abs(start.sum() - 1) > 1e-5:
            statement.fail(
                f"the start must be a distribution, but it sums to {start.sum():.10g} and its least is {start.min():g}."
            )
        return start


def read_pomdp(text: str, options: dict[str, Any]) -> POMDP | MDP:
    """A file with no observations is an MDP."""
    reader = Reader(_statements(text))
    header, labels, sense = reader.header, reader.labels, "reward"
    if "values" in header and (sense := " ".join(header["values"].words).lower()) not in ("reward", "cost"):
        header["values"].fail(f"values must be reward or cost, but is {sense!r}.")
    own: dict[str, Any] = {
        "initial": reader.start,
        "states": labels["states"].names,
        "actions": labels["actions"].names,
    }
    if "discount" in header and not options.get("average"):
        own["discount"] = float(header["discount"].numbers(0, 1)[0])
    if "observations" not in labels and (stray := next(reader._all("o"), None)):
        stray.fail("O needs a line 'observations:', with a count or with names.")
    P, sights = reader.chances("t", "states"), reader.chances("o", "observations") if "observations" in labels else None
    if sights is not None and reader.start is None:
        own["initial"] = np.full(P.shape[1], 1 / P.shape[1])
    own[sense] = reader.payoffs(P, sights)
    mdp = MDP(P, **own | options)
    return mdp if sights is None else POMDP(mdp, sights, labels["observations"].names)


def _statements(text: str) -> list[Statement]:
    words: list[str] = []
    lines: list[int] = []
    for number, line in enumerate(text.split("\n"), 1):
        words += WORD.findall(line.partition("#")[0])
        lines += [number] * (len(words) - len(lines))
    heads = []
    for colon in (place for place, word in enumerate(words) if word == ":" and place):
        first = colon - 1 - (words[colon - 1].lower() in ("include", "exclude") and words[colon - 2].lower() == "start")
        if words[first].lower() in KEYWORDS and (
            not first or words[first - 1] != ":" or lines[first - 1] < lines[first]
        ):
            heads.append((first, colon))
    if words and (not heads or heads[0][0]):
        raise ModelError(f"Line {lines[0]}: expected a statement such as 'discount:', but found {words[0]!r}.")
    return [
        Statement(" ".join(words[first:colon]).lower(), words[colon + 1 : last], lines[colon:last])
        for (first, colon), (last, _) in pairwise([*heads, (len(words), 0)])
    ]


def _read_labels(statement: Statement) -> Labels:
    words, kind = statement.words, statement.keyword[:-1]
    if ":" in words:
        statement.fail(f"{words[words.index(':') - 1]!r} is not a keyword of the format.", words.index(":"))
    count = float(words[0]) if len(words) == 1 and words[0].isdecimal() else None
    if not 0 < (len(words) if count is None else count) <= MOST_PAIRS or len(set(words)) < len(words):
        statement.fail(f"{statement.keyword} needs a count from 1 to {MOST_PAIRS:,}, or distinct names.")
    return Labels(kind, len(words), words) if count is None else Labels(kind, int(count))
