"""The program over the whole plan, by PIQP's sparse interior-point method. Its time is linear in the horizon."""

import numpy as np
from scipy import sparse

from bridge.continuous.mpc.limits import SOFT
from bridge.continuous.mpc.program import Program
from bridge.core.arrays import Floats

ACCURACIES = 1e-11, 1e-8  # tried in turn
FAR = 1e9  # a bound this many times further than the worst violation is left out, and checked afterwards
FIRM = 1e4  # the price of a violation that is to be as small as possible, in the program's own units


def solve_banded(program: Program, lower: Floats, upper: Floats, price: float | None) -> tuple[Floats, Floats] | None:
    """The cheapest change of plan within the gaps, and the multipliers, or None.

    With a ``price``, soft constraints may be broken at that cost for each unit. An infinite one stands for `FIRM`.
    """
    import piqp

    unit = sparse.diags_array(program.sizes**-0.5)
    (rows, norm), dynamics = _normalised(program.rows @ unit), _normalised(program.dynamics @ unit)[0]
    size = float((np.maximum(lower, -upper) / norm).max())
    size = size if price is None else max(size, program.distance)
    lower, upper = (
        np.where(abs(gap) < FAR * size * norm, gap / norm / size, side)
        for gap, side in ((lower, -np.inf), (upper, np.inf))
    )
    kept = np.isfinite(lower) | np.isfinite(upper)
    soft = np.flatnonzero((program.kinds == SOFT) & kept & (price is not None))
    slack = sparse.eye_array(len(norm), format="csc")[:, soft]
    prices = np.tile(np.full(len(soft), FIRM) if price in (None, np.inf) else price * norm[soft] / size, 2)
    length, extra = unit.shape[0], len(prices)
    problem = {
        "P": sparse.block_diag([2 * (unit @ program.cost @ unit), sparse.csc_array((extra, extra))], format="csc"),
        "c": np.append(np.zeros(length), prices),
        "A": sparse.hstack([dynamics, sparse.csr_array((dynamics.shape[0], extra))], format="csc"),
        "b": np.zeros(dynamics.shape[0]),
        "G": sparse.hstack([rows, slack, -slack], format="csr")[kept].tocsc(),
        "h_l": lower[kept],
        "h_u": upper[kept],
        "x_l": np.append(np.full(length, -np.inf), np.zeros(extra)),
    }
    for accuracy in ACCURACIES:
        solver = piqp.SparseSolver()
        solver.settings.eps_abs = solver.settings.eps_rel = accuracy
        solver.settings.eps_duality_gap_abs = solver.settings.eps_duality_gap_rel = accuracy / 10
        solver.setup(**{name: sparse.csc_matrix(part) if part.ndim == 2 else part for name, part in problem.items()})
        if (status := solver.solve()) == piqp.PIQP_SOLVED:
            multipliers = np.zeros(len(norm))
            multipliers[kept] = solver.result.z_u - solver.result.z_l
            return size * (unit @ solver.result.x[:length]), multipliers * size / norm
        if status == piqp.PIQP_PRIMAL_INFEASIBLE:
            break
    return None


def _normalised(rows: sparse.csr_array) -> tuple[sparse.csr_array, Floats]:
    norm = np.sqrt(rows.power(2).sum(axis=1))
    norm[norm == 0] = 1
    return sparse.diags_array(1 / norm) @ rows, norm
