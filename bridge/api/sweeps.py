"""`sweep`: a family of problems, each started from the solution before it."""

import os
import pickle
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from itertools import takewhile
from threading import Event
from typing import Any

from bridge.api.calls import solve
from bridge.api.routes import SOLVERS
from bridge.core.arrays import as_count
from bridge.core.errors import BridgeError, ModelError
from bridge.finite.sharded.problem import ShardedMDP
from bridge.linear.lq import LQ

RUNS_PER_CORE = 4

Found = Generator[tuple[int, Any], None, None]  # each parameter's index, with its result


@dataclass(frozen=True, repr=False)
class Sweep(Sequence[Any]):
    """For each of the ``parameters``, in order, its solution or the exception that it raised."""

    parameters: list[Any]
    results: list[Any]

    @property
    def failures(self) -> dict[int, BaseException]:
        return {index: result for index, result in enumerate(self.results) if isinstance(result, BaseException)}

    def __getitem__(self, index: Any) -> Any:
        return self.results[index]

    def __len__(self) -> int:
        return len(self.results)

    def __repr__(self) -> str:
        lines = [
            f"{self.parameters[index]!r:.60}: {type(error).__name__}: {error}" for index, error in self.failures.items()
        ]
        return "\n".join([f"Sweep of {len(self):,} problems, of which {len(lines):,} failed", *lines[:10]])


def sweep(
    build: Callable[[Any], Any],
    parameters: Iterable[Any],
    *,
    executor: Any = None,
    run_length: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Sweep:
    """Solve ``build(parameter)`` for each parameter. One failure loses no other result. Other options are `solve`'s.

    Parameters
    ----------
    executor
        Any `concurrent.futures` executor, or a Dask client. For processes, ``build`` must be picklable.
    run_length
        How many neighbouring parameters go to one worker, where each solve starts from the one before.
    progress
        Whether a sweep that lasts over a second shows a bar. By default it does on a terminal.
    """
    from tqdm.auto import tqdm

    if not callable(build) or not isinstance(parameters, Iterable):
        raise ModelError("sweep takes a function from a parameter to a problem, and a list of parameters.")
    executor = executor.get_executor() if hasattr(executor, "get_executor") else executor
    if executor is not None and not isinstance(executor, Executor):
        raise ModelError(f"executor must be like ThreadPoolExecutor(), or a Dask client, but is {executor!r}.")
    listed, results = list(parameters), dict[int, Any]()
    usual = len(listed) if executor is None else len(listed) // (RUNS_PER_CORE * (os.cpu_count() or 1))
    length = max(usual, 1) if run_length is None else as_count(run_length, "run_length", least=1)
    runs = [range(len(listed))[first : first + length] for first in range(0, len(listed), length)]
    found = (
        _in_turn(build, listed, runs, options) if executor is None else _shared(executor, build, listed, runs, options)
    )
    with closing(found):
        disable = None if progress is None else not progress
        results.update(tqdm(found, total=len(listed), delay=0 if progress else 1, disable=disable))
    return Sweep(listed, [results[index] for index in range(len(listed))])


def _in_turn(build: Any, listed: list[Any], runs: list[range], options: dict[str, Any]) -> Found:
    for run in runs:
        yield from zip(run, _solved(build, listed[run.start : run.stop], options), strict=True)


def _shared(executor: Executor, build: Any, listed: list[Any], runs: list[range], options: dict[str, Any]) -> Found:
    """A run that is lost as a whole, with its worker or on the way back, is tried again one problem at a time."""
    stop = Event() if isinstance(executor, ThreadPoolExecutor) else None  # Ctrl-C reaches processes, but not threads

    def submit(run: range) -> Future[Any]:
        try:
            return executor.submit(_solved_together, build, listed[run.start : run.stop], options, stop)
        except RuntimeError as error:  # the pool is broken
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed

    waiting = {submit(run): run for run in runs}
    try:
        while waiting:
            for future in wait(waiting, return_when=FIRST_COMPLETED).done:
                run, error = waiting.pop(future), future.exception()
                if error is None or len(run) == 1:
                    yield from zip(run, [error] if error else future.result(), strict=True)
                else:
                    waiting |= {submit(single): single for single in (range(index, index + 1) for index in run)}
    finally:
        if stop is not None:
            stop.set()
        for future in waiting:
            future.cancel()


def _solved_together(build: Any, parameters: list[Any], options: dict[str, Any], stop: Event | None) -> list[Any]:
    results = _solved(build, parameters, options)
    return list(map(_portable, results) if stop is None else takewhile(lambda _: not stop.is_set(), results))


def _portable(result: Any) -> Any:
    """An exception that cannot be unpickled would break the whole pool."""
    try:
        return pickle.loads(pickle.dumps(result)) if isinstance(result, Exception) else result
    except Exception:
        return BridgeError(f"{type(result).__name__}: {result}")


def _solved(build: Any, parameters: list[Any], options: dict[str, Any]) -> Iterator[Any]:
    last = problem = None
    for parameter in parameters:
        try:
            if not isinstance(problem := build(parameter), ShardedMDP):
                yield (last := _from(last, problem, {"progress": False} | options))
        except Exception as error:
            yield error
        if isinstance(problem, ShardedMDP):
            raise ModelError(
                "sweep goes on after a failure, which would put a ShardedMDP's ranks out of step. Use a loop."
            )


def _from(last: Any, problem: Any, options: dict[str, Any]) -> Any:
    """A start that does not suit the problem is dropped. Doubling is faster than any start."""
    routes = SOLVERS.get((type(problem), getattr(problem, "criterion", "")), {})
    route = routes.get(
        options.get("method", "auto"), routes.get("ilqr") if "start" in options else next(iter(routes.values()), None)
    )
    for name in (
        () if last is None or route is None or isinstance(problem, LQ) else {"warm_start", "guess"} & set(route.options)
    ):
        try:
            return solve(problem, **options | {name: last})
        except BridgeError:
            pass
    return solve(problem, **options)
