"""Discounted MDPs at tol=1e-6, beside the fastest method of QuantEcon and of mdpsolver.

python benchmarks/discounted.py [usual] [small] [other] [large] [unlike] [tiny] [methods] [bandwidth]
"""

import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from statistics import geometric_mean
from timeit import repeat

import numpy as np
from peers import TOL, mdp_solver, quantecon, warm_up_quantecon
from timing import Entrant, fastest, measure
from workloads import (
    FAMILIES,
    ageing,
    clusters,
    garnet,
    inventory,
    maze,
    pendulum,
    ring,
    savings,
    shuffled,
    tandem_queue,
    with_discount,
)

import bridge
from bridge.core.threads import THREADS
from bridge.finite.host import HostSweeper

SIZES = {
    "usual": {family: {} for family in FAMILIES},
    "small": {
        "garnet": {"n_states": 2000, "seed": 1},
        "maze": {"side": 40, "seed": 1},
        "tandem_queue": {"capacity": 30},
        "inventory": {"capacity": 200, "max_order": 40, "demand": 8.0},
        "pendulum": {"points": 41, "torques": 9},
    },
    "other": {
        "garnet": {"n_states": 40_000, "n_actions": 6, "branches": 15, "seed": 2},
        "maze": {"side": 170, "walls": 0.25, "seed": 2},
        "tandem_queue": {"capacity": 120, "arrival": 0.2},
        "inventory": {"capacity": 1000, "max_order": 150, "demand": 35.0},
        "pendulum": {"points": 141, "torques": 15},
    },
    "large": {
        "garnet": {"n_states": 1_000_000, "seed": 3},
        "maze": {"side": 1000, "seed": 3},
        "tandem_queue": {"capacity": 790},
        "inventory": {"capacity": 20_000},
        "pendulum": {"points": 635},
    },
}
UNLIKE = {
    "shuffled maze": lambda: shuffled(maze(150)),
    "shuffled tandem_queue": lambda: shuffled(tandem_queue(150)),
    "ageing": ageing,
    "ring": ring,
    "clusters": clusters,
    "savings": savings,
    "dense": lambda: garnet(1000, 5, 1000),
    "two actions, two branches": lambda: garnet(200_000, 2, 2),
    "500 actions": lambda: garnet(2000, 500, 4),
    "maze at 0.9": lambda: with_discount(maze(300), 0.9),
    "garnet at 0.5": lambda: with_discount(garnet(50_000), 0.5),
    "pendulum at 0.9999": lambda: with_discount(pendulum(101), 0.9999),
}
TINY = {
    "garnet": lambda: garnet(100, 4, 5),
    "dense": lambda: garnet(100, 10, 100),
    "maze": lambda: maze(10),
    "tandem_queue": lambda: tandem_queue(9),
    "inventory": lambda: inventory(99, 30, 8.0),
    "ageing": lambda: ageing(100, 0.95),
    "two states": lambda: garnet(2, 2, 2),
}


def workloads_of(size):
    if size in SIZES:
        return ((family, FAMILIES[family](**parameters)) for family, parameters in SIZES[size].items())
    return ((family, make()) for family, make in {"unlike": UNLIKE, "tiny": TINY}[size].items())


def build(workload):
    return bridge.MDP(workload.P, workload.reward, discount=workload.discount)


BRIDGE = Entrant("bridge", build, lambda mdp: bridge.solve(mdp, tol=TOL).value)
QUANTECON = [quantecon("mpi", k) for k in (100, 20, 5, 400)] + [quantecon("pi"), quantecon("vi")]
MDPSOLVER = [mdp_solver("mpi", "gs")] + [mdp_solver(name, "standard") for name in ("mpi", "pi", "vi")]
# The whole field would take an hour on the large models.
BEST_AT_USUAL_SIZE = {
    "garnet": quantecon("mpi", 5),
    "maze": quantecon("mpi", 100),
    "tandem_queue": quantecon("mpi", 400),
    "inventory": quantecon("pi"),
    "pendulum": quantecon("mpi", 100),
}


