"""Swing up Gymnasium's pendulum with the globally optimal feedback."""

import gymnasium
import numpy as np

import bridge

grid = bridge.Grid([-np.pi, -8], [np.pi, 8], [128, 129], periodic=[0])
controller = bridge.solve(bridge.models.pendulum(), grid=grid).controller

env = gymnasium.make("Pendulum-v1")
for seed in range(5):
    (cosine, sine, speed), _ = env.reset(seed=seed)
    total = 0.0
    for _ in range(200):
        (cosine, sine, speed), reward, *_ = env.step(controller([np.arctan2(sine, cosine), speed]))
        total += reward
    print(f"seed {seed}: return {total:.1f}, final height {cosine:.3f}")
