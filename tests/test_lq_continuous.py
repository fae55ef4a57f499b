"""Linear-quadratic problems in continuous time, and sampling them."""

import numpy as np
import pytest
from oracles import random_problem, relative
from scipy import integrate, linalg, stats

import bridge
from bridge import LQ

METHODS = ["auto", "vi", "pi", "schur", "sdp"]
PUSHED_MASS = [[0, 1], [0, 0]], [0, 1], np.eye(2), 1


@pytest.mark.parametrize("method", METHODS)
def test_the_double_integrator(method):
    solution, root = bridge.solve(LQ(*PUSHED_MASS, dt=0), method), 3**0.5
    assert relative(solution.P, [[root, 1], [1, root]]) <= solution.error_estimate <= 1e-12
    np.testing.assert_allclose(solution.K, [[1, root]], rtol=1e-12)
    np.testing.assert_allclose(solution.poles, [-root / 2 - 0.5j, -root / 2 + 0.5j], rtol=1e-12)
    assert solution.residual < 1e-12
    assert solution.stability_margin == pytest.approx(root / 2)


@pytest.mark.filterwarnings("ignore:The discounted optimum leaves")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(8))
def test_agrees_with_scipy_in_any_units(seed, method):
    (A, B, Q, R, N), rate, rng = random_problem(seed), 0.3 * (seed % 2), np.random.default_rng(seed)
    truth = linalg.solve_continuous_are(A - rate / 2 * np.eye(len(A)), B, Q, R, s=N)
    x, u, (cost, time) = (10.0 ** rng.integers(-7, 8, size) for size in (len(A), len(R), 2))
    forms = (time * cost * form for form in (Q * np.outer(x, x), R * np.outer(u, u), N * np.outer(x, u)))
    lq = LQ(time * A * x / x[:, None], time * B * u / x[:, None], *forms, dt=0, discount_rate=time * rate)
    solution = bridge.solve(lq, method)
    assert relative(solution.P / np.outer(x, x) / cost, truth) < 1e-9
    K = np.linalg.solve(R, B.T @ truth + N.T)
    assert relative(solution.K * u[:, None] / x, K) < 1e-8
    np.testing.assert_allclose(np.poly(solution.poles / time), np.poly(A - B @ K), rtol=1e-7, atol=1e-7)


def test_discounted_noise_matches_its_closed_form():
    solution = bridge.solve(LQ(0.5, 1, 1, 1, dt=0, discount_rate=0.1, noise=0.25))
    assert solution.constant == pytest.approx(3.8664640249, abs=1e-9)
    assert solution.value_at(1) == pytest.approx(5.4130496349, abs=1e-9)
    assert solution.average_cost is None


@pytest.mark.parametrize("method", METHODS)
def test_an_unstable_mode_that_the_cost_does_not_see_is_stabilised(method):
    assert bridge.solve(LQ(1, 1, 0, 1, dt=0), method).P.item() == pytest.approx(2, rel=1e-12)


@pytest.mark.parametrize(("dt", "modes"), [(0, [1, -1]), (0, [0, -1]), (0, [1e-3, -1e4]), (1, [2, 0.5])])
def test_rotations_of_an_unstabilisable_plant_are_refused(dt, modes):
    for seed in range(200):
        turn = stats.ortho_group.rvs(2, random_state=seed)
        with pytest.raises(bridge.NoSolutionError, match="no input reaches the mode") as caught:
            bridge.solve(LQ(turn @ np.diag(modes) @ turn.T, turn[:, 1], np.eye(2), 1, dt=dt), METHODS[seed % 5])
        assert f"eigenvalue {modes[0]:g} " in str(caught.value)


@pytest.mark.parametrize("block", [[[0, 3], [-3, 0]], [[0, 1], [0, 0]], [[0, 0], [0, -2]]])
def test_rotated_unseen_boundary_modes_are_refused(block):
    for seed in range(30):
        turn = stats.ortho_group.rvs(3, random_state=seed)
        A, Q = turn @ linalg.block_diag(block, -0.5) @ turn.T, turn @ np.diag([0, 0, 1]) @ turn.T
        with pytest.raises(bridge.NoSolutionError, match="does not see"):
            bridge.solve(LQ(A, turn @ [1, 1, 1], Q, 1, dt=0), METHODS[seed % 5])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("Q", "R"), [(1, 0), (1, -1), (-5, 1)])
