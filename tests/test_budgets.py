"""Constrained MDPs, against a linear program over every deterministic policy's exact totals."""

import itertools
import pickle

import cvxpy as cp
import numpy as np
import pytest
import workloads
from oracles import hard_cases
from scipy import optimize

import bridge
from bridge import LQ, MDP, Budget, ConstrainedMDP

METHODS = ["lagrangian", "lp", "dual-lp"]
CRITERIA = {
    "discounted": {"discount": 0.9},
    "horizon": {"horizon": 2, "discount": 0.8},
    "goal": {"discount": 1, "goal": [3]},
    "average": {"average": True},
}


def from_case(case):
    return ConstrainedMDP(
        MDP(**case["input"]["mdp"]), {name: Budget(**each) for name, each in case["input"]["budgets"].items()}
    )


CASES = {case.id: from_case(case.values[0]) for case in hard_cases("cmdp-")}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", hard_cases("cmdp-"))
def test_hard_cases(case, method):
    problem, expect = from_case(case), case["expect"]
    if "error" in expect:
        with pytest.raises(bridge.NoSolutionError, match="'wear' raised by 1e-05, to 5"):
            bridge.solve(problem, method)
        return
    solution = bridge.solve(problem, method)
    assert abs(solution.objective - expect["objective"]) <= solution.error_bound + 1e-14 <= 2e-9 * expect["objective"]
    assert solution.prices == pytest.approx(expect.get("prices", solution.prices), abs=1e-6)
    assert all(solution.usage[name] <= budget.limit * (1 + 1e-9) for name, budget in problem.budgets.items())


def totals_of(mdp, payoffs, policy):
    """The objective and each usage from the start, by dense algebra. ``policy`` has probabilities."""
    P = mdp.P.toarray().reshape(4, -1, 4)
    if mdp.horizon:
        mass, total = mdp.initial, 0
        for step in policy:
            total, mass = (
                total + np.einsum("s,sa,ksa->k", mass, step, payoffs),
                mdp.discount * np.einsum("s,sa,sat", mass, step, P),
            )
        return total
    chain, paid = np.einsum("sa,sat->st", policy, P), np.einsum("sa,ksa->ks", policy, payoffs)
    if mdp.criterion == "average-reward":
        return paid @ (mdp.initial @ np.linalg.matrix_power(chain, 2**16))
    chain[mdp.goal_indices], paid[:, mdp.goal_indices] = 0, 0
    return paid @ np.linalg.solve(np.eye(4) - mdp.discount * chain.T, mdp.initial)


