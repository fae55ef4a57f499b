"""The kernel that restates a table relative to an approximate solution."""

from bridge.core.arrays import ROUNDOFF, Floats, Indices
from bridge.core.jit import kernel, unsigned


@kernel
def shape_rewards(
    start: int,
    stop: int,
    first_pair: Indices,
    starts: Indices,
    stops: Indices,
    columns: Indices,
    data: Floats,
    reward: Floats,
    width: int,
    reward_error: float,
    discount: float,
    base: Floats,
    advantage: Floats,
    error: Floats,
) -> None:
    """Write each pair's advantage over ``base``, and a bound on its error.

    Working in differences of values keeps the rounding to the size of the rewards, not of the values.
    """
    for state in range(unsigned(start), unsigned(stop)):
        here = base[state]
        rent = (1 - discount) * here
        for pair in range(first_pair[state], first_pair[state + unsigned(1)]):
            rise = travel = 0.0
            for k in range(starts[pair], stops[pair]):
                step = data[k] * (base[columns[k]] - here)
                rise += step
                travel += abs(step)
            advantage[pair] = (reward[pair] - rent) + discount * rise
            rounding = 1.01 * ROUNDOFF * (2 * width + 12) * travel + 8 * ROUNDOFF * (abs(reward[pair]) + abs(rent))
            underflow = (width + 2) * 5e-324 if travel or rent else 0.0
            error[pair] = rounding + underflow + reward_error
