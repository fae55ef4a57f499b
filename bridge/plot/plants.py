"""Figures of plants."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bridge.continuous.bounds import read_box
from bridge.core.errors import NoSolutionError
from bridge.core.quiet import quietly
from bridge.plot import maps
from bridge.plot.style import COLOURS, GREY, SHADES, axes, colour_bar, legend, literal, pen, require

FINE, STREAMS = 151, 25  # points on each axis


def contours(solution: Any, plane: tuple[int, int] = (0, 1), at: Any = None, t: float = 0, ax: Any = None) -> Any:
    """A grid solution's value over two of its axes, through the state ``at`` or the middle of the box.

    Where the edge spoils it, it is hatched, and where there is no feasible policy it is blank.
    """
    require(solution, "grid", "a solution on a grid")
    names, is_line = _names(solution.plant, "states", solution.model.n), solution.model.n == 1
    first, second, x = _slice(solution.grid, (0, 0) if is_line else plane, at, FINE)
    with quietly():
        value, spoiled = (
            np.ma.masked_invalid(solution.value_at(x, t).reshape(FINE, FINE)),
            solution.is_spoiled(x, t).reshape(FINE, FINE),
        )
    if is_line:
        ax = axes(ax, names[0], "value")
        ax.plot(first, value[:, 0], ":", color=GREY)
        ax.plot(first, np.ma.masked_where(spoiled[:, 0], value[:, 0]), color=COLOURS[0])
        return ax
    ax = axes(ax, names[plane[0]], names[plane[1]])
    colour_bar(ax, _filled(ax, first, second, value, spoiled), "value")
    if spoiled.any():
        ax.contourf(first, second, 1.0 * spoiled, levels=[0.5, 2], colors="none", hatches=["///"])
    return ax


def phase_portrait(solution: Any, plane: tuple[int, int] = (0, 1), at: Any = None, t: float = 0, ax: Any = None) -> Any:
    """`contours`, with the flow of the closed loop."""
    ax, (first, second, x) = (
        contours(solution, plane, at, t, ax),
        _slice(solution.grid, plane if solution.model.n > 1 else (0, 0), at, STREAMS),
    )
    if solution.model.n == 1:
        return ax
    flow = np.full(x.shape, np.nan)
    with quietly():
        for row, state in zip(flow, x, strict=True):
            try:
                row[:] = solution.model.motion.at(state, solution.controller(state, t)) - state * bool(
                    solution.plant.dt
                )
            except NoSolutionError:
                continue
    across, up = (np.ma.masked_invalid(flow[:, axis].reshape(STREAMS, STREAMS)) for axis in plane)
    ax.streamplot(first[0], second[:, 0], across, up, color="white", linewidth=0.6, density=0.8, arrowsize=0.7)
    return ax


def paths(runs: Any, plane: tuple[int, int] = (0, 1), grid: Any = None, ax: Any = None) -> Any:
    """Runs, or arrays of their states, over two axes. With a ``grid``, periodic axes are wrapped into its box."""
    ax = axes(ax)
    for run in runs:
        states = np.array(getattr(run, "states", run), float)
        if grid is not None:
            states = grid.wrapped(states.T).T
            states[1:][(abs(np.diff(states, axis=0)) > (grid.upper - grid.lower) / 2)[:, grid.wraps].any(axis=1)] = (
                np.nan
            )
        ax.plot(*states[:, plane].T, "-o", color=COLOURS[1], markevery=[0], markersize=5)
    if not ax.get_xlabel():
        ax.set(xlabel=f"x[{plane[0]}]", ylabel=f"x[{plane[1]}]")
    return ax


def trajectory(runs: Any, problem: Any = None, kind: str = "states", ax: Any = None) -> Any:
    """The "states" or the "inputs" of a run, or of a dict of runs, against time.

    A ``problem`` adds names and bounds.
    """
    named, index = runs if isinstance(runs, Mapping) else {"": runs}, 0
    ax = axes(ax, "time", kind[:-1])
    for label, run in named.items():
        series = np.reshape(getattr(run, kind), (len(getattr(run, kind)), -1))
        names, times = _names(problem, kind, series.shape[1]), getattr(run, "times", np.arange(len(run.states)))
        box = read_box(getattr(problem, f"{kind[:-1]}_bounds", None), "bounds", series.shape[1])
        for name, column, *ends in zip(names, series.T, *box, strict=True):
            text = literal(label if label != "" and len(names) == 1 else f"{label} {name}".strip())
            held = kind == "inputs"
            ax.plot(
                times,
                np.append(column, column[-1:] if held else []),
                drawstyle="steps-post" if held else "default",
                label=text,
                **pen(index),
            )
            for end in filter(np.isfinite, ends):
                ax.axhline(end, linestyle=":", linewidth=1, color=pen(index)["color"] if len(named) == 1 else GREY)
            index += 1
    return legend(ax)


def regret_map(
    audit: Any, plane: tuple[int, int] = (0, 1), shape: tuple[int, int] | None = None, ax: Any = None
) -> Any:
    """An audit's regret from each start. A cross is a start from which the controller diverges."""
    require(audit, "by_start", "one audit")
    ax, starts, regret = axes(ax), audit.starts, audit.by_start
    finite, lost = np.isfinite(regret), regret == np.inf
    if isinstance(starts, np.ndarray) and starts.shape[1] > 1:
        points = axes(ax, f"x[{plane[0]}]", f"x[{plane[1]}]").scatter(
            *starts[finite][:, plane].T, c=regret[finite], cmap=SHADES, s=22
        )
        colour_bar(ax, points, "regret")
        ax.plot(*starts[lost][:, plane].T, "x", color=COLOURS[1])
    elif not isinstance(starts, np.ndarray) and (cells := maps.cells_of(starts, shape)):
        maps.shade(ax, cells, regret, "regret")
    else:
        places = starts[:, 0] if isinstance(starts, np.ndarray) else np.arange(len(regret))
        axes(ax, "start", "regret").plot(places[finite], regret[finite], "o", color=COLOURS[0], markersize=4)
        ax.plot(
            places[lost], np.full(lost.sum(), 1.1 * regret.max(where=finite, initial=1e-300)), "x", color=COLOURS[1]
        )
        if not isinstance(starts, np.ndarray) and len(starts) <= 20:
            ax.set_xticks(places, map(literal, starts), rotation=0 if isinstance(starts, range) else 45)
    return ax


