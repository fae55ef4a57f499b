"""The other libraries, each as an `Entrant` at the same accuracy."""

from itertools import pairwise

import mdpsolver
import numpy as np
from quantecon.markov import DiscreteDP, backward_induction
from timing import Entrant

TOL = 1e-6


def _as_pairs(workload):
    state, action = np.indices(workload.reward.shape).reshape(2, -1)
    return workload.reward.ravel(), workload.P, workload.discount, state, action


def quantecon(method, k=20):
    def solve(model):
        return model.solve(method, epsilon=2 * TOL, max_iter=10**9, k=k).v

    name = f"QuantEcon {method}" + f" k={k}" * (method == "mpi")
    return Entrant(name, lambda given: DiscreteDP(*given), solve, _as_pairs)


def quantecon_horizon(steps):
    return Entrant(
        "QuantEcon", lambda given: DiscreteDP(*given), lambda model: backward_induction(model, steps)[0][0], _as_pairs
    )


def warm_up_quantecon(workload):
    """Compile its kernels once, before any process is forked."""
    for entrant in (quantecon("mpi"), quantecon("pi"), quantecon("vi"), quantecon_horizon(2)):
        entrant.solve(entrant.build(entrant.convert(workload)))


def mdp_solver(algorithm, update, criterion="discounted"):
    def convert(workload):
        n_actions, P = workload.reward.shape[1], workload.P

        def nested(flat):
            rows = [flat[start:stop] for start, stop in pairwise(P.indptr.tolist())]
            return [rows[start : start + n_actions] for start in range(0, len(rows), n_actions)]

        return workload.discount, workload.reward.tolist(), nested(P.data.tolist()), nested(P.indices.tolist())

    def build(given):
        model = mdpsolver.model()
        model.mdp(given[0], given[1], tranMatProbs=given[2], tranMatColumns=given[3])
        return model

    def solve(model):
        model.solve(algorithm, tolerance=TOL, update=update, criterion=criterion)
        return model.getValueVector()

    return Entrant(f"mdpsolver {algorithm} {update}", build, solve, convert)
