"""Running independent tasks through joblib, with progress, and keeping BLAS on one thread."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

_QUIET_SECONDS = 5.0

# The limit is the whole process's, so the first thread to need it sets it and the last lifts it.
_lock = threading.Lock()
_limit = ExitStack()
_n_holders = 0


def run_all(
    task: Callable[[int], Result], n_tasks: int, n_jobs: int | None, verbose: bool | None
) -> list[Result]:
    """The results of ``task(0)``, ``task(1)``, ... in order, from joblib's current backend.

    `task` must be picklable. With ``verbose=None``, only a long run shows its progress.
    """
    quiet_seconds = 0.0 if verbose else math.inf
    if verbose is None:
        quiet_seconds = _QUIET_SECONDS
    parallel = _ParallelWithProgress(n_jobs, n_tasks, quiet_seconds)
    results = parallel(delayed(task)(index) for index in range(n_tasks))
    parallel.show(n_tasks, end="\n")
    return results


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On a fit's small products more threads gain nothing, and they would change the rounding."""
    global _n_holders
    with _lock:
        if _n_holders == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _n_holders += 1
    try:
        yield
    finally:
        with _lock:
            _n_holders -= 1
            if _n_holders == 0:
                _limit.close()


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


class _ParallelWithProgress(Parallel):
    """Reports through joblib's own hook, as not every backend can yield results one by one."""

    def __init__(self, n_jobs: int | None, n_tasks: int, quiet_seconds: float) -> None:
        super().__init__(n_jobs)
        self.total = n_tasks
        self.quiet_seconds = quiet_seconds
        self.started = time.monotonic()

    def print_progress(self) -> None:
        # The last call may come from another thread, after the results were returned.
        if self.n_completed_tasks < self.total:
            self.show(self.n_completed_tasks, end="")

    def show(self, done: int, end: str) -> None:
        spent = time.monotonic() - self.started
        if done and spent >= self.quiet_seconds:
            remaining = spent * (self.total / done - 1)
            line = f"\r{done} of {self.total} done, {remaining:4.0f} s to go"
            print(line, end=end, file=sys.stderr, flush=True)
