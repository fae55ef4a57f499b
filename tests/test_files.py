"""Files as people save them, and our own."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import reference
from scipy import sparse
from scipy.io import savemat

import bridge
from bridge import LQ, MDP, Budget, ControlProblem, Grid, ModelError, load, models, save, solve

HEADER = ["state", "action", "next_state", "probability", "reward"]
ROWS = [
    row.split(",")
    for rows in (
        "NA,007,NA,0.7,5;NA,007,café,0.3,5;NA,go on,NA,0.4,10;NA,go on,café,0.6,10",
        "café,007,NA,0.5,-1;café,007,café,0.5,-1;café,go on,NA,0.2,2.0;café,go on,café,0.8,2.0",
    )
    for row in rows.split(";")
]


def text_of(rows=ROWS, header=HEADER, separator=",", end="\n"):
    return end.join(separator.join(row) for row in [header, *rows]) + end


def loaded(tmp_path, text, name="table.csv", **options):
    (path := tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(path, **{"discount": 0.9} | options)


MOVED = ["", "Notes", " REWARD (€)", "Probability", "Next State", "Action", "State"]
PERCENT = [[*row[:3], f"{float(row[3]):.0%}", row[4]] for row in ROWS]
TYPED = text_of(separator=" | ").replace("0.5", "1/2").replace("-1", "\N{MINUS SIGN}1")
VARIANTS = {
    "clean": text_of(),
    "decimal commas": text_of(separator=";").replace(".", ","),
    "quoted commas": text_of([[f'"{cell}"'.replace(".", ",") for cell in row] for row in ROWS], separator=", "),
    "byte-order mark": text_of(end="\r\n").encode("utf-8-sig"),
    "unicode text": text_of(separator="\t", end="\r\n").encode("utf-16"),
    "windows": text_of(end="\r").encode("cp1252"),
    "titles": "sep=;\nOur model, state by state\n;;;;\n\n" + text_of(separator=";", end="\n;;;;\n  \n") + "# checked\n",
    "header": text_of([["", "a note", *row[::-1]] for row in ROWS], MOVED),
    "remarks": "# state, action, next_state, probability\n" + text_of() + "# NA,x,NA,1,50\n# by us, today\n",
    "percent": text_of(PERCENT),
    "percent in the title": text_of(PERCENT).replace("%", "").replace("probability", "prob (%)"),
    "typed": TYPED.replace("é |", "e\u0301 |", 2).rstrip(),
    "repeats": text_of([["NA", "007", "NA", "0.35", "0", ""], ["NA", "007", "NA", "0.35", "10"], *ROWS[1:]]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_table_as_people_save_it(tmp_path, name):
    mdp = loaded(tmp_path, VARIANTS[name], "TABLE.CSV")
    assert (mdp.states, mdp.actions) == (("NA", "café"), ("007", "go on"))
    np.testing.assert_allclose(41 * solve(mdp).value, [1940, 1540])


def test_a_dataframe():
    frame = pd.DataFrame(ROWS, columns=HEADER).astype({"probability": float})
    before = frame.copy()
    for given in (frame, frame.set_index(["state", "action"])):
        np.testing.assert_allclose(41 * solve(load(given, discount=0.9)).value, [1940, 1540])
    assert frame.equals(before)
    frame.loc[3, "next_state"] = None
    with pytest.raises(ModelError, match="Row 3: the next_state is missing"):
        load(frame, discount=0.9)


@pytest.mark.parametrize(
    ("cells", "reward"),
    [
        (("0,5", "1.234,5"), 1234.5),
        (("0.5", "$1,234.50"), 1234.5),
        (("0,5", "1 234"), 1234),
        (("0,5", "1,234"), 1.234),
        (("0.5", "(3)"), -3),
    ],
)
def test_thousands(tmp_path, cells, reward):
    assert loaded(tmp_path, text_of([["a", "b", "a", *cells]] * 2, separator=";")).reward.item() == reward


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title\n\n" + text_of().replace("0.6", "six"), "Line 7: the probability 'six' is not a number"),
        (text_of().replace("0.6", "60"), "Line 5: the probability is 60"),
        (text_of().replace("0.6", "0.5"), "Line 4: .*state 'NA', action 'go on' sum to 0.9"),
        (text_of().replace("0.6,10", "0.6,"), "Line 5: the reward is missing"),
        (text_of().replace("0.6,10", "0.6,nan"), "Line 5: the reward is nan"),
        (text_of().replace("0.6", "0,6"), "Line 5 has more cells"),
        (
            text_of().replace("café,0.6", "Café,0.6"),
            "Line 5: the state 'Café' has no rows of its own. Did you mean 'café'",
        ),
        (
            text_of(separator=";").replace(".", ",").replace(";10", ";1.000"),
            "Line 4: the reward '1.000' may have a decimal",
        ),
        (text_of().replace("action", "move"), "Line 1 .* no column 'action'"),
        (text_of([[*row, "1"] for row in ROWS], [*HEADER, "cost"]), "both reward and cost"),
        (text_of([[*row, "1"] for row in ROWS], [*HEADER, "Reward"]), "2 columns for 'reward'"),
        (text_of([[*row, "maybe"] for row in ROWS], [*HEADER, "done"]), "Line 2: done is 'maybe'"),
        (text_of([*ROWS, ["na", "x", "NA", "1", "0"]]), "Line 10: no row leads to the state 'na'"),
        (text_of([[*row, '"big' * (row is ROWS[2])] for row in ROWS], [*HEADER, "note"]), "Line 4: .*stray quotation"),
        (text_of([*ROWS, ["#NA", "x", "NA", "1", "50"]]), "Line 10: this row may be commented out"),
        (text_of([]), "no rows"),
        ("", "No header"),
        (b"PK\x03\x04\x00\x00", "not text"),
    ],
)
def test_a_fault_names_its_line(tmp_path, text, message):
    with pytest.raises(ModelError, match=message):
        loaded(tmp_path, text)


def test_endings_budgets_and_numbered_states(tmp_path):
    text = (
        "state,action,next "
        "state,probability,cost,done,fuel\n1,a,0,1,1,,0\n0,a,1,1,5,TRUE,0\n0,b,7,0.5,1,yes,2\n0,b,7,0.5,1,1,6\n"
    )
    mdp = loaded(tmp_path, text, discount=1)
    assert (mdp.states, mdp.goal, solve(mdp).q_at(0)) == ((0, 1, 7, "(end)"), [7, "(end)"], {"a": 5, "b": 1})
    problem = loaded(tmp_path, text, discount=1, initial={"1": 1}, budgets={"fuel": 1})
    assert solve(problem).objective == pytest.approx(1 + 0.75 * 5 + 0.25)
    save(problem, tmp_path / "again.tsv")
    assert solve(
        load(tmp_path / "again.tsv", discount=1, initial={1: 1}, budgets={"fuel": 1})
    ).objective == pytest.approx(5)


def test_labels_that_look_like_formulas_stay_text(tmp_path):
    labels = ["=1+1", "@x", "-a", "'=quoted", 'a,"b"\nc']
    mdp = MDP(np.eye(5)[:, None], np.arange(-2, 3), discount=0.5, states=labels, actions=["+go"])
    save(mdp, tmp_path / "model.csv")
    assert load(tmp_path / "model.csv", discount=0.5).states == tuple(labels)
    save(solve(mdp), tmp_path / "policy.csv")
    frame = pd.read_csv(tmp_path / "policy.csv")
    assert frame.iloc[0].tolist() == ["'=1+1", pytest.approx(-4), "'+go"]


def stored_problems():
    stages = MDP.from_stages([models.forest(), models.forest(fire=0.5)] * 2, terminal=[1, 2, 3])
    lq = models.double_integrator()
    return {
        "labels": models.robot(),
        "masks": models.inventory().replace(average=True),
        "goal": models.commute(),
        "stages": stages,
        "robust": bridge.RobustMDP([models.forest(), models.forest(fire=0.2)], 0.1),
        "budgets": bridge.ConstrainedMDP(stages, {"cuts": Budget([[0, 1]] * 3, 2, 1, terminal=[0, 0.1, 0])}),
        "hidden": models.tiger(),
        "lq": lq.replace(reference=[1, 0], noise=np.eye(2), discount=0.99),
        "timed": models.dc_motor().replace(horizon=0.1),
        "quadratic budgets": bridge.ConstrainedLQ(lq, {"effort": Budget((np.zeros((2, 2)), 1), 1)}, [1, 0]),
        "plant": ControlProblem.from_lq(models.scalar_lqr(), (-1, 1), (-2, 2)),
    }


def solved(problem):
    return solve(problem, **{"grid": Grid([-2], [2], 21)} if isinstance(problem, ControlProblem) else {})


def answer(solution):
    return solution.objective if hasattr(solution, "objective") else solution.value


@pytest.mark.parametrize("name", stored_problems())
def test_problems_and_solutions_survive_and_so_do_those_of_version_1(tmp_path, name):
    solution = solved(problem := stored_problems()[name])
    save(problem, tmp_path / "problem.npz")
    save(solution, tmp_path / "solution.npz")
    again, back = load(tmp_path / "problem.npz"), load(tmp_path / "solution.npz")
    assert (repr(again), repr(back)) == (repr(problem), repr(solution))
    np.testing.assert_allclose(answer(solved(again)), answer(solution), rtol=1e-7, atol=1e-9)
    np.testing.assert_array_equal(answer(back), answer(solution))
    old = load(Path(__file__).parent / "data" / "version-1" / f"{name.replace(' ', '-')}.npz")
    np.testing.assert_allclose(answer(old), answer(solution), rtol=1e-3, atol=1e-3)
    assert repr(old).split("\n")[0] == repr(solution).split("\n")[0]


def test_other_results_and_options(tmp_path):
    path, plant = tmp_path / "file.npz", models.pendulum(0.9)
    save(solution := solve(plant, grid=Grid([-np.pi, -8], [np.pi, 8], 21, [0])), path)
    assert load(path, plant=plant).controller([1, 2]) == solution.controller([1, 2])
    with pytest.raises(ModelError, match="plant="):
        load(path)
    save(found := bridge.learn(models.forest(), steps=100), path)
    assert load(path).regret == found.regret
    save(models.forest(), path)
    assert (load(path, discount=0.5).discount, load(path, average=True).criterion) == (0.5, "average-reward")
    with pytest.raises(ModelError, match="never runs code"):
        save(plant, path)
    assert [each.name for each in tmp_path.iterdir()] == ["file.npz"]
    assert load(path).n_states == 3


def test_damaged_archives_are_refused(tmp_path, monkeypatch):
    save(models.forest(), path := tmp_path / "file.npz")
    whole, parts = path.read_bytes(), dict(np.load(io.BytesIO(path.read_bytes())))
    for change, message in (
        ({"format_version": 2}, "version 2.*Upgrade"),
        ({"array0": np.array([print], object)}, "damaged"),
    ):
        np.savez(path, **parts | change)
        with pytest.raises(ModelError, match=message):
            load(path)
    for length in (0, 10, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelError, match="cut short"):
            load(path)
    path.write_bytes(whole)
    assert zipfile.is_zipfile(path)
    monkeypatch.setattr("bridge.io.archive.MOST_BYTES", 100)
    with pytest.raises(ModelError, match="limit is 100"):
        load(path)


@pytest.mark.parametrize("suffix", [".csv", ".npz", ".pomdp", ".drn"])
def test_random_damage_gives_a_model_or_a_clear_error(tmp_path, suffix):
    save(models.tiger() if suffix == ".pomdp" else models.commute(), path := tmp_path / f"file{suffix}")
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(300):
        data, place = bytearray(whole), rng.integers(len(whole))
        data[place : place + rng.integers(12)] = rng.choice(list(b'019-.,:;*e "\n\x00\xff[]'), rng.integers(4)).tolist()
        path.write_bytes(data)
        try:
            load(path, **{"discount": 0.9} if suffix == ".csv" else {})
        except ModelError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize("name", ["consensus-2-K2.drn", "firewire-abst-d3.drn"])
def test_storms_files_give_their_exact_values(name):
    for query in json.loads(reference("storm/values.json").read_text())[name]["queries"]:
        options = {"goal": query["goal_label"], "reward_model": query["reward_model"]}
        mdp = load(reference(f"storm/{name}"), payoff={"min": "cost", "max": "reward"}[query["objective"]], **options)
        assert solve(mdp).initial_value == pytest.approx(query["exact"], rel=1e-8)


@pytest.mark.parametrize(
    ("suffix", "mdp"), [(".drn", models.robot()), (".drn", models.puterman_inventory()), (".mat", models.forest())]
)
def test_other_formats_keep_a_model(tmp_path, suffix, mdp):
    save(mdp, path := tmp_path / f"file{suffix}")
    np.testing.assert_allclose(solve(load(path)).value, solve(mdp).value)
    assert suffix == ".mat" or (load(path).states, load(path).goal) == (mdp.states, mdp.goal)


def test_matlabs_layouts(tmp_path):
    mdp, path, cell = models.forest(), tmp_path / "file.mat", np.empty(2, object)
    P = mdp.P.toarray().reshape(3, 2, 3).transpose(0, 2, 1)
    cell[:] = [sparse.csc_array(P[..., action]) for action in range(2)]
    for given, R in (
        (P, mdp.reward),
        (cell, mdp.reward),
        (P, mdp.reward[:, None].repeat(3, 1)),
        (P.transpose(2, 0, 1), mdp.reward),
    ):
        savemat(path, {"P": given, "R": R})
        np.testing.assert_allclose(solve(load(path, discount=0.9)).value, [26.244, 29.484, 33.484])
    savemat(path, {"A": [[0, 1], [0, 0]], "B": [0, 1], "Q": np.eye(2), "R": 1})
    np.testing.assert_allclose(solve(load(path, dt=0)).K, [[1, 3**0.5]])
    with pytest.raises(ModelError, match="dt"):
        load(path)
    save(lq := LQ(1.1, 1, 1, 0.1, 0.1, dt=0.5, discount=0.9, reference=2), path)
    assert solve(load(path)).value_at(1) == solve(lq).value_at(1)


def test_near_misses_in_titles_and_numbered_states(tmp_path):
    text = (
        "state,action,next_state,probability,reward,Is Terminal,Fuel (diesel),Fuel "
        "(petrol)\n0,0,1.0,1,1,0,9,2\n1,0,0.0,1,1,1,9,3\n"
    )
    problem = loaded(tmp_path, text, initial={0: 1}, budgets={"Fuel (petrol)": 30})
    assert (problem.mdp.states, solve(problem).usage) == ((0, 1, "(end)"), {"Fuel (petrol)": pytest.approx(4.7)})
    frame = pd.read_csv(
        io.StringIO(
            "state,action,next_state,Probability (%),reward,done\n1,a,1,50,1, False\n,,,,,\n1,a,end,50,1, True"
        ),
        dtype={"state": "Int64"},
    )
    assert solve(load(frame, discount=1)).value_at("1") == pytest.approx(2)


def test_an_unnamed_reward_model_and_overriding_one_option(tmp_path):
    body = "state 0 [1] init\n\taction 0 [2]\n\t\t1 : 1\nstate 1 [0]\n\taction 0 [0]\n\t\t1 : 1\n"
    assert solve(loaded(tmp_path, f"@type: MDP\n@reward_models\n \n@model\n{body}", "a.drn")).value[0] == pytest.approx(
        3
    )
    for name in ("file.drn", "file.npz", "file.mat"):
        save(models.forest().replace(horizon=3, terminal=[100, 0, 0]), tmp_path / name)
        longer = load(tmp_path / name, horizon=5)
        assert (longer.discount, longer.terminal[0], load(tmp_path / name, discount=0.5).horizon) == (0.9, 100, 3)
    save(bridge.simulate(models.tiger(), lambda _: 0, steps=5), tmp_path / "run.npz")
    assert load(tmp_path / "run.npz").beliefs.shape == (6, 2)


def test_an_archive_whose_offsets_fall_is_refused_before_scipy_reads_them(tmp_path):
    bridge.save(bridge.models.forest(40), path := tmp_path / "forest.npz")
    arrays = dict(np.load(path))
    name = next(name for name, array in arrays.items() if array.shape == (81,))
    np.savez(path, **arrays | {name: arrays[name][::-1] * (np.arange(81) > 0)})
    with pytest.raises(bridge.ModelError, match="offsets fall"):
        bridge.load(path)
