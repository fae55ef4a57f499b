"""Audits against regrets that are known another way."""

import json
import pickle

import control
import cvxpy as cp
import numpy as np
import pytest

import bridge
from bridge import LQ, Budget, ConstrainedMDP, ControlProblem, Grid, audit, models, solve

MASS = models.double_integrator().replace(Q=np.diag([1, 0.1]), R=0.05)
LIMITED = ControlProblem.from_lq(MASS, (-0.5, 0.5))
STARTS = np.array([[2, 1], [-3, 0], [1, -1.5], [0.05, 0]])


@pytest.mark.parametrize("sense", ["reward", "cost"])
def test_a_policy_by_hand(sense):
    given = models.two_states()
    mdp = bridge.MDP(given.P, **{sense: given.reward * (1 if sense == "reward" else -1)}, discount=0.9, initial=[1, 0])
    for policy in ([0, 0], [[1, 0], [1, 0]], {0: 0, 1: 0}, lambda state: 0):
        found = audit(mdp, policy)
        assert found.interval[0] <= 700 / 41 <= found.interval[1] <= found.regret + 1e-6
    np.testing.assert_allclose(found.by_start, [700 / 41, 600 / 41])
    assert (found.by_state.sum(), found.by_step.sum()) == pytest.approx((700 / 41, 700 / 41), rel=1e-4)
    assert audit(mdp, solve(mdp)).regret < 1e-7


@pytest.mark.parametrize("options", [{"horizon": 6}, {"average": True}])
def test_other_criteria(options):
    mdp, policy = models.random(8).replace(**options), np.zeros(8, int)
    best, own = solve(mdp), bridge.evaluate(mdp, policy)
    truth = (best.value[0] - own.value[0] if mdp.horizon else best.gain - own.gain).mean()
    found = audit(mdp, policy)
    assert (found.regret, found.by_state.sum()) == pytest.approx((truth, truth))


def test_a_policy_that_never_ends_and_one_that_passes_a_budget():
    assert audit(models.maze(5, 0, 0, discount=1), np.zeros(25, int)).regret == np.inf
    mdp = models.two_states()
    found = audit(ConstrainedMDP(mdp, {"fuel": Budget([[0, 1], [0, 1]], 4)}), solve(mdp))
    assert (found.violation, found.beats_reference) == (pytest.approx(6), True)


def test_a_gain_is_exact():
    lq = LQ(1.1, 1, 1, 0.1, dt=1)
    league = audit(lq, {"wild": [[-1]], "mild": [[0.6]], "best": solve(lq)}, starts=[[2]])
    assert list(league) == ["best", "mild", "wild"]
    assert league["mild"].regret == pytest.approx(4 * (1.036 / 0.75 - solve(lq).P.item()))
    assert (league["wild"].regret, league["wild"].diverged) == (np.inf, 1)
    assert json.loads(league.to_json())["wild"]["regret"] == "inf"


def test_clipped_lqr_against_a_long_quadratic_program():
    K, truth = solve(MASS).K, []
    for start in STARTS:
        x, u = cp.Variable((301, 2)), cp.Variable((300, 1))
        rules = [x[0] == start, x[1:] == x[:-1] @ MASS.A.T + u @ MASS.B.T, cp.abs(u) <= 0.5]
        best = cp.Problem(cp.Minimize(cp.sum_squares(x @ MASS.Q**0.5) + 0.05 * cp.sum_squares(u)), rules).solve(
            cp.CLARABEL
        )
        truth.append(bridge.simulate(LIMITED, K, start, 2000).cost - best)
    for controller, options in ((K, {}), (lambda x: np.clip(-K @ x, -0.5, 0.5), {"grid": Grid([-5, -3], [5, 3], 41)})):
        found = audit(LIMITED, controller, starts=STARTS, **options)
        np.testing.assert_allclose(found.by_start, truth, rtol=1e-3, atol=1e-5)
        assert found.by_step.sum() == pytest.approx(found.regret, rel=1e-3)
    assert pickle.loads(pickle.dumps(found)).by_step.sum() == found.by_step.sum()


def test_the_interval_covers_the_regret_under_noise():
    lq = LQ(0.9, 1, 1, 1, dt=1, discount=0.9, noise=0.5)
    truth = audit(lq, [[0.2]], starts=[[1]]).regret
    intervals = np.array(
        [audit(lq, lambda x: -0.2 * x, starts=[[1]], runs=200, seed=seed).interval for seed in range(40)]
    )
    assert ((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])).mean() >= 0.85
    assert np.ptp(intervals, axis=1).max() < 0.5 * truth


