"""The core knows nothing of arrays, and the layers import only downwards."""

import ast
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import pytest

import bridge
from bridge.core.iteration import backward_recursion, policy_iteration, value_iteration
from bridge.core.jit import StandIn
from bridge.core.monitor import Monitor, Settings
from bridge.core.quiet import quietly

LAYERS = [
    {"core"},
    {"finite", "linear"},
    {"continuous", "belief"},
    {"constrained"},
    {"learning"},
    {"api"},
    {"io", "models", "plot"},
    {"checks"},
    {"cli"},
]


class Step(NamedTuple):
    image: Fraction
    stop: bool
    error: Fraction
    settled: bool


class Stopping:
    """Take 3 and stop, or take 2 and go on at half the worth. The value is 4."""

    def backup(self, value):
        image = max(Fraction(3), 2 + value / 2)
        return Step(image, image == 3, abs(image - value), abs(image - value) <= Fraction(1, 8))


def test_the_loops_run_on_fractions():
    def monitor():
        return Monitor("test", Settings())

    assert value_iteration(Stopping(), Fraction(0), monitor()).image == Fraction(31, 8)
    assert policy_iteration(Stopping(), Fraction(0), lambda step: Fraction(3 if step.stop else 4), monitor()).image == 4
    steps = backward_recursion(lambda _: Stopping(), Fraction(0), 2, monitor())
    assert [(time, step.image) for time, step in steps] == [(1, 3), (0, Fraction(7, 2))]


def test_each_package_imports_only_from_the_layers_below():
    root = Path(bridge.__file__).parent
    depth = {package: level for level, layer in enumerate(LAYERS) for package in layer}
    for path in root.glob("*/**/*.py"):
        own = path.relative_to(root).parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
            for name in (f"{node.module}.{name}" if isinstance(node, ast.ImportFrom) else name for name in names):
                if name.startswith("bridge.") and (used := name.split(".")[1]) not in (own, "__version__"):
                    assert depth[used] < depth[own], f"{path} imports {name}"


def test_heavy_libraries_are_imported_on_first_use():
    script = "import sys, bridge; bridge.solve(bridge.models.forest()); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"cvxpy", "control", "matplotlib", "gymnasium", "cupy"} & set(loaded)


def test_a_tiny_model_needs_no_compiler_and_gets_the_same_bits():
    script = """
import sys, bridge
def solved():
    P = [[[0.7, 0.3, 0], [0.4, 0.1, 0.5]], [[0.5, 0.5, 0], [0.2, 0, 0.8]], [[0, 0.1, 0.9], [1, 0, 0]]]
    found = bridge.solve(bridge.MDP(P, [[5, 10], [-1, 2.1], [0.3, 0]], discount=0.9))
    return repr((found.value.tolist(), found.error_bound, found.policy))
first = solved()
assert "numba" not in sys.modules
bridge.solve(bridge.models.maze(20))
assert first == solved()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_silence_in_one_thread_leaves_the_others_their_warnings():
    with ThreadPoolExecutor(1) as pool, warnings.catch_warnings(record=True, action="always") as caught:
        with quietly():
            warnings.warn("silenced", stacklevel=1)
            pool.submit(warnings.warn, "beside").result()
        warnings.warn("after", stacklevel=1)
    assert [str(each.message) for each in caught] == ["beside", "after"]


def test_an_interrupt_inside_a_kernel_stays_an_interrupt():
    def boxing():
        raise SystemError from KeyboardInterrupt()

    with pytest.raises(KeyboardInterrupt):
        StandIn(lambda: boxing)()
