"""An MPC as one block of a python-control loop."""

import control
import numpy as np

import bridge

names = {"states": ["position", "speed"], "outputs": ["position", "speed"], "inputs": ["force"]}
cart = control.ss([[1, 0.1], [0, 1]], [[0.005], [0.1]], np.eye(2), 0, dt=0.1, **names)
plant = bridge.ControlProblem(cart, (np.eye(2), 0.1), input_bounds=([-1], [1]), state_bounds=([-9, -0.8], [9, 0.8]))

loop = control.interconnect([cart, bridge.to_control(bridge.MPC(plant, 30))], inplist=[], outlist=["position", "speed"])
response = control.input_output_response(loop, 0.1 * np.arange(100), 0, [3, 0])
position, speed = response.outputs
print(f"top speed {abs(speed).max():.3f} of 0.8 allowed, final position {position[-1]:.4f}")
