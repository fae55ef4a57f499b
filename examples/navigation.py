"""With sure moves and step costs alone, dynamic programming is Dijkstra's algorithm."""

from scipy.sparse.csgraph import dijkstra

import bridge

sure = bridge.models.robot(success=1, goal=-1, collision=-1, step=-1, discount=1)
edges = sum(sure.P[action :: sure.n_actions] for action in range(sure.n_actions))
steps = dijkstra(edges.T, indices=sure.goal_indices, unweighted=True, min_only=True)
print(bridge.crosscheck(sure, claims={"Dijkstra": -steps}))

slipping = bridge.models.robot(goal=-1, collision=-1, step=-1, discount=1)
print(
    f"{steps @ sure.initial:.0f} steps if sure, {-bridge.solve(slipping).initial_value:.1f} if one move in five fails"
)
