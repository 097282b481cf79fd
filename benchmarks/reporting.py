"""Timing, memory and Markdown tables for all benchmarks."""

import time
import tracemalloc
from collections.abc import Callable


def seconds(action: Callable[[], object], repeats: int = 1, clock=time.process_time) -> float:
    """The least time of some runs; processor time, unless another clock is given."""
    times = []
    for _ in range(repeats):
        start = clock()
        action()
        times.append(clock() - start)
    return min(times)


def peak_bytes(action: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def heading(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
