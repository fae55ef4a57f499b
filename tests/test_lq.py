"""The algebraic Riccati equation, mostly in discrete time."""

import json

import numpy as np
import pytest
from oracles import exact, exact_solve, random_problem, reference, relative
from scipy import linalg, stats

import bridge
from bridge import LQ, models

METHODS = ["auto", "vi", "pi", "schur", "sdp"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(15))
def test_agrees_with_scipy(seed, method):
    A, B, Q, R, N = random_problem(seed)
    truth = linalg.solve_discrete_are(A, B, Q, R, s=N)
    K = np.linalg.solve(R + B.T @ truth @ B, B.T @ truth @ A + N.T)
    solution = bridge.solve(LQ(A, B, Q, R, N, dt=0.1), method)
    assert relative(solution.P, truth) < 1e-10
    assert relative(solution.K, K) < 1e-9
    np.testing.assert_allclose(np.poly(solution.poles), np.poly(A - B @ K), atol=1e-8)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("tol", [None, 1e-3, 1e-7])
def test_the_scalar_closed_form_is_within_the_estimate(method, tol):
    a, r, discount = 1.1, 0.1, 0.99
    truth = max(np.roots([discount, r - discount - discount * a * a * r, -r]))
    solution = bridge.solve(models.scalar_lqr(), method, tol)
    assert abs(solution.P.item() / truth - 1) <= solution.error_estimate + 4e-16
    assert solution.error_estimate <= (tol or 1e-12)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(6))
def test_units_change_nothing(seed, method):
    A, B, Q, R, N = random_problem(seed)
    rng = np.random.default_rng(seed)
    x, u, c = (10.0 ** rng.integers(-8, 9, len(A)), 10.0 ** rng.integers(-8, 9, len(R)), 10.0 ** rng.integers(-30, 31))
    scaled = LQ(
        A * x / x[:, None],
        B * u / x[:, None],
        c * Q * np.outer(x, x),
        c * R * np.outer(u, u),
        c * N * np.outer(x, u),
        dt=1,
    )
    P = bridge.solve(scaled, method).P / np.outer(x, x) / c
    assert relative(P, linalg.solve_discrete_are(A, B, Q, R, s=N)) < 1e-9


@pytest.mark.parametrize("method", METHODS)
def test_a_stable_plant_with_no_state_cost_is_left_alone(method):
    solution = bridge.solve(LQ([[0.5, 1], [0, 0.9]], [0, 1], np.zeros((2, 2)), 1, dt=1), method)
    assert max(abs(solution.P).max(), abs(solution.K).max()) <= (1e-300 if method == "sdp" else 0)


@pytest.mark.parametrize("A", [np.diag([2, 0.5, 0.3]), np.diag([1, 0.5, 3]), [[2, 0, 0], [1, 2, 1], [0, 0, 0.5]]])
def test_rotated_unstabilisable_plants_are_refused(A):
    for seed in range(70):
        turn = stats.ortho_group.rvs(3, random_state=seed)
        with pytest.raises(bridge.NoSolutionError, match=f"no input reaches the mode with eigenvalue {A[0][0]:g} "):
            bridge.solve(LQ(turn @ A @ turn.T, turn @ [0, 1, 1], np.eye(3), 1, dt=1), METHODS[seed % 5])


@pytest.mark.parametrize("block", [[[0.6, -0.8], [0.8, 0.6]], [[1, 1], [0, 1]], [[-1, 0], [0, 0.2]]])
def test_rotated_unseen_boundary_modes_are_refused(block):
    for seed in range(30):
        turn = stats.ortho_group.rvs(3, random_state=seed)
        A, Q = turn @ linalg.block_diag(block, 0.5) @ turn.T, turn @ np.diag([0, 0, 1]) @ turn.T
        with pytest.raises(bridge.NoSolutionError, match="does not see"):
            bridge.solve(LQ(A, turn @ [1, 1, 1], Q, 1, dt=1), METHODS[seed % 5])


def test_a_discount_that_leaves_the_plant_unstable_warns():
    with pytest.warns(UserWarning, match="pole at 1.19"):
        solution = bridge.solve(LQ(1.2, 1, 1, 1000, dt=1, discount=0.5))
    assert abs(solution.poles[0]) > 1


def test_a_finite_horizon_matches_least_squares_over_all_inputs():
    A, B, Q, R, N = random_problem(3)
    (n, m), steps, discount = B.shape, 5, 0.9
    state, total = np.eye(n, n + steps * m), 0
    for time in range(steps):
        move = np.eye(m, n + steps * m, n + time * m)
        total += discount**time * (state.T @ Q @ state + move.T @ R @ move + state.T @ N @ move + move.T @ N.T @ state)
        state = A @ state + B @ move
    total += discount**steps * 2 * state.T @ state
    gains = np.linalg.solve(total[n:, n:], total[n:, :n])
    solution = bridge.solve(LQ(A, B, Q, R, N, dt=1, discount=discount, horizon=steps, terminal=2 * np.eye(n)))
    assert relative(solution.P[0], total[:n, :n] - total[:n, n:] @ gains) < 1e-11
    assert relative(solution.K[0], gains[:m]) < 1e-11


