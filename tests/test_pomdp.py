"""POMDPs against brute force over histories and published values, and their file format."""

import json

import numpy as np
import pytest
from oracles import SHARED, reference

import bridge
from bridge import MDP, POMDP, models, solve

FOLDER = SHARED / "reference" / "pomdp"
PUBLISHED = json.loads((FOLDER / "values.json").read_text()) if FOLDER.exists() else {"tiger.95.pomdp": {}}


def random_pomdp(seed, **options):
    rng = np.random.default_rng(seed)
    S, A, Z = rng.integers(2, 5), rng.integers(2, 4), rng.integers(1, 4)
    P, sights = rng.dirichlet(np.full(S, 0.3), (S, A)), rng.dirichlet(np.full(Z, 0.5), (S, A))
    payoff = {"cost" if seed % 2 else "reward": rng.normal(size=(S, A)) * 10.0 ** rng.integers(-3, 4)}
    return POMDP(MDP(P, **payoff, initial=rng.dirichlet(np.ones(S)), **options), sights)


def by_histories(pomdp, weights, steps):
    mdp = pomdp.mdp
    if not steps:
        return 0.0 if mdp.terminal is None else weights @ mdp.terminal
    P, payoff = mdp.P.toarray().reshape(mdp.n_states, mdp.n_actions, -1), mdp.reward if mdp.cost is None else mdp.cost
    return (max if mdp.cost is None else min)(
        weights @ payoff[:, a]
        + mdp.discount
        * sum(by_histories(pomdp, weights @ P[:, a] * chances, steps - 1) for chances in pomdp.observation[:, a].T)
        for a in range(mdp.n_actions)
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_horizon_against_every_history(seed):
    pomdp = random_pomdp(seed, horizon=seed % 4, discount=0.9)
    pomdp = POMDP(pomdp.mdp.replace(terminal=np.arange(pomdp.mdp.n_states)), pomdp.observation)
    solution, truth = solve(pomdp), by_histories(pomdp, pomdp.initial, seed % 4)
    assert solution.lower <= truth <= solution.upper <= solution.lower + 1e-8 * (1 + abs(pomdp.gains).max())


@pytest.mark.parametrize("seed", range(16))
def test_every_method_encloses_a_long_horizon(seed):
    pomdp = random_pomdp(seed, discount=0.6)
    size = abs(pomdp.gains).max()
    truth = solve(POMDP(pomdp.mdp.replace(horizon=40), pomdp.observation), tol=1e-3 * size)
    for method, tol in (("auto", 1e-4 * size), ("vi", 1e-2 * size), ("fib", None), ("qmdp", None)):
        found = solve(pomdp, method, tol)
        assert found.lower - 1e-8 * size <= truth.upper
        assert truth.lower <= found.upper + 1e-8 * size
        assert found.error_bound <= (tol or np.inf)


def test_seeing_everything_is_the_mdp():
    mdp = models.grid_world()
    solution = solve(POMDP(mdp, np.eye(16)), tol=1e-6)
    assert solution.lower <= solve(mdp, tol=1e-13).initial_value <= solution.upper


def test_the_tiger():
    solution = solve(tiger := models.tiger(), tol=1e-6)
    assert solution.value == pytest.approx(19.371368, abs=2e-6)
    once = tiger.update([0.5, 0.5], "listen", "hear-left")
    np.testing.assert_allclose(once, [0.85, 0.15])
    assert [solution.action_at(belief) for belief in (once, tiger.update(once, 0, 0))] == ["listen", "open-right"]
    run = bridge.simulate(tiger, solution, "tiger-left", 50)
    np.testing.assert_allclose(run.beliefs[8], tiger.update(run.beliefs[7], run.inputs[7], run.observations[7]))
    assert str(bridge.crosscheck(tiger, claims={"known": 19.37137})).endswith("OK: 4 agree")
    assert not bridge.crosscheck(tiger, claims={"qmdp": 189.0})
    assert bridge.crosscheck(models.tiger(horizon=5))
    low, high = bridge.audit(tiger, lambda belief: 0, runs=10).interval
    assert low <= 39.371368 <= high


def test_limits_leave_bounds():
    pomdp = POMDP(models.random(40, discount=0.95), np.random.default_rng(0).dirichlet(np.ones(6), 40))
    with pytest.raises(bridge.ConvergenceError, match="max_iter") as caught:
        solve(pomdp, tol=1e-6, max_iter=3)
    later = solve(pomdp, time_limit=0.5)
    assert caught.value.best.lower <= later.lower < later.upper <= caught.value.best.upper


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (
            lambda: models.tiger(1.0).update([1, 0], "listen", "hear-right"),
            "'hear-right' is impossible after action 'listen'",
        ),
        (lambda: models.tiger().update([0.5, 0.6], 0, 0), "sums to 1.1"),
        (lambda: POMDP(models.two_states(), [[0.5, 0.4], [0, 1]]), "state 0 by action 0 sum to 0.9"),
        (lambda: POMDP(models.two_states(), [[np.nan, 1], [0, 1]]), "is nan"),
        (lambda: POMDP(models.two_states(), np.eye(3)), "shape"),
        (lambda: POMDP(models.inventory(), np.eye(11)), "not allowed"),
        (lambda: POMDP(models.corner_grid(), np.eye(16)), "discount below 1"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises(bridge.ModelError, match=message):
        action()


@pytest.mark.parametrize(("name", "known"), PUBLISHED.items())
def test_published_files(name, known, tmp_path):
    pomdp = bridge.load(reference(f"pomdp/{name}"))
    assert pomdp.observation.shape == (known["states"], known["actions"], known["observations"])
    bridge.save(pomdp, tmp_path / name)
    again = bridge.load(tmp_path / name)
    assert (again.mdp.states, again.mdp.actions, again.observations) == (
        pomdp.mdp.states,
        pomdp.mdp.actions,
        pomdp.observations,
    )
    for part in ("moves", "sights", "gains", "initial"):
        assert abs(getattr(again, part) - getattr(pomdp, part)).max() < 1e-13
    if "unpublished_lower_bound" in known:
        solution, (least, most) = solve(pomdp, tol=0.01), known["bounds"] or (None, None)
        assert solution.lower - 1e-8 <= (known["value"] or solution.value) <= solution.upper + 1e-8
        assert max(least or -np.inf, known["unpublished_lower_bound"]) - 1e-6 <= solution.upper
        assert solution.lower <= (most or np.inf)


HEAD = "discount: 0.5\nvalues: cost\nstates: a b c\nactions: 2\nobservations: x y\n"
BODY = "T: * uniform\nT: 1 : b\n0 1 0 # a remark\nT:1:c reset\nO: * uniform\nO: 0 : * : x 0.25 O: 0 : * : y .75\n"


def loaded(tmp_path, text):
    (path := tmp_path / "model.POMDP").write_text(text)
    return bridge.load(path)


@pytest.mark.parametrize(
    ("start", "belief"),
    [
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: 1 0 0", [1, 0, 0]),
        ("start: uniform", [1, 1, 1]),
        ("start include: a 2", [1, 0, 1]),
        ("start exclude: a", [0, 1, 1]),
        ("", [1, 1, 1]),
    ],
)
def test_every_form_of_start(tmp_path, start, belief):
    pomdp, belief = loaded(tmp_path, f"{HEAD}{start}\n{BODY}"), np.divide(belief, sum(belief))
    np.testing.assert_allclose([pomdp.initial, pomdp.mdp.P.toarray()[5]], [belief, belief])


def test_every_form_of_reward(tmp_path):
    rewards = "R: * : * : * : * 7\nR: 0 : a\n1 2\n3 4\n5 6\nR: 1 : b : b\n10 20\nR: 0 : c : * : y -1e0\n"
    np.testing.assert_allclose(loaded(tmp_path, HEAD + BODY + rewards).mdp.cost, [[3.75, 7], [7, 15], [1, 7]])
    mdp = loaded(
        tmp_path,
        "discount:0.5 states:2 actions:go stay\nT:go uniform T:stay identity\nR:go\n1 3\n5 7\nR:stay:0 4 9 R:stay:1:* "
        "2",
    )
    assert (type(mdp), mdp.reward.tolist()) == (MDP, [[2, 4], [6, 2]])
    bridge.save(mdp, tmp_path / "again.pomdp")
    assert bridge.load(tmp_path / "again.pomdp").reward.tolist() == [[2, 4], [6, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + BODY + "T: 0 : d : a 1", "Line 12: 'd' is not one of the states"),
        (HEAD + "T: 0\n1 0 0\n0 one 0\n0 0 1", "Line 8: .*'one'"),
        (HEAD + "T: 0 : a\n1 0", "Line 6: .*needs 3 numbers, but has 2"),
        (HEAD + "T: 0 : a : a 1.5", "Line 6: a probability"),
        (HEAD + "Q: 0 identity", "Line 6: 'Q' is not a keyword"),
        ("hello\n" + HEAD, "Line 1"),
        (HEAD + BODY + "T: 0 : a : a 0", "state 'a', action 0 sum to 0.66"),
        ("discount: 0.5\nstates: 99999999999\nactions: 1", "Line 2"),
        ("discount: 0.5\nstates: 1000000\nactions: 1\nT: * uniform", "Line 4: .*limit"),
    ],
)
def test_a_syntax_error_names_its_line(tmp_path, text, message):
    with pytest.raises(bridge.ModelError, match=message):
        loaded(tmp_path, text)
