"""Every way of stating a model gives the same model."""

import copy
import pickle

import numpy as np
import pytest
from oracles import ExactMDP
from scipy import sparse

import bridge
from bridge import MDP

RNG = np.random.default_rng(0)
S, A = 4, 3
P = RNG.dirichlet(np.ones(S), size=(S, A)) * (RNG.random((S, A, S)) < 0.7) + 0.1 * np.eye(S)[:, None]
P /= P.sum(axis=2, keepdims=True)
BY_TRANSITION = RNG.normal(size=(S, A, S))
R = (P * BY_TRANSITION).sum(axis=2)
FLAT = P.reshape(-1, S)
TRUTH = ExactMDP(P, BY_TRANSITION, 0.9).optimum().astype(float)
ORDER = RNG.permutation(S * A)
ROWS = [(*index, P[index], BY_TRANSITION[index]) for index in np.ndindex(P.shape)]


def untidy():
    """Repeated, unsorted and explicitly zero entries, with 64-bit indices."""
    columns = np.tile(np.r_[np.arange(S)[::-1], np.arange(S)], S * A)
    data = np.c_[FLAT[:, ::-1] / 4, FLAT * 3 / 4].ravel()
    return sparse.csr_array((data, columns, np.arange(0, len(data) + 1, 2 * S)))


def step(state, action):
    return [(target, P[state, action, target], BY_TRANSITION[state, action, target]) for target in range(S)]


FORMS = {
    "dense": lambda **o: MDP(P, R, **o),
    "lists": lambda **o: MDP(P.tolist(), reward=R.tolist(), **o),
    "fortran": lambda **o: MDP(np.asfortranarray(P), np.asfortranarray(R), **o),
    "by transition": lambda **o: MDP(P, BY_TRANSITION, **o),
    "csr": lambda **o: MDP(sparse.csr_array(FLAT), R, **o),
    "old matrix class": lambda **o: MDP(sparse.csc_matrix(FLAT), sparse.csr_matrix(R), **o),
    "coo in three axes": lambda **o: MDP(sparse.coo_array(P), R, **o),
    "flat reward": lambda **o: MDP(sparse.lil_array(FLAT), R.ravel(), **o),
    "untidy": lambda **o: MDP(untidy(), BY_TRANSITION, **o),
    "sparse reward": lambda **o: MDP(untidy(), sparse.coo_matrix(BY_TRANSITION.reshape(-1, S)), **o),
    "pairs": lambda **o: MDP.from_pairs(ORDER // A, ORDER % A, FLAT[ORDER], R.ravel()[ORDER], **o),
    "sparse pairs": lambda **o: MDP.from_pairs(
        ORDER // A, ORDER % A, sparse.csr_array(FLAT[ORDER]), BY_TRANSITION.reshape(-1, S)[ORDER], **o
    ),
    "toolbox": lambda **o: MDP.from_action_matrices(P.swapaxes(0, 1), R, **o),
    "toolbox by transition": lambda **o: MDP.from_action_matrices(P.swapaxes(0, 1), BY_TRANSITION.swapaxes(0, 1), **o),
    "sparse toolbox": lambda **o: MDP.from_action_matrices(
        [sparse.csr_matrix(P[:, a]) for a in range(A)], [sparse.csr_array(BY_TRANSITION[:, a]) for a in range(A)], **o
    ),
    "transitions": lambda **o: MDP.from_transitions(reversed(ROWS), **o),
    "function": lambda **o: MDP.from_function(step, 2, range(A), **o),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_agree(form):
    mdp = FORMS[form](discount=0.9)
    np.testing.assert_allclose(bridge.solve(mdp).value, TRUTH, atol=1e-12)
    np.testing.assert_allclose(mdp.P.toarray(), FLAT, atol=1e-15)
    np.testing.assert_allclose(mdp.reward, R, atol=1e-15)


@pytest.mark.parametrize("form", FORMS)
def test_forms_honour_allowed_and_goal(form):
    allowed = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 1], [1, 1, 0]], bool)
    ended, reward = P.copy(), R.copy()
    ended[1], reward[1] = np.eye(S)[1], 0
    truth = ExactMDP(ended, reward, 0.9, allowed | (np.arange(S) == 1)[:, None]).optimum().astype(float)
    solution = bridge.solve(FORMS[form](discount=0.9, allowed=allowed, goal=[1]))
    np.testing.assert_allclose(solution.value, truth, atol=1e-12)
    assert solution.value[1] == 0


def test_costs_keep_their_sign():
    solution = bridge.solve(MDP(P, cost=-R, discount=0.9))
    np.testing.assert_allclose(solution.value, -TRUTH, atol=1e-12)
    np.testing.assert_allclose(solution.q.min(axis=1), -TRUTH, atol=1e-12)
    assert solution.mdp.reward is None
    np.testing.assert_array_equal(solution.mdp.cost, -R)


