"""Shards on one and on two single-threaded ranks; and batches beside a loop.

python benchmarks/scale.py [shards] [batches]
"""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path
from time import perf_counter
from timeit import repeat

import numpy as np
from workloads import maze

import bridge

SIDE, COUNT = 700, 10_000


def one_rank():
    from mpi4py import MPI

    world = MPI.COMM_WORLD

    def shard_of(workload):
        first, last = (len(workload.reward) * rank // world.size for rank in (world.rank, world.rank + 1))
        P, reward = workload.P[4 * first : 4 * last], workload.reward[first:last]
        tracemalloc.start()
        return bridge.ShardedMDP(P, reward, discount=workload.discount)

    for method in ("ipi", "mpi"):
        bridge.solve(shard_of(maze(80)), method)
        tracemalloc.stop()
        shard = shard_of(maze(SIDE if method == "ipi" else SIDE // 2))
        held, exchanges, fill = tracemalloc.get_traced_memory()[1], [], type(shard.halo).fill
        type(shard.halo).fill = lambda *given, calls=exchanges, fill=fill: calls.append(fill(*given))
        tracemalloc.reset_peak()
        bridge.solve(shard, method, 1e-6)
        type(shard.halo).fill, peak = fill, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        seconds = min(repeat(lambda s=shard, m=method: bridge.solve(s, m, 1e-6), world.Barrier, number=1, repeat=2))
        held, peak, ghosts = (world.allreduce(each, MPI.MAX) for each in (held, peak, shard.halo.ghosts))
        if not world.rank:
            cells = f"{seconds:.2f} | {held / 1e6:.0f} | {peak / 1e6:.0f} | {len(exchanges):,} | {8 * ghosts:,}"
            print(f"| {method} | {shard.n_states:,} | {world.size} | {cells} |", flush=True)


def shards():
    print(
        "| method | states | ranks | seconds | MB a rank, building | solving | exchanges | bytes in each |\n|---|"
        + "--:|" * 7,
        flush=True,
    )
    for ranks in "12":
        command = [Path(sys.executable).with_name("mpiexec"), "-n", ranks, sys.executable, __file__, "one_rank"]
        subprocess.run(command, env=os.environ | {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}, check=True)


def batches():
    import control
    from quantecon.markov import DiscreteDP

    rng, (Q, R) = np.random.default_rng(0), (np.eye(4), np.eye(1))
    A, B = rng.normal(size=(COUNT, 4, 4)) / 2, rng.normal(size=(COUNT, 4, 1))
    P, reward = rng.dirichlet(np.ones(10), (COUNT, 10, 3)), rng.random((COUNT, 10, 3))
    cases = {
        "continuous LQR | python-control": (
            lambda: bridge.solve(bridge.LQBatch(A, B, Q, R, dt=0)).K,
            lambda k: control.lqr(A[k], B[k], Q, R)[0],
        ),
        "discrete LQR | python-control": (
            lambda: bridge.solve(bridge.LQBatch(A, B, Q, R, dt=1)).K,
            lambda k: control.dlqr(A[k], B[k], Q, R)[0],
        ),
        "10-state MDP | QuantEcon": (
            lambda: bridge.solve(bridge.MDPBatch(P, reward, discount=0.95)).value,
            lambda k: DiscreteDP(reward[k], P[k], 0.95).solve().v,
        ),
    }
    print(f"\n| {COUNT:,} of | peer | bridge, s | its loop, s | ratio | relative gap |\n|---|---|--:|--:|--:|--:|")
    for name, (ours, theirs) in cases.items():
        found, _, seconds = ours().reshape(COUNT, -1), theirs(0), min(repeat(ours, number=1, repeat=3))
        started = perf_counter()
        expected = np.reshape([theirs(k) for k in range(COUNT)], found.shape)
        loop, gap = perf_counter() - started, (abs(found - expected).max(1) / abs(expected).max(1)).max()
        print(f"| {name} | {seconds:.3f} | {loop:.2f} | {loop / seconds:.0f} | {gap:.0e} |")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["shards", "batches"]:
        {"shards": shards, "batches": batches, "one_rank": one_rank}[part]()
