"""What the last state of a path costs."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bridge.continuous.bounds import Box
from bridge.continuous.calling import Batched, describe_point
from bridge.continuous.derivatives import Expansion, expand
from bridge.continuous.equilibria import as_lq, cheapest_equilibrium, expansion_at
from bridge.continuous.grid.grid import Grid
from bridge.continuous.grid.kernels import BEND
from bridge.continuous.grid.results import GridSolution
from bridge.continuous.model import Model
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import Floats
from bridge.core.errors import BridgeError, ModelError
from bridge.linear.reading import read_form
from bridge.linear.results import LQSolution
from bridge.linear.sampling import sample
from bridge.linear.solvers import solve_by_default

STARTS = 12


class Quadratic(NamedTuple):
    """``z'Pz + 2 linear'z + constant``, with ``z = x - centre``."""

    P: Floats
    centre: Floats
    linear: Floats
    constant: float = 0.0

    def __call__(self, x: Floats) -> Floats:
        z = x.T - self.centre
        return ((z @ self.P + 2 * self.linear) * z).sum(axis=1) + self.constant

    def expand(self, x: Floats, _: Floats) -> Expansion:
        half = self.P @ (z := x - self.centre) + self.linear
        return Expansion((half + self.linear) @ z + self.constant, 2 * half, 2 * self.P)


class Smooth(NamedTuple):
    function: Callable[[Floats], Floats]

    def __call__(self, x: Floats) -> Floats:
        return self.function(x).ravel()

    def expand(self, x: Floats, steps: Floats) -> Expansion:
        return Expansion(*(part[0, 0] for part in expand(self.function, x[None], steps)))


Terminal = Quadratic | Smooth


class GridSpline:
    """A grid's value as a cubic B-spline, which has the two derivatives that Newton's method needs and does not ring.

    Outside the box it rises steeply, and an infeasible node counts as twice the largest value.
    """

    def __init__(self, solution: GridSolution) -> None:
        self.grid, field = solution.grid, solution.timeline.fields(0)[0]
        self._largest = float(abs(field.value).max())
        # The spline blurs by a sixth of each second difference, which is taken off first.
        values = np.where(field.alive, field.value - field.rows[:, BEND:].sum(axis=1) / 3, 2 * self._largest)
        values = values.reshape(self.grid.shape)
        for axis, wraps in enumerate(self.grid.wraps):
            widths = [(4, 4) if each == axis else (0, 0) for each in range(values.ndim)]
            values = np.pad(values, widths, "wrap") if wraps else np.pad(values, widths, "reflect", reflect_type="odd")
        self._values = values

    def __call__(self, x: Floats) -> Floats:
        from scipy.ndimage import map_coordinates

        cells, shape = self.grid.in_cells(self.grid.wrapped(x)), np.array(self.grid.shape)[:, None]
        inside = cells.clip(-1, shape)
        beyond = 100 * self._largest * (((cells - inside) / shape) ** 2).sum(axis=0)
        return map_coordinates(self._values, inside + 4, order=3, prefilter=False) + beyond


def wrapped_like(solution: Any, plant: ControlProblem) -> ControlProblem:
    """A grid shows the cost its angles within one period, so a plan that leans on its value must do the same."""
    if not isinstance(solution, GridSolution) or not (grid := solution.grid).periodic:
        return plant
    if plant.n_states not in (None, len(grid.shape)):  # which `read_terminal` reports
        return plant
    x, cost = grid.nodes[:: grid.size // 7 + 1].T, solution.model.cost
    if plant is solution.plant:
        u = np.tile(solution.model.admitted(np.zeros((solution.model.m, 1))), x.shape[1])
        if np.allclose(cost(x, u), cost(x + ((grid.upper - grid.lower) * grid.wraps)[:, None], u), 1e-9, 0):
            return plant
    return plant.replace(cost=partial(_wrapped_cost, grid, plant.cost))


def _wrapped_cost(grid: Grid, cost: Callable[[Floats, Floats], Any], x: Floats, u: Floats) -> Any:
    return cost(grid.wrapped(np.asarray(x)), u)


def read_terminal(given: Any, model: Model, span: float, near: Floats | None = None) -> tuple[Terminal, Floats]:
    """The terminal cost, and the (x, u) that it is about. ``near`` is a set-point.

    The default is the plant's own or, if it has none, the Riccati solution at its cheapest equilibrium.
    """
    n, plant = model.n, model.plant
    centre = near if near is not None else np.zeros(n) if plant.lq is None else plant.lq.term("reference")
    given, point = plant.terminal if given is None else given, np.append(centre, np.zeros(model.m).clip(*model.inputs))
    if isinstance(given, GridSolution):
        if len(given.grid.shape) != n:
            raise ModelError(f"terminal is a solution on {given.grid!r}, but the plant has {n} states.")
        return Smooth(GridSpline(given)), point
    if isinstance(given, LQSolution):
        return _of_solution(given, np.zeros(n)), point
    if callable(given):
        return Smooth(Batched(given, "terminal", 1).unchecked), point
    if given is not None:
        return Quadratic(read_form(given, "terminal", n), centre, np.zeros(n)), point
    point = _equilibrium(model, point)
    try:
        lq = as_lq(model, expansion_at(model, point)).replace(noise=None)
        return _of_solution(solve_by_default(lq if plant.dt else sample(lq, span)), point[:n]), point
    except BridgeError as error:
        where = describe_point(*np.split(point, [n]))
        raise ModelError(f"There is no Riccati terminal cost at {where}. {error} Or give terminal=.") from None


def _of_solution(solution: LQSolution, origin: Floats) -> Quadratic:
    P, linear, constant, _ = solution._value_terms(0)
    return Quadratic(P, origin + solution.lq.term("reference"), linear + np.zeros(len(P)), float(constant))


def _equilibrium(model: Model, start: Floats) -> Floats:
    """The cheapest that a search from around ``start`` finds, and of equally cheap ones the nearest."""
    box = Box(*(np.concatenate(sides) for sides in zip(model.states, model.inputs, strict=True)))
    sizes = np.where((width := box.upper - box.lower) < 1e6, width / 2, 1.0)
    sizes[sizes == 0] = 1
    found, random = [], np.random.default_rng(0)
    for spread in np.linspace(0, 3, STARTS):
        point = (start + spread * sizes * random.normal(size=len(start))).clip(*box)
        if (candidate := cheapest_equilibrium(model, point, sizes, box)) is not None:
            found.append(candidate)
            if not spread and candidate[1] == 0 and _is_least_nearby(model, candidate[0], sizes):
                break
    if not found:
        raise ModelError("No equilibrium was found for a Riccati terminal cost. Give terminal=, such as a matrix.")
    costs = np.array([cost for _, cost in found])
    cheapest = (point for point, cost in found if cost <= costs.min() + 1e-9 * (1 + abs(costs).max()))
    return min(cheapest, key=lambda point: float(np.linalg.norm((point - start) / sizes)))


def _is_least_nearby(model: Model, point: Floats, sizes: Floats) -> bool:
    return bool(np.linalg.eigvalsh(expansion_at(model, point, sizes).curvature[-1])[0] >= 0)
