"""device="cuda". Most of these need a GPU, and skip where there is none."""

import gc
import sys

import numpy as np
import pytest
import workloads
from oracles import ExactMDP, distance, hard_cases, random_model
from scipy import sparse

import bridge
from bridge import models


@pytest.fixture
def cupy():
    module = pytest.importorskip("cupy", reason="CuPy is not installed")
    if not module.cuda.is_available():
        pytest.skip("there is no GPU")
    return module


def test_without_cupy_there_is_an_error_and_no_fall_back(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(bridge.DeviceError, match="needs CuPy"):
        bridge.solve(models.forest(), device="cuda")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (models.forest, {"method": "lp", "device": "cuda"}, "on a GPU.*mpi"),
        (models.scalar_lqr, {"device": "cuda"}, "no method.*on a GPU"),
        (models.forest, {"device": "tpu"}, "'cpu' or 'cuda'"),
    ],
)
def test_what_a_gpu_cannot_do_is_refused(model, options, message):
    with pytest.raises(bridge.ModelError, match=message):
        bridge.solve(model(), **options)


@pytest.mark.parametrize("method", ["auto", "vi"])
@pytest.mark.parametrize("seed", range(25))
def test_bounds_against_exact_arithmetic(cupy, seed, method):
    model = random_model(seed)
    oracle = ExactMDP(**model, discount=0.9)
    optimum = oracle.optimum()
    for tol in (None, 1e-13 * float(abs(optimum).max()) or None):
        solution = bridge.solve(bridge.MDP(**model, discount=0.9), method, tol, device="cuda")
        assert distance(solution.value, optimum) <= solution.error_bound
        assert (optimum - oracle.value(solution.policy)).max() <= solution.policy_loss_bound


@pytest.mark.parametrize("case", hard_cases("mdp-exact-ties", "mdp-near-ties", "mdp-masked", "mdp-discount-zero"))
def test_hard_cases(cupy, case):
    solution = bridge.solve(bridge.MDP(**case["input"]), device="cuda")
    assert abs(solution.value - case["expect"]["value"]).max() <= solution.error_bound


def ragged(**options):
    rng = np.random.default_rng(0)
    counts = np.r_[3000, rng.integers(1, 5, 996), 700, 1, 257]
    state, action = np.repeat(np.arange(1000), counts), np.concatenate([np.arange(count) for count in counts])
    P = sparse.random_array((len(state), 1000), density=0.004, rng=rng).tolil()
    P[:, 0], P[5] = 0.1, 1
    P = sparse.diags_array(1 / P.sum(axis=1)) @ P
    return bridge.MDP.from_pairs(state, action, P, cost=rng.random(len(state)), **options)


def family(name, *size):
    return lambda **options: bridge.MDP(*workloads.FAMILIES[name](*size)[:2], **options)


SHAPES = {
    "maze": family("maze", 60),
    "one action": family("garnet", 5000, 1, 7),
    "garnet": family("garnet", 5000, 10, 14),
    "wide rows": family("garnet", 900, 3, 500),
    "many actions, shared rows": family("inventory", 400, 300),
    "ragged": ragged,
}


@pytest.mark.parametrize("criterion", [{"discount": 0.98}, {"horizon": 9}])
@pytest.mark.parametrize("shape", SHAPES)
def test_agrees_with_the_cpu(cupy, shape, criterion):
    mdp = SHAPES[shape](**criterion)
    here = bridge.solve(mdp)
    for method in ("auto", "vi"):
        there = bridge.solve(mdp, method, device="cuda")
        assert abs(here.value - there.value).max() <= here.error_bound + there.error_bound
        attained = bridge.evaluate(mdp, there.policy)
        slack = there.policy_loss_bound + here.error_bound + attained.error_bound
        assert abs(attained.value - here.value).max() <= slack


def test_cupy_arrays_are_accepted(cupy):
    from cupyx.scipy.sparse import csr_matrix

    P, reward, discount = workloads.garnet(50)
    truth = bridge.solve(bridge.MDP(P, reward, discount=discount)).value
    for given in (csr_matrix(P), cupy.asarray(P.toarray().reshape(50, -1, 50))):
        mdp = bridge.MDP(given, cupy.asarray(reward), discount=discount, allowed=cupy.ones(reward.shape, bool))
        np.testing.assert_allclose(bridge.solve(mdp, device="cuda", warm_start=cupy.ones(50)).value, truth, atol=1e-6)


def test_device_memory_is_freed_with_the_model_and_too_little_is_an_error(cupy):
    pool, mdp = cupy.get_default_memory_pool(), models.random(100_000)
    gc.collect()
    before = pool.used_bytes()
    bridge.solve(mdp, device="cuda")
    assert pool.used_bytes() > before + 20e6
    del mdp
    gc.collect()
    assert pool.used_bytes() == before
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + 1000)
    try:
        with pytest.raises(bridge.DeviceError, match="too little free memory"):
            bridge.solve(models.random(100_000), device="cuda")
    finally:
        pool.set_limit(size=0)
