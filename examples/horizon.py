"""How long a horizon is as good as an infinite one?"""

import bridge

steady = bridge.solve(bridge.models.scalar_lqr())
print(f"no horizon: K = {steady.K.item():.9f}, P = {steady.P.item():.9f}")
for horizon in (1, 2, 3, 5, 10):
    first = bridge.solve(bridge.models.scalar_lqr(horizon=horizon))
    print(f"horizon {horizon:2}: K = {first.K[0].item():.9f}, P = {first.P[0].item():.9f}")
