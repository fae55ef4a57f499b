"""Where a problem with no discount, goal or horizon comes to rest.

No grid policy can stay at an equilibrium between nodes, so every total would be infinite. The problem therefore ends
near each free equilibrium, at the Riccati value there.
"""

from typing import Any, NamedTuple

import numpy as np

from bridge.continuous.bounds import Box
from bridge.continuous.calling import describe_point
from bridge.continuous.equilibria import as_lq, cheapest_equilibrium, expansion_at
from bridge.continuous.grid.grid import Grid
from bridge.continuous.grid.inputs import Lattice
from bridge.continuous.model import Model
from bridge.core.arrays import Flags, Floats
from bridge.core.errors import BridgeError, ModelError, NoSolutionError
from bridge.linear.modes import UnseenModeError
from bridge.linear.results import LQSolution
from bridge.linear.solvers import solve_by_default

MOST_STARTS = 12
FREE = 1e-9  # of the typical cost
MOST_CELLS, CELLS_PER_POINT = 3.0, 1 / 16  # the radius of the neighbourhood


class Rest(NamedTuple):
    """A free equilibrium, with the regulator about it if the cost is quadratic there."""

    x: Floats
    u: Floats
    regulator: LQSolution | None

    def offsets(self, grid: Grid, x: Floats) -> Floats:
        return grid.wrapped(x, self.x) - self.x[:, None]

    def radius(self, grid: Grid) -> Floats:
        """It holds at least the corners of the equilibrium's cell."""
        cells = 0.0 if self.regulator is None else np.minimum(MOST_CELLS, CELLS_PER_POINT * np.array(grid.shape))
        return np.maximum(cells, 1 - 1e-6) * grid.spacing * (1 + 1e-9)

    def near(self, grid: Grid, x: Floats) -> tuple[Any, Floats]:
        """Which columns are in the neighbourhood, and their values."""
        offsets = self.offsets(grid, x)
        offsets = offsets[:, inside := (abs(offsets) <= self.radius(grid)[:, None]).all(axis=0)]
        return inside, 0 * offsets[0] if self.regulator is None else (offsets * (self.regulator.P @ offsets)).sum(
            axis=0
        )


def find_rests(model: Model, grid: Grid, lattice: Lattice, riccati: bool) -> list[Rest]:
    """Search from the origin, and from the nodes of a coarse grid that are cheapest, or nearly steady and free."""
    from scipy.ndimage import minimum_filter

    if model.plant.noise is not None and model.plant.noise.any():
        raise NoSolutionError(
            "With noise the total cost is unbounded. Give the problem a discount, a horizon or a goal."
        )
    x, u = grid.nodes.T.repeat(len(lattice), axis=1), np.tile(lattice.points, grid.size)
    cost, drift = model.cost(x, u)[0], abs(model.motion(x, u) - x * bool(model.plant.dt))
    typical = float(np.median(abs(cost[np.isfinite(cost)]))) or 1.0
    score = abs(cost) / typical + ((drift / np.maximum(drift.mean(axis=1, keepdims=True), 1e-300)) ** 2).sum(axis=0)
    least = (score := np.nan_to_num(score, nan=np.inf).reshape(grid.size, -1)).min(axis=1)
    modes = ["wrap" if wraps else "nearest" for wraps in grid.wraps]
    starts = np.flatnonzero(least == minimum_filter(least.reshape(grid.shape), 3, mode=modes).ravel())
    turn = np.where(grid.wraps, grid.spacing, 0)
    states = Box(np.maximum(grid.lower - turn, model.states.lower), np.minimum(grid.upper + turn, model.states.upper))
    box = Box(*(np.concatenate(sides) for sides in zip(states, model.inputs, strict=True)))
    sizes = np.concatenate([grid.upper - grid.lower, lattice.box.upper - lattice.box.lower])
    sizes[sizes == 0] = 1
    rests: list[Rest] = []
    cheapest = None
    nodes = starts[np.argsort(least[starts], kind="stable")][:MOST_STARTS]
    pairs = [*(nodes * len(lattice) + score[nodes].argmin(axis=1)), np.nanargmin(cost)]
    for start in [np.zeros(len(sizes)).clip(*box), *(np.concatenate([x[:, pair], u[:, pair]]) for pair in pairs)]:
        if (found := cheapest_equilibrium(model, start, sizes, box)) is None:
            continue
        cheapest = found if cheapest is None or found[1] < cheapest[1] else cheapest
        rest = Rest(found[0][: model.n], found[0][model.n :], None)
        is_new = all(
            (abs(other.offsets(grid, rest.x[:, None]))[:, 0] > 1e-3 * sizes[: model.n]).any() for other in rests
        )
        if abs(found[1]) <= FREE * typical and is_new:
            rests.append(rest._replace(regulator=_regulator(model, found[0], sizes, riccati, least == 0)))
    if not rests or cheapest is None or cheapest[1] < -FREE * typical:
        where = (
            ""
            if cheapest is None
            else f": the best, {describe_point(*np.split(cheapest[0], [model.n]))}, costs {cheapest[1]:.6g}"
        )
        raise NoSolutionError(
            f"The total cost is unbounded, since no equilibrium in the grid's box costs exactly nothing{where}. Widen "
            f"the box, or give the problem a discount, a horizon or a goal."
        )
    return rests


def _regulator(model: Model, point: Floats, sizes: Floats, riccati: bool, free_nodes: Flags) -> LQSolution | None:
    if not riccati:
        return None
    try:
        lq = as_lq(model, expansion_at(model, point, sizes / 10)).replace(q=None, r=None, constant=None)
        nudges = np.diag(sizes / 300)
        actual = model.cost.unchecked(*np.split(point[:, None] + nudges, [model.n]))[0]
        if not np.allclose(actual, (nudges @ lq.stage.cost @ nudges).diagonal(), rtol=0.3, atol=1e-3 * actual.max()):
            return None
        return solve_by_default(lq)
    except UnseenModeError as error:
        if free_nodes.sum() > 1:
            return None
        raise ModelError(
            f"The free equilibria form a line or a surface that misses the grid's nodes, since the cost does not see "
            f"{error.args[0]}. Weigh that mode, use a discount, or put nodes on those equilibria."
        ) from None
    except BridgeError:
        return None
