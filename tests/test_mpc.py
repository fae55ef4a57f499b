"""Linear MPC, against a published table and against the same program written plainly in cvxpy."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
from oracles import random_problem
from scipy import linalg

import bridge
from bridge import LQ, MPC, ControlProblem
from bridge.continuous.mpc import condensed

CART = LQ([[1, 1], [0, 1]], [0.5, 1], np.eye(2), 1, dt=1)
BOUNDED = ControlProblem.from_lq(CART, input_bounds=([-1], [1]), state_bounds=([-5, -1.5], [5, 1.5]))
TABLE = [
    ((1, 0), -0.43448324, 2.36710149),
    ((-4, 0), 1, 40.75823827),
    ((-5, 1), 0.5, 52.82105846),
    ((4, 1.5), -1, 102.23096599),
    ((5.2, -1), -0.5, 57.95531347),
]


@pytest.fixture(params=["condensed", "sparse"])
def solver(request, monkeypatch):
    if request.param == "sparse":
        monkeypatch.setattr(condensed, "MOST_VARIABLES", 1)


@pytest.mark.parametrize("horizon", [5, 30, 1000])
def test_the_reference_table(horizon, solver):
    mpc = MPC(BOUNDED, horizon)
    for start, move, cost in TABLE:
        plan = mpc.plan(start)
        assert (mpc(start)[0], plan.inputs[0, 0], plan.cost) == pytest.approx((move, move, cost), abs=1e-7)
        assert max(plan.error_estimate, plan.violation) < 1e-6
    inputs = [0.5, 0, -0.56511160, -0.51287268, -0.28017665]
    np.testing.assert_allclose(mpc.plan((-5, 1)).inputs[:5, 0], inputs, atol=1e-7)
    with pytest.raises(
        bridge.NoSolutionError, match=r"bound on state 0: at step 1 it is at best 0\.5 above its limit of 5"
    ):
        mpc((4.5, 1.5))


@pytest.mark.filterwarnings("ignore:The discounted optimum leaves", "ignore:Solution may be inaccurate")
@pytest.mark.parametrize("seed", range(24))
def test_against_cvxpy(seed, solver):
    (A, B, Q, R, N), rng, steps = random_problem(seed), np.random.default_rng(seed), 8
    (n, m), discount, price = B.shape, [1, 0.9][seed % 2], [None, None, 7.0][seed % 3]
    F, G, h = rng.normal(size=(2, n)), rng.normal(size=(2, m)) * [[0], [1]], np.array([2, 3])
    reference, offset, previous = (
        0.3 * rng.normal(size=(steps + 1, n)),
        0.05 * rng.normal(size=n),
        rng.uniform(-1, 1, m),
    )
    lq = LQ(A, B, Q, R, N, dt=1, discount=discount, offset=offset)
    options = {
        "rate_bounds": (-0.7, 0.8),
        "constraints": (F, G, h),
        "reference": reference,
        "input_reference": np.zeros(m),
    }
    mpc = MPC(ControlProblem.from_lq(lq, (-1, 1), (None, 2)), steps, soft=price or False, **options)
    P, start = linalg.solve_discrete_are(discount**0.5 * A, discount**0.5 * B, Q, R, s=N), rng.normal(size=n)

    x, u = cp.Variable((steps + 1, n)), cp.Variable((steps, m))
    change = cp.diff(cp.vstack([previous[None], u]), axis=0)
    rules = [
        x[0] == start,
        x[1:] == x[:-1] @ A.T + u @ B.T + np.tile(offset, (steps, 1)),
        cp.abs(u) <= 1,
        change >= -0.7,
        change <= 0.8,
    ]
    excesses = [x[1:] - 2, x[1:] @ F[0] - h[0], x[:-1] @ F[1] + u @ G[1] - h[1]]
    cost = discount**steps * cp.quad_form(x[-1] - reference[-1], P)
    cost += sum(discount**t * cp.quad_form(cp.hstack([x[t] - reference[t], u[t]]), lq.stage.cost) for t in range(steps))
    penalty = sum(price * cp.sum(cp.pos(excess)) for excess in excesses) if price else 0
    problem = cp.Problem(cp.Minimize(cost + penalty), rules + [excess <= 0 for excess in excesses if not price])
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11, canon_backend="SCIPY")
    if u.value is None:
        with pytest.raises(bridge.NoSolutionError, match="No plan from this state keeps"):
            mpc(start, previous=previous)
        return
    plan = mpc.plan(start, previous=previous)
    np.testing.assert_allclose(plan.inputs, u.value, atol=2e-5)
    np.testing.assert_allclose(plan.states, x.value, atol=1e-4)
    np.testing.assert_allclose(mpc(start, previous=previous), plan.inputs[0], atol=1e-12)
    assert plan.cost == pytest.approx(cost.value, rel=1e-6)
    assert plan.error_estimate < 1e-7 * plan.cost


@pytest.mark.parametrize("dt", [0, 1])
def test_with_no_active_constraint_it_is_the_backward_recursion(dt):
    A, B, Q, R, N = random_problem(2)
    n = len(A)
    lq, x = LQ(A, B, Q, R, N, dt=dt, reference=np.ones(n), q=np.arange(n), r=np.ones(len(R))), np.arange(n)
    steps, step = (lq, None) if dt else (bridge.sample(lq, 0.2), 0.2)
    for terminal, solved in ((None, steps), (np.eye(n), steps.replace(horizon=4, terminal=np.eye(n)))):
        mpc, solution = MPC(ControlProblem.from_lq(lq, (-1e4, 1e4)), 4, step, terminal=terminal), bridge.solve(solved)
        np.testing.assert_allclose(mpc(x), solution.controller(x), rtol=1e-10)
        assert mpc.plan(x).cost == pytest.approx(solution.value_at(x) + 4 * (solution.average_cost or 0), rel=1e-10)


@pytest.mark.parametrize("horizon", [20, 150, 600])
@pytest.mark.parametrize("closeness", [0.9, 1e-3, 1e-6])
def test_an_unstable_plant_at_the_edge_of_what_its_input_can_hold(horizon, closeness, solver):
    lq = LQ(2, 1, 1, 1, dt=1)
    x, total, solution = 1 - closeness, 0, bridge.solve(lq)
    while solution.K.item() * x > 1:  # for one state, the clipped gain is optimal
        total, x = total + x * x + 1, 2 * x - 1
    plan = MPC(ControlProblem.from_lq(lq, (-1, 1)), horizon).plan(1 - closeness)
    assert plan.cost == pytest.approx(total + solution.value_at(x), rel=1e-6)
    assert abs(plan.inputs).max() <= 1


@pytest.mark.parametrize("seed", range(6))
def test_units_change_nothing(seed, solver):
    rng = np.random.default_rng(seed)
    x, u, cost = 10.0 ** rng.integers(-7, 8, 2), 10.0 ** rng.integers(-7, 8), 10.0 ** rng.integers(-20, 21)
    dynamics, weights = (CART.A * x[:, None] / x, CART.B * x[:, None] / u), (cost * np.diag(x**-2), cost / u**2)
    mpc = MPC(
        ControlProblem(dynamics, weights, dt=1, input_bounds=(-u, u), state_bounds=np.outer([-1, 1], x * [5, 1.5])), 9
    )
    for start, move, total in TABLE:
        assert (mpc(start * x)[0] / u, mpc.plan(start * x).cost / cost) == pytest.approx((move, total), abs=1e-6)
    with pytest.raises(bridge.NoSolutionError, match="state 0: at step 1"):
        mpc([4.5, 1.5] * x)


def test_a_move_does_not_depend_on_what_was_asked_before():
    mpc, rng = MPC(BOUNDED, 12, rate_bounds=(-1, 1)), np.random.default_rng(0)
    starts = np.vstack([rng.uniform(-1, 1, (300, 2)) * [3.5, 1], rng.integers(-2, 3, (100, 2)) * [1.5, 0.5]])
    forwards = [mpc(x, previous=0) for x in starts]
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(lambda x: mpc(x, previous=0), starts[::-1])), forwards[::-1])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(mpc))(starts[0], previous=0), forwards[0])


def test_a_late_conflict_names_its_step():
    with pytest.raises(bridge.NoSolutionError, match=r"state 0: at step 6 it is at best 0\.2 above"):
        MPC(ControlProblem.from_lq(CART, (-0.1, 0.1), (None, [4, None])), 40)([0, 1])
    with pytest.raises(bridge.NoSolutionError, match=r"rate bound on input 0: at step 0 it is at best 1\.5 below"):
        MPC(BOUNDED, 5, rate_bounds=(-0.5, 0.5), soft=True)([0, 0], previous=3)


def test_soft_constraints_give_way_only_where_they_must():
    mpc = MPC(BOUNDED, 10, soft=True)
    assert mpc.plan((-5, 1)).cost == pytest.approx(52.82105846)
    assert mpc.plan((4.5, 1.5)).violation == pytest.approx(0.5, abs=1e-6)
    np.testing.assert_allclose(bridge.simulate(BOUNDED, mpc, (8, 1.5), 40).states[-1], 0, atol=1e-6)


def test_a_terminal_set_is_invariant_and_keeps_a_feasible_start_feasible():
    mpc, K, rng = MPC(BOUNDED, 2, terminal_set=True), bridge.solve(CART).K, np.random.default_rng(0)
    feasible = 0
    for x in rng.uniform(-1, 1, (200, 2)) * [5, 1.5]:
        free = bridge.simulate(CART, K, x, 30)
        is_admissible = abs(free.inputs).max() <= 1 and (abs(free.states[1:]) <= [5, 1.5]).all()
        assert (mpc.terminal_set.rows[:, 1:] @ x <= mpc.terminal_set.upper).all() == is_admissible
        try:
            cost = mpc.plan(x).cost
        except bridge.NoSolutionError as error:
            assert "terminal set" in str(error) or "state 0" in str(error)  # noqa: PT017
            continue
        feasible += 1
        assert bridge.simulate(BOUNDED, mpc, x, 30).cost <= cost * (1 + 1e-9)
    assert 100 < feasible < 200


def test_a_set_point_is_held_without_offset_and_a_change_is_previewed():
    plant = ControlProblem((0.8, 1), (1, 5), dt=1, input_bounds=(-1, 1))
    schedule = [0] * 10 + [3]
    run = bridge.simulate(plant, MPC(plant, 6, reference=schedule), 0, 80)
    assert not run.inputs[:4].any()
    assert run.inputs[4] > 0
    assert run.states[-1] == pytest.approx(3)
    np.testing.assert_array_equal(MPC(plant, 6)(run.states[7], reference=schedule[7:]), run.inputs[7])


def test_riding_a_constraint_stays_feasible():
    lq = LQ([[0, 1, 0], [0, 0, 1], [0, 0, -2]], [0, 0, 2], np.diag([100, 0, 0]), 1e-3, dt=0)
    plant = ControlProblem.from_lq(lq, (-1, 1), ([None, -0.5, None], [0, 0.5, None]))
    run = bridge.simulate(plant, MPC(plant, 40, 0.1), [-6, 0, 0], 250)
    assert run.violation < 1e-8
    assert abs(run.states[-1]).max() < 1e-6


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: MPC(BOUNDED, 5)(np.array([np.nan, 0])), "finite"),
        (lambda: MPC(CART, 5)(np.array([0, np.inf])), "finite"),
        (lambda: MPC(BOUNDED, 5)([1, 2, 3]), r"shape \(2,\)"),
        (lambda: MPC(BOUNDED, 0), "at least 1"),
        (lambda: MPC(BOUNDED, 10**9), "too long"),
        (lambda: MPC(CART.replace(dt=0), 5), "step is required"),
        (lambda: MPC(BOUNDED, 5, rate_bounds=(-1, 1))([0, 0]), "previous="),
        (lambda: MPC(BOUNDED, 5, constraints=([[1, 2, 3]], [1])), r"shape \(1, 2\)"),
        (lambda: ControlProblem.from_lq(CART, ([1], [-1])), "no room for component 0"),
        (lambda: ControlProblem.from_lq(CART, ([np.nan], [1])), "no room"),
        (lambda: ControlProblem.from_lq(CART, [-1, 0, 1]), "pair"),
        (lambda: ControlProblem.from_lq(CART, state_bounds=([0, 0, 0], 1)), "2 states by the dynamics, but 3"),
        (lambda: ControlProblem((CART.A, CART.B), (CART.Q, 1)), "dt is required"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(bridge.ModelError, match=message):
        make()


@pytest.mark.parametrize("far", [np.inf, 1e6, 1e9, 1e20])
@pytest.mark.parametrize("cost", [1, 1e-20])
def test_a_bound_at_zero_beside_far_ones(far, cost):
    lq = CART.replace(Q=cost * CART.Q, R=cost)
    mpc = MPC(ControlProblem.from_lq(lq, (-1, 1), ([0, -far], far)), 10)
    assert mpc.plan([5, 0]).violation < 1e-9
    with pytest.raises(bridge.NoSolutionError, match=r"0\.3 below"):
        mpc([0.2, -1])
    plan = MPC(ControlProblem.from_lq(lq, (0, None), (-far, far)), 10).plan([5, 0])
    assert plan.cost / cost == pytest.approx(250 + 25 * 2.3671014909)


def test_a_tight_state_bound_is_blamed_before_a_rate():
    plant = ControlProblem((1, 1), (1, 1), dt=1, state_bounds=(-1e-4, 1e-4))
    assert MPC(plant, 10, rate_bounds=(-1, 1), soft=True)([2], previous=0) == pytest.approx(-1)
    with pytest.raises(bridge.NoSolutionError, match=r"bound on state 0: at step 1 it is at best 0\.9999 "):
        MPC(plant, 10, rate_bounds=(-1, 1))([2], previous=0)


@pytest.mark.parametrize("cost", [1e-8, 1, 1e8])
def test_soft_constraints_in_any_unit_of_cost(cost):
    dynamics = [[-0.5, -1, 0.1], [1.2, 0.3, -0.3], [0.7, -0.2, 0]], [1.6, -1.5, 1.7]
    plant = ControlProblem(dynamics, (cost * np.eye(3), cost), dt=1, input_bounds=(-1, 1), state_bounds=(-1, 1))
    assert MPC(plant, 20, soft=True, rate_bounds=(-0.3, 0.3))([-1, -6, 2], previous=0) == pytest.approx(-0.3)


def test_a_heater_and_a_cooler_hold_a_set_point():
    plant = ControlProblem((0.5, [1, 1]), (1, np.eye(2)), dt=1, input_bounds=([0, -1], [1, 0]))
    assert bridge.simulate(plant, MPC(plant, 20, reference=[1]), [0], 60).states[-1] == pytest.approx(1)


def test_with_no_constraints_it_is_the_regulator_and_keeps_its_own_options():
    reference = np.array([3.0, 0])
    mpc = MPC(CART.replace(horizon=20), 1, reference=reference, constraints=([1, 0], np.inf))
    reference[0] = 0
    for each in (mpc, pickle.loads(pickle.dumps(mpc))):
        assert each([4, 0]) == pytest.approx(-0.43448324)