def random_problem(seed, criterion):
    """Whole numbers make ties common."""
    rng, actions = np.random.default_rng(seed), 2 if criterion == "horizon" else 3
    P = rng.integers(0, 3, (4, actions, 4)) + np.array([criterion == "average", 0, 0, 0.5])
    payoffs = rng.integers(-1, 4, (2 + seed % 3, 4, actions)) if seed % 2 else rng.random((2 + seed % 3, 4, actions))
    payoffs, sense = (
        payoffs * 10.0 ** rng.choice([0, 0, -7, 8], (len(payoffs), 1, 1)),
        ["reward", "cost"][seed // 2 % 2],
    )
    mdp = MDP(P / P.sum(axis=2, keepdims=True), **{sense: payoffs[0]}, initial=[0.5, 0.5, 0, 0], **CRITERIA[criterion])
    choices = itertools.product(range(actions), repeat=4 * (mdp.horizon or 1))
    points = np.array(
        [totals_of(mdp, payoffs, np.eye(actions)[np.reshape(each, (-1, 4))].squeeze()) for each in choices]
    )
    limits = [np.quantile(column, rng.choice([0, 0.1, 0.3, 0.5, 0.7]), method="lower") for column in points.T[1:]]
    budgets = {
        f"b{k}": Budget(payoffs[k + 1], **{"at_least" if k == 1 else "limit": limit}) for k, limit in enumerate(limits)
    }
    return ConstrainedMDP(mdp, budgets), payoffs, points


def best_mixture(problem, points, limits=None):
    sides, size = problem.sides, abs(points).max(axis=0).clip(1e-300)
    limits = (sides.limits if limits is None else limits) / size[1:] + 1e-12
    scaled = (points / size * np.append(problem.mdp.sign, sides.signs)).T
    result = optimize.linprog(
        -scaled[0], scaled[1:], limits, np.ones((1, len(points))), [1], options={"primal_feasibility_tolerance": 1e-10}
    )
    return None if result.x is None else -problem.mdp.sign * result.fun * size[0]


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(18))
def test_every_route_against_enumeration(seed, criterion):
    problem, payoffs, points = random_problem(seed, criterion)
    truth, size, sides = best_mixture(problem, points), abs(points).max(axis=0), problem.sides
    for method in METHODS:
        if truth is None:
            with pytest.raises(bridge.NoSolutionError, match="smallest relaxation") as caught:
                bridge.solve(problem, method)
            more = np.array([caught.value.relaxation.get(name, 0) for name in sides.names])
            assert best_mixture(problem, points, sides.limits + 1.001 * more + 1e-9 * size[1:]) is not None
            assert best_mixture(problem, points, sides.limits + 0.999 * more) is None
            continue
        solution = bridge.solve(problem, method)
        totals = totals_of(problem.mdp, payoffs, solution.policy)
        assert (abs(totals - [solution.objective, *solution.usage.values()]) <= 1e-9 * size).all()
        assert abs(solution.objective - truth) <= solution.error_bound + 1e-9 * size[0] <= 1e-8 * size[0] or not size[0]
        assert (sides.signs * totals[1:] <= sides.limits + 1e-9 * size[1:]).all()
        assert len(solution.randomised) <= len(sides.names)
        np.testing.assert_allclose(solution.occupancy, bridge.occupancy(problem.mdp, solution.policy), atol=1e-9)
    for nudge, name in zip(1e-5 * np.diag(size[1:]), sides.names if truth is not None else [], strict=False):
        looser, tighter = (best_mixture(problem, points, sides.limits + sign * nudge) for sign in (1, -1))
        slopes = [np.inf if other is None else abs(other - truth) / nudge.max() for other in (looser, tighter)]
        assert solution.price_intervals[name] == pytest.approx(
            slopes, rel=1e-3, abs=1e-3 * size[0] / nudge.max() * 1e-5
        )


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", [0, 1, 3, 4, 6, 9])
def test_the_frontier_against_enumeration(seed, criterion):
    problem, payoffs, points = random_problem(seed, criterion)
    name, sides, size = problem.sides.names[-1], problem.sides, abs(points).max(axis=0)
    curve = bridge.frontier(problem, name)
    assert (np.diff(curve.limits) > 0).all()
    assert (np.diff(curve.prices) * sides.signs[-1] < 0).all()
    for limit in np.linspace(points[:, -1].min(), points[:, -1].max(), 13)[1:-1]:
        truth = best_mixture(problem, points, np.append(sides.limits[:-1], sides.signs[-1] * limit))
        assert curve.objective_at(limit) == pytest.approx(
            -problem.mdp.sign * np.inf if truth is None else truth, abs=1e-8 * size[0]
        )
    for policy, limit, objective in zip(curve.policies, curve.limits, curve.objectives, strict=True):
        assert (
            abs(totals_of(problem.mdp, payoffs, policy)[[0, -1]] - [objective, limit]) <= 1e-8 * size[[0, -1]]
        ).all()


def large_problem(workload, count, ties=False):
    P, reward, discount = workload
    rng = np.random.default_rng(1)
    mdp = MDP(P, reward, discount=discount, initial=np.full(len(reward), 1 / len(reward)))
    costs = [reward] * ties + list(rng.random((count - ties, *reward.shape)))
    used = bridge.occupancy(mdp, bridge.solve(mdp).policy)
    return ConstrainedMDP(mdp, {f"b{k}": Budget(cost, 0.85 * np.sum(used * cost)) for k, cost in enumerate(costs)})


@pytest.mark.parametrize(
    ("workload", "count", "ties"),
    [
        (workloads.garnet(300), 5, False),
        (workloads.maze(20), 2, False),
        (workloads.tandem_queue(15), 3, False),
        (workloads.garnet(400), 1, True),
        (workloads.garnet(400), 2, True),
    ],
)
def test_the_routes_agree_on_larger_models(workload, count, ties):
    problem = large_problem(workload, count, ties)
    first, second = bridge.solve(problem), bridge.solve(problem, "lp")
    assert abs(first.objective - second.objective) <= first.error_bound + second.error_bound
    assert first.error_bound <= 1e-9 * abs(first.objective)
    assert len(first.randomised) <= count
    assert first.prices == pytest.approx(second.prices, rel=1e-3, abs=1e-4)
    curve = bridge.frontier(problem, "b0", tol=(tol := 2e-3 * abs(first.objective)))
    assert abs(curve.objective_at(problem.budgets["b0"].limit) - first.objective) <= curve.error_bound <= tol


