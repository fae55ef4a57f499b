"""Solve Gymnasium's slippery lake exactly, then check the value by playing."""

import gymnasium
import numpy as np

import bridge

env = gymnasium.make("FrozenLake-v1").unwrapped  # without the time limit, which the model leaves out
solution = bridge.solve(bridge.from_gymnasium(env, discount=0.99))
print(np.array(list("<v>^"))[solution.policy[:16]].reshape(4, 4))

returns = []
for episode in range(2000):
    (state, _), weight, done = env.reset(seed=episode), 1.0, False
    while not done:
        state, reward, done, _, _ = env.step(solution.policy[state])
        earned, weight = weight * reward, weight * 0.99  # only the last step pays
    returns.append(earned)

margin = 3 * np.std(returns) / len(returns) ** 0.5
print(f"exact {solution.initial_value:.4f}, played {np.mean(returns):.4f} +/- {margin:.4f}")
assert abs(np.mean(returns) - solution.initial_value) < margin
