"""A plant as an ordinary MDP."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from bridge.continuous.grid.design import first_design, levels_of
from bridge.continuous.grid.field import Field
from bridge.continuous.grid.grid import Grid
from bridge.continuous.grid.level import Choice, Level
from bridge.continuous.grid.solver import fitted, table_solver
from bridge.continuous.grid.stationary import find_risk
from bridge.continuous.problem import ControlProblem, as_plant
from bridge.core.arrays import Flags, Floats, read_only
from bridge.core.errors import ModelError
from bridge.core.memory import require_memory
from bridge.core.monitor import Monitor, Settings
from bridge.finite.mdp import MDP
from bridge.linear.lq import LQ

SCHEMES = "semi-lagrangian", "upwind"
BYTES_PER_ENTRY = 48


class GridMDP(MDP):
    """The states are the ``grid``'s nodes in C order and then, if the problem can end, the end.

    Action ``a`` holds ``inputs[a]`` for ``step``. The ``infeasible`` nodes cannot keep the constraints: no other node
    leads to them, and they stay put at a high cost. The pairs that ``leave_box`` are clamped to its edge, which
    understates their cost.
    """

    grid: Grid
    inputs: Floats
    step: float
    infeasible: Flags
    leave_box: Flags


def discretize(
    plant: ControlProblem | LQ,
    grid: Grid,
    inputs: Any = 21,
    step: float | None = None,
    *,
    scheme: str = "semi-lagrangian",
    riccati: bool = True,
) -> GridMDP:
    """The MDP of a monotone scheme, with ``inputs`` points on each input axis. It is less accurate than `solve`.

    With no discount, goal or horizon the problem ends near its equilibrium: at the Riccati value there or, if not
    ``riccati``, at no cost in the equilibrium's own cell.
    """
    plant, monitor = as_plant(plant, "discretize"), Monitor("discretize", Settings())
    if scheme not in SCHEMES:
        raise ModelError(f"scheme must be one of {list(SCHEMES)}, but is {scheme!r}.")
    with np.errstate(all="ignore"), table_solver(None, "cpu", monitor) as solve:
        design = first_design(plant, grid, scheme == "upwind", step, inputs, riccati)
        design = replace(fitted(design, levels_of(grid)[0], solve, monitor), blurs=True)
        level = design.level(grid, monitor)
        pairs = grid.size * len(level.lattice)
        require_memory(
            pairs * level.row_width * BYTES_PER_ENTRY, f"An MDP of {pairs:,} pairs", "Use fewer points or inputs."
        )
        leak = design.leak_at(level.scheme.step)
        return _as_mdp(level, find_risk(level, solve, leak, design.must_end, np.zeros(grid.size)), design.must_end)


def _as_mdp(level: Level, risk: Floats, must_end: bool) -> GridMDP:
    grid, plant, scheme, size = level.grid, level.model.plant, level.scheme, level.grid.size
    allowed, exits = np.zeros((size, len(level.lattice)), bool), []
    while True:
        field = Field(grid, np.zeros(size), risk, curved=False)
        for nodes, _, moves in level.chunks():
            allowed[nodes] = (scheme.q_values(moves, field) < np.inf) & field.alive[nodes, None]
        if not (stuck := field.alive & ~allowed.any(axis=1)).any():
            break
        risk = np.where(stuck, 1.0, risk)

    def choices() -> Iterator[Choice]:
        return (Choice(moves, allowed[nodes], moves.cost) for nodes, _, moves in level.chunks())

    def price(_: Floats, cost: Floats, __: Floats, leaving: Floats) -> Floats:
        exits.append(leaving > 0)
        return cost

    table, dead = level.tabulate(field, choices(), len(level.lattice), price, False), np.flatnonzero(~field.alive)
    has_end = must_end or plant.goal is not None or bool((table.rows.columns[:-1] == size).any())
    rows, cost = table.matrix()[: table.n_pairs - 1, : size + has_end], -table.reward[:-1]
    count, extra = len(level.lattice), np.append(dead, [size] * has_end).astype(int).repeat(len(level.lattice))
    staying = sparse.csr_array((np.ones(len(extra)), extra, np.arange(len(extra) + 1)), (len(extra), size + has_end))
    state, action = np.nonzero(allowed)
    options: dict[str, Any] = {"discount": scheme.discount, "goal": [size] if has_end else None}
    if plant.horizon is not None:
        terminal = np.where(field.alive, level.model.terminal(grid.nodes.T), 0)
        options |= {
            "horizon": round(plant.horizon / (1 if plant.dt else scheme.step)),
            "terminal": np.append(terminal, [0] * has_end),
        }
    mdp = GridMDP.from_pairs(
        np.append(state, extra),
        np.append(action, np.arange(len(extra)) % count),
        sparse.vstack([rows, staying], format="csr"),
        cost=np.append(cost, (extra < size) * (10 * abs(cost).max(initial=0) or 1.0)),
        **options,
    )
    leave_box = np.zeros((mdp.n_states, count), bool)
    leave_box[state, action] = np.concatenate(exits)
    mdp._set(grid=grid, inputs=read_only(level.lattice.points.T.copy()), step=scheme.step)
    mdp._set(
        infeasible=read_only(np.append(~field.alive, np.zeros(int(has_end), bool))), leave_box=read_only(leave_box)
    )
    return mdp
