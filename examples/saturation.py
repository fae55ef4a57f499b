"""LQR, MPC and a grid on a plant whose input saturates."""

import numpy as np

import bridge

lq = bridge.models.double_integrator().replace(Q=np.diag([1, 0.1]), R=0.05)
plant = bridge.ControlProblem.from_lq(lq, input_bounds=([-0.5], [0.5]))
controllers = {
    "clipped LQR": bridge.solve(lq),
    "MPC": bridge.MPC(plant, horizon=30),
    "grid": bridge.solve(plant, grid=bridge.Grid([-5, -2.5], [5, 2.5], 101)),
}
print(bridge.audit(plant, controllers, starts=[[2, 1], [-2, 0], [0, 1], [0.1, 0]]))
