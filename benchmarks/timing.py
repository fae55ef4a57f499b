"""Timing solvers side by side. Each runs in a process of its own, so that a hopeless one can be stopped."""

import multiprocessing
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np


class Entrant(NamedTuple):
    """``convert`` (not timed) gives a library's input format, ``build`` its model, and ``solve`` the values."""

    name: str
    build: Callable[[Any], Any]
    solve: Callable[[Any], Any]
    convert: Callable[[Any], Any] = lambda problem: problem


class Timing(NamedTuple):
    name: str
    build: float
    solve: float
    value: np.ndarray


def measure(entrant: Entrant, problem: Any, warm_up: Any, patience: float) -> Timing | None:
    """The best of five runs (more if brief, fewer if long), or None if one solve takes longer than
    ``patience`` seconds.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(entrant, problem, warm_up, sender))
    process.start()
    sender.close()
    runs = []
    try:
        while receiver.recv() and receiver.poll(patience):
            runs.append(receiver.recv())
    except EOFError:
        print(f"  ({entrant.name} crashed)")
    process.kill()
    process.join()
    if not runs:
        return None
    return Timing(entrant.name, min(run.build for run in runs), min(run.solve for run in runs), runs[0].value)


def fastest(entrants: list[Entrant], problem: Any, warm_up: Any, patience: float) -> Timing | None:
    """The entrant with the shortest solve. Each is stopped once it cannot win."""
    best = None
    for entrant in entrants:
        timing = measure(entrant, problem, warm_up, patience if best is None else 1.1 * best.solve + 0.1)
        if timing is not None and (best is None or timing.solve < best.solve):
            best = timing
    return best


def _run(entrant: Entrant, problem: Any, warm_up: Any, sender: Any) -> None:
    entrant.solve(entrant.build(entrant.convert(warm_up)))
    given, spent = entrant.convert(problem), 0.0
    for count in range(200):
        started = perf_counter()
        model = entrant.build(given)
        built = perf_counter()
        sender.send(True)
        resumed = perf_counter()
        value = entrant.solve(model)
        timing = Timing(entrant.name, built - started, perf_counter() - resumed, np.asarray(value))
        sender.send(timing)
        del model
        if (spent := spent + timing.build + timing.solve) > (2 if count < 4 else 0.05):
            break
    sender.send(False)
