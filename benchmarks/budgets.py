"""Constrained MDPs beside the occupancy LP in HiGHS and in cvxpy's default solver.

python benchmarks/budgets.py [small] [usual] [large]
"""

import sys
import tracemalloc
from time import perf_counter

import cvxpy as cp
import numpy as np
from scipy import optimize, sparse
from timing import Entrant, fastest, measure
from workloads import garnet, maze, tandem_queue

import bridge

SIZES = {"small": (1000, 32, 31), "usual": (3000, 55, 54)}


def with_budgets(workload, count):
    """Random costs, each limited to half way from the optimum's usage to the thriftiest policy's."""
    P, reward, discount = workload
    mdp = bridge.MDP(P, reward, discount=discount, initial=np.full(len(reward), 1 / len(reward)))
    costs = np.random.default_rng(1).random((count, *reward.shape))
    thrifty = bridge.MDP(P, cost=costs.sum(axis=0), discount=discount)
    used = sum(bridge.occupancy(mdp, bridge.solve(each).policy) for each in (mdp, thrifty)) / 2
    return mdp, costs, (costs * used).sum(axis=(1, 2))


def ours(mdp, costs, limits):
    return bridge.ConstrainedMDP(
        mdp, {str(k): bridge.Budget(*each) for k, each in enumerate(zip(costs, limits, strict=True))}
    )


def as_program(given):
    mdp, costs, limits = given
    balance = sparse.kron(sparse.eye_array(mdp.n_states), np.ones((1, mdp.n_actions))) - mdp.discount * mdp.P.T
    return -mdp.reward.ravel(), costs.reshape(len(costs), -1), limits, sparse.csc_array(balance), mdp.initial


def by_cvxpy(program):
    cost, usage, limits, balance, start = program
    flow = cp.Variable(len(cost), nonneg=True)
    return -cp.Problem(cp.Minimize(cost @ flow), [usage @ flow <= limits, balance @ flow == start]).solve()


BRIDGE = Entrant("bridge", lambda given: given, lambda given: bridge.solve(ours(*given)).objective)
HIGHS = [
    Entrant(name, as_program, lambda program, name=name: -optimize.linprog(*program, method=name).fun)
    for name in ("highs-ipm", "highs-ds")
]


def compare(size):
    warm_up = with_budgets(maze(14), 1)
    BRIDGE.solve(warm_up)
    for family, scale in zip((garnet, maze, tandem_queue), SIZES[size], strict=True):
        for count in (1, 2, 5):
            problem = with_budgets(family(scale), count)
            mine = measure(BRIDGE, problem, warm_up, 600)
            cells = []
            for peers in (HIGHS, [Entrant("cvxpy", as_program, by_cvxpy)]):
                peer = fastest(peers, problem, warm_up, 15)
                gap = "" if peer is None else f" ({abs(peer.value / mine.value - 1):.0e})"
                cells.append(f"over {15 / mine.solve:.0f}" if peer is None else f"{peer.solve / mine.solve:.1f}{gap}")
            print(
                f"| {family.__name__}, {problem[0].n_states:,} | {count} | {mine.solve * 1e3:,.0f} | "
                f"{' | '.join(cells)} |",
                flush=True,
            )


def large():
    BRIDGE.solve(with_budgets(maze(14), 1))
    for workload in (garnet(), maze(316), tandem_queue(315)):
        problem, started = with_budgets(workload, 2), perf_counter()
        tracemalloc.start()
        solution = bridge.solve(ours(*problem))
        peak, model = tracemalloc.get_traced_memory()[1], 12 * workload.P.nnz + 28 * workload.reward.size
        tracemalloc.stop()
        print(
            f"{problem[0]}: {perf_counter() - started:.1f} s, {solution.iterations} solves, {peak / model:.1f} more "
            f"models",
            flush=True,
        )


if __name__ == "__main__":
    print("| model, states | budgets | bridge, ms | HiGHS | cvxpy |\n|---|--:|--:|--:|--:|")
    for name in sys.argv[1:] or [*SIZES, "large"]:
        large() if name == "large" else compare(name)
