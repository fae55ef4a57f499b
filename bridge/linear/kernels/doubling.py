"""Doubling: value iteration, and the evaluation of a gain, 2**k steps at a time."""

from bridge.core.arrays import Floats
from bridge.core.jit import kernel
from bridge.linear.kernels.dense import (
    add_product,
    copied,
    inverse,
    plus,
    product,
    scaled,
    squared_norm,
    symmetric,
    transposed,
    typical_eigenvalue,
)

MOST_DOUBLINGS = 64


@kernel
def double(A: Floats, G: Floats, H: Floats, times: int) -> tuple[Floats, Floats, Floats, bool]:
    """Compose the map ``P -> H + A'P(I + GP)^-1 A`` with itself, and say whether more of that can change H."""
    for _ in range(times):
        damping, flipped = inverse(scaled(1.0, product(G, H), 1.0)), transposed(A)
        damped = product(damping, A)
        change = product(flipped, product(H, damped))
        following = symmetric(plus(H, 1.0, change))
        size = squared_norm(following)
        if not size < 1e200:
            return A, G, H, False
        H, power = following, product(A, damped)
        # Convergence is quadratic once A has died out, so the next change would be near rounding.
        if squared_norm(change) <= 1e-32 * size or squared_norm(power) < 1e-13:
            return A, G, H, False
        A, G = power, add_product(copied(G), 1.0, product(A, product(damping, G)), flipped)
    return A, G, H, True


@kernel
def accumulate(
    A: Floats, B: Floats, continuous: bool, discount: float, K: Floats, cost: Floats, times: int
) -> tuple[Floats, bool]:
    """The total of ``cost`` along the loop closed by K, to about four digits, and whether that loop is stable.

    This is Smith's method for the Lyapunov equation. In continuous time it runs on the loop's Cayley transform.
    """
    power = add_product(copied(A), -1.0, B, K)
    if continuous:
        power = scaled(-1.0, power, discount / 2)
        shift = typical_eigenvalue(power)
        resolvent = inverse(scaled(1.0, power, shift))
        power = scaled(2 * shift, resolvent, -1.0)
        cost = scaled(2 * shift, product(transposed(resolvent), product(cost, resolvent)), 0.0)
    else:
        power, cost = scaled(discount**0.5, power, 0.0), copied(cost)
    for _ in range(times):
        add_product(cost, 1.0, transposed(power), product(cost, power))
        size = squared_norm(power)
        if size < 1e-2:
            return symmetric(cost), True
        if not size < 1e100:
            break
        power = product(power, power)
    return cost, False
