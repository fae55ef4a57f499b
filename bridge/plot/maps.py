"""Figures of an MDP whose states are the cells of a map."""

from typing import Any

import numpy as np

from bridge.core.errors import ModelError
from bridge.plot.style import COLOURS, SHADES, axes, colour_bar, literal, require

ARROWS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
MOST_WRITTEN, MOST_ARROWS = 100, 2500  # cells


def value_map(solution: Any, shape: tuple[int, int] | None = None, start: Any = None, ax: Any = None) -> Any:
    """The value of each cell, with the likeliest path from ``start`` or the likeliest initial state.

    States are ``(row, column)`` labels, or are numbered by rows of the given ``shape``.
    """
    ax, cells, picture, image = _shaded(solution, shape, ax)
    if picture.size <= MOST_WRITTEN:
        for (row, column), value in np.ndenumerate(picture):
            if np.isfinite(value):
                ink = "black" if image.norm(value) > 0.55 else "white"
                ax.text(column, row + 0.3, f"{value:.3g}", ha="center", va="center", fontsize="x-small", color=ink)
    return _with_path(ax, solution, cells, start)


def policy_map(solution: Any, shape: tuple[int, int] | None = None, start: Any = None, ax: Any = None) -> Any:
    """`value_map` with each cell's action: an arrow for one that is named after a direction, or else its label."""
    (ax, cells, picture, image), mdp = _shaded(solution, shape, ax), solution.mdp
    for state, action in enumerate(_choices(solution) if len(cells) <= MOST_ARROWS else ()):
        (row, column), name = cells.get(state, (None, None)), mdp.actions[action]
        if row is None or state in mdp.goal_indices:
            continue
        ink = "black" if not np.isfinite(picture[row, column]) or image.norm(picture[row, column]) > 0.55 else "white"
        if (move := ARROWS.get(name)) is None:
            ax.text(column, row, literal(name), ha="center", va="center", fontsize="x-small", color=ink, zorder=3)
        else:
            down, across = 0.4 * np.array(move)
            ax.arrow(
                column - across / 2,
                row - down / 2,
                across,
                down,
                width=0.03,
                head_width=0.18,
                length_includes_head=True,
                color=ink,
                linewidth=0,
                zorder=3,
            )
    return _with_path(ax, solution, cells, start)


def cells_of(labels: Any, shape: tuple[int, int] | None) -> dict[int, tuple[int, int]]:
    """By the number of each state that is a cell."""
    if shape is not None:
        return {state: divmod(state, shape[1]) for state in range(min(len(labels), shape[0] * shape[1]))}
    is_cell = (
        isinstance(label, tuple) and len(label) == 2 and all(isinstance(part, int) and part >= 0 for part in label)
        for label in labels
    )
    return {state: labels[state] for state, keep in enumerate(is_cell) if keep}


def shade(ax: Any, cells: dict[int, tuple[int, int]], numbers: Any, label: str) -> tuple[Any, Any]:
    picture = np.full(np.max(list(cells.values()), axis=0) + 1, np.nan)
    picture[tuple(np.transpose(list(cells.values())))] = numbers[list(cells)]
    image = axes(ax, "column", "row").imshow(np.ma.masked_invalid(picture), cmap=SHADES)
    colour_bar(ax, image, label)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_major_locator().set_params(integer=True)
    return picture, image


def _shaded(solution: Any, shape: tuple[int, int] | None, ax: Any) -> tuple[Any, dict[int, tuple[int, int]], Any, Any]:
    require(solution, "mdp", "an MDP's solution")
    mdp = solution.mdp
    if not (cells := cells_of(mdp.states, shape)):
        raise ModelError("A map needs states that are (row, column) labels, or shape=(rows, columns).")
    ax, values = axes(ax), solution.value if solution.value.ndim == 1 else solution.value[0]
    return ax, cells, *shade(ax, cells, values, "value" if mdp.sense == "reward" else "cost")


def _choices(solution: Any) -> Any:
    return solution._choices(0)


def _with_path(ax: Any, solution: Any, cells: dict[int, tuple[int, int]], start: Any) -> Any:
    mdp = solution.mdp
    if not hasattr(solution, "policy") or (start is None and mdp.initial is None):
        return ax
    path, choices, P = (
        [int(mdp.initial.argmax()) if start is None else mdp.state_labels.index(start)],
        _choices(solution),
        mdp.P,
    )
    seen = set(path)
    while path[-1] not in mdp.goal_indices:
        row = P[[path[-1] * mdp.n_actions + choices[path[-1]]]]
        onward = [
            (chance, int(state)) for chance, state in zip(row.data, row.indices, strict=True) if state not in seen
        ]
        if not onward:
            break
        seen.add(max(onward)[1])
        path.append(max(onward)[1])
    if len(places := [cells[state] for state in path if state in cells]):
        rows, columns = np.transpose(places)
        ax.plot(columns, rows, "-o", color=COLOURS[1], linewidth=2, markevery=[0], markersize=8)
    return ax
