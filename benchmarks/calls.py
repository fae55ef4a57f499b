"""Each public call, file format and command at a small, a usual and ten times the usual size, with its peak memory.

python benchmarks/calls.py [PART OF A NAME ...]

The calls that have a peer are timed beside it by the other scripts here.
"""

import io
import sys
import tempfile
import tracemalloc
import warnings
from contextlib import chdir, redirect_stdout
from functools import cache, partial
from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
from workloads import garnet, maze

import bridge
from bridge import cli, models

STATES, ORDERS, STEPS = (100, 10_000, 100_000), (4, 20, 200), (100, 1000, 10_000)
FEW_STATES, NODES = (100, 1000, 10_000), (900, 4000, 40_000)
TRACED_SECONDS = 20  # tracing memory slows Python loops severalfold, so longer calls go without


@cache
def mdp(size, family="garnet", **options):
    P, reward, _ = garnet(size, 4, 5) if family == "garnet" else maze(round(size**0.5))
    start = np.full(len(reward), 1 / len(reward))
    return bridge.MDP(P, reward, initial=start, **options or {"discount": 0.99})


@cache
def solved(size, family="garnet"):
    return bridge.solve(mdp(size, family))


@cache
def budgeted(size):
    cost = np.random.default_rng(1).random((size, 4))
    return bridge.ConstrainedMDP(mdp(size), {"fuel": bridge.Budget(cost, 40)})


@cache
def lq(size, dt=1, **options):
    rng, inputs = np.random.default_rng(0), size // 4
    A, B = rng.normal(size=(size, size)) / size**0.5, rng.normal(size=(size, inputs))
    return bridge.LQ(A, B, np.eye(size), np.eye(inputs), dt=dt, noise=np.eye(size), **options)