def test_the_controller_earns_the_value():
    lq = models.double_integrator()
    solution, state, total = bridge.solve(lq), np.array([1.0, -2.0]), 0
    for _ in range(500):
        move = solution.controller(state)
        total += state @ state + move @ move
        state = lq.A @ state + lq.B @ move
    assert total == pytest.approx(solution.value_at([1, -2]), rel=1e-12)


@pytest.mark.parametrize("method", METHODS[:3])
def test_warm_starts(method):
    lq = models.double_integrator()
    answer = bridge.solve(lq)
    assert bridge.solve(lq, method, warm_start=answer).iterations <= 2
    assert relative(bridge.solve(lq, method, warm_start=-np.eye(2)).P, answer.P) < 1e-12
    assert bridge.solve(LQ(2, 1, 0, 1, dt=1), method, warm_start=0).P.item() == pytest.approx(3)


def test_published_benchmarks():
    entries = json.loads(reference("riccati.json").read_text())
    for entry in entries:
        if entry["id"] in ("darex-1.2", "darex-1.4"):
            with pytest.raises(bridge.ModelError, match="minimum"):
                bridge.solve(LQ(**entry["input"]))
            continue
        solution = bridge.solve(LQ(**entry["input"]))
        error = relative(solution.P, np.array(entry["P"]))
        assert error <= (1e-10 if entry["id"] in ("carex-2.8", "carex-4.1") else 1e-12), entry["id"]
        assert error <= max(1e-12, min(entry["scipy_error"] or 1, entry["slycot_error"] or 1)), entry["id"]
        assert error <= 10 * solution.error_estimate, entry["id"]


@pytest.mark.parametrize("method", ["auto", "pi"])
@pytest.mark.parametrize("size", [1e4, 1e6, 1e7])
def test_inputs_that_act_almost_alike(method, size):
    A, B = np.diag([2, 0.5]), np.array([[size, 2 * size], [1, -1]])
    solution = bridge.solve(LQ(A, B, np.eye(2), np.eye(2), dt=1), method)
    P, exact_A, exact_B = exact(solution.P), exact(A), exact(B)
    curvature, slope = exact(np.eye(2)) + exact_B.T @ P @ exact_B, exact_B.T @ P @ exact_A
    K = np.array([exact_solve(curvature, column) for column in slope.T]).T
    residual = exact(np.eye(2)) + exact_A.T @ P @ exact_A - slope.T @ K - P
    assert abs(residual).max() <= 1e-12
    assert relative(solution.K, K.astype(float)) < 1e-7


@pytest.mark.parametrize("b", [1e-6, 1e-12, 1e-15])
def test_the_estimate_covers_a_pole_next_to_one(b):
    solution = bridge.solve(LQ(1, b, 1, 1, dt=1))
    assert abs(solution.P.item() / (0.5 + (0.25 + b**-2) ** 0.5) - 1) <= solution.error_estimate + 4e-16


@pytest.mark.parametrize("dt", [0, 1])
@pytest.mark.parametrize("seed", range(12))
def test_dear_inputs_mirror_the_unstable_poles(seed, dt):
    rng = np.random.default_rng(seed)
    A, B = rng.normal(size=(4, 4)), rng.normal(size=4)
    poles = np.linalg.eigvals(A)
    mirrored = np.where(abs(poles) > 1, 1 / poles, poles) if dt else np.where(poles.real > 0, -poles, poles)
    for method in ("auto", "pi"):
        solution = bridge.solve(LQ(A, B, np.eye(4), 1e20, dt=dt), method)
        np.testing.assert_allclose(np.poly(solution.poles), np.poly(mirrored), atol=1e-7)
    assert dt or solution.margins.phase >= 60 - 1e-4
    assert solution.margins.phase < 180 or not (mirrored != poles).any()


@pytest.mark.parametrize("terminal", [1e8, 1e12, 1e16, 1e20])
def test_redundant_inputs_before_a_huge_terminal_cost(terminal):
    solution = bridge.solve(LQ(1, [1, 0.7], 1, np.diag([1, 2]), dt=1, horizon=1, terminal=terminal))
    effort = 1 / (1 / terminal + 1.245)
    assert abs(solution.P[0].item() / (1 + effort) - 1) <= 10 * solution.error_estimate < 1e-9
    np.testing.assert_allclose(solution.K[0, :, 0], [effort, 0.35 * effort], rtol=1e-9)
