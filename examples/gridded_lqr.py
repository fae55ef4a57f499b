"""Value iteration on a gridded LQR converges to SciPy's Riccati solution."""

from scipy.linalg import solve_discrete_are

import bridge

lq = bridge.models.double_integrator()
exact = solve_discrete_are(lq.A, lq.B, lq.Q, lq.R)[0, 0]  # the cost from (1, 0)
plant = bridge.ControlProblem.from_lq(lq, input_bounds=([-4], [4]))

for points in (21, 41, 81):
    mdp = bridge.discretize(plant, bridge.Grid([-2, -2], [2, 2], points), inputs=41, riccati=False)
    node = (mdp.grid.nodes == [1, 0]).all(axis=1).argmax()
    value = bridge.solve(mdp, "vi", tol=1e-4).value[node]
    print(f"{points} points a side: {value:.3f} against {exact:.3f}, {value / exact - 1:.1%} high")
