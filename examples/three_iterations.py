"""Value iteration, policy iteration, and modified policy iteration between them."""

import bridge

mdp = bridge.models.maze(30, discount=0.99)
solutions = {method: bridge.solve(mdp, method, tol=1e-6) for method in ("vi", "mpi", "pi")}
for method, solution in solutions.items():
    print(f"{method}: {solution.history.summary}, cost {solution.initial_value:.6f}")
bridge.plot.convergence(solutions).figure.savefig("convergence.png")
