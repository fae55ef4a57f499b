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
from bridge.continuous.grid.kernels import SNAP
from bridge.continuous.model import Model
from bridge.core.arrays import Floats
from bridge.core.errors import BridgeError, ModelError, NoSolutionError
from bridge.core.quiet import quietly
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

    if model.is_noisy:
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
            try:
                rest = rest._replace(regulator=_regulator(model, found[0], sizes) if riccati else None)
            except UnseenModeError as error:
                if np.count_nonzero(least == 0) <= 1 and not _is_isolated(model, found[0], sizes, box, FREE * typical):
                    raise ModelError(
                        f"The free equilibria form a line or a surface that misses the grid's nodes, since the cost "
                        f"does not see {error.args[0]}. Weigh that mode, use a discount, or put nodes on them."
                    ) from None
            rests.append(rest)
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


def find_discounted_rests(model: Model, grid: Grid, coarse: Grid, inputs: Box) -> list[Rest]:
    """With a weak discount, circling an equilibrium that lies between nodes would add up nearly as
    it does with none.
    """
    plant, origin = model.plant, np.zeros((model.n, 1))
    if model.is_noisy or plant.goal or plant.horizon is not None or plant.input_set is not None:
        return []
    lattice = Lattice(inputs, np.full(model.m, 5))
    cost = model.cost(coarse.nodes.T.repeat(len(lattice), axis=1), np.tile(lattice.points, coarse.size))
    is_node = abs(grid.in_cells(origin) - grid.in_cells(grid.columns(grid.nearest(origin)))).max() < SNAP
    try:
        if not 0 <= cost.min() <= 0.05 * np.median(cost) or (
            is_node and not model.cost.at(origin[:, 0], np.zeros(model.m))
        ):
            return []
        with quietly():
            rests = find_rests(model, coarse, lattice, True)
    except BridgeError:
        return []
    return [rest for rest in rests if _is_unhindered(model, rest, grid)]


def _is_unhindered(model: Model, rest: Rest, grid: Grid) -> bool:
    """Whether the regulator is stable, and keeps the bounds throughout the neighbourhood."""
    if (regulator := rest.regulator) is None:
        return False
    radius, growth = rest.radius(grid), abs(regulator.poles) - 1 if model.plant.dt else regulator.poles.real
    reach = abs(regulator.K) @ radius
    excess = model.inputs.excess(np.array([rest.u - reach, rest.u + reach]))
    return growth.max() < 0 and not excess and not model.states.excess(np.array([rest.x - radius, rest.x + radius]))


def _is_isolated(model: Model, point: Floats, sizes: Floats, box: Box, free: float) -> bool:
    """A cost such as x**4 has no curvature at its equilibrium, and yet sees every state."""
    nudge = sizes * np.random.default_rng(0).uniform(0.05, 0.1, len(sizes))
    found = (cheapest_equilibrium(model, (point + sign * nudge).clip(*box), sizes, box) for sign in (1, -1))
    return not any(other and other[1] <= free and (abs(other[0] - point) > sizes / 100).any() for other in found)


def _regulator(model: Model, point: Floats, sizes: Floats) -> LQSolution | None:
    try:
        lq = as_lq(model, expansion_at(model, point, sizes / 10)).replace(q=None, r=None, constant=None)
        nudges = np.diag(sizes / 300)
        actual = model.cost.unchecked(*np.split(point[:, None] + nudges, [model.n]))[0]
        if not np.allclose(actual, (nudges @ lq.stage.cost @ nudges).diagonal(), rtol=0.3, atol=1e-3 * actual.max()):
            return None
        return solve_by_default(lq)
    except UnseenModeError:
        raise
    except BridgeError:
        return None
