"""A whole two-state script, from process start, beside the same on QuantEcon; and the command's help.

python benchmarks/startup.py
"""

import os
import subprocess
import sys
import tempfile
from timeit import repeat

MODEL = "P, R = [[[0.7, 0.3], [0.4, 0.6]], [[0.5, 0.5], [0.2, 0.8]]], [[5, 10], [-1, 2]]; "
SCRIPTS = {
    "bridge": MODEL + "import bridge; print(bridge.solve(bridge.MDP(P, R, discount=0.9)).value)",
    "QuantEcon": MODEL + "from quantecon.markov import DiscreteDP; print(DiscreteDP(R, P, 0.9).solve().v)",
}


def seconds(arguments, runs=5, **environment):
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # pip has compiled the peer's source, but not an editable install
    command = [sys.executable, *arguments]
    return min(repeat(lambda: subprocess.check_output(command, env=os.environ | environment), number=1, repeat=runs))


if __name__ == "__main__":
    for name, script in SCRIPTS.items():
        with tempfile.TemporaryDirectory() as empty:
            first = seconds(["-c", script], 1, NUMBA_CACHE_DIR=empty)
        print(f"{name}: {seconds(['-c', script]):.2f} s, and {first:.1f} s the first time")
    print(f"bridge --help: {seconds(['-m', 'bridge', '--help']):.2f} s")