def test_the_kink_and_an_unvisited_state():
    assert bridge.solve(CASES["cmdp-kink"]).price_intervals["spend"] == pytest.approx((1, 3), rel=1e-6)
    for method in METHODS:
        solution = pickle.loads(pickle.dumps(bridge.solve(CASES["cmdp-slack-unreachable"], method)))
        assert (solution.policy[2].tolist(), solution.occupancy[2].sum()) == ([1, 0], 0)


def test_simulation_meets_the_budgets():
    problem = CASES["cmdp-two-budgets"]
    solution, cost = bridge.solve(problem), problem.budgets["wear"].cost.reshape(3, 2)
    runs = [bridge.simulate(problem, solution, steps=150, seed=seed) for seed in range(300)]
    used = [0.95 ** np.arange(150) @ cost[run.states[:-1], run.inputs] for run in runs]
    assert abs(np.mean(used) - 16) < 4 * np.std(used) / 300**0.5


@pytest.mark.parametrize("method", METHODS)
def test_with_no_discount(method):
    stay_or_go = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    looping = MDP(stay_or_go, [[1, 0], [0, 0]], discount=1, goal=[1], initial=[1, 0])
    solution = bridge.solve(ConstrainedMDP(looping, {"time": Budget(1, 10)}), method)
    assert (solution.objective, solution.prices["time"], solution.policy[0, 1]) == pytest.approx((9, 1, 0.1))
    with pytest.raises(bridge.NoSolutionError, match="unbounded"):
        bridge.solve(ConstrainedMDP(looping, {"exits": Budget([[0, 1], [0, 0]], 10)}), method)
    torn = MDP(stay_or_go, [[1, -1], [0, -1]], average=True, initial=[1, 0])
    with pytest.raises(bridge.NoSolutionError, match=r"No stationary policy .* 0\.5"):
        bridge.solve(ConstrainedMDP(torn, {"share": Budget([1, 0], 0.5)}), method)
    fork = MDP(np.eye(3)[[[1, 2], [1, 1], [2, 2]]], [0, 1, 0], average=True, initial=[1, 0, 0])
    solution = bridge.solve(ConstrainedMDP(fork, {"share": Budget([0, 1, 0], 0.3)}), method)
    assert (solution.objective, solution.policy[0, 0]) == pytest.approx((0.3, 0.3))


def test_costs_in_every_form_and_both_ends():
    rows = [
        ("dry", "water", "wet", 1, -1),
        ("dry", "wait", "dry", 1, 0),
        ("wet", "wait", "dry", 0.5, 3),
        ("wet", "wait", "wet", 0.5, 3),
    ]
    mdp, dense = MDP.from_transitions(rows, horizon=4, initial={"dry": 1}), np.array([[1.0, 0], [np.nan, 0]])
    by_move = np.zeros((2, 2, 2))
    by_move[0, 0] = 7, 1
    forms = [lambda state, action: action == "water", dense, [1, 0, 0], by_move, [dense] * 4]
    objectives = [bridge.solve(ConstrainedMDP(mdp, {"water": Budget(form, 0.5)})).objective for form in forms]
    assert objectives == pytest.approx([0.5 * (3 * 1.75 - 1)] * 5)
    solution = bridge.solve(ConstrainedMDP(mdp, {"ends wet": Budget(0, 0.9, at_least=0.9, terminal={"wet": 1})}))
    assert solution.usage["ends wet"] == pytest.approx(0.9)


def test_a_users_own_constraints():
    problem = CASES["cmdp-randomised"]
    program = bridge.OccupancyProgram(problem)
    assert program.problem.solve(cp.HIGHS) == pytest.approx(program.result().objective) == pytest.approx(25.4701229)
    limited = program.solve([program.occupancy[0, 1] <= 1])
    same = ConstrainedMDP(problem.mdp, {**problem.budgets, "mine": Budget([[0, 1], [0, 0], [0, 0]], 1)})
    assert limited.objective == pytest.approx(bridge.solve(same).objective)
    spread = program.solve([cp.norm(program.occupancy, "fro") <= 11])
    assert np.linalg.norm(bridge.occupancy(problem.mdp, spread.policy)) == pytest.approx(11, rel=1e-5)
    with pytest.raises(bridge.NoSolutionError, match="infeasible"):
        program.solve([program.usage["wear"] >= 13])


