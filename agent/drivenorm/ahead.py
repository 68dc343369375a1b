"""Does work in threads, a little ahead of whoever wants the results."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_A = TypeVar("_A")
_B = TypeVar("_B")
_THREADS, _AHEAD = 2, 3


def map_ahead(function: Callable[[_A], _B], items: Iterable[_A]) -> Iterator[_B]:
    """As `map`, for a function that releases the GIL. Few results wait, so memory is bounded."""
    waiting: deque[Future[_B]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > _AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def made_ahead(items: Iterable[_A], count: int) -> Iterator[_A]:
    """The same items, made by another thread while this one uses those before."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as maker:
        waiting = deque(maker.submit(_next_of, iterator) for _ in range(count))
        while made := waiting.popleft().result():
            waiting.append(maker.submit(_next_of, iterator))
            yield made[0]


def _next_of(iterator: Iterator[_A]) -> list[_A]:
    return list(itertools.islice(iterator, 1))
