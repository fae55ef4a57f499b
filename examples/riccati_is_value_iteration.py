"""The loops that solve MDPs also solve a python-control plant's LQR problem."""

import control
import numpy as np

import bridge

plant = control.c2d(control.ss([[0, 1], [9.81, -0.1]], [[0], [1]], np.eye(2), 0), 0.02)  # an upright pendulum
Q, R = np.diag([10.0, 1.0]), 0.1
lq = bridge.LQ(plant.A, plant.B, Q, R, dt=plant.dt)
K, _, _ = control.dlqr(plant, Q, R)

for method in ("vi", "pi"):
    solution = bridge.solve(lq, method)
    print(f"{method}: {solution.iterations} iterations, K = {solution.K}, error about {solution.error_estimate:.0e}")
    assert np.allclose(solution.K, K)

print(bridge.crosscheck(lq))