@pytest.mark.parametrize("method", ["subgradient", "primal-dual"])
def test_dual_iterations_converge_on_average(method):
    problem, optimum = CASES["cmdp-randomised"], 25.47012291590604
    ascent = bridge.dual_ascent(problem, method, steps=600)
    assert ascent.dual_values.min() >= optimum
    assert (ascent.average.objective, ascent.average.usage["wear"]) == pytest.approx((optimum, 12), rel=0.05)
    assert np.median(ascent.prices["wear"][200:]) == pytest.approx(1.0556164, rel=0.3)  # they swing about it
    assert bridge.dual_function(problem, bridge.solve(problem).prices).value == pytest.approx(optimum)
    assert bridge.dual_function(problem, {"wear": 0}).excess["wear"] > 0


@pytest.mark.parametrize(
    "options",
    [{"dt": 0.1}, {"dt": 0}, {"dt": 0.1, "discount": 0.99, "noise": np.eye(2) / 100}, {"dt": 0, "noise": np.eye(2)}],
)
def test_quadratic_budgets_against_the_semidefinite_program(options):
    lq = bridge.models.double_integrator(options["dt"]).replace(**options)
    forms = {"effort": (np.zeros((2, 2)), 1), "speed": (np.diag([0, 1]), 0), "idle": (np.eye(2), 0)}
    starts = [[1, 0], [0.5, -0.2]]
    free = bridge.solve(bridge.ConstrainedLQ(lq, {name: Budget(form, np.inf) for name, form in forms.items()}, starts))
    shares = {"effort": 0.8, "speed": 0.95, "idle": 5}
    problem = bridge.ConstrainedLQ(
        lq, {name: Budget(form, shares[name] * free.usage[name]) for name, form in forms.items()}, starts
    )
    first, second = bridge.solve(problem), bridge.solve(problem, "sdp")
    assert first.usage["effort"] == pytest.approx(0.8 * free.usage["effort"], rel=1e-9)
    assert max(first.error_estimate / 1e-9, second.error_estimate / 1e-6) < first.objective
    np.testing.assert_allclose(first.K, second.K, rtol=1e-5)
    assert first.prices["idle"] == 0


def test_an_unstable_plant_needs_some_effort():
    with pytest.raises(bridge.NoSolutionError, match="raised by 1, to 2"):
        bridge.solve(bridge.ConstrainedLQ(LQ(1, 1, 1, 1, dt=0), {"effort": Budget((0, 1), 1)}, start=1))


def test_a_fuel_budget_on_a_plant_against_the_quadratic_answer():
    lq, budgets = bridge.models.double_integrator(), {"fuel": Budget((np.zeros((2, 2)), 1), 1.5)}
    truth = bridge.solve(bridge.ConstrainedLQ(lq, budgets, [1, 0]))
    problem = bridge.ConstrainedPlant(bridge.ControlProblem.from_lq(lq, (-2, 2)), budgets, [1, 0])
    solution = bridge.solve(problem, grid=bridge.Grid([-2, -2], [2, 2], 31))
    assert (solution.objective, solution.prices["fuel"]) == (
        pytest.approx(truth.objective, rel=5e-3),
        pytest.approx(truth.prices["fuel"], rel=0.2),
    )
    run = bridge.simulate(problem, solution, [1, 0], 400)
    assert (run.cost, np.sum(run.inputs**2)) == pytest.approx((solution.objective, solution.usage["fuel"]), rel=0.05)
    assert solution.usage["fuel"] <= 1.5 * (1 + 1e-9)


