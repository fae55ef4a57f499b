"""Discounted MDPs at tol=1e-6, beside the fastest method of QuantEcon and of mdpsolver.

python benchmarks/discounted.py [usual] [small] [other] [large]
"""

import sys
import tracemalloc
from statistics import geometric_mean

from peers import TOL, mdp_solver, quantecon, warm_up_quantecon
from timing import Entrant, fastest, measure
from workloads import FAMILIES, garnet, maze, tandem_queue

import bridge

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
    for family, parameters in SIZES[size].items():
        workload = FAMILIES[family](**parameters)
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


if __name__ == "__main__":
    for workload in (maze(60), tandem_queue(100), garnet(500)):  # compile every kernel before forking
        bridge.solve(build(workload))
    warm_up_quantecon(garnet(30))
    for size in sys.argv[1:] or ["usual"]:
        compare(size)
