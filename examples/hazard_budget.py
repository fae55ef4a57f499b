"""What does each step in a hazard buy? The frontier, and the price at one limit."""

import bridge

problem = bridge.models.hazard_world(limit=1.0)
solution = bridge.solve(problem)
print(solution)
print("it randomises in", solution.randomised)

curve = bridge.frontier(problem, "hazard")
print(curve)
bridge.plot.frontier(curve, solution).figure.savefig("frontier.png")
