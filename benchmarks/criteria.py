"""The other criteria, each beside its peer. Times are for the solve alone, graph analysis included.

python benchmarks/criteria.py [total] [dijkstra] [average] [horizon] [FOLDER of QVBS models]
"""

import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import storm_models
import stormpy
from peers import TOL, mdp_solver, quantecon_horizon, warm_up_quantecon
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from stormpy import datastructures, models
from timing import Entrant, fastest, measure
from workloads import FAMILIES, garnet, maze

import bridge

STEPS = 50


def row(name, ours, peers, problem, warm_up, gap=lambda ours, theirs: abs(ours - theirs).max(), patience=10):
    mine = measure(ours, problem, warm_up, 600)
    patience = max(patience, 3 * mine.solve)
    if (peer := fastest(peers, problem, warm_up, patience)) is None:
        versus = f"none finished | over {patience * 1e3:,.0f} | over {patience / mine.solve:.1f} | "
    else:
        versus = (
            f"{peer.name} | {peer.solve * 1e3:,.2f} | {peer.solve / mine.solve:.2f} | {gap(mine.value, peer.value):.0e}"
        )
    print(f"| {name} | {mine.solve * 1e3:,.2f} | {versus} |", flush=True)


def storm_build(model):
    size = model.P.shape[1]
    builder = datastructures.SparseMatrixBuilder(force_dimensions=False, has_custom_row_grouping=True)
    rows, groups = np.repeat(np.arange(len(model.cost)), np.diff(model.P.indptr)), model.state.searchsorted(range(size))
    builder.add_next_values(rows.tolist(), model.P.indices.tolist(), model.P.data.tolist(), groups.tolist())
    labels = models.StateLabeling(size)
    for label, states in (("goal", model.goal.tolist()), ("init", [0])):
        labels.add_label(label)
        labels.set_states(label, datastructures.BitVector(size, states))
    costs = {"cost": models.SparseRewardModel(optional_state_action_reward_vector=model.cost.tolist())}
    formula = stormpy.parse_properties(f'R{model.objective}=? [F "goal"]')[0]
    return models.SparseMdp(models.SparseModelComponents(builder.build(), labels, costs)), formula


def against_storm(name, model, state, size, patience=10):
    """Storm's default is a relative 1e-6. Ours is that share of the value at ``state``, at every state."""
    ours = Entrant(
        "bridge",
        lambda given: bridge.MDP.from_pairs(**given.arguments(), discount=1),
        lambda mdp: bridge.solve(mdp, tol=TOL * size).value[state % mdp.n_states],
    )
    storm = Entrant(
        "Storm", storm_build, lambda built: stormpy.model_checking(*built).get_value(state % built[0].nr_states)
    )
    row(name, ours, [storm], model, as_goal_model(maze(20)), lambda first, second: abs(first / second - 1), patience)


def as_goal_model(workload):
    P, reward, _ = workload
    goal = np.flatnonzero(reward[:, 0] == 0)
    return storm_models.GoalModel(P, np.arange(reward.size) // reward.shape[1], -reward.ravel(), goal, "min")


def total():
    for folder in filter(Path.is_dir, map(Path, sys.argv[1:])):
        for name, model, state, exact in storm_models.read(folder):
            against_storm(name, model, state, float(Fraction(exact)))
    for side in (100, 300, 1000):
        against_storm(f"maze, {side**2:,} states", as_goal_model(maze(side)), side + 3, side / 3, patience=30)


def shortest_paths():
    def deterministic(side):
        P, reward, _ = maze(side)
        likeliest = sparse.csr_array(P >= 0.5, dtype=float)
        return as_goal_model((likeliest, reward, 1))

    def reversed_graph(model):
        parts = model.cost, model.P.indices, model.P.indptr[::4].copy()
        return sparse.csr_array(parts).T.tocsr(), model.goal

    ours = Entrant(
        "bridge",
        lambda model: bridge.MDP.from_pairs(**model.arguments(), discount=1),
        lambda mdp: bridge.solve(mdp).value,
    )
    scipy = Entrant("SciPy", reversed_graph, lambda built: dijkstra(built[0], indices=built[1], min_only=True))
    for side in (100, 1000):
        gap = lambda ours, theirs: abs(ours - np.where(np.isinf(ours), 0, theirs))[np.isfinite(ours)].max()  # noqa: E731
        row(f"deterministic maze, {side**2:,} states", ours, [scipy], deterministic(side), deterministic(20), gap)


def average():
    """mdpsolver returns relative values only, so its gain is read from their residual. It assumes one closed class."""
    ours = Entrant(
        "bridge", lambda given: bridge.MDP(*given[:2], average=True), lambda mdp: bridge.solve(mdp, tol=TOL).gain
    )
    for family, size in (("garnet", 100_000), ("inventory", 2000), ("tandem_queue", 60), ("pendulum", 101)):
        P, reward, _ = workload = FAMILIES[family](size)

        def gap(gain, relative, P=P, reward=reward):
            return abs((reward + (P @ relative).reshape(reward.shape)).max(axis=1) - relative - gain).max()

        peers = [mdp_solver(name, "standard", "average") for name in ("mpi", "vi", "pi")]
        row(f"average, {family}, {len(reward):,} states", ours, peers, workload, garnet(30), gap, patience=5)


def horizon():
    ours = Entrant(
        "bridge",
        lambda given: bridge.MDP(*given[:2], discount=given[2], horizon=STEPS),
        lambda mdp: bridge.solve(mdp).value[0],
    )
    for family, build in FAMILIES.items():
        row(f"{STEPS} steps, {family}", ours, [quantecon_horizon(STEPS)], build(), garnet(30))


if __name__ == "__main__":
    parts = {"total": total, "dijkstra": shortest_paths, "average": average, "horizon": horizon}
    warm_up_quantecon(garnet(30))
    for options in ({"average": True}, {"discount": 1, "goal": as_goal_model(maze(40)).goal}):  # compile before forking
        bridge.solve(bridge.MDP(*maze(40)[:2], **options))
    print("| model | bridge, ms | peer | its time, ms | ratio | gap |\n|---|--:|---|--:|--:|--:|")
    for name in [name for name in parts if name in sys.argv] or parts:
        parts[name]()