def test_a_cost_with_no_minimum(Q, R, method):
    with pytest.raises(bridge.ModelError, match="minimum"):
        bridge.solve(LQ(-1, 1, Q, R, dt=0), method)


def test_a_discount_that_leaves_the_plant_unstable_warns():
    with pytest.warns(UserWarning, match="pole at 0.99"):
        bridge.solve(LQ(1, 1, 1, 1000, dt=0, discount_rate=3))


@pytest.mark.parametrize("seed", range(5))
def test_the_differential_equation_against_an_integrator(seed):
    (A, B, Q, R, N), rate, rng = random_problem(seed), 0.2, np.random.default_rng(seed)
    n, x = len(A), rng.normal(size=len(A))
    offset, noise = rng.normal(size=n), np.diag(rng.random(n))

    def backwards(_, terms):
        P, p = terms[: n * n].reshape(n, n), terms[n * n : -1]
        K, k = np.linalg.solve(R, B.T @ P + N.T), np.linalg.solve(R, B.T @ p)
        constant = 2 * p @ offset - k @ R @ k + np.trace(P @ noise)
        return (
            np.concatenate([(Q + A.T @ P + P @ A - K.T @ R @ K).ravel(), (A - B @ K).T @ p + P @ offset, [constant]])
            - rate * terms
        )

    end = np.append(2 * np.eye(n), np.zeros(n + 1))
    truth = integrate.solve_ivp(backwards, (0, 3), end, "DOP853", rtol=1e-12, atol=1e-12, dense_output=True).sol
    lq = LQ(A, B, Q, R, N, dt=0, discount_rate=rate, noise=noise, offset=offset, horizon=3, terminal=2 * np.eye(n))
    solution = bridge.solve(lq)
    assert solution.error_estimate < 1e-11
    for t in (0, 1.2345, 2.999, 3):
        terms = truth(3 - t)
        P, p = terms[: n * n].reshape(n, n), terms[n * n : -1]
        assert solution.value_at(x, t) == pytest.approx(x @ P @ x + 2 * p @ x + terms[-1], rel=1e-8)
        np.testing.assert_allclose(
            solution.controller(x, t), -np.linalg.solve(R, B.T @ (P @ x + p) + N.T @ x), rtol=1e-7
        )
    assert relative(solution.P[40], truth(3 - solution.times[40])[: n * n].reshape(n, n)) < 1e-9


@pytest.mark.parametrize("horizon", [1e-6, 1, 1e5])
def test_a_horizon_of_any_length_matches_its_closed_form(horizon):
    solution = bridge.solve(LQ(np.diag([0, -1e6]), [1, 0], np.eye(2), 1, dt=0, horizon=horizon, noise=np.diag([1, 0])))
    truth = np.diag([np.tanh(horizon), -np.expm1(-2e6 * horizon) / 2e6])
    assert relative(solution.P[0], truth) <= 10 * solution.error_estimate <= 1e-12
    assert solution.constant[0] == pytest.approx(
        horizon**2 / 2 if horizon < 1 else np.logaddexp(horizon, -horizon) - np.log(2), rel=1e-9, abs=0
    )


def test_a_cost_that_escapes_within_the_horizon_is_refused():
    assert bridge.solve(LQ(0, 1, -1, 1, dt=0, horizon=1.5)).P[0].item() == pytest.approx(-np.tan(1.5), rel=1e-12)
    for horizon in (1.6, 100 * np.pi):
        with pytest.raises(bridge.ModelError, match="no minimum"):
            bridge.solve(LQ(0, 1, -1, 1, dt=0, horizon=horizon))


