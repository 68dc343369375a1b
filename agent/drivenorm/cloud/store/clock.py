"""The store's own time, by which its rows age. It is Unix time until the machine's clock leaps."""

import sqlite3
import time

from drivenorm.clock import DAY_S

_LONGEST_PAUSE_S = 31 * DAY_S
_LATEST = """
    SELECT max(at) FROM (
        SELECT value AS at FROM facts WHERE name = 'store time'
        UNION ALL SELECT max(received) FROM events
        UNION ALL SELECT max(received) FROM vehicles
        UNION ALL SELECT max(received) FROM daemons
    )
"""


class StoreClock:
    """Runs with the monotonic clock, and follows the wall clock only across a believable pause.

    A longer pause cannot be told from a wrong clock. It does not count, so rows are kept longer.
    """

    def __init__(self, db: sqlite3.Connection, keep_s: float) -> None:
        self._db, self._longest_pause_s = db, min(keep_s / 2, _LONGEST_PAUSE_S)
        (latest,) = db.execute(_LATEST).fetchone()
        self._now: float = time.time() if latest is None else latest
        self._skew, self._read_at = _saved_skew(db), time.monotonic()

    def now(self) -> float:
        wall, steady = time.time(), time.monotonic()
        now = self._now + steady - self._read_at
        # Our time is the wall clock's if that fits, or else keeps its last distance from it.
        pauses = (each - now for each in (wall, wall + self._skew))
        now += next((pause for pause in pauses if -1 <= pause <= self._longest_pause_s), 0.0)
        self._now, self._skew, self._read_at = now, now - wall, steady
        return now

    def save(self) -> None:
        rows = [("store time", self.now()), ("skew", self._skew)]
        self._db.executemany("REPLACE INTO facts VALUES (?, ?)", rows)


def store_time(db: sqlite3.Connection, wall: float) -> float:
    """What the store's clock shows when this machine's shows `wall`."""
    return wall + _saved_skew(db)


def _saved_skew(db: sqlite3.Connection) -> float:
    skew = db.execute("SELECT value FROM facts WHERE name = 'skew'").fetchone()
    return float(skew[0]) if skew else 0.0