def _filled(ax: Any, first: Any, second: Any, value: Any, spoiled: Any) -> Any:
    """The shades span the values that can be trusted, which the spoiled corners would dwarf."""
    from matplotlib.colors import PowerNorm

    trusted = (value if spoiled.all() else value[~spoiled]).compressed()
    least, most = (trusted.min(), trusted.max()) if trusted.size else (0, 1)
    levels = least + (most - least or 1) * np.linspace(0, 1, 15) ** 2
    norm = PowerNorm(0.5, levels[0], levels[-1])
    return ax.contourf(
        first, second, value, levels, cmap=SHADES, norm=norm, extend="max" if spoiled.any() else "neither"
    )


def _slice(grid: Any, plane: tuple[int, int], at: Any, count: int) -> tuple[Any, Any, Any]:
    first, second = np.meshgrid(*(np.linspace(grid.lower[axis], grid.upper[axis], count) for axis in plane))
    x = np.tile((grid.lower + grid.upper) / 2 if at is None else np.asarray(at, float), (count * count, 1))
    x[:, plane[0]], x[:, plane[1]] = first.ravel(), second.ravel()
    return first if plane[0] != plane[1] else second[:, 0], second, x


def _names(problem: Any, kind: str, count: int) -> list[str]:
    signals = getattr(problem, "signals", None)
    return (
        list(getattr(signals, kind))
        if signals
        else [f"{'x' if kind == 'states' else 'u'}[{index}]" for index in range(count)]
    )
