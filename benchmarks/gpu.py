"""device="cuda": single sweeps beside the memory limit and CuPy, and whole solves beside JAX and two CPU cores.

python benchmarks/gpu.py [sweeps] [solves] [cpu] [huge]
"""

import os
import sys
from time import perf_counter

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["NUMBA_NUM_THREADS"] = "2"

import cupy
import jax
import numpy as np
from cupyx.scipy.sparse import csr_matrix
from scipy import sparse
from workloads import FAMILIES

import bridge
from bridge.finite.cuda.sweeper import DeviceSweeper

jax.config.update("jax_enable_x64", True)

TOL = 1e-6
BYTES_PER_SECOND = 3e12  # an H100's measured bandwidth


def timed(call, repeats=1):
    cupy.cuda.Device().synchronize()
    started = perf_counter()
    for _ in range(repeats):
        result = call()
    cupy.cuda.Device().synchronize()
    return (perf_counter() - started) / repeats, result


def sweep_times(workload):
    P, reward, discount = workload
    value = cupy.random.default_rng(0).random(len(reward))
    sweeper = DeviceSweeper(bridge.MDP(P, reward, discount=discount).table, discount)
    matrix, rewards = csr_matrix(P), cupy.asarray(reward)

    def library():
        return (rewards + discount * (matrix @ value).reshape(reward.shape)).max(axis=1)

    image = sweeper.sweep(value).image
    assert cupy.allclose(image, library())
    limit = (12 * P.nnz + 12 * reward.size + 16 * len(reward)) / BYTES_PER_SECOND
    alone = timed(lambda: sweeper.repeat(value, 50))[0] / 50
    certified = timed(lambda: sweeper.sweep(sweeper._last[0]), 50)[0]
    return limit, alone, certified, timed(library, 50)[0]


def jax_value_iteration(workload):
    """Padded rows, and the same span bound as ours. Returns the time without upload or compilation."""
    P, reward, discount = workload
    width = np.diff(P.indptr)
    slots = np.arange(width.max()) < width[:, None]
    targets, weights = np.zeros(slots.shape, np.int32), np.zeros(slots.shape)
    targets[slots], weights[slots] = P.indices, P.data
    model = [jax.device_put(part.reshape(*reward.shape, -1)) for part in (targets, weights)] + [jax.device_put(reward)]
    future = discount / (1 - discount)

    def solve(targets, weights, reward):
        def sweep(carry):
            image = (reward + discount * (weights * carry[0][targets]).sum(-1)).max(-1)
            return image, (image - carry[0]).min(), (image - carry[0]).max()

        start = reward[:, 0] * 0, -np.inf, np.inf
        value, low, high = jax.lax.while_loop(lambda carry: future * (carry[2] - carry[1]) / 2 > TOL, sweep, start)
        return value + future * (low + high) / 2

    compiled = jax.jit(solve).lower(*model).compile()
    return min((timed(lambda: np.asarray(compiled(*model))) for _ in range(2)), key=lambda run: run[0])


def sweeps():
    print("| model | limit, ms | sweep | with its bound | CuPy |\n|---|--:|--:|--:|--:|")
    for family, size in (("maze", 2000), ("pendulum", 1001), ("garnet", 1_000_000)):
        workload = FAMILIES[family](size)
        times = " | ".join(f"{seconds * 1e3:.3f}" for seconds in sweep_times(workload))
        print(f"| {family}, {len(workload.reward):,} | {times} |", flush=True)


def solves():
    print("| model | first solve, s | again | JAX | two cores | gap to JAX |\n|---|--:|--:|--:|--:|--:|")
    for family, size in (("maze", 1000), ("pendulum", 1001), ("tandem_queue", 999), ("garnet", 1_000_000)):
        for workload in (FAMILIES[family](60), FAMILIES[family](size)):  # the small one compiles the kernels
            mdp = bridge.MDP(workload.P, workload.reward, discount=workload.discount)
            runs = [timed(lambda mdp=mdp: bridge.solve(mdp, tol=TOL, device="cuda")) for _ in range(3)]
            cpu = timed(lambda mdp=mdp: bridge.solve(mdp, tol=TOL))[0] if "cpu" in sys.argv else np.nan
        peer, value = jax_value_iteration(workload)
        times = " | ".join(f"{seconds:.3g}" for seconds in (runs[0][0], min(runs[1][0], runs[2][0]), peer, cpu))
        print(f"| {family}, {len(value):,} | {times} | {abs(value - runs[0][1].value).max():.0e} |", flush=True)


def huge(n_states=1_100_000, n_actions=140, width=14):
    """More than 2**31 transitions. It takes 80 GB of host memory."""
    rows, rng = n_states * n_actions, np.random.default_rng(0)
    columns = rng.integers(n_states // width, size=(rows, 1)) + np.arange(width) * (n_states // width)
    data = np.tile(np.arange(1.0, width + 1) / (width * (width + 1) / 2), rows)
    P = sparse.csr_array((data, columns.ravel(), np.arange(rows + 1) * width), (rows, n_states))
    mdp = bridge.MDP(P, rng.random((n_states, n_actions)), discount=0.9)
    there, here = bridge.solve(mdp, tol=TOL, device="cuda"), bridge.solve(mdp, tol=TOL)
    residual = abs((mdp.reward + 0.9 * (P @ there.value).reshape(n_states, -1)).max(axis=1) - there.value).max()
    print(f"{mdp}: gap to the CPU {abs(there.value - here.value).max():.0e}, residual by SciPy {residual:.0e}")


if __name__ == "__main__":
    for part in (sweeps, solves, huge):
        if part.__name__ in (sys.argv[1:] or ["sweeps", "solves"]):
            part()