def test_one_payoff_for_every_step():
    np.testing.assert_allclose(bridge.solve(MDP(P, cost=2, discount=0.75)).value, 8)


def test_forbidden_rows_may_hold_anything():
    broken, reward, allowed = P.copy(), BY_TRANSITION.copy(), np.ones((S, A), bool)
    broken[0, 1], broken[2, 2], reward[0, 1], allowed[0, 1], allowed[2, 2] = np.nan, -5, np.nan, False, False
    truth = ExactMDP(P, BY_TRANSITION, 0.9, allowed).optimum().astype(float)
    solution = bridge.solve(MDP(broken, reward, discount=0.9, allowed=allowed))
    np.testing.assert_allclose(solution.value, truth, atol=1e-12)
    np.testing.assert_array_equal(solution.q == -np.inf, ~allowed)


def test_an_infinitely_bad_payoff_forbids_the_action():
    cost = np.where(np.eye(S, A), np.inf, 1.0)
    np.testing.assert_array_equal(MDP(P, cost=cost, discount=0.9).allowed, np.isfinite(cost))


def test_a_remainder_that_rounds_below_zero_counts_as_zero():
    assert (rest := 1 - 0.9 - 0.1) < 0
    assert MDP(np.tile([0.9, 0.1, rest], (3, 1, 1)), 1, discount=0.5).P.nnz == 6


@pytest.mark.parametrize("make", [np.array, lambda _: untidy(), lambda given: sparse.csr_array(given.reshape(-1, S))])
def test_inputs_are_neither_changed_nor_kept(make):
    given = {"P": make(P * (1 + 1e-6)), "reward": R.copy(), "initial": np.full(S, 0.250001)}
    before = pickle.dumps(given)
    mdp = MDP(**given, discount=0.9)
    bridge.solve(mdp)
    assert pickle.dumps(given) == before
    for array in (*given.values(), mdp.P, mdp.reward):
        (array.data if sparse.issparse(array) else array)[:] = 7
    np.testing.assert_allclose(bridge.solve(mdp).initial_value, TRUTH.mean(), atol=1e-12)


def test_models_are_immutable_and_can_be_copied():
    mdp = MDP(P, R, discount=0.9, initial={0: 1})
    with pytest.raises(AttributeError, match="immutable"):
        mdp.discount = 2
    with pytest.raises(ValueError, match="read-only"):
        mdp.initial[0] = 2
    solution = bridge.solve(mdp)
    for twin in (pickle.loads(pickle.dumps(solution)), copy.deepcopy(solution)):
        np.testing.assert_array_equal(bridge.solve(twin.mdp).value, solution.value)


def test_repeated_transitions_add_up_and_weight_their_payoffs():
    rows = [("a", "go", "b", 0.25, 8), ("a", "go", "b", 0.75, 4), ("a", "wait", "a", 1, 3)]
    solution = bridge.solve(MDP.from_transitions(rows, payoff="cost", discount=0.5, goal=["b"]))
    assert solution.q_at("a") == pytest.approx({"go": 5, "wait": 5.5})
    assert solution.action_at("a") == "go"


def test_label_order():
    rows = [(10, "x", -3, 1, 0), (-3, "y", 10, 1, 1)]
    assert MDP.from_transitions(rows, discount=0.5).states == (-3, 10)
    assert MDP.from_transitions(rows, discount=0.5, states=[10, -3], actions=["y", "x"]).actions == ("y", "x")


def test_exploring_finds_only_reachable_states_and_stops_at_goals():
    def move(cell, action):
        ahead = (cell[0] + (action == "right"), cell[1] + (action == "up"))
        return [] if ahead[1] > 1 else [(ahead, 1.0, 1.0), ("never", 0.0, 0.0)]

    mdp = MDP.from_function(
        move, (0, 0), lambda cell: ["right", "up"], payoff="cost", is_goal=lambda cell: cell[0] == 2, discount=0.5
    )
    assert set(mdp.states) == {(x, y) for x in range(3) for y in range(2)}
    assert set(mdp.goal) == {(2, 0), (2, 1)}
    solution = bridge.solve(mdp)
    assert solution.initial_value == pytest.approx(1.5)
    assert list(solution.q_at((0, 1))) == ["right"]


def test_rows_and_outcomes_may_be_arrays():
    np.testing.assert_allclose(bridge.solve(MDP.from_transitions(np.array(ROWS[::-1]), discount=0.9)).value, TRUTH)
    mdp = MDP.from_function(lambda s, a: np.array(step(int(s), a)), 3, range(A), discount=0.9)
    np.testing.assert_allclose(bridge.solve(mdp).value, TRUTH)


def test_huge_integer_labels_stay_apart():
    labels = (0, 2**63, 2**63 + 1)
    assert MDP.from_transitions([(label, 0, 0, 1, 0) for label in labels], discount=0.5).states == labels