def test_the_tail_of_a_slow_controller_is_not_lost():
    lq = LQ(1, 1, 1, 1, dt=1)
    truth = audit(lq, [[0.005]], starts=[[1]]).regret
    assert audit(lq, lambda x: -0.005 * x, starts=[[1]]).regret == pytest.approx(truth, rel=1e-3)
    short = audit(lq, lambda x: -0.005 * x, starts=[[1]], steps=20)
    assert short.interval[0] <= truth <= short.interval[1]


def test_controllers_with_memory_violations_and_divergence():
    class Integrating:
        def reset(self):
            self.total = 0.0

        def __call__(self, x):
            self.total += 0.1 * x[0]
            return [-2 * x[0] - 2 * x[1] - 0.5 * self.total]

    system = control.ss(1, [[0.1, 0]], -0.5, [[-2.05, -2]], dt=0.1)
    plant = ControlProblem.from_lq(MASS, (-5, 5), ([-9, -0.4], [9, 0.4]))
    entrants = {"pid": Integrating(), "system": system, "mpc": bridge.MPC(plant, 40), "wrong": lambda x: x[:1]}
    league = audit(plant, entrants, starts=[[1, 0], [-0.8, 0.1]])
    assert league["pid"].regret == pytest.approx(league["system"].regret)
    assert (next(iter(league)), league["mpc"].violated, league["pid"].violated) == ("mpc", 0, 1)
    assert league["mpc"].regret == pytest.approx(0, abs=1e-5)
    assert league["wrong"].regret == np.inf or league["wrong"].interval[1] == np.inf


def test_a_nonlinear_plant_against_its_closed_form():
    plant = ControlProblem(lambda x, u: x**3 + u, lambda x, u: x @ x + u @ u, dt=0, input_bounds=(-3, 3))
    # Cancelling the drift costs x^2 + x^4/2 + x^6/6.
    truth = 0.8**2 + 0.8**4 / 2 + 0.8**6 / 6 - (0.8**4 + 0.8**2 * np.sqrt(1 + 0.8**4) + np.arcsinh(0.8**2)) / 2
    for options in ({"grid": Grid([-1], [1], 161), "step": 0.005}, {"step": 0.005}):
        assert audit(plant, lambda x: -x - x**3, starts=[[0.8]], **options).regret == pytest.approx(truth, abs=2e-3)


def test_a_branch_on_the_norm_is_taken_run_by_run():
    lq, starts = models.double_integrator(), np.random.default_rng(0).uniform(-1, 1, (20, 2))
    K = solve(lq).K

    def law(x):
        return -K @ x * (1 if np.linalg.norm(x) > 0.1 else 0.1)

    alone = [audit(lq, law, starts=[start], steps=100).regret for start in starts]
    np.testing.assert_allclose(audit(lq, law, starts=starts, steps=100).by_start, alone)


@pytest.mark.parametrize(
    ("lq", "gain", "start"),
    [
        (LQ(np.diag([0.5, 1]), *[np.eye(2)] * 3, dt=1), np.diag([0.2656, 1e-4]), [10, 0.05]),
        (LQ(np.diag([0.5, 1.001]), *[np.eye(2)] * 3, dt=1), np.diag([0.2656, 0]), [10, 0.05]),
        (LQ(1, 1, 1, 1, dt=1, noise=1), [[0.001]], [0]),
        (LQ(1, 1, 1, 1, dt=1, noise=1), [[0.0]], [0]),
        (LQ(1.05, 1, 1, 100, dt=1, discount=0.8), [[0.0]], [1]),
        *((models.double_integrator(0), gain, [1, 0]) for gain in ([[3, 1]], [[4, 0.2]], [[40, 50]])),
    ],
)
def test_the_interval_of_a_function_holds_the_exact_regret_of_its_gain(lq, gain, start):
    low, high = audit(lq, lambda x: -np.array(gain) @ x, starts=[start]).interval
    assert low - 1e-9 <= audit(lq, np.array(gain), starts=[start]).regret <= high + 1e-9
    assert lq.dt or high < 1.1 * low


def test_the_optimum_in_continuous_time_does_not_beat_a_plan_that_holds_its_inputs():
    lq = bridge.LQ([[0, 1], [0, 0]], [0, 1], np.eye(2), 1, dt=0)
    found = bridge.audit(bridge.ControlProblem.from_lq(lq, ([-1], [1])), bridge.solve(lq).controller, starts=[[0.3, 0]])
    assert found.interval[0] <= 0 <= found.interval[1] < 1e-3
