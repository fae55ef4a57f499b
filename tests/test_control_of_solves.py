"""Limits, callbacks, warm starts, progress, interrupts, threads and processes."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bridge
from bridge import models
from bridge.core import monitor
from bridge.finite import direct, programs

ITERATIVE = ["auto", "vi", "pi", "mpi"]


@pytest.mark.parametrize("method", ITERATIVE)
def test_an_iteration_limit_raises_with_the_best_iterate(method):
    mdp = models.maze(12)
    with pytest.raises(bridge.ConvergenceError, match="max_iter=2") as caught:
        bridge.solve(mdp, method, max_iter=2)
    best = caught.value.best
    assert best.iterations == 2
    assert 1e-3 < abs(best.value - bridge.solve(mdp).value).max() <= best.error_bound


@pytest.mark.parametrize("method", [*ITERATIVE, "lp", "dual-lp"])
def test_a_time_limit_raises(method):
    with pytest.raises(bridge.ConvergenceError, match="time_limit"):
        bridge.solve(models.maze(70), method, time_limit=1e-3)


@pytest.mark.parametrize("method", ITERATIVE)
def test_a_warm_start_at_the_answer_needs_one_backup(method):
    mdp = models.maze(15)
    answer = bridge.solve(mdp, "pi")
    assert answer.iterations > 3
    for start in ({"warm_start": answer}, {"warm_start": answer.value}, {"start_policy": answer.policy}):
        assert bridge.solve(mdp, method, tol=1e-4, **start).iterations == 1


def test_the_callback_sees_what_the_history_records():
    seen = []
    solution = bridge.solve(models.forest(10), "vi", callback=seen.append)
    assert [len(step.history) for step in seen] == solution.history.iterations.tolist()
    assert [step.error_bound for step in seen] == solution.history.errors.tolist()
    np.testing.assert_array_equal(seen[-1].value, solution.value)


def test_value_iteration_contracts_by_the_discount():
    mdp = bridge.MDP(np.eye(2)[:, None, :], [0, 1], discount=0.9)
    errors = bridge.solve(mdp, "vi", tol=1e-6).history.errors
    np.testing.assert_allclose(errors[1:] / errors[:-1], 0.9, rtol=1e-5)


def test_a_long_value_iteration_thins_its_history_but_counts_every_backup():
    mdp = bridge.MDP(np.eye(2)[:, None, :], [0, 1], discount=0.99999)
    with pytest.raises(bridge.ConvergenceError) as caught:
        bridge.solve(mdp, "vi", max_iter=100_001)
    best = caught.value.best
    assert best.iterations == 100_001
    assert len(best.history) < 21_000
    assert best.error_bound == pytest.approx(0.99999**100_001 / 2e-5, rel=1e-6)


@pytest.mark.parametrize(
    ("terminal", "progress", "shown"),
    [(True, None, True), (False, None, False), (True, False, False), (False, True, True)],
)
def test_progress_is_shown_on_a_terminal(monkeypatch, capsys, terminal, progress, shown):
    monkeypatch.setattr(monitor, "FIRST_PROGRESS_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    bridge.solve(models.forest(), "vi", progress=progress)
    out, err = capsys.readouterr()
    assert not out
    assert ("vi: iteration 1, error" in err and err.endswith(" \r")) if shown else not err


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "call",
    [
        "solve(models.maze(side, discount=0.99999), 'vi')",
        "solve(models.maze(3 * side, discount=0.99999))",
        "solve(models.random(40 * side), 'lp')",
        "evaluate(models.random(100 * side), [0] * 100 * side, 'direct')",
    ],
)
def test_ctrl_c_ends_a_solve_that_would_take_minutes(call):
    script = f"from bridge import *\nfor side in 12, 500:\n    print(flush=True)\n    {call}"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.read(2)
            time.sleep(1.5)
            process.send_signal(signal.SIGINT)
            _, err = process.communicate(timeout=15)
        finally:
            process.kill()
    assert err.splitlines()[-1] == b"KeyboardInterrupt"


def large_value(seed):
    return bridge.solve(models.random(30_000, 4, 8, seed=seed)).value


def test_threads_give_the_same_bits_as_one():
    mdp = models.random(30_000, 4, 8)
    with ThreadPoolExecutor(6) as pool:
        values = list(pool.map(lambda _: bridge.solve(mdp).value, range(12)))
    script = "import sys, test_control_of_solves as t; sys.stdout.buffer.write(t.large_value(0).tobytes())"
    alone = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"NUMBA_NUM_THREADS": "1"}, cwd=os.path.dirname(__file__)
    )
    assert all(value.tobytes() == alone for value in values)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_solve():
    here = large_value(1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(large_value, [1]).get(60), here)


def test_long_work_in_a_child_process_gives_the_same_answer(monkeypatch):
    mdp = models.maze(15)
    truth = bridge.solve(mdp)
    monkeypatch.setattr(programs, "BRIEF_SECONDS", 0.0)
    monkeypatch.setattr(direct, "BRIEF", 0)
    np.testing.assert_allclose(bridge.solve(mdp, "dual-lp", tol=1e-4).value, truth.value, atol=1e-4)
    np.testing.assert_allclose(bridge.evaluate(mdp, truth.policy, "direct").value, truth.value, atol=1e-5)