def sensors(size):
    return {"C": np.eye(size)[::2], "measurement_noise": np.eye(size // 2)}


def grid(nodes):
    return bridge.Grid([-5, -2.5], [5, 2.5], [round(nodes**0.5) | 1] * 2)


def log(size):
    rng = np.random.default_rng(0)
    states, actions = rng.integers(size, size=10 * size + 1).tolist(), rng.integers(2, size=10 * size).tolist()
    return list(zip(states, actions, rng.random(10 * size).tolist(), states[1:], strict=False))


def stored(size, suffix):
    bridge.save(mdp(size), path := f"{size}.{suffix}")
    return path


def loading(suffix, size):
    return partial(bridge.load, stored(size, suffix), **{} if suffix in ("npz", "pomdp") else {"discount": 0.99})


def stepping(environment, steps):
    environment.reset(seed=0)
    return [environment.step(0) for _ in range(steps)]


def drawn(draw, *given, **options):
    draw(*given, **options).figure.savefig(io.BytesIO())
    plt.close("all")


def command(*words):
    with redirect_stdout(io.StringIO()):
        assert cli.main(list(words)) == 0


def on_mdp(call, *parts, family="garnet", sizes=STATES, **options):
    def make(size):
        given = (getattr(solved(size, family), part) for part in parts)
        return partial(call, mdp(size, family), *given, **options)

    return "states", sizes, make


INTEGRATOR = bridge.LQ([[1, 0.1], [0, 1]], [0.005, 0.1], np.eye(2), 0.1, dt=0.1)
PLANT = bridge.ControlProblem.from_lq(INTEGRATOR, input_bounds=([-1], [1]))
FORMATS = {"csv": STATES, "npz": STATES, "drn": STATES, "mat": STATES, "pomdp": FEW_STATES}
CASES = {
    "MDP": ("states", STATES, lambda n: partial(bridge.MDP, mdp(n).P, mdp(n).reward, discount=0.99)),
    "solve": on_mdp(bridge.solve),
    "solve, soft": on_mdp(bridge.solve, temperature=0.1),
    "solve, average": ("states", STATES, lambda n: partial(bridge.solve, mdp(n, average=True))),
    "solve, 50 steps": ("states", STATES, lambda n: partial(bridge.solve, mdp(n, horizon=50))),
    "solve, robust": ("states", STATES, lambda n: partial(bridge.solve, bridge.RobustMDP(mdp(n), radius=0.1))),
    "evaluate": on_mdp(bridge.evaluate, "policy"),
    "evaluate, maze": on_mdp(bridge.evaluate, "policy", family="maze"),
    "evaluate_across": ("states", STATES, lambda n: partial(bridge.evaluate_across, [mdp(n)] * 3, solved(n).policy)),
    **{name: on_mdp(getattr(bridge, name), "value") for name in ("backup", "greedy", "q_values", "advantages")},
    "occupancy": on_mdp(bridge.occupancy, "policy"),
    "occupancy, maze": on_mdp(bridge.occupancy, "policy", family="maze"),
    "stationary_distribution": on_mdp(bridge.stationary_distribution, "policy"),
    "reach_probability": on_mdp(bridge.reach_probability, target=[0], avoid=[1]),
    "lookahead": on_mdp(bridge.lookahead, steps=5),
    "rollout": on_mdp(bridge.rollout, "policy"),
    "policy_gradient": ("states", STATES, lambda n: partial(bridge.policy_gradient, mdp(n), np.zeros((n, 4)))),
    "simulate, 10,000 steps": on_mdp(bridge.simulate, "policy", steps=10_000),
    "learn, a million steps": on_mdp(bridge.learn, steps=10**6),
    "estimate_mdp": ("states", STATES, lambda n: partial(bridge.estimate_mdp, log(n), discount=0.9)),
    "to_gymnasium, 1,000 steps": ("states", STATES, lambda n: lambda: stepping(bridge.to_gymnasium(mdp(n)), 1000)),
    "audit, MDP": on_mdp(bridge.audit, "policy"),
    "crosscheck, MDP": on_mdp(bridge.crosscheck),
    "sweep, 10 discounts": (
        "states",
        STATES,
        lambda n: partial(bridge.sweep, lambda each: mdp(n, discount=each), np.linspace(0.9, 0.99, 10)),
    ),
    "solve, a budget": ("states", STATES, lambda n: partial(bridge.solve, budgeted(n))),
    "dual_function": ("states", STATES, lambda n: partial(bridge.dual_function, budgeted(n), {"fuel": 0.5})),
    "dual_ascent": ("states", FEW_STATES, lambda n: partial(bridge.dual_ascent, budgeted(n), steps=50)),
    "frontier": ("states", FEW_STATES, lambda n: partial(bridge.frontier, budgeted(n), "fuel", tol=0.01)),
    "solve, LQ": ("states", ORDERS, lambda n: partial(bridge.solve, lq(n))),
    "solve, LQ, 100 steps": ("states", ORDERS, lambda n: partial(bridge.solve, lq(n, horizon=100))),
    "evaluate, LQ": ("states", ORDERS, lambda n: partial(bridge.evaluate, lq(n), bridge.solve(lq(n)).K)),
    "kalman": ("states", ORDERS, lambda n: partial(bridge.kalman, lq(n), **sensors(n))),
    "lqg": ("states", ORDERS, lambda n: partial(bridge.lqg, lq(n), **sensors(n))),
    "sample": ("states", ORDERS, lambda n: partial(bridge.sample, lq(n, dt=0), 0.1)),
    "to_control": ("states", ORDERS, lambda n: partial(bridge.to_control, bridge.solve(lq(n)))),
    "linearize": (
        "states",
        (4, 10, 100),
        lambda n: partial(bridge.linearize, bridge.ControlProblem.from_lq(lq(n)), [0] * n),
    ),
    "crosscheck, LQ": ("states", ORDERS, lambda n: partial(bridge.crosscheck, lq(n))),
    "MPC, set-up and a move": ("steps", (10, 30, 300), lambda n: lambda: bridge.MPC(PLANT, n)([2, 1])),
    "solve, iLQR": ("steps", (20, 100, 1000), lambda n: partial(bridge.solve, PLANT, start=[2, 1], horizon=n)),
    "simulate, plant": ("steps", STEPS, lambda n: partial(bridge.simulate, PLANT, bridge.solve(INTEGRATOR), [2, 1], n)),
    "discretize": ("nodes", NODES, lambda n: partial(bridge.discretize, PLANT, grid(n))),
    "solve, grid": ("nodes", NODES, lambda n: partial(bridge.solve, PLANT, grid=grid(n))),
    "audit, plant": (
        "starts",
        STEPS,
        lambda n: partial(
            bridge.audit,
            PLANT,
            bridge.solve(INTEGRATOR),
            starts=np.random.default_rng(0).uniform(-1, 1, (n, 2)),
            steps=200,
        ),
    ),
    "simulate, POMDP": (
        "steps",
        STEPS,
        lambda n: partial(bridge.simulate, tiger := models.tiger(), bridge.solve(tiger, tol=0.01), steps=n),
    ),
    "plot.value_map": (
        "states",
        STATES,
        lambda n: partial(drawn, bridge.plot.value_map, solved(n, "maze"), shape=(round(n**0.5),) * 2),
    ),
    **{f"save .{kind}": ("states", sizes, lambda n, k=kind: partial(stored, n, k)) for kind, sizes in FORMATS.items()},
    **{f"load .{kind}": ("states", sizes, partial(loading, kind)) for kind, sizes in FORMATS.items()},
    "bridge solve": ("states", STATES, lambda n: partial(command, "solve", stored(n, "npz"), "--json")),
    "bridge convert": ("states", STATES, lambda n: partial(command, "convert", stored(n, "npz"), "converted.csv")),
}


def measured(call):
    times = []
    while len(times) < 5 and sum(times) < 1:
        started = perf_counter()
        call()
        times.append(perf_counter() - started)
    if min(times) > TRACED_SECONDS:
        return f"{min(times) * 1e3:,.0f}"
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{min(times) * 1e3:,.{1 if min(times) < 0.1 else 0}f} ({peak / 1e6:.0f})"


if __name__ == "__main__":
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", bridge.EdgeWarning)
    print("| call | sizes | small, ms (MB) | usual | ten times |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, (unit, sizes, make) in CASES.items():
            if any(part in name for part in sys.argv[1:] or [""]):
                make(sizes[0])()
                cells = " | ".join(measured(make(size)) for size in sizes)
                print(f"| {name} | {' / '.join(f'{size:,}' for size in sizes)} {unit} | {cells} |", flush=True)
