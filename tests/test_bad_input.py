"""Bad input gets a ModelError that names the place."""

import numpy as np
import pytest
from scipy import sparse

import bridge
from bridge import LQ, MDP

P, R = np.full((3, 2, 3), 1 / 3), np.ones((3, 2))
NAMES = {"states": ["low", "mid", "high"], "actions": ["hold", "sell"]}
PLACE = "state 'mid', action 'sell'"


def changed(array, index, entry):
    array = np.array(array, float)
    array[index] = entry
    return array


def mdp(P=P, **options):
    return MDP(P, **{"reward": R, "discount": 0.9, **NAMES, **options})


def raw(columns, indptr):
    matrix = sparse.csr_array(np.eye(3)[[0, 1, 2, 0, 1, 2]])
    matrix.indices, matrix.indptr = np.array(columns), np.array(indptr)
    return matrix


def listed(*rows, **options):
    return MDP.from_transitions(rows, discount=0.9, **options)


def lq(**options):
    return LQ(**{"A": np.eye(2), "B": [0, 1], "Q": np.eye(2), "R": 1, "dt": 1, **options})


CASES = [
    (lambda: mdp(changed(P, (1, 1, 2), np.nan)), f"{PLACE} to state 'high' is nan"),
    (lambda: mdp(changed(P, (1, 1, 2), np.inf)), f"{PLACE} to state 'high' is inf"),
    (lambda: mdp(changed(P, (1, 1), [0.75, 0.5, -0.25])), f"{PLACE} to state 'high' is -0.25"),
    (lambda: mdp(changed(P, (1, 1), [0.5, 0.5, -1e-12])), f"{PLACE} to state 'high' is -1e-12"),
    (lambda: mdp(changed(P, (1, 1), 0.333)), f"{PLACE} sum to 0.999"),
    (lambda: mdp(changed(P, (1, 1), [0.5, 0.50002, 0])), f"{PLACE} sum to 1.00002"),
    (lambda: mdp(changed(P, (1, 1), 0)), f"{PLACE} sum to 0.*allowed="),
    (lambda: mdp(0 * P, reward=P), "state 'low', action 'hold' sum to 0"),
    (lambda: mdp(raw([0, 1, 2, 7, 1, 2], range(7))), f"{PLACE} has an entry in column 7"),
    (lambda: mdp(raw([0, 1, 2, 2**32, 1, 2], range(7)), reward=P), f"{PLACE} has an entry in column 4294967296"),
    (lambda: mdp(raw([0, 1, 2, -1, 1, 2], range(7))), f"{PLACE} has an entry in column -1"),
    (lambda: mdp(raw([0] * 6, [0, 9, 2, 3, 4, 5, 6])), "corrupt"),
    (lambda: mdp(P.swapaxes(0, 1)), "from_action_matrices"),
    (lambda: mdp([sparse.eye_array(3)] * 2), "from_action_matrices"),
    (lambda: mdp(sparse.eye_array(7, 3)), r"\(S\*A, S\).*\(7, 3\)"),
    (lambda: mdp(np.eye(3)), r"\(S, A, S\).*\(3, 3\)"),
    (lambda: mdp(np.ones((0, 2, 0))), "shape"),
    (lambda: mdp([[[1, 0], [1]]]), "P must be a rectangular array"),
    (lambda: mdp(P + 0j), "real numbers"),
    (lambda: mdp(None), "shape"),
    (lambda: mdp(reward=changed(R, (1, 1), np.nan)), f"reward at {PLACE} is nan"),
    (lambda: mdp(reward=changed(R, (1, 1), np.inf)), f"reward at {PLACE} is inf"),
    (lambda: mdp(reward=None, cost=changed(R, (1, 1), -np.inf)), f"cost at {PLACE} is -inf"),
    (lambda: mdp(changed(P, (1, 1), [1, 0, 0]), reward=changed(P, (1, 1, 2), np.nan)), f"{PLACE} is nan"),
    (lambda: mdp(reward=R.T), r"\(2, 3\). Transpose"),
    (lambda: mdp(reward=np.ones(2)), r"reward must have shape \(3,\)"),
    (lambda: mdp(reward="high"), "reward must be a rectangular array"),
    (lambda: mdp(cost=R), "both were"),
    (lambda: mdp(reward=None), "neither was"),
    (lambda: mdp(allowed=[[1, 1], [0, 0], [1, 0]]), "No action is available in state 'mid'"),
    (lambda: mdp(reward=changed(R, 1, -np.inf)), "No action is available in state 'mid'"),
    (lambda: mdp(allowed=np.zeros((3, 2), bool)), "No action is available in state 'low'"),
    (lambda: mdp(allowed=[1, 1]), "allowed must have shape"),
    (lambda: mdp(allowed=R / 2), r"allowed\[0, 0\] is 0.5"),
    *((lambda given=given: mdp(discount=given), "discount") for given in (None, -0.1, 1.01, np.nan, "0.9", True)),
    (lambda: mdp(gamma=0.9), "no option gamma="),
    (lambda: mdp(horizon=2.5), "horizon must be a whole number"),
    (lambda: mdp(terminal=[0, 0, 0]), "needs horizon="),
    (lambda: mdp(initial=[0.5, 0.6, 0]), "sums to 1.1"),
    (lambda: mdp(initial=[1.5, -0.5, 0]), "-0.5 at state 'mid'"),
    (lambda: mdp(initial=0), "one number for each state"),
    (lambda: mdp(initial={"top": 1}), "no state 'top'"),
    (lambda: mdp(goal="high"), r"goal=\['high'\]"),
    (lambda: mdp(states=["a", "b"]), "2 labels, but the model has 3 states"),
    (lambda: mdp(states=["a", "b", "a"]), "'a' appears 2 times"),
    (lambda: mdp(states=[[0], [1], [2]]), "hashable"),
    (lambda: mdp(actions={"a", "b"}), "no order"),
    (lambda: MDP.from_action_matrices(P, R, discount=0.9), "goes to MDP itself"),
    (
        lambda: MDP.from_pairs([0, 0], [1, 1], [[1], [1]], 1, discount=0.9),
        "Rows 0 and 1 are both for state 0, action 1",
    ),
    (lambda: MDP.from_pairs([0, 1], [0, 0], [[1], [1]], 1, discount=0.9), r"pair_states\[1\] is 1"),
    (lambda: MDP.from_pairs([0], [0.5], [[1]], 1, discount=0.9), "whole numbers"),
    (lambda: listed(), "no transitions"),
    (lambda: listed(("a", "x", "a", 1)), "Transition 0"),
    (lambda: listed(("a", "x", "a", "1", 0)), "Transition 0"),
    (lambda: listed(("a", "x", "b", 1, 0)), "No action is available in state 'b'.*goal="),
    (lambda: listed(("a", "x", "a", 1.5, 0), ("a", "x", "a", -0.5, 0)), "is -0.5"),
    (lambda: listed(("a", "x", "b", 1, 0), states=["a"]), "'b' is not one of the states"),
    (lambda: MDP.from_function(lambda s, a: [(s + 1, 1, 0)], 0, [0], discount=0.9, max_states=50), "max_states=50"),
    (lambda: MDP.from_function(lambda s, a: [([s], 1, 0)], 0, ["go"], discount=0.9), r"transitions\(0, 'go'\)"),
    (lambda: MDP.from_function(lambda s, a: [(1, 0, 0)], 0, ["go"], discount=0.9), "sum to 0"),
    (lambda: bridge.solve(P), "takes a bridge.MDP"),
    (lambda: bridge.solve(mdp(), "simplex"), "no method 'simplex'.*dual-lp"),
    (lambda: bridge.solve(mdp(horizon=3), "pi"), "finite-horizon"),
    (lambda: bridge.solve(mdp(), "vi", sweeps=3), "no option sweeps="),
    (lambda: bridge.solve(mdp(), "mpi", sweeps=0), "sweeps must be"),
    *((lambda given=given: bridge.solve(mdp(), tol=given), "tol must be") for given in (0, -1, np.nan, "small")),
    (lambda: bridge.solve(mdp(), max_iter=0), "max_iter"),
    (lambda: bridge.solve(mdp(), warm_start=[0, np.nan, 0]), "warm_start is nan at state 'mid'"),
    (lambda: bridge.evaluate(mdp(), [0, 2, 0]), "action 2 in state 'mid'"),
    (lambda: bridge.evaluate(mdp(), [0, -1, 0]), "action -1 in state 'mid'"),
    (lambda: bridge.evaluate(mdp(), [0, 0.5, 0]), "whole numbers"),
    (lambda: bridge.evaluate(mdp(), [0, 1]), r"\(3,\) action indices"),
    (lambda: bridge.evaluate(mdp(), R), "in state 'low' sum to 2"),
    (lambda: bridge.evaluate(mdp(), changed(R / 2, 1, [1.5, -0.5])), "-0.5 to action 'sell' in state 'mid'"),
    (lambda: bridge.evaluate(mdp(), changed(R / 2, (1, 1), np.nan)), "nan to action 'sell' in state 'mid'"),
    (lambda: bridge.evaluate(mdp(), {"low": "hold"}), "in state 'mid' sum to 0"),
    (lambda: bridge.evaluate(mdp(allowed=changed(R, (1, 1), 0)), [1, 1, 1]), "'sell' in state 'mid'.*not available"),
    (lambda: bridge.occupancy(mdp(), [0, 0, 0]), "initial="),
    (lambda: bridge.backup(mdp(), [0, 0]), "one number for each state"),
    (lambda: bridge.solve(mdp()).value_at(0), "no state 0"),
    (lambda: lq(dt=None), "dt is required"),
    (lambda: lq(dt=-1), "dt must be"),
    (lambda: lq(A=np.ones((2, 3))), r"A must have shape \(2, 2\)"),
    (lambda: lq(B=[[0, 1]]), "B must have shape"),
    (lambda: lq(Q=[1, 1]), "numpy.diag"),
    (lambda: lq(Q=[[1, 0.5], [0, 1]]), r"Q\[0, 1\] is 0.5"),
    (lambda: lq(A=[[1, np.nan], [0, 1]]), r"A\[0, 1\] is nan"),
    (lambda: lq(discount=1.5), "discount"),
]


@pytest.mark.parametrize(("call", "message"), CASES, ids=[message for _, message in CASES])
def test_the_error_names_the_fault(call, message):
    with pytest.raises(bridge.ModelError, match=message):
        call()
