"""Cross-checks pass on right answers, and fail on planted faults."""

import json
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from oracles import hard_cases
from scipy import linalg

import bridge
from bridge import Budget, ConstrainedMDP, ControlProblem, Grid, models
from bridge.api.routes import SOLVERS
from bridge.checks import budgets, gridded, plants, quadratic, tables

SWAY = ControlProblem(
    lambda x, u: [x[1], u[0] - np.sin(x[0]) - x[1]], lambda x, u: x @ x + u @ u, dt=0, input_bounds=(-3, 3)
)
WEAR = ConstrainedMDP(models.random(20, discount=0.9), {"wear": Budget(np.tile([0.0, 1, 2, 3], (20, 1)), 8)})
PROBLEMS = {
    "mdp": (models.inventory(), {}),
    "timed": (models.inventory().replace(horizon=5), {}),
    "lq": (models.scalar_lqr(), {}),
    "continuous": (bridge.LQ(0.5, 1, 1, 1, dt=0), {}),
    "plant": (SWAY, {"grid": Grid([-1.5, -1.5], [1.5, 1.5], 61)}),
    "budgets": (WEAR, {}),
}


def plant_fault(monkeypatch, problem, method, spoil):
    routes = SOLVERS[type(problem), problem.criterion]
    route = routes[method]
    monkeypatch.setitem(routes, method, route._replace(run=lambda *given, **named: spoil(route.run(*given, **named))))


def verdicts(report, verdict):
    return {row.first for row in report.rows if row.verdict == verdict}


@pytest.mark.parametrize(("name", "rows"), list(zip(PROBLEMS, [8, 4, 6, 8, 7, 4], strict=True)))
def test_every_route_runs_and_agrees(name, rows):
    report = bridge.crosscheck(PROBLEMS[name][0], **PROBLEMS[name][1])
    report.assert_ok()
    assert str(report).endswith(f"OK: {rows} agree")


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
    report = bridge.crosscheck((bridge.MDP if case["kind"] == "mdp" else bridge.LQ)(**case["input"]), time_limit=2)
    assert report.ok
    assert len(verdicts(report, "agree")) >= 3


def scaled(field, factor):
    return lambda good: replace(good, **{field: getattr(good, field) * factor})


def grid_fault(good):
    return replace(good, slices=[each._replace(value=1.5 * each.value) for each in good.slices])


@pytest.mark.parametrize(
    ("name", "method", "spoil", "row"),
    [
        *(("mdp", method, scaled("value", 1 + 1e-8), method) for method in ("vi", "ipi", "lp", "dual-lp")),
        *(("lq", method, scaled("P", 1 + 1e-9), method) for method in ("vi", "pi")),
        ("lq", "sdp", scaled("P", 1.001), "sdp"),
        *(("budgets", method, scaled("objective", 1 + 1e-8), method) for method in ("lp", "dual-lp")),
        ("plant", "upwind", grid_fault, "upwind grid"),
        ("plant", "ilqr", scaled("cost", 1.05), "iLQR"),
        ("plant", "ilqr", scaled("costates", 1.1), "costate"),
    ],
)
def test_a_fault_in_a_solver_turns_its_own_row_red(monkeypatch, name, method, spoil, row):
    problem, options = PROBLEMS[name]
    plant_fault(monkeypatch, problem, method, spoil)
    report = bridge.crosscheck(problem, **options)
    assert verdicts(report, "DISAGREE") == {row}
    with pytest.raises(AssertionError, match="NOT OK"):
        report.assert_ok()


def inflated_totals(found):
    return 1.05 * found[0], *found[1:]


@pytest.mark.parametrize(
    ("name", "owner", "attribute", "spoil", "row"),
    [
        ("mdp", tables, "solve", scaled("value", 1 + 1e-6), "long horizon"),
        ("mdp", tables, "sampled_totals", inflated_totals, "simulation"),
        ("mdp", tables, "occupancy", lambda visits: visits * (1 + 1e-6), "occupancy x reward"),
        (
            "mdp",
            tables,
            "policy_gradient",
            lambda good: good._replace(gradient=1.01 * good.gradient),
            "policy gradient",
        ),
        ("lq", linalg, "solve_discrete_are", lambda P: 1.001 * P, "scipy"),
        ("lq", bridge.MPC, "plan", scaled("cost", 1 + 1e-6), "MPC, no terminal cost"),
        ("lq", gridded, "discretize", lambda mdp: mdp.replace(discount=0.5), "VI on a grid"),
        ("continuous", gridded, "_on_grid", lambda found: (grid_fault(found[0]), *found[1:]), "HJB grid"),
        ("continuous", quadratic, "sample", lambda lq: lq.replace(Q=1.05 * lq.Q), "sampled"),
        ("plant", bridge.MPC, "plan", scaled("cost", 1.05), "MPC"),
        ("plant", plants, "run_batch", lambda runs: runs._replace(totals=1.05 * runs.totals), "closed loop"),
        ("plant", plants, "linearize", lambda lq: lq.replace(Q=1.2 * lq.Q), "LQR near the equilibrium"),
        ("budgets", budgets, "excesses", lambda excess: excess - 1e-6, "complementary slackness"),
        ("budgets", budgets, "sampled_totals", inflated_totals, "simulation"),
    ],
)
def test_a_fault_in_any_other_route_turns_its_row_red(monkeypatch, name, owner, attribute, spoil, row):
    true = getattr(owner, attribute)
    monkeypatch.setattr(owner, attribute, lambda *given, **named: spoil(true(*given, **named)))
    assert verdicts(bridge.crosscheck(PROBLEMS[name][0], **PROBLEMS[name][1]), "DISAGREE") == {row}


