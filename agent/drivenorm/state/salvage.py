"""Rescues the events that can still be read from a damaged state."""

import contextlib
import sqlite3
from typing import Any

from drivenorm.state.outbox import Entry, FallbackClear, StoredOutbox, Undelivered


def salvage_outbox(damaged: sqlite3.Connection, outbox: StoredOutbox) -> None:
    """Add what the last good copy lacks. An event that is known to be sent is not sent again."""
    marks = _readable_rows(damaged, "SELECT sent FROM delivery", int)
    sent = marks[0][0] if marks else 0
    # From both ends, since damage among the old copies would hide the events that wait.
    rows = {
        row[0]: row[1:]
        for end in ("ASC", "DESC")
        for row in _readable_rows(
            damaged, f"SELECT * FROM outbox ORDER BY place {end}", int, str, bytes
        )
    }
    undelivered = {Entry(*event[:2]): event for event in outbox.take_undelivered()}
    known, copies = set(outbox.copies()), []
    for place, (topic, payload, *since_format_6) in sorted(rows.items()):
        refusal, kept = since_format_6 or (None, True)
        if (entry := Entry(topic, payload)) in known:
            continue
        if place <= sent and not refusal:
            undelivered.pop(entry, None)
            copies.append(entry)
        else:
            undelivered[entry] = Undelivered(topic, payload, bool(kept))
    outbox.add_copies(copies)
    for event in undelivered.values():
        outbox.add(*event)
    for table in ("fallback_clears", "promises"):  # its name up to format 3
        for row in _readable_rows(damaged, f"SELECT * FROM {table}", str, str, int, str, bytes):
            outbox.add_fallback(FallbackClear(*row)._replace(resumable=False))


def _readable_rows(damaged: sqlite3.Connection, query: str, *types: type) -> list[Any]:
    """The rows before the damage, if their first columns have these types."""
    rows = []
    with contextlib.suppress(sqlite3.DatabaseError, ValueError):
        for row in damaged.execute(query):
            if all(map(isinstance, row, types)):
                rows.append(row)
    return rows
