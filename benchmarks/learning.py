"""Q-learning beside pymdptoolbox's, and the bounds on each Cassandra file in a folder.

python benchmarks/learning.py [FOLDER]
"""

import sys
from pathlib import Path
from time import perf_counter

import mdptoolbox.mdp
import numpy as np
from timing import Entrant, measure
from workloads import garnet

import bridge

STEPS, PEER_STEPS = 5_000_000, 50_000


def theirs(workload):
    states, actions = workload.reward.shape
    P = np.ascontiguousarray(workload.P.toarray().reshape(states, actions, states).swapaxes(0, 1))
    return mdptoolbox.mdp.QLearning(P, workload.reward, workload.discount, n_iter=PEER_STEPS)


def q_learning():
    ours = Entrant(
        "bridge",
        lambda workload: bridge.MDP(workload.P, workload.reward, discount=workload.discount),
        lambda mdp: bridge.learn(mdp, "q-learning", steps=STEPS, seed=0).q,
    )
    print("| states | bridge, ns a step | pymdptoolbox | ratio |\n|--:|--:|--:|--:|")
    for size in (16, 100, 1000):
        mine, peer = (
            measure(entrant, garnet(size, 4, 3, 0.95), garnet(5, 4, 3), 60).solve / steps * 1e9
            for entrant, steps in ((ours, STEPS), (Entrant("peer", theirs, lambda each: each.run()), PEER_STEPS))
        )
        print(f"| {size:,} | {mine:.0f} | {peer:,.0f} | {peer / mine:.0f} |", flush=True)


def pomdps(folder):
    bridge.solve(bridge.models.tiger(), tol=0.01)
    print("\n| file | states | load, s | solve, s | lower | upper |\n|---|--:|--:|--:|--:|--:|")
    for path in sorted(Path(folder).glob("*.pomdp")):
        started = perf_counter()
        pomdp = bridge.load(path)
        loaded = perf_counter()
        try:
            found = bridge.solve(pomdp, tol=0.01, time_limit=60)
        except bridge.ConvergenceError as error:
            found = error.best
        times = f"{loaded - started:.2f} | {perf_counter() - loaded:.2f}"
        print(f"| {path.stem} | {pomdp.mdp.n_states} | {times} | {found.lower:.4f} | {found.upper:.4f} |", flush=True)


if __name__ == "__main__":
    q_learning()
    for folder in sys.argv[1:]:
        pomdps(folder)
