"""Running another library's compiled code where Ctrl-C and a time limit can stop it.

SuperLU and HiGHS do not return to Python until they are done, and a thread cannot be stopped. Unlike
``multiprocessing``, a plain child process neither forks a threaded parent nor runs the user's script again.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any, TypeVar

from bridge.core.monitor import Monitor

T = TypeVar("T")

SCRIPT = """
import os, pickle, sys
answer = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
function, arguments = pickle.load(sys.stdin.buffer)
with answer:
    pickle.dump(function(*arguments), answer)
"""


def in_child_process(monitor: Monitor, function: Callable[..., T], *arguments: Any) -> T:
    """Call a module-level function in a new interpreter, which takes about a second to start."""
    with TemporaryFile() as question, TemporaryFile() as answer, TemporaryFile() as log:
        pickle.dump((function, arguments), question)
        question.seek(0)
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        command = [sys.executable, "-P", "-c", SCRIPT]
        with subprocess.Popen(command, stdin=question, stdout=answer, stderr=log, env=environment) as child:
            try:
                while child.returncode is None:
                    monitor.enforce_time_limit()
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(0.05)
            finally:
                child.kill()
        if child.returncode:
            log.seek(0)
            said = log.read().decode(errors="replace").strip().rpartition("\n")[2] or f"exit status {child.returncode}"
            monitor.fail(f"its solver died ({said})", "It may have run out of memory: use method='auto'.")
        answer.seek(0)
        result: T = pickle.load(answer)
    return result
