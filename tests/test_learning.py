"""Learners against the exact answer, and problems as environments."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from matplotlib.figure import Figure

import bridge
from bridge import LQ, MDP, Budget, ConstrainedMDP, ControlProblem, learn, models, solve, to_gymnasium

CONTROL = "q-learning", "double-q", "sarsa", "expected-sarsa"


@pytest.mark.parametrize("discount", [0.99, 1])
@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1"])
def test_q_learning_on_slippery_lakes(name, discount):
    mdp = bridge.from_gymnasium(gymnasium.make(name), discount)
    for seed in range(3):
        assert bridge.audit(mdp, learn(mdp, steps=2 * 10**6, seed=seed)).relative_regret < 0.05


@pytest.mark.parametrize("method", CONTROL)
def test_each_rule_finds_its_own_fixed_point(method):
    given = models.two_states()
    mdp = MDP(given.P, cost=-given.reward, discount=0.9)
    truth = solve(mdp) if method in CONTROL[:2] else bridge.evaluate(mdp, [[0.05, 0.95]] * 2)
    for problem, steps, sign in (
        (mdp, 10**6, 1),
        (to_gymnasium(mdp, steps=3), 20_000, -1),
    ):  # truncation is not termination
        found = learn(problem, method, steps := steps * (3 if method == "double-q" else 1))  # it has two tables to fill
        mean = np.mean(
            [learn(problem, method, steps, seed).q for seed in range(8)] if problem is mdp else [found.q], axis=0
        )
        np.testing.assert_allclose(sign * mean, truth.q, atol=0.15 if problem is mdp else 1.5)
        assert found.policy.tolist() == [1, 1]
    np.testing.assert_array_equal(learn(problem, method, steps).q, found.q)
    assert (learn(problem, method, 100, seed=1).q != learn(problem, method, 100, seed=2).q).any()


def test_q_learning_walks_along_the_cliff_and_sarsa_keeps_away():
    cliff = models.cliff_walk()
    rows = {
        method: {cliff.states[state][0] for state in bridge.simulate(cliff, learn(cliff, method)).states}
        for method in ("q-learning", "sarsa")
    }
    assert rows["q-learning"] == {2, 3}
    assert min(rows["sarsa"]) < 2
    found = learn(
        gymnasium.make("CliffWalking-v1"), steps=60_000, model=bridge.from_gymnasium(gymnasium.make("CliffWalking-v1"))
    )
    assert found.history.regret[0] > 10 > 1e-6 > found.regret


def test_an_environment_with_a_tuple_of_spaces_and_no_model():
    found = learn(gymnasium.make("Blackjack-v1"), steps=20_000, discount=1)
    assert found.policy.reshape(32, 11, 2)[21, 1:, 0].tolist() == [0] * 10
    assert found.history.regret is None


@pytest.mark.parametrize(
    ("method", "options"), [("monte-carlo", {}), ("td", {}), ("td", {"trace_decay": 0}), ("td", {"trace_decay": 0.9})]
)
def test_evaluating_a_policy(method, options):
    for mdp, policy in ((models.corner_grid(), np.full((16, 4), 0.25)), (models.two_states(), [[0.3, 0.7], [1, 0]])):
        found, truth = learn(mdp, method, policy=policy, episode_steps=30, **options), bridge.evaluate(mdp, policy)
        np.testing.assert_allclose(found.value, truth.value, atol=0.5)
        np.testing.assert_allclose(found.q[found.visits > 0], truth.q[found.visits > 0], atol=0.8)
        assert found.regret == pytest.approx(abs(found.value - truth.value).max())


def test_a_model_from_a_log():
    log = [
        ("a", "go", 1, "b"),
        ("a", "go", 3, "a"),
        ("a", "go", 2, "b"),
        ("a", "quit", 9, "a", True),
        ("b", "go", -1, "c"),
    ]
    mdp = bridge.estimate_mdp(log, discount=0.5)
    assert mdp.unseen == [("b", "quit"), ("c", "go"), ("c", "quit")]
    assert solve(mdp).q_at("a") == pytest.approx({"go": 2 + 0.5 * (9 / 3 - 2 * 2 / 3), "quit": 9})
    assert mdp.counts.sum() == 5


@pytest.mark.parametrize("method", ["policy-gradient", "natural-policy-gradient", "ppo"])
def test_policy_gradients_climb_to_the_optimum(method):
    for mdp in (models.random(10, discount=0.9), models.maze(4, discount=0.9), models.puterman_two_states()):
        regret = learn(mdp, method, steps=300).history.regret
        assert regret[-1] < 1e-3 * regret[0]
        assert (np.diff(regret) < 1e-7).all()


def test_natural_steps_are_soft_policy_iteration_and_clipped_ones_follow_them():
    mdp, policy = models.random(6, discount=0.8), np.full((6, 4), 0.25)
    for steps in (1, 2, 3):
        odds = np.exp(
            bridge.q_values(
                mdp, bridge.evaluate(MDP(mdp.P, mdp.reward - 0.5 * np.log(policy), discount=0.8), policy).value
            )
            / 0.5
        )
        policy = odds / odds.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(
            learn(mdp, "natural-policy-gradient", steps, temperature=0.5).policy, policy, atol=1e-7
        )
    np.testing.assert_allclose(
        learn(mdp, "natural-policy-gradient", temperature=0.5).policy, solve(mdp, temperature=0.5).policy, atol=1e-6
    )
    natural, clipped = (4 * learn(mdp, method, 1).policy - 1 for method in ("natural-policy-gradient", "ppo"))
    assert np.corrcoef(natural.ravel(), clipped.ravel())[0, 1] > 0.8
    assert abs(clipped).max() < 0.4


def test_learning_within_a_budget():
    problem = ConstrainedMDP(models.random(20, discount=0.9), {"wear": Budget(np.tile([0.0, 1, 2, 3], (20, 1)), 8)})
    found = learn(problem)
    graded = bridge.audit(problem, found)
    assert max(abs(graded.relative_regret), graded.violation / 8) < 0.02
    assert found.prices["wear"] == pytest.approx(solve(problem).prices["wear"], rel=0.2)


@pytest.mark.parametrize("method", ["lspi", "policy-gradient"])
def test_gains_reach_the_riccati_gain(method):
    for lq in (
        models.scalar_lqr(),
        models.double_integrator(),
        LQ(2, 1, 0, 1, dt=1),
        bridge.sample(models.mass_chain(3), 0.3),
    ):
        np.testing.assert_allclose(learn(lq, method).K, solve(lq).K, atol=1e-7)
    cart = bridge.sample(bridge.linearize(models.cart_pole(), np.zeros(4)), 0.02)
    for lq in (cart, LQ([[1, 100], [0, 1]], [0, 1e-3], np.diag([1e-6, 1]), 1, dt=0.1)):
        np.testing.assert_allclose(learn(lq, method).K, solve(lq).K, rtol=1e-4)
    noisy = LQ([[1.1, 0.5], [0, 0.9]], [0, 1], np.eye(2), 1, dt=1, noise=0.1 * np.eye(2))
    np.testing.assert_allclose(learn(noisy, method).K, solve(noisy).K, atol=0.02)


def test_curves_over_seeds():
    runs = [learn(models.grid_world(), steps=5000, seed=seed) for seed in range(3)]
    ax = bridge.plot.learning_curves({"Q": runs}, ax=Figure().subplots())
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.median([run.history.regret for run in runs], axis=0))


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        (models.forest(), {"method": "dqn"}, "q-learning"),
        (models.forest(), {"method": "td"}, "policy="),
        (models.forest(), {"epsilon": 2}, "from 0 to 1"),
        (models.forest(), {"clip": 0.1}, "no option clip"),
        (models.puterman_inventory(), {}, "no horizon"),
        (models.double_integrator(0), {}, "sample"),
        (gymnasium.make("Pendulum-v1"), {}, "discrete spaces"),
    ],
)
def test_bad_requests(problem, options, message):
    with pytest.raises(bridge.ModelError, match=message):
        learn(problem, **options)


@pytest.mark.filterwarnings("ignore:.*(symmetric and normalized|infinity|not having a spec)")
@pytest.mark.parametrize(
    ("problem", "options"),
    [
        *(
            (model(), {})
            for model in (models.inventory, models.commute, models.puterman_inventory, models.power_queue, models.tiger)
        ),
        *(
            (model(), {})
            for model in (models.double_integrator, models.pendulum, models.mountain_car, models.hazard_world)
        ),
        (models.tiger(), {"beliefs": True}),
        (models.cart_pole(), {"step": 0.05}),
        (models.dc_motor().replace(noise=np.eye(3)), {"step": 0.05}),
    ],
)
def test_environments_pass_gymnasiums_checks(problem, options):
    check_env(env := to_gymnasium(problem, **options))
    assert env.reset(seed=0)[0] in env.observation_space


def test_an_episode_pays_what_the_problem_does():
    def episode(env, controller, **options):
        seen, steps, over = env.reset(seed=0, options=options)[0], [], False
        while not over:
            seen, reward, terminated, truncated, info = env.step(controller(seen, len(steps)))
            steps.append((reward, terminated, info))
            over = terminated or truncated
        return steps

    lq = models.double_integrator().replace(horizon=7, terminal=np.eye(2))
    steps = episode(to_gymnasium(ControlProblem.from_lq(lq)), solve(lq).controller, start=[1, 0])
    assert (len(steps), steps[-1][1], -sum(step[0] for step in steps)) == (
        7,
        True,
        pytest.approx(solve(lq).value_at([1, 0])),
    )
    steps = episode(to_gymnasium(models.power_queue(), steps=5), lambda *_: 2)
    assert [(step[1], step[2]["costs"]) for step in steps] == [(False, {"power": 3})] * 5


def test_environments_with_forbidden_actions_costs_and_sinks(tmp_path):
    stock = models.inventory()
    bridge.save(found := learn(to_gymnasium(stock), steps=20_000, model=stock), tmp_path / "orders.csv")
    assert bridge.audit(stock, found).relative_regret < 0.2
    costly = MDP(models.two_states().P, cost=[[10, 15], [4, 7]], discount=0.9)
    assert learn(to_gymnasium(costly), "td", 20_000, policy=[0, 0], model=costly).regret < 2
    lake = gymnasium.make("FrozenLake-v1")
    assert learn(lake, "td", 20_000, policy=solve(bridge.from_gymnasium(lake))).value[0] == pytest.approx(0.54, abs=0.1)


def test_a_log_goes_by_its_names():
    rows = [
        {"state": 0, "action": 0, "next_state": 1, "reward": 0},
        {"state": 1, "action": 0, "next_state": 1, "reward": 5},
    ]
    np.testing.assert_allclose(solve(bridge.estimate_mdp(pd.DataFrame(rows), discount=0.5)).value, [5, 10])
    assert bridge.estimate_mdp([("a", "x", 1, "g", True)], discount=1, goal=["g"]).states == ("a", "g")
    with pytest.raises(bridge.ModelError, match="true or false"):
        bridge.estimate_mdp([("a", "x", 1, "a", "False")], discount=0.5)
