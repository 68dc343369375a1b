"""Scans files on a Dask cluster: pieces of files are parsed apart, and vehicles judged apart.

Every task is a pure function of files and of its arguments, so the scheduler can run it again
when a worker is lost. Only this process writes the state.
"""

import contextlib
import io
import itertools
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import distributed

from drivenorm import __version__
from drivenorm.bsm import Batch
from drivenorm.errors import UserError
from drivenorm.formats.files.sorting import Progress, sort_each_vehicle
from drivenorm.formats.files.source import Source, split
from drivenorm.scanning.output import Output, Summary
from drivenorm.scanning.scanner import Scanner
from drivenorm.state.database import scratch_state
from drivenorm.state.history import FrozenHistory, SharedHistory, StoredVehicle

_ROWS_PER_JOB = 2_000_000
_JOBS_AHEAD = 64
_CONNECT_S = 10
_RETRIES = 2

Parsed = dict[str, list[Batch]]  # by vehicle, in order of first appearance


@dataclass
class Findings:
    events: bytes
    seconds: bytes
    summary: Summary
    stored: dict[str, StoredVehicle]


def scan_on_cluster(
    address: str,
    scanner: Scanner,
    source: Source,
    history: SharedHistory,
    output: Output,
    progress: Progress,
) -> None:
    with _connect(address) as client:
        pieces = [replace(source, paths=[piece]) for piece in split(source.paths, source.reading)]
        parsed = client.map(_parse, pieces, fields=scanner.fields, pure=False, retries=_RETRIES)
        counts: list[Counter[str]] = []
        with progress("reading") as report:
            for stock in client.map(_count_rows, parsed):
                rows, reader = stock.result()
                counts.append(rows)
                source.add_counts(reader)
                report(len(counts) / len(pieces))
        source.check_found()

        def submit(vehicles: list[str]) -> Any:
            parts = [
                client.submit(_rows_of, part, vehicles)
                for part, rows in zip(parsed, counts, strict=True)
                if not rows.keys().isdisjoint(vehicles)
            ]
            known = {name: history.stored_vehicle(name) for name in vehicles}
            job = _Job(scanner, known, type(history), output.wants_seconds)
            return client.submit(job.run, parts, pure=False, retries=_RETRIES)

        jobs = list(_jobs(counts))
        submitted = map(submit, jobs)
        running = deque(itertools.islice(submitted, _JOBS_AHEAD))
        with progress("judging") as report:
            for done in range(1, len(jobs) + 1):
                _keep(running.popleft().result(), history, output)
                running.extend(itertools.islice(submitted, 1))
                report(done / len(jobs))


@contextlib.contextmanager
def _connect(address: str) -> Iterator[Any]:
    try:
        client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=3 * _CONNECT_S)
            if (releases := set(client.run(_release).values())) != {__version__}:
                raise UserError(f"this is drivenorm {__version__}, but workers have {releases}")
            yield client
        except (TimeoutError, ModuleNotFoundError) as error:
            raise UserError(f"{address} needs workers with drivenorm installed: {error}") from None
        except (distributed.KilledWorker, distributed.client.FutureCancelledError) as error:
            raise UserError(f"the cluster gave up: {str(error).splitlines()[0]}") from None


def _release() -> str:
    return __version__


def _parse(source: Source, fields: Sequence[str]) -> tuple[Parsed, Source]:
    parsed: Parsed = {}
    for batch in source.read(fields):
        for own in batch.by_sender():
            parsed.setdefault(own.sender.first, []).append(own)
    return parsed, source


def _count_rows(piece: tuple[Parsed, Source]) -> tuple[Counter[str], Source]:
    return Counter({vehicle: sum(map(len, own)) for vehicle, own in piece[0].items()}), piece[1]


def _rows_of(piece: tuple[Parsed, Source], vehicles: Sequence[str]) -> Parsed:
    return {vehicle: piece[0][vehicle] for vehicle in vehicles if vehicle in piece[0]}


def _jobs(counts: Sequence[Counter[str]]) -> Iterator[list[str]]:
    """Vehicles in the order of a local scan, a couple of million rows at a time."""
    totals: Counter[str] = Counter()
    for rows in counts:
        totals.update(rows)
    ends = zip(totals, itertools.accumulate(totals.values()), strict=True)
    for _, job in itertools.groupby(ends, lambda end: end[1] // _ROWS_PER_JOB):
        yield [vehicle for vehicle, _ in job]


@dataclass(frozen=True)
class _Job:
    scanner: Scanner
    known: dict[str, StoredVehicle]
    history_type: type[SharedHistory]
    wants_seconds: bool

    def run(self, parts: Sequence[Parsed]) -> Findings:
        output, events, seconds = Output(self.wants_seconds), io.BytesIO(), io.BytesIO()
        rows = (batch for name in self.known for part in parts for batch in part.get(name, []))
        with scratch_state(self.scanner.method) as state:
            for vehicle, stored in self.known.items():
                SharedHistory(state.db).restore(vehicle, stored)
            history = self.history_type(state.db)
            replace(self.scanner, threads=1).judge(sort_each_vehicle(rows), history, output)
            learners = [] if isinstance(history, FrozenHistory) else self.known
            learned = {vehicle: history.stored_vehicle(vehicle) for vehicle in learners}
        output.deliver(events, seconds)
        return Findings(events.getvalue(), seconds.getvalue(), output.summary, learned)


def _keep(findings: Findings, history: SharedHistory, output: Output) -> None:
    output.events.write(findings.events)
    rows = findings.seconds.partition(b"\n")[2] if output.seconds.tell() else findings.seconds
    output.seconds.write(rows)
    output.summary.merge(findings.summary)
    for vehicle, stored in findings.stored.items():
        history.restore(vehicle, stored)