def test_a_risk_budget_on_a_noisy_plant():
    plant = bridge.ControlProblem(
        (1, 1), lambda x, u: (x[0] - 1) ** 2 + u[0] ** 2, dt=1, discount=0.7, noise=0.04, input_bounds=(-1, 1)
    )
    problem = bridge.ConstrainedPlant(plant, {"risk": Budget(lambda x, u: x[0] > 1, 0.2)}, start=0)
    solution = bridge.solve(problem, grid=bridge.Grid([-1], [3], 161))
    risks = [
        0.7 ** np.arange(21) @ (bridge.simulate(plant, solution, 0, 20, seed).states[:, 0] > 1) for seed in range(300)
    ]
    assert solution.prices["risk"] > 0
    assert abs(np.mean(risks) - 0.2) < 4 * (np.std(risks) / 300**0.5 + solution.usage_errors["risk"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda mdp: ConstrainedMDP(MDP(mdp.P, mdp.reward, discount=0.9), {}), "initial="),
        (lambda mdp: ConstrainedMDP(mdp, {"x": Budget([[0, np.nan]] * 3, 1)}), "'x' is nan at state 0 and action 1"),
        (lambda mdp: ConstrainedMDP(mdp, {"x": Budget(np.ones((2, 3)), 1)}), r"has shape \(2, 3\)"),
        (lambda mdp: ConstrainedMDP(mdp, {"x": (1, 2)}), "must be a bridge.Budget"),
        (lambda mdp: Budget(1, np.nan), "limit must be a number"),
        (lambda mdp: Budget(1), "needs limit="),
        (lambda mdp: bridge.frontier(ConstrainedMDP(mdp, {"x": Budget(1, 99)}), "y"), "no budget 'y'"),
        (lambda mdp: ConstrainedMDP(MDP(mdp.P, mdp.reward, discount=1, initial=mdp.initial), {}), "goal="),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(bridge.ModelError, match=message):
        make(CASES["cmdp-kink"].mdp)


def test_a_budget_that_is_used_long_after_the_objective_has_settled():
    plant = bridge.ControlProblem((0.9, 1), lambda x, u: (x[0] - 1) ** 2, dt=1, discount=0.995, input_bounds=(-1, 1))
    problem = bridge.ConstrainedPlant(
        plant, {"fuel": Budget(lambda x, u: abs(u[0]), 50), "time": Budget(lambda x, u: 1, 500)}, [0]
    )
    usage = bridge.solve(problem, grid=bridge.Grid([-2], [2], 41)).usage
    assert usage == pytest.approx({"fuel": 1 + 0.1 * 199, "time": 200}, rel=0.01)


@pytest.mark.parametrize(("weight", "unit", "limit"), [(1, 1, 0), (1, 1, 1e-10), (1e10, 1, 0.1), (1, 1e-12, 0.1)])
def test_quadratic_budgets_in_any_units_and_at_nothing(weight, unit, limit):
    lq = bridge.LQ(0.9, 1, weight, weight, dt=1)
    gain = bridge.solve(bridge.ConstrainedLQ(lq, {"effort": Budget((0, unit), unit * limit)}, [1])).K.item()
    assert gain**2 / (1 - (0.9 - gain) ** 2) == pytest.approx(limit, rel=1e-4, abs=1e-15)


def test_an_equality_counts_as_one_budget_and_an_average_finds_its_policy():
    mdp = MDP([[[0, 1], [0, 1]], [[0, 1], [1, 0]]], [[-3, 0], [0, -1]], discount=0.9, horizon=4, initial=[1, 0])
    budgets = {"a": Budget([[0, 1], [1, 0]], 1.5, 1.5), "b": Budget([[0, 0], [0, 1]], 0.75)}
    assert len(bridge.solve(ConstrainedMDP(mdp, budgets)).randomised) <= 2
    mdp = MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [1, 0], average=True, initial=[1, 0])
    assert bridge.solve(ConstrainedMDP(mdp, {"f": Budget([1, 0], 0.3)})).objective == pytest.approx(0.3)


def test_a_constraint_on_one_step():
    mdp = bridge.MDP(np.ones((1, 2, 1)), [[0, 1]], horizon=3, initial=[1])
    program = bridge.OccupancyProgram(bridge.ConstrainedMDP(mdp, {"use": bridge.Budget([[0, 1]], 5)}))
    assert program.solve([program.occupancy_at(1)[0, 1] <= 0.25]).objective == pytest.approx(2.25)


@pytest.mark.parametrize("method", ["lagrangian", "lp", "dual-lp"])
def test_an_average_that_is_chosen_at_the_start(method):
    P, cost = np.eye(4)[[[3, 1], [2, 1], [3, 3], [2, 1]]], [[0, 2], [2, 1], [3, 1], [0, 1]]
    mdp = bridge.MDP(P, cost=cost, average=True, initial=[1, 0, 0, 0])
    problem = bridge.ConstrainedMDP(mdp, {"fuel": bridge.Budget([[1, 0], [0, 0], [2, 2], [1, 2]], 1.2)})
    assert bridge.solve(problem, method).objective == pytest.approx(0.6)


def test_the_price_of_a_zero_limit_in_large_units():
    mdp = bridge.MDP(np.ones((1, 2, 1)), [[1, 2]], discount=0.5, initial=[1])
    solution = bridge.solve(bridge.ConstrainedMDP(mdp, {"use": bridge.Budget([[0, 1e9]], 0)}))
    assert solution.price_intervals["use"] == pytest.approx((1e-9, np.inf), rel=1e-6, abs=0)
