"""ShardedMDP on real ranks."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]))
pytestmark = pytest.mark.skipif(MPIEXEC is None, reason="there is no mpiexec")


def run(ranks, case, folder):
    command = [
        MPIEXEC,
        "-n",
        str(ranks),
        sys.executable,
        "-m",
        "mpi4py",
        str(HERE / "sharded_cases.py"),
        case,
        str(folder),
    ]
    paths = os.pathsep.join(map(str, (HERE, HERE.parent / "benchmarks")))
    return subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True, timeout=100)


@pytest.mark.parametrize("case", ["answers", "mistakes"])
@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_on_each_rank(ranks, case, tmp_path):
    result = run(ranks, case, tmp_path)
    assert result.returncode == 0, result.stderr


def test_a_killed_run_resumes_on_other_ranks(tmp_path):
    assert run(2, "killed", tmp_path).returncode != 0
    result = run(3, "resumed", tmp_path)
    assert result.returncode == 0, result.stderr
