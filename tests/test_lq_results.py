"""Tracking, noise, the cost of a given gain, margins and filters."""

import pickle

import control
import numpy as np
import pytest
from oracles import random_problem, relative
from scipy import linalg

import bridge
from bridge import LQ

pytestmark = pytest.mark.filterwarnings("ignore:The discounted optimum leaves")


def varying_problem(seed, steps=6, n=3, m=2):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(steps, n + m, n + m))
    cost = roots @ roots.mT
    shapes = {"A": (n, n), "B": (n, m), "offset": (n,), "q": (n,), "r": (m,), "input_reference": (m,), "constant": ()}
    terms = {name: rng.normal(size=(steps, *shape)) for name, shape in shapes.items()}
    terms |= {
        "Q": cost[:, :n, :n],
        "R": cost[:, n:, n:],
        "N": cost[:, :n, n:],
        "reference": rng.normal(size=(steps + 1, n)),
    }
    return LQ(**terms, dt=0.5, discount=0.9, horizon=steps, terminal=np.eye(n))


def total_cost(lq, x, inputs):
    total = 0
    for t, u in enumerate(inputs):
        e, v = x - lq.reference[t], u - lq.input_reference[t]
        stage = e @ lq.Q[t] @ e + v @ lq.R[t] @ v + 2 * (e @ lq.N[t] @ v + lq.q[t] @ x + lq.r[t] @ u) + lq.constant[t]
        total, x = total + lq.discount**t * stage, lq.A[t] @ x + lq.B[t] @ u + lq.offset[t]
    return total + lq.discount ** len(inputs) * np.sum((x - lq.reference[-1]) ** 2)


@pytest.mark.parametrize("seed", range(5))
def test_no_change_of_inputs_improves_a_time_varying_affine_solution(seed):
    lq, x = varying_problem(seed), np.array([1.0, -2, 0.5])
    solution = bridge.solve(lq)
    run = bridge.simulate(lq, solution, x)
    assert solution.value_at(x) == pytest.approx(total_cost(lq, x, run.inputs), rel=1e-9)
    assert run.cost == pytest.approx(solution.value_at(x), rel=1e-9)
    for nudge in np.eye(12).reshape(12, 6, 2):
        assert total_cost(lq, x, run.inputs + nudge) == pytest.approx(total_cost(lq, x, run.inputs - nudge), rel=1e-9)
    assert bridge.evaluate(lq, solution).value_at(x) == pytest.approx(run.cost, rel=1e-9)
    other = bridge.evaluate(lq, 0.9 * solution.K)
    assert other.value_at(x) == pytest.approx(total_cost(lq, x, bridge.simulate(lq, 0.9 * solution.K, x).inputs))
    assert solution.q_matrix.shape == (6, 5, 5)


@pytest.mark.parametrize("base", [{"dt": 1}, {"dt": 1, "discount": 0.8}, {"dt": 0}, {"dt": 0, "discount_rate": 0.5}])
@pytest.mark.parametrize("seed", [1, 2])
def test_the_steady_terms_are_the_limit_of_a_long_horizon(seed, base):
    (A, B, Q, R, N), rng = random_problem(seed), np.random.default_rng(seed)
    n, m = B.shape
    terms = {name: rng.normal(size=n) for name in ("offset", "q", "reference")} | {"r": rng.normal(size=m)}
    lq, x = LQ(A, B, Q, R, N, **base, **terms, noise=np.eye(n), constant=2), rng.normal(size=n)
    optimum = bridge.solve(lq)
    for gain in (None, 1.05 * optimum.K):
        steady, long, longer = (
            bridge.solve(each) if gain is None else bridge.evaluate(each, gain)
            for each in (lq, lq.replace(horizon=300), lq.replace(horizon=301))
        )
        np.testing.assert_allclose(steady.controller(x), long.controller(x), rtol=1e-8)
        if steady.average_cost is None:
            assert steady.value_at(x) == pytest.approx(long.value_at(x), rel=1e-8)
        else:
            assert steady.average_cost == pytest.approx(longer.value_at(x) - long.value_at(x), rel=1e-7)
            assert steady.value_at(x) - steady.value_at(-x) == pytest.approx(long.value_at(x) - long.value_at(-x))


def test_a_far_set_point_loses_no_digits():
    plain = bridge.models.double_integrator()
    moved = bridge.solve(plain.replace(reference=[2.0**40, 0]))
    assert moved.value_at([2.0**40 + 1, 0.5]) == pytest.approx(bridge.solve(plain).value_at([1, 0.5]), rel=1e-14)
    assert moved.average_cost == 0


