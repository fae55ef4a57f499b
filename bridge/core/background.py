"""Keeping Ctrl-C and time limits working while another library's compiled code runs."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import TypeVar

from bridge.core.monitor import Monitor

T = TypeVar("T")


def interruptibly(work: Callable[[], T], monitor: Monitor) -> T:
    """Run ``work`` on a thread of its own. An interrupt or the time limit abandons it there."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # An executor's thread would hold up the interpreter's exit until abandoned work ends.
    Thread(target=run, daemon=True).start()
    while not wait([outcome], timeout=0.05).done:
        if monitor.out_of_time():
            monitor.enforce_limits()
    return outcome.result()