def working_memory(workload):
    """The peak that a solve allocates, as a share of the sparse model."""
    mdp, P = build(workload), workload.P
    tracemalloc.start()
    bridge.solve(mdp, tol=TOL)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / sum(array.nbytes for array in (P.data, P.indices, P.indptr, workload.reward))


def compare(size):
    print(f"\n{size}\n")
    print("| family | states | bridge, s | fastest peer | its time, s | ratio | with construction | gap | memory |")
    print("|---|--:|--:|---|--:|--:|--:|--:|--:|")
    warm_up, ratios = garnet(30), []
    for family, workload in workloads_of(size):
        ours = measure(BRIDGE, workload, warm_up, patience=600)
        peers = [BEST_AT_USUAL_SIZE[family]] if size == "large" else QUANTECON + MDPSOLVER
        patience = max(20, 4 * ours.solve)
        if (peer := fastest(peers, workload, warm_up, patience)) is None:
            ratios.append(patience / ours.solve)
            versus = f"none finished | over {patience:.0f} | over {ratios[-1]:.1f} | | "
        else:
            ratios.append(peer.solve / ours.solve)
            whole = (peer.build + peer.solve) / (ours.build + ours.solve)
            gap = abs(peer.value - ours.value).max()
            versus = f"{peer.name} | {peer.solve:.3g} | {ratios[-1]:.1f} | {whole:.1f} | {gap:.0e} "
        memory = 1 + working_memory(workload)
        print(f"| {family} | {len(ours.value):,} | {ours.solve:.3g} | {versus}| {memory:.2f} |", flush=True)
    print(f"\ngeometric mean of the ratios: {geometric_mean(ratios):.1f}")


def methods():
    """How far the default is from our own best method."""
    print("\n| family | auto, s | best other method | its time, s | auto over best |\n|---|--:|---|--:|--:|")
    for family, workload in (pair for size in ("usual", "unlike", "tiny") for pair in workloads_of(size)):
        auto = measure(BRIDGE, workload, garnet(30), 600)
        others = [
            Entrant(name, build, lambda mdp, name=name: bridge.solve(mdp, name, TOL).value)
            for name in ("mpi", "pi", "vi", "gauss-seidel")
        ]
        best = fastest(others, workload, garnet(30), 2 * auto.solve + 0.05)
        versus = (
            "none within twice | | "
            if best is None
            else f"{best.name} | {best.solve:.3g} | {auto.solve / best.solve:.2f}"
        )
        print(f"| {family}, {len(auto.value):,} | {auto.solve:.3g} | {versus} |", flush=True)


def bandwidth():
    """A full sweep's bytes for each second, beside those of summing an array that is larger than any cache."""
    block = np.ones(100_000_000)
    with ThreadPoolExecutor(THREADS) as pool:
        limit = block.nbytes / min(repeat(lambda: list(pool.map(np.max, np.array_split(block, THREADS))), number=1))
    print(f"\nmemory: {limit / 1e9:.1f} GB/s\n\n| family | MB | sweep, ms | share of that |\n|---|--:|--:|--:|")
    for family, workload in workloads_of("usual"):
        table, value = build(workload).table, np.random.default_rng(0).random(len(workload.reward))
        size = 12 * len(table.rows.data) + (12 if table.row_of is None else 16) * table.n_pairs + 28 * table.n_states
        seconds = min(
            repeat(lambda table=table, value=value: HostSweeper(table, 0.9).sweep(value), number=1, repeat=20)
        )
        print(f"| {family} | {size / 1e6:.0f} | {seconds * 1e3:.2f} | {size / seconds / limit:.0%} |")


if __name__ == "__main__":
    for workload in (maze(60), tandem_queue(100), garnet(500)):  # compile every kernel before forking
        bridge.solve(build(workload))
    warm_up_quantecon(garnet(30))
    for size in sys.argv[1:] or ["usual"]:
        {"methods": methods, "bandwidth": bandwidth}.get(size, lambda size=size: compare(size))()