@pytest.mark.parametrize("dt", [0, 1])
@pytest.mark.parametrize("seed", range(6))
def test_the_cost_of_a_gain_against_scipy(seed, dt):
    A, B, Q, R, N = random_problem(seed)
    K = bridge.solve(LQ(A, B, np.eye(len(A)), np.eye(len(R)), dt=dt)).K
    loop, cost = A - B @ K, Q - N @ K - K.T @ N.T + K.T @ R @ K
    truth = linalg.solve_discrete_lyapunov(loop.T, cost) if dt else linalg.solve_continuous_lyapunov(loop.T, -cost)
    evaluation = bridge.evaluate(lq := LQ(A, B, Q, R, N, dt=dt), K)
    assert relative(evaluation.P, truth) < 1e-9
    assert evaluation.error_estimate < 1e-11
    best, n = bridge.solve(lq), len(A)
    H = best.q_matrix
    np.testing.assert_allclose(np.linalg.solve(H[n:, n:], H[n:, :n]), best.K, rtol=1e-8)
    np.testing.assert_allclose(H[:n, :n] - H[:n, n:] @ best.K, dt * best.P, atol=1e-9 * abs(H).max())


@pytest.mark.parametrize(("dt", "K", "pole"), [(1, -0.1, "1.2"), (0, 0.1, "1"), (0, 1.1, "0")])
def test_a_gain_that_does_not_stabilise_has_no_cost(dt, K, pole):
    with pytest.raises(bridge.NoSolutionError, match=f"pole at {pole},"):
        bridge.evaluate(LQ(1.1, 1, 1, 1, dt=dt), K)


@pytest.mark.parametrize("dt", [0, 1])
@pytest.mark.parametrize("seed", range(10))
def test_margins_against_a_scan_of_the_poles(seed, dt):
    A, B, Q, R, N = random_problem(seed)
    solution = bridge.solve(LQ(A, B, Q, R, N, dt=dt))

    def is_stable(factor):
        changes = (np.where(chosen, factor, 1) for chosen in np.eye(len(R), dtype=bool))
        poles = np.array([np.linalg.eigvals(A - B * change @ solution.K) for change in changes])
        return abs(poles).max() < 1 if dt else poles.real.max() < 0

    (low, high), phase = solution.margins
    for limit, along in (
        (low, lambda g: g),
        (high, lambda g: g),
        (phase, lambda angle: np.exp(1j * np.radians(angle))),
    ):
        origin = 0 if limit is phase else 1
        reach = (limit if np.isfinite(limit) else 180 if limit is phase else np.sign(limit) * 1e3) - origin
        assert all(is_stable(along(origin + share * reach)) for share in np.linspace(0, 0.9999, 40))
        assert not np.isfinite(limit) or not is_stable(along(origin + 1.0001 * reach))


def test_the_regulator_has_its_textbook_margins():
    margins = bridge.solve(LQ(1, 1, 1e-9, 1, dt=0)).margins
    assert (*margins.gain, margins.phase) == pytest.approx((0.5, np.inf, 60), rel=1e-6)


@pytest.mark.parametrize("dt", [0, 0.1])
@pytest.mark.parametrize("seed", range(4))
def test_the_filter_and_the_lqg_cost(seed, dt):
    A, B, Q, R, N = random_problem(seed)
    n, rng = len(A), np.random.default_rng(seed)
    C, W, V = rng.normal(size=(2, n)), np.diag(rng.random(n)), np.diag([0.5, 2])
    lq = LQ(A, B, Q, R, N, dt=dt, noise=W)
    L, P, _ = (control.dlqe if dt else control.lqe)(A, np.eye(n), C, W, V)
    kalman = bridge.kalman(lq, C, V)
    assert max(relative(kalman.L, L), relative(kalman.P, P)) < 1e-8
    for delayed in (False, True):
        lqg = bridge.lqg(lq, C, V, delayed=delayed)
        F, G, H, J = control.ssdata(bridge.to_control(lqg))
        loop, entry = np.block([[A + B @ J @ C, B @ H], [G @ C, F]]), np.vstack([B @ J, G])
        noise = linalg.block_diag(W, 0 * F) + entry @ V @ entry.T
        spread = linalg.solve_discrete_lyapunov(loop, noise) if dt else linalg.solve_continuous_lyapunov(loop, -noise)
        seen = np.block([[np.eye(n), 0 * F], [J @ C, H]])
        assert lqg.average_cost == pytest.approx(
            np.trace(lq.stage.cost @ seen @ spread @ seen.T) + np.trace(R @ J @ V @ J.T)
        )


@pytest.mark.parametrize(
    ("A", "C", "W", "message"),
    [
        ([2, 0.5], [0, 1], [1, 1], "No output sees the mode with eigenvalue 2 "),
        ([1, 0.5], [1, 1], [0, 1], "no noise drives"),
    ],
)
def test_a_filter_that_cannot_exist(A, C, W, message):
    with pytest.raises(bridge.NoSolutionError, match=message):
        bridge.kalman(LQ(np.diag(A), [1, 1], np.eye(2), 1, dt=1, noise=np.diag(W)), C, 1)


def test_results_can_be_pickled():
    for lq in (varying_problem(0), LQ(np.eye(3), np.eye(3), np.eye(3), np.eye(3), dt=0, horizon=2)):
        solution = bridge.solve(lq)
        np.testing.assert_array_equal(
            pickle.loads(pickle.dumps(solution)).controller([1, 2, 3], 1), solution.controller([1, 2, 3], 1)
        )
