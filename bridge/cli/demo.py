"""`bridge demo`."""

from time import perf_counter

from bridge import models
from bridge.api.calls import solve
from bridge.checks.crosscheck import crosscheck
from bridge.core.text import duration

LARGE_SIDE = 400


def run() -> bool:
    """Print two cross-checks and a large solve. Return whether the checks passed."""
    print("1. An inventory problem, by value iteration, policy iteration and both linear programs")
    print("   (the first run after installing also compiles the kernels)\n", flush=True)
    inventory, plant = models.inventory(order_cost=8.0), models.double_integrator()
    for method in ("vi", "pi", "lp"):  # keeps compiling and importing out of the times shown
        solve(inventory, method)
    reports = [crosscheck(inventory)]
    print(reports[0], solve(inventory), sep="\n\n")

    print("\n2. An LQR, by the same value and policy iteration, against SciPy\n", flush=True)
    reports.append(crosscheck(plant))
    print(reports[1], solve(plant), sep="\n\n")

    print("\n3. A large maze\n", flush=True)
    solve(models.maze(side=60))
    maze = models.maze(side=LARGE_SIDE)
    started = perf_counter()
    solution = solve(maze, tol=1e-6)
    print(maze)
    print(f"solved in {duration(perf_counter() - started)}, with a proved error bound of {solution.error_bound:.1e}")
    print(f"expected discounted steps from the corner: {solution.initial_value:.6f}")
    return all(reports)
