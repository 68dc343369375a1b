"""Judges vehicles side by side, and hands on their results in the order of the input.

Vehicles are independent, and the kernels release the GIL. So each thread has a runner of its own.
"""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, cast

from drivenorm.bsm import Batch
from drivenorm.engine.anomaly.detector import SecondsSink
from drivenorm.engine.history import History
from drivenorm.engine.runner import Listener, Runner, each_vehicle
from drivenorm.events import AnyEvent, VehicleStatus
from drivenorm.kernels.structs import Records
from drivenorm.scanning.output import Sink

_ROWS_AHEAD, _MOST_ROWS_AHEAD = 400_000, 3_000_000  # for each thread, and in all
_LEAST_ROWS = 2000  # a smaller task counts as this many, since its results take memory too

NewRunner = Callable[[History, SecondsSink | None, Listener], Runner]


class _Results:
    def __init__(self) -> None:
        self.events: list[AnyEvent] = []
        self.seconds: list[tuple[list[tuple[str, str]], Records]] = []
        self.statuses: list[VehicleStatus] = []


class _Lane(Listener):
    def __init__(self, new_runner: NewRunner, history: History, wants_seconds: bool) -> None:
        self.thread = ThreadPoolExecutor(1, "judging")
        self._results = _Results()
        self._runner = new_runner(history, self._take_seconds if wants_seconds else None, self)
        self._tasks: deque[tuple[Future[_Results], int]] = deque()

    @property
    def backlog(self) -> int:
        """The rows that it has yet to judge."""
        while self._tasks and self._tasks[0][0].done():
            self._tasks.popleft()
        return sum(rows for _, rows in self._tasks)

    def submit(self, batch: Batch | None) -> tuple[Future[_Results], int]:
        """None ends the vehicle."""
        task = self.thread.submit(self._judge, batch), max(len(batch or ()), _LEAST_ROWS)
        self._tasks.append(task)
        return task

    def status_changed(self, status: VehicleStatus) -> None:
        self._results.statuses.append(status)

    def _take_seconds(self, owners: list[tuple[str, str]], seconds: Records) -> None:
        self._results.seconds.append((owners, seconds))

    def _judge(self, batch: Batch | None) -> _Results:
        self._results = results = _Results()
        results.events = self._runner.finish() if batch is None else self._runner.scan_part(batch)
        return results


class _LockedHistory:
    """Python's sqlite3 does not let threads use one connection at once."""

    def __init__(self, history: History) -> None:
        self._history, self._lock = history, threading.Lock()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            with self._lock:
                return getattr(self._history, name)(*arguments)

        return call


def judge_in_lanes(
    batches: Iterable[Batch], new_runner: NewRunner, history: History, sink: Sink, threads: int
) -> None:
    """The batches come as `each_vehicle` needs them."""
    take_seconds, listener = sink.seconds_sink(), sink.listener() or Listener()
    shared = cast(History, _LockedHistory(history))
    lanes: list[_Lane] = []
    waiting: deque[tuple[Future[_Results], int]] = deque()
    rows_ahead = 0

    def hand_on(most_rows: int) -> None:
        nonlocal rows_ahead
        while waiting and (rows_ahead > most_rows or waiting[0][0].done()):
            future, rows = waiting.popleft()
            results, rows_ahead = future.result(), rows_ahead - rows
            sink.take_events(results.events)
            for status in results.statuses:
                listener.status_changed(status)
            if take_seconds:
                for seconds in results.seconds:
                    take_seconds(*seconds)

    with contextlib.ExitStack() as stack:
        for parts in each_vehicle(batches):
            if len(lanes) < threads and all(lane.backlog for lane in lanes):
                lanes.append(_Lane(new_runner, shared, take_seconds is not None))
                stack.callback(lanes[-1].thread.shutdown, cancel_futures=True)
            lane = min(lanes, key=lambda lane: lane.backlog)
            for batch in itertools.chain(parts, [None]):
                waiting.append(lane.submit(batch))
                rows_ahead += waiting[-1][1]
                hand_on(min(threads * _ROWS_AHEAD, _MOST_ROWS_AHEAD))
        hand_on(0)
