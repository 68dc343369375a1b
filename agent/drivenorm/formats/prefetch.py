"""Computes the next few results in background threads while the caller uses the current one."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_A = TypeVar("_A")
_B = TypeVar("_B")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_THREADS = min(CORES, 6)  # each holds a block, and polars has threads of its own


def map_ahead(
    function: Callable[[_A], _B], items: Iterable[_A], threads: int = _THREADS
) -> Iterator[_B]:
    """As `map`, for a function that releases the GIL. It runs only a few items ahead.

    With one thread the calls run in turn, so they may share a file.
    """
    waiting: deque[Future[_B]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads + 1:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