@pytest.mark.parametrize("seed", range(4))
def test_sampling_against_quadrature(seed):
    (A, B, Q, R, N), step, rate = random_problem(seed), 0.7, 0.4
    (n, m), cost = B.shape, np.block([[Q, N], [N.T, R]])
    noise, motion = np.diag(np.arange(1.0, n + 1)), np.block([[A, B], [np.zeros((m, n + m))]])
    sampled = bridge.sample(LQ(A, B, Q, R, N, dt=0, discount_rate=rate, noise=noise), step)

    def integral(function, span):
        nodes, weights = np.polynomial.legendre.leggauss(20)
        return sum(
            span / 2 * weight * function(span * (node + 1) / 2) for node, weight in zip(nodes, weights, strict=True)
        )

    def covariance(span):
        return integral(lambda t: linalg.expm(A * t) @ noise @ linalg.expm(A.T * t), span)

    assert relative(sampled.stage.dynamics, linalg.expm(motion * step)[:n]) < 1e-13
    whole = integral(lambda t: np.exp(-rate * t) * linalg.expm(motion.T * t) @ cost @ linalg.expm(motion * t), step)
    assert relative(sampled.stage.cost, whole) < 1e-13
    assert relative(sampled.noise, covariance(step)) < 1e-13
    assert sampled.constant == pytest.approx(integral(lambda t: np.exp(-rate * t) * np.trace(Q @ covariance(t)), step))
    assert (sampled.dt, sampled.discount) == (step, pytest.approx(np.exp(-rate * step)))


def test_sampling_a_stiff_plant_keeps_every_mode():
    poles = np.array([-1e12, -300, -1e-3, 2])
    sampled = bridge.sample(LQ(np.diag(poles), np.ones(4), np.eye(4), 1, dt=0, noise=np.eye(4)), 1.0)
    np.testing.assert_allclose(sampled.A, np.diag(np.exp(poles)), rtol=1e-12)
    np.testing.assert_allclose(sampled.B[:, 0], np.expm1(poles) / poles, rtol=1e-13)
    for form in (sampled.Q, sampled.noise):
        np.testing.assert_allclose(form, np.diag(np.expm1(2 * poles) / (2 * poles)), rtol=1e-13)


def test_the_sampled_optimum_approaches_the_continuous_one():
    references = [[1, 0], [-2, 0], [0, 0], [5, 1]]
    lq = LQ(
        *PUSHED_MASS,
        dt=0,
        horizon=4,
        reference=references,
        noise=np.eye(2),
        q=[0.1, 0],
        terminal=np.eye(2),
        discount_rate=0.1,
    )
    best = bridge.solve(lq).value_at([1, 2])
    coarse, fine = (bridge.solve(bridge.sample(lq, step)).value_at([1, 2]) - best for step in (0.02, 0.01))
    assert fine > 0
    assert coarse / fine == pytest.approx(2, rel=0.05)  # noise that is met a step late costs at first order
    lq = lq.replace(noise=None)
    best = bridge.solve(lq).value_at([1, 2])
    coarse, fine = (bridge.solve(bridge.sample(lq, step)).value_at([1, 2]) - best for step in (0.02, 0.01))
    assert coarse / fine == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LQ(*PUSHED_MASS), "dt is required"),
        (lambda: LQ(*PUSHED_MASS, dt=0, discount=0.9), "discount_rate="),
        (lambda: LQ(*PUSHED_MASS, dt=1, discount_rate=0.1), "discount=exp"),
        (lambda: LQ(*PUSHED_MASS, dt=0, noise=[[1, 2], [2, 1]]), "negative eigenvalue -1"),
        (lambda: LQ(*PUSHED_MASS, dt=1, horizon=3, reference=np.zeros((3, 2))), "needs 4"),
        (lambda: LQ(np.zeros((3, 2, 2)), *PUSHED_MASS[1:], dt=1), "needs horizon="),
        (lambda: bridge.sample(LQ(*PUSHED_MASS, dt=1), 0.1), "already in discrete time"),
        (lambda: bridge.sample(LQ(*PUSHED_MASS, dt=0, horizon=1), 0.3), "whole number of steps"),
        (lambda: bridge.sample(LQ(1000, 1, 1, 1, dt=0), 1), "shorter step"),
        (lambda: bridge.solve(LQ(*PUSHED_MASS, dt=0, horizon=1)).value_at([0, 0], 2), "from 0 to the horizon"),
        (lambda: bridge.solve(LQ(-np.eye(101), np.ones(101), np.eye(101), 1, dt=0), "sdp"), "at most 100"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(bridge.ModelError, match=message):
        make()
