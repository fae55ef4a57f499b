"""Problems and solutions as labelled tables."""

import csv
import io
import re
import warnings
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from bridge.belief.results import BeliefSolution
from bridge.constrained.problem import ConstrainedMDP
from bridge.constrained.results import ConstrainedPolicy
from bridge.continuous.grid.results import GridSolution
from bridge.core.errors import ModelError
from bridge.finite.mdp import MDP
from bridge.finite.results import Evaluation
from bridge.learning.results import Learned
from bridge.linear.results import LQEvaluation

Columns = dict[str, Any]
FORMULA = re.compile(r"(?!-[0-9]+\Z)[\s']*[=+\-@]")


def write_table(given: Any, file: BinaryIO, separator: str) -> None:
    """With a byte-order mark, without which Excel misreads accents."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    columns = columns_of(given)
    for labels in (getattr(getattr(given, "mdp", given), name, ()) for name in ("states", "actions")):
        if len({str(label).strip() for label in labels} - {""}) < len(labels):
            raise ModelError(
                "Some labels are blank, or the same once they are written as text. Rename them, or save as .npz."
            )
    cells = [_as_text(column) if column.dtype == object else pa.array(column) for column in columns.values()]
    csv.writer(header := io.StringIO(), delimiter=separator).writerow(_as_text(columns).to_pylist())
    file.write(f"{header.getvalue()[:-2]}\n".encode("utf-8-sig"))
    texts = (text for each in cells if pa.types.is_dictionary(each.type) for text in each.dictionary.to_pylist())
    quoting = "needed" if re.search(f'["\r\n{separator}]', "".join(texts)) else "none"  # Arrow quotes all text or none
    options = arrow_csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
    arrow_csv.write_csv(pa.table(cells, list(columns)), file, options)


def columns_of(given: Any) -> Columns:
    """Arrays by title. Those of labels hold objects."""
    if isinstance(given, MDP | ConstrainedMDP):
        return _transitions(given)
    if isinstance(given, Evaluation):
        return _values(given)
    if isinstance(given, ConstrainedPolicy):
        return _choices(given.problem.mdp, given.policy)
    if isinstance(given, Learned) and given.states is not None:
        value = {"value": given.value}
        if np.ndim(given.policy) == 2:
            return _choices(given, np.asarray(given.policy)) | {"value": given.value[np.nonzero(given.policy)[0]]}
        columns = {"state": _named(given.states, slice(None))} | value
        return columns | ({} if isinstance(given.policy, dict) else {"action": _named(given.actions, given.policy)})
    if isinstance(given, BeliefSolution):
        mdp, actions = given.pomdp.mdp, given.controller.steps[0].actions
        return {"action": _named(mdp.actions, actions)} | {
            f"in {state}": column for state, column in zip(mdp.states, given.vectors.T, strict=True)
        }
    if isinstance(given, GridSolution):
        states, inputs = (
            {f"{name}[{index}]": row for index, row in enumerate(rows)}
            for name, rows in (("x", given.grid.nodes.T), ("u", given.node_inputs))
        )
        return (
            states
            | {"cost": given.value.ravel()}
            | inputs
            | {"error": given.node_errors, "spoiled": given.spoiled.ravel()}
        )
    if isinstance(given, LQEvaluation):
        P, K = (each if each.ndim == 2 else each[0] for each in (given.P, given.K))
        names = [f"{name}[{row}]" for name, matrix in (("K", K), ("P", P)) for row in range(len(matrix))]
        return {"row": np.array(names, object)} | {
            f"x[{index}]": column for index, column in enumerate(np.vstack([K, P]).T)
        }
    raise ModelError(f"A {type(given).__name__} cannot be written as a table. Save it as .npz.")


def steady_mdp(given: Any, suffix: str) -> MDP:
    if not isinstance(given, MDP) or given._stages is not None:
        raise ModelError(f"A {suffix} file cannot hold this {type(given).__name__}. Save it as .npz.")
    return given


def _transitions(given: MDP | ConstrainedMDP) -> Columns:
    mdp = steady_mdp(getattr(given, "mdp", given), ".csv")
    moves, (state, action) = mdp.table.matrix().tocoo(), mdp.pairs
    kept = ~np.isin(state[moves.row], mdp.goal_indices)
    pair, target = moves.row[kept], moves.col[kept]
    if (mdp.terminal is not None and mdp.terminal.any()) or not np.isin(mdp.goal_indices, target).all():
        warnings.warn(
            "A table has no place for terminal values, or for a goal that is never entered. .npz keeps them.",
            stacklevel=5,
        )
    columns = {
        "state": _named(mdp.states, state[pair]),
        "action": _named(mdp.actions, action[pair]),
        "next_state": _named(mdp.states, target),
    }
    columns |= {"probability": moves.data[kept], mdp.sense: mdp.signed(mdp.table.reward)[pair]}
    if len(mdp.goal_indices):
        columns["done"] = np.isin(target, mdp.goal_indices).astype(int)
    for name, cost in zip(given.sides.names, given.costs, strict=True) if isinstance(given, ConstrainedMDP) else ():
        steps = cost.reshape(-1, mdp.table.n_pairs)
        if str(name) in columns or (steps != steps[0]).any():
            raise ModelError(
                f"The budget {name!r} has the name of another column, or varies in time. Save this as .npz."
            )
        columns[str(name)] = steps[0, pair]
    return columns


def _values(result: Evaluation) -> Columns:
    mdp, values = result.mdp, np.atleast_2d(result.value)
    time, state = np.divmod(np.arange(values.size), mdp.n_states)
    columns: Columns = ({} if mdp.horizon is None else {"time": time}) | {"state": _named(mdp.states, state)}
    columns |= {"gain": result.gain, "bias": result.value} if hasattr(result, "gain") else {"value": values.ravel()}
    if (policy := getattr(result, "policy", None)) is not None and policy.dtype.kind == "f":
        return _choices(mdp, policy) | {"value": result.value[np.nonzero(policy)[0]]}
    if policy is not None:
        columns["action"] = _named(mdp.actions, np.append(policy, np.zeros(values.size - policy.size, int)))
        columns["action"][np.isin(state, mdp.goal_indices) | (np.arange(values.size) >= policy.size)] = ""
    return columns


def _choices(mdp: Any, chances: Any) -> Columns:
    *time, state, action = taken = np.nonzero(chances)
    columns = {"state": _named(mdp.states, state), "action": _named(mdp.actions, action), "probability": chances[taken]}
    return {"time": time[0]} | columns if time else columns


def _named(labels: Sequence[Any], indices: Any) -> Any:
    return np.fromiter(labels, object, len(labels))[indices]


def _as_text(labels: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula, unless an apostrophe comes first."""
    import pyarrow as pa

    numbers = {label: number for number, label in enumerate(set(labels))}
    texts = [f"'{label}" if FORMULA.match(str(label)) else str(label) for label in numbers]
    return pa.DictionaryArray.from_arrays(np.fromiter(map(numbers.get, labels), np.int32), pa.array(texts, pa.string()))
