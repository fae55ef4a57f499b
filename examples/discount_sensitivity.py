"""The same grid world for three degrees of patience."""

import matplotlib.pyplot as plt

import bridge

figure, axes = plt.subplots(1, 3, figsize=(13, 3.6), layout="constrained")
for ax, discount in zip(axes, (0.5, 0.9, 0.99), strict=True):
    solution = bridge.solve(bridge.models.grid_world(discount=discount))
    bridge.plot.policy_map(solution, ax=ax).set_title(f"discount {discount}")
    print(f"discount {discount}: the start is worth {solution.initial_value:.3f}")
figure.savefig("discounts.png")
