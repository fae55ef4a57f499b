"""The command, and the package as it is installed."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from bridge import Report
from bridge.cli import demo, main


def test_the_demo(capsys):
    assert main(["demo"]) == 0
    out = capsys.readouterr().out
    assert "OK: " in out
    assert "clipped LQR" in out


def test_the_demo_fails_if_a_check_does(monkeypatch, capsys):
    monkeypatch.setattr(demo, "crosscheck", lambda *_, **__: Report("nothing", ()))
    assert main(["demo"]) == 1


def test_no_command_is_a_usage_error(capsys):
    with pytest.raises(SystemExit, match="2"):
        main([])
    assert "usage: bridge" in capsys.readouterr().err


def test_a_wheel_runs_where_no_cache_can_be_written(tmp_path):
    wheel = next(WheelBuilder(str(Path(__file__).parents[1])).build(directory=str(tmp_path)))
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
    # Permissions do not stop root, but a file in the place of each cache folder stops everyone.
    for package in site.rglob("__init__.py"):
        (package.parent / "__pycache__").touch()
    blocked = {name: str(wheel) for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "LOCALAPPDATA")}
    script = "import bridge; print(bridge.__file__, bridge.solve(bridge.models.forest()).value.round(3))"
    environment = os.environ | blocked | {"PYTHONPATH": str(site)}
    out = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=tmp_path, text=True)
    assert out.startswith(str(site))
    assert "[26.244 29.484 33.484]" in out
    assert not list(tmp_path.rglob("*.nbi"))
