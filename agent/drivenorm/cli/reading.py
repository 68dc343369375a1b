"""Puts the user's files in order for a command, with progress."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from drivenorm.cli.progress import progress

if TYPE_CHECKING:
    from drivenorm.bsm import Batch
    from drivenorm.formats.files import Source
    from drivenorm.formats.sorting import SortedRows


@contextlib.contextmanager
def in_order(source: "Source", *, by_vehicle: bool) -> Iterator["SortedRows"]:
    from drivenorm.formats.sorting import SortedRows

    with SortedRows(by_vehicle=by_vehicle) as rows:
        with progress("reading", prints=False) as report:
            rows.extend(source.batches(report, motion_only=by_vehicle))
        yield rows


def tracked(rows: "SortedRows", task: str, prints: bool = True) -> Iterator["Batch"]:
    done = 0
    with progress(task, prints) as report:
        for batch in rows:
            yield batch
            done += len(batch)
            report(done / len(rows))
