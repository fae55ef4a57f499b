"""Small inputs on which other libraries go wrong."""

import numpy as np
import pytest
from oracles import hard_cases

import bridge


def numbers(given):
    return {name: np.array(value, float) if name in ("reward", "cost") else value for name, value in given.items()}


def check_mdp(case, method):
    expect = case["expect"]
    if "error" in expect:
        with pytest.raises(getattr(bridge, expect["error"])):
            bridge.solve(bridge.MDP(**numbers(case["input"])), method)
        return None
    solution = bridge.solve(bridge.MDP(**numbers(case["input"])), method)
    truth = np.array(expect.get("value", expect.get("gain")), float)
    value = solution.value[0] if "horizon" in case["input"] else getattr(solution, "gain", solution.value)
    finite = np.isfinite(truth)
    size = abs(truth[finite]).max()
    np.testing.assert_array_equal(value[~finite], truth[~finite])
    assert abs(value[finite] - truth[finite]).max() <= solution.error_bound + np.spacing(size) / 2  # truth is rounded
    assert solution.error_bound <= max(expect["atol"], 2e-9 * size)
    return solution


@pytest.mark.parametrize("method", ["auto", "vi", "pi", "mpi", "lp", "dual-lp"])
@pytest.mark.parametrize("case", hard_cases("mdp-"))
def test_discounted(case, method):
    solution = check_mdp(case, method)
    if solution is not None and method in ("auto", "pi"):
        assert solution.iterations <= 10  # the forest changes one state at a time


@pytest.mark.parametrize("method", ["auto", "vi", "pi", "lp", "dual-lp"])
@pytest.mark.parametrize("case", hard_cases("total-", "average-"))
def test_undiscounted(case, method):
    check_mdp(case, method)


@pytest.mark.parametrize("case", hard_cases("horizon-"))
def test_finite_horizon(case):
    check_mdp(case, "auto")


@pytest.mark.filterwarnings("ignore:The discounted optimum leaves")
@pytest.mark.parametrize("method", ["auto", "schur", "vi", "pi", "sdp"])
@pytest.mark.parametrize("case", hard_cases("lq-"))
def test_linear_quadratic(case, method):
    expect = case["expect"]
    if case["id"] == "lq-fast-sampling" and method == "vi":  # it would need a billion steps
        expect = {"error": "ConvergenceError"}
    if "error" in expect:
        with pytest.raises(getattr(bridge, expect["error"])):
            bridge.solve(bridge.LQ(**case["input"]), method, max_iter=2000)
        return
    solution = bridge.solve(bridge.LQ(**case["input"]), method)
    np.testing.assert_allclose(solution.P, expect["P"], rtol=expect["rtol"])
    np.testing.assert_allclose(solution.K, expect["K"], rtol=expect["rtol"])
