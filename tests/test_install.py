"""The package as it is installed."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder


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
