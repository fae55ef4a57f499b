"""Cross-checks pass on right answers, and fail on planted faults."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import hard_cases
from scipy import linalg

import bridge
from bridge import models
from bridge.api.routes import SOLVERS
from bridge.checks import crosscheck as checks


def plant_fault(monkeypatch, problem, method, spoil):
    routes = SOLVERS[type(problem), problem.criterion]
    route = routes[method]
    monkeypatch.setitem(routes, method, route._replace(run=lambda *given, **named: spoil(route.run(*given, **named))))


def blamed(report):
    return set.intersection(*({row.first, row.second} for row in report.rows if not row.ok))


@pytest.mark.parametrize(
    "model", [models.forest, models.inventory, models.random, models.scalar_lqr, models.double_integrator]
)
def test_ready_made_problems_pass(model):
    report = bridge.crosscheck(model())
    assert report.ok
    assert [row.verdict for row in report.rows] == ["agree"] * 6
    assert str(report).endswith("OK: 6 agree")


@pytest.mark.parametrize(
    "case",
    hard_cases(
        "mdp-discount",
        "mdp-near",
        "mdp-huge",
        "lq-singular",
        "lq-undetectable",
        "lq-badly",
        "total-zero",
        "total-dead",
        "average-",
    ),
)
def test_hard_cases_pass(case):
    report = bridge.crosscheck((bridge.MDP if case["kind"] == "mdp" else bridge.LQ)(**case["input"]))
    assert [row.verdict for row in report.rows] == ["agree"] * 6


@pytest.mark.parametrize("method", ["vi", "pi", "lp", "dual-lp"])
def test_a_fault_in_an_mdp_route_is_caught(monkeypatch, method):
    mdp = models.inventory()
    plant_fault(monkeypatch, mdp, method, lambda good: replace(good, value=good.value * (1 + 1e-8)))
    report = bridge.crosscheck(mdp)
    assert not report
    assert blamed(report) == {method}


@pytest.mark.parametrize("method", ["vi", "pi", "doubling", "scipy"])
def test_a_fault_in_an_lq_route_is_caught(monkeypatch, method):
    lq = models.double_integrator()
    if method == "scipy":
        true = linalg.solve_discrete_are
        monkeypatch.setattr(linalg, "solve_discrete_are", lambda *given, **named: 1.001 * true(*given, **named))
    else:
        plant_fault(monkeypatch, lq, method, lambda good: replace(good, P=good.P * (1 + 1e-9)))
    assert blamed(bridge.crosscheck(lq)) == {method}


def test_nan_never_agrees(monkeypatch):
    mdp = models.forest()
    plant_fault(monkeypatch, mdp, "vi", lambda good: replace(good, value=good.value * np.nan))
    assert not bridge.crosscheck(mdp).ok


def test_routes_that_are_too_large_are_shown_as_skipped(monkeypatch):
    monkeypatch.setattr(checks, "MOST_LP_STATES", 10)
    report = bridge.crosscheck(models.random())
    assert report.ok
    assert [(row.first, row.verdict) for row in report.rows] == [
        ("vi", "agree"),
        ("lp", "skipped"),
        ("dual-lp", "skipped"),
    ]


def test_comparing_nothing_is_not_ok():
    report = bridge.crosscheck(models.maze(80), time_limit=1e-6)
    assert not report.ok
    assert "nothing was compared" in str(report)


@pytest.mark.parametrize(
    "matrices",
    [
        (1.2, 1, 1, 1e10),
        ([[0.5, 0.3], [-0.2, 0.4]], [1, 2], 1e-10 * np.eye(2), 1),
        ([[0.5, 0.3], [-0.2, 0.4]], [1, 2], np.zeros((2, 2)), 1),
        ([[1, 1], [0, 1]], [0.5, 1], np.eye(2), 1e10),
        (0.5, 1, 0.01, 1, 0.1),
    ],
)
def test_poor_scaling_and_a_zero_solution_raise_no_false_alarm(matrices):
    assert [row.verdict for row in bridge.crosscheck(bridge.LQ(*matrices, dt=1)).rows] == ["agree"] * 6


def test_a_long_drifting_chain():
    state, P = np.arange(100), np.zeros((100, 1, 100))
    P[state, 0, np.minimum(state + 1, 99)] += 0.9
    P[state, 0, np.maximum(state - 1, 0)] += 1 - 0.9
    assert [row.verdict for row in bridge.crosscheck(bridge.MDP(P, state == 99, discount=0.99)).rows] == ["agree"] * 6
