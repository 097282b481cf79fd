"""Running independent tasks through joblib, with progress."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from sklearn.utils.parallel import Parallel, delayed

Result = TypeVar("Result")

_QUIET_SECONDS = 5.0


def run_all(
    task: Callable[[int], Result], n_tasks: int, n_jobs: int | None, verbose: bool | None
) -> list[Result]:
    """The results of ``task(0)``, ``task(1)``, ... in order, from joblib's current backend."""
    tasks = (delayed(task)(index) for index in range(n_tasks))
    results = Parallel(n_jobs, return_as="generator")(tasks)
    if verbose is None or verbose:
        results = _with_progress(results, n_tasks, 0.0 if verbose else _QUIET_SECONDS)
    return list(results)


def _with_progress(results: Iterable[Result], total: int, quiet_seconds: float) -> Iterator[Result]:
    start = time.monotonic()
    for done, result in enumerate(results, 1):
        if (spent := time.monotonic() - start) >= quiet_seconds:
            line = f"\r{done} of {total} done, {spent * (total / done - 1):4.0f} s to go"
            print(line, end="\n" * (done == total), file=sys.stderr, flush=True)
        yield result
