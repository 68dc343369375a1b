"""Computes the next few results in background threads while the caller uses the current one."""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_A = TypeVar("_A")
_B = TypeVar("_B")
_THREADS, _AHEAD = 2, 3


def map_ahead(function: Callable[[_A], _B], items: Iterable[_A]) -> Iterator[_B]:
    """As `map`, for a function that releases the GIL. It runs only a few items ahead."""
    waiting: deque[Future[_B]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > _AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


@contextlib.contextmanager
def prefetched(
    make: Callable[[Iterable[_A]], Iterator[_B]], inputs: Generator[_A, None, None], count: int
) -> Iterator[Iterator[_B]]:
    """Run `make(inputs)` in another thread, up to `count` results ahead of the caller.

    One result may consume all the inputs. So that an early exit need not wait for it, leaving
    the context ends the inputs.
    """
    left = threading.Event()
    results = make(itertools.takewhile(lambda _: not left.is_set(), inputs))

    def in_turn() -> Iterator[_B]:
        waiting = deque(maker.submit(_next_of, results) for _ in range(count))
        while made := waiting.popleft().result():
            waiting.append(maker.submit(_next_of, results))
            yield made[0]

    with contextlib.closing(inputs), ThreadPoolExecutor(1) as maker:
        try:
            yield in_turn()
        finally:
            left.set()
            maker.shutdown(cancel_futures=True)


def _next_of(iterator: Iterator[_A]) -> list[_A]:
    return list(itertools.islice(iterator, 1))
