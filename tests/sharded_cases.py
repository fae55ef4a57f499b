"""What each rank of test_sharded.py runs: python sharded_cases.py CASE FOLDER"""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import workloads
from mpi4py import MPI
from oracles import ExactMDP, distance, random_model

import bridge

comm = MPI.COMM_WORLD


def block(size, style):
    """Even, uneven, or with the first or the last rank empty."""
    shares = np.linspace(0, 1, comm.size + 1)
    cuts = {
        "even": shares,
        "uneven": shares**3,
        "first empty": (2 * shares - 1).clip(0),
        "last empty": (2 * shares).clip(max=1),
    }[style]
    return slice(*(size * cuts).round().astype(int)[comm.rank : comm.rank + 2])


def shard_of(workload, style="even", **changes):
    P, reward, discount = workload
    own, count = block(len(reward), style), reward.shape[1]
    return bridge.ShardedMDP(
        **{"P": P[own.start * count : own.stop * count], "reward": reward[own], "discount": discount} | changes
    )


def whole(part):
    return np.concatenate(comm.allgather(part))


def answers(_):
    families = workloads.maze(24), workloads.garnet(300), workloads.tandem_queue(14), workloads.inventory(60, 30)
    for workload, style in zip(families, ("even", "uneven", "first empty", "last empty"), strict=True):
        mdp, shard = bridge.MDP(*workload[:2], discount=workload[2]), shard_of(workload, style)
        truth = bridge.solve(mdp, "lp")
        for method in ("auto", "mpi"):
            found = bridge.solve(shard, method, tol=1e-6, time_limit=100)
            assert len(set(comm.allgather(found.error_bound))) == 1
            assert abs(whole(found.value) - truth.value).max() <= found.error_bound + truth.error_bound <= 1.1e-6
            own = bridge.evaluate(mdp, whole(found.policy))
            assert abs(own.value - truth.value).max() <= found.policy_loss_bound + own.error_bound + truth.error_bound
    for seed in range(12):
        model, discount = random_model(seed), (0.9, 0.999999)[seed % 2]
        own, optimum = block(len(model["P"]), "uneven"), ExactMDP(**model, discount=discount).optimum()
        shard = bridge.ShardedMDP(
            model["P"][own], cost=-model["reward"][own], allowed=model["allowed"][own], discount=discount
        )
        found = bridge.solve(shard, "vi" if seed % 4 == 0 else "auto")
        assert distance(-whole(found.value), optimum) <= found.error_bound <= 2e-9 * abs(optimum).max() + 1e-300


def mistakes(folder):
    workload, is_last = workloads.garnet(60), comm.rank == comm.size - 1
    P, reward, discount = workload
    with pytest.raises(bridge.ModelError, match="state 59, action 0 is nan"):
        shard_of((P, np.where(np.arange(60)[:, None] == 59, np.nan, reward), discount))
    with pytest.raises(bridge.ModelError, match="rectangular"):
        shard_of(workload, **{"P": "rows"} if is_last else {})
    shard = shard_of(workload, "first empty")
    with pytest.raises(bridge.ModelError, match="no method"):
        bridge.solve(shard, "newton" if is_last else "auto")
    with pytest.raises(bridge.ConvergenceError, match="max_iter") as caught:
        bridge.solve(shard, "vi", max_iter=2)
    assert len(whole(caught.value.best.value)) == 60
    with pytest.raises(bridge.ModelError, match="checkpoint"):
        bridge.solve(shard, checkpoint=Path(__file__) / "below" if is_last else folder)
    with pytest.raises(bridge.ModelError, match="checkpoint"):
        bridge.solve(shard, checkpoint=True)
    with pytest.raises(bridge.ModelError, match="out of step"):
        bridge.sweep(lambda _: shard_of(workload), [1, 2])
    assert bridge.solve(shard, tol=np.float64(1e-3) if is_last else 1e-3).error_bound <= 1e-3
    again = shard_of(workload, "first empty")
    assert shard.halo is None or again.halo.comm is shard.halo.comm
    if comm.size > 1:
        with pytest.raises(bridge.ModelError, match="discount is"):
            shard_of(workload, discount=0.5 + 0.1 * is_last)
        with pytest.raises(bridge.ModelError, match="tol is"):
            bridge.solve(shard, tol=1e-3 if is_last else None)


def killed(folder):
    save, count = np.save, iter(range(100))

    def save_or_die(*given):
        if next(count) == 8 and comm.rank == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        save(*given)

    np.save = save_or_die
    bridge.solve(shard_of(workloads.maze(30)), "mpi", checkpoint=folder, checkpoint_every=0)


def resumed(folder):
    shard = shard_of(workloads.maze(30), "uneven")
    fresh, again = bridge.solve(shard, "mpi"), bridge.solve(shard, "mpi", checkpoint=folder)
    assert again.iterations < fresh.iterations - 4
    assert abs(whole(again.value - fresh.value)).max() <= again.error_bound + fresh.error_bound


globals()[sys.argv[1]](sys.argv[2])
