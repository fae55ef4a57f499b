"""The command, as a user types it."""

import json
import shlex
import subprocess
import sys

import pytest

import bridge
from bridge import Report
from bridge.cli import demo, main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


def test_from_a_table_to_a_policy_and_its_audit(run, tmp_path):
    assert run("convert forest forest.csv")[0] == 0
    code, out, _ = run("solve forest.csv --discount 0.9 --json --output policy.csv")
    assert (code, json.loads(out)["value"]) == (0, pytest.approx([26.244, 29.484, 33.484]))
    (tmp_path / "mine.csv").write_text("State;Action\n0;wait\n1;cut\n2;cut\n")
    assert run("audit forest.csv policy.csv --discount 0.9 --max-regret 1e-6")[0] == 0
    code, out, _ = run("audit forest policy.csv mine.csv --max-regret 1 --json")
    assert (code, json.loads(out)["mine.csv"]["regret"]) == (1, pytest.approx(26.244 - 0.81 / 0.181))


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"solve {name}"
            for name in ("grid-world", "lunch --horizon 3", "inventory --average", "tiger", "dc_motor", "mountain_car")
        ),
        "solve power_queue --budget power=1.1",
        "solve scalar_lqr --grid [[-1,1,41]]",
        "crosscheck forest --set n_states=10 --discount 0.99",
        "audit double_integrator lqr [[1,1]]",
    ],
)
def test_every_output(run, tmp_path, line):
    code, out, errors = run(f"{line} --json --html page.html --plot figure.svg")
    assert (code, errors, bool(json.loads(out))) == (0, "", True)
    assert "<table>" in (tmp_path / "page.html").read_text()
    assert "<svg" in (tmp_path / "figure.svg").read_text()


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("solve forrest", 2, "Did you mean forest"),
        ("solve missing.csv --discount 0.9", 2, "cannot be read"),
        ("solve missing.csv", 2, "--discount"),
        ("solve forest --set trees=3", 2, "no parameter 'trees'"),
        ("solve forest --set fire=lots", 2, "forest"),
        ("solve forest --method newton", 2, "no method"),
        ("solve forest --plot x.doc", 2, "--plot"),
        ("convert a.npz a.npz", 2, "overwritten"),
        ("solve forest --discount 1", 3, "unbounded"),
        ("solve power_queue --budget power=-1", 3, "No policy"),
        ("crosscheck maze --time-limit 1e-6", 1, ""),
    ],
)
def test_mistakes(run, line, code, message):
    found, _, errors = run(line)
    assert (found, message in errors) == (code, True)


def test_models_and_the_demo(run, monkeypatch):
    assert list(json.loads(run("models --json")[1])) == bridge.models.__all__
    code, out, _ = run("demo --plot demo.png")
    assert (code, "OK: " in out, "clipped LQR" in out) == (0, True, True)
    monkeypatch.setattr(demo, "crosscheck", lambda *_, **__: Report("nothing", ()))
    assert run("demo")[0] == 1


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bridge", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "usage: bridge" in result.stdout
    assert "numpy" not in result.stderr
