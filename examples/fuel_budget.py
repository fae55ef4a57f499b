"""Bring a mass to rest as well as a fuel budget allows."""

import bridge

plant = bridge.ControlProblem.from_lq(bridge.models.double_integrator(0.25), input_bounds=([-1], [1]))
fuel = bridge.Budget(cost=lambda x, u: abs(u[0]), limit=2.5)
problem = bridge.ConstrainedPlant(plant, {"fuel": fuel}, start=[1, 0])

solution = bridge.solve(problem, grid=bridge.Grid([-2, -2], [2, 2], 41))
run = bridge.simulate(problem, solution, start=[1, 0])
print(solution)
print(f"one run burns {abs(run.inputs).sum():.2f} and costs {run.cost:.2f}")
