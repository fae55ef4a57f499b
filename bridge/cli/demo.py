"""`bridge demo`: one plant through every solver."""

from typing import Any

import numpy as np

from bridge import models, plot
from bridge.api.calls import solve
from bridge.api.simulation import simulate
from bridge.checks.audit import audit
from bridge.checks.crosscheck import crosscheck
from bridge.checks.pages import Page
from bridge.continuous.grid.grid import Grid
from bridge.continuous.mpc.controller import MPC
from bridge.continuous.problem import ControlProblem
from bridge.core.text import text_table

FAR = [2.0, 1.0]


def tell() -> tuple[bool, list[Page], Any]:
    """Print the story. Return whether its checks passed, its reports, and a function that draws it on a figure."""
    lq = models.double_integrator().replace(Q=np.diag([1, 0.1]), R=0.05)
    plant, grid = ControlProblem.from_lq(lq, input_bounds=([-0.5], [0.5])), Grid([-5, -2.5], [5, 2.5], 101)
    print("A mass is to be brought to rest by a force of at most 0.5. (The first run also compiles, for a minute.)\n")
    print("1. One problem, three solvers. Near rest they agree; far from it, LQR ignores the limit.\n", flush=True)
    regulator, mpc, overview = solve(lq), MPC(plant, horizon=150), solve(plant, grid=grid)
    values = {"LQR": regulator.value_at, "MPC": lambda x: mpc.plan(x).cost, "grid": overview.value_at}
    rows = [(f"cost from {x}", *(f"{value(x):.4f}" for value in values.values())) for x in ([0.05, 0.0], FAR)]
    print(text_table(["", *values], rows, "<>>>"))

    print("\n2. Independent routes check each other.\n", flush=True)
    print(report := crosscheck(plant, grid=grid))

    print("\n3. The audit puts a price on saturation.\n", flush=True)
    controllers = {"clipped LQR": regulator, "MPC, 10 steps": MPC(plant, horizon=10), "grid": overview}
    print(league := audit(plant, controllers, starts=np.random.default_rng(0).uniform(-1, 1, (200, 2)) * [2.5, 1.2]))

    def draw(figure: Any) -> None:
        left, middle, right = figure.subplots(1, 3)
        plot.phase_portrait(overview, ax=left).set(title="The optimal cost and flow", xlabel="position", ylabel="speed")
        runs = {name: simulate(plant, controllers[name], FAR, 200) for name in ("clipped LQR", "grid")}
        plot.trajectory(runs, plant, "inputs", ax=middle).set(
            title=f"The force from {FAR}", ylabel="force", ylim=(-0.55, 0.8)
        )
        plot.regret_map(league["clipped LQR"], ax=right).set(
            title="What clipping LQR costs", xlabel="position", ylabel="speed"
        )

    return report.ok, [report, league], draw