def test_a_fault_in_a_shared_route_turns_the_rows_that_use_it_red(monkeypatch):
    plant_fault(monkeypatch, models.maze(2, discount=1), "lp", scaled("value", 1.001))
    assert verdicts(bridge.crosscheck(SWAY, **PROBLEMS["plant"][1]), "DISAGREE") == {"LP on a coarse grid"}
    plant_fault(monkeypatch, models.inventory(), "pi", scaled("value", 1.001))
    assert verdicts(bridge.crosscheck(models.inventory()), "DISAGREE") >= {"vi", "ipi", "lp", "dual-lp", "long horizon"}


def test_claims():
    forest, lq = models.forest(10, discount=0.99), bridge.LQ([[1, 1], [0, 1]], *[np.eye(2)] * 3, dt=1)
    best, riccati = bridge.solve(forest), bridge.solve(lq)
    assert best.value[0] == pytest.approx(141.57, abs=0.01)
    claims = {"span": best.value - 141.57 + 7.11, "right": best.value, "policy": best.policy, "cut": np.ones(10, int)}
    assert verdicts(bridge.crosscheck(forest, claims=claims), "DISAGREE") == {"span", "cut"}
    claims = {
        "off": 1.001 * riccati.P,
        "P": riccati.P,
        "K": riccati.K,
        "sign": -riccati.K,
        "my gain": riccati.K,
        "swapped": riccati.K,
    }
    assert verdicts(bridge.crosscheck(lq, claims=claims), "DISAGREE") == {"off", "sign", "swapped"}
    lopsided = bridge.LQ(np.diag([0.5, 0.9]), np.eye(2), np.diag([1e7, 1]), np.eye(2), dt=1)
    assert not bridge.crosscheck(lopsided, claims={"flipped": bridge.solve(lopsided).P * [1, -1]})
    with pytest.raises(bridge.ModelError, match=r"claims\['short'\]"):
        bridge.crosscheck(forest, claims={"short": [1.5, 2]})


def test_value_iteration_on_a_grid_converges_to_scipy():
    points, errors = bridge.crosscheck(models.double_integrator()).series["VI on a grid"]
    assert points == [21, 41, 81]
    assert errors[0] > 2.5 * errors[1] > 2.5**2 * errors[2] > 0


def test_a_report_as_json_and_as_a_page(tmp_path):
    label, tags, texts = "<script>$x_$ & co</script>", [], []
    report = bridge.crosscheck(models.forest(), claims={label: [np.nan, 1, 2]})
    assert json.loads(report.to_json())["rows"][-1]["first"] == label
    report.to_html(tmp_path / "report.html")
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, named: tags.append((tag, dict(named))), texts.append
    parser.feed((tmp_path / "report.html").read_text())
    assert label in texts
    assert [named["src"][:14] for _, named in tags if "src" in named or "href" in named] == ["data:image/png"] * 2
    assert "<script>" not in report._repr_html_()


def test_nan_never_agrees(monkeypatch):
    mdp = models.forest()
    plant_fault(monkeypatch, mdp, "vi", lambda good: replace(good, value=good.value * np.nan))
    assert not bridge.crosscheck(mdp).ok


def test_routes_that_are_too_large_are_shown_as_skipped(monkeypatch):
    monkeypatch.setattr(tables, "MOST_LP_STATES", 10)
    report = bridge.crosscheck(models.random())
    assert report.ok
    assert verdicts(report, "skipped") == {"lp", "dual-lp"}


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
    report = bridge.crosscheck(bridge.LQ(*matrices, dt=1))
    assert report.ok
    assert verdicts(report, "agree") >= {"scipy", "vi", "pi"}


def test_a_long_drifting_chain():
    state, P = np.arange(100), np.zeros((100, 1, 100))
    P[state, 0, np.minimum(state + 1, 99)] += 0.9
    P[state, 0, np.maximum(state - 1, 0)] += 1 - 0.9
    assert len(verdicts(bridge.crosscheck(bridge.MDP(P, state == 99, discount=0.99)), "agree")) == 7


def test_no_false_alarms_on_small_plants_and_budgets():
    scalar, moves = bridge.LQ(0.9, 1, 1, 1, dt=1), [[[1, 0], [0, 1]]] * 2
    for points in (41, 81, 161):
        bridge.crosscheck(
            ControlProblem.from_lq(scalar.replace(discount=0.9), (-2, 2)), grid=Grid([-2], [2], points)
        ).assert_ok()
    passing = bridge.MDP(moves, [[0, 0], [0, 1]], average=True, initial=[1, 0])
    bridge.crosscheck(ConstrainedMDP(passing, {"f": Budget([[0, 1], [0, 0]], 1)})).assert_ok()
    bridge.crosscheck(bridge.LQ(0.9, 1.7, 100, 0.01, dt=0)).assert_ok()
    for lq in (scalar.replace(horizon=5), scalar.replace(noise=0)):
        bridge.crosscheck(bridge.ConstrainedLQ(lq, {"effort": Budget((0, 1), 0.1)}, [1])).assert_ok()


@pytest.mark.parametrize("B", [[0.5, 1], [0, 1]])
def test_the_textbook_integrator_is_checked_on_a_grid(B):
    report = bridge.crosscheck(bridge.LQ([[1, 1], [0, 1]], B, np.eye(2), 1, dt=1))
    assert {row.verdict for row in report.rows} == {"agree"}
