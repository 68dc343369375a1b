"""The notices that each receiver is owed, and those it has had. The caller commits.

A row holds no name, URL or text. Its subject is an episode's id, or the salted hash of a vehicle's
trouble, and it is put into words when it is sent. So what has been erased cannot be told.
"""

import sqlite3
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from drivenorm.clock import DAY_S
from drivenorm.cloud.store import tombstones
from drivenorm.cloud.store.records import StoredEvent
from drivenorm.settings import NoticeKind, Settings

INCIDENT_S = 30.0  # a vehicle's episodes that start this close together are one incident
_RELAPSE_S = DAY_S  # a trouble that comes back sooner than this is not news
_INCIDENT = f"""
    SELECT id FROM episodes INDEXED BY episodes_by_vehicle
    WHERE vehicle = :vehicle AND start BETWEEN :start - {INCIDENT_S} AND :start + {INCIDENT_S}
"""
_OF_LANE = "receiver = ? AND kind = ?"


class Lane(NamedTuple):
    """One receiver's notices of one kind. Lanes do not wait for each other."""

    receiver: int
    kind: NoticeKind


class NoticeQueue:
    def __init__(self, db: sqlite3.Connection, settings: Settings) -> None:
        self._db, self._kinds = db, set(settings.notify_of)
        marks = (("receiver", url.get_secret_value()) for url in settings.notify)
        self.receivers = tombstones.keys(db, marks)
        self._last_old_episode = db.execute("SELECT max(id) FROM episodes").fetchone()[0] or 0

    def hand_over(self) -> None:
        """Give what a removed receiver was owed to the new ones: its URL may have been mended."""
        known = {each for (each,) in self._db.execute("SELECT DISTINCT receiver FROM notices")}
        for old in known - set(self.receivers):
            self._db.executemany(
                "INSERT OR IGNORE INTO notices SELECT ?, kind, subject, queued, seen, NULL, 0"
                " FROM notices WHERE receiver = ? AND sent IS NULL",
                [(new, old) for new in set(self.receivers) - known],
            )
            self._db.execute("DELETE FROM notices WHERE receiver = ? AND sent IS NULL", [old])

    def take_event(self, record: StoredEvent, now: float) -> None:
        """Queue a notice of a newly stored event, unless its incident already has one."""
        kind: NoticeKind
        if record.is_impact and "impact" in self._kinds:
            kind = "impact"
        elif record.episode_type == "flag" and record.level == "high" and "high" in self._kinds:
            kind = "high"
        else:
            return
        query = "SELECT id, start FROM episodes WHERE vehicle = ? AND episode_id = ?"
        id_, start = self._db.execute(query, [record.vehicle, record.episode_id]).fetchone()
        if record.state == "cleared" and id_ <= self._last_old_episode:
            return  # its notice is queued, or it was raised while notices were off
        values = {"vehicle": record.vehicle, "start": start, "kind": kind}
        rows = f"FROM notices WHERE subject IN ({_INCIDENT})"
        if self._db.execute(f"SELECT 1 {rows} AND kind IN ('impact', :kind)", values).fetchone():
            return
        if kind == "impact":
            self._db.execute(f"DELETE {rows} AND kind = 'high' AND sent IS NULL", values)
        self._add(kind, [id_], now)

    def take_troubles(self, troubles: Collection[int], now: float) -> None:
        """Queue the fleet's new troubles, and withdraw those that passed before they were told."""
        self._add("vehicles", troubles, now)
        self._db.execute(
            "DELETE FROM notices WHERE kind = 'vehicles' AND seen < ? - ? * (sent IS NOT NULL)",
            [now, _RELAPSE_S],
        )

    def _add(self, kind: NoticeKind, subjects: Iterable[int], now: float) -> None:
        self._db.executemany(
            "INSERT INTO notices VALUES (?1, ?2, ?3, ?4, ?4, NULL, 0)"
            " ON CONFLICT (kind, subject, receiver) DO UPDATE SET seen = ?4",
            ((receiver, kind, each, now) for each in subjects for receiver in self.receivers),
        )

    def owed(self, lane: Lane, queued_by: float, limit: int = -1) -> list[int]:
        """Subjects, with the latest episode first, so that a backlog does not delay it."""
        query = f"""
            SELECT subject FROM notices INDEXED BY notices_by_receiver
            WHERE {_OF_LANE} AND sent IS NULL AND in_summary = 0 AND queued <= ?
                AND (kind = 'vehicles' OR EXISTS (SELECT 1 FROM episodes WHERE id = subject))
            ORDER BY subject DESC LIMIT ?
        """
        return [subject for (subject,) in self._db.execute(query, [*lane, queued_by, limit])]

    def sent_since(self, lane: Lane, since: float) -> tuple[int, float]:
        """The number of single notices, and the time of the last summary or else `since`."""
        query = f"""
            SELECT count(*) FILTER (WHERE NOT in_summary), max(sent) FILTER (WHERE in_summary)
            FROM notices WHERE {_OF_LANE} AND sent > ?
        """
        singles, summary_at = self._db.execute(query, [*lane, since]).fetchone()
        return singles, summary_at or since

    def mark_sent(self, lane: Lane, subjects: Sequence[int], now: float, in_summary: bool) -> None:
        self._db.executemany(
            f"UPDATE notices SET sent = ?, in_summary = ? WHERE {_OF_LANE} AND subject = ?",
            ((now, in_summary, *lane, subject) for subject in subjects),
        )

    def prune(self) -> None:
        """Forget the episodes that were erased or have expired, and the kinds not asked for."""
        self._db.execute(
            "DELETE FROM notices WHERE kind IN ('impact', 'high')"
            " AND NOT EXISTS (SELECT 1 FROM episodes WHERE id = subject)"
        )
        for (kind,) in self._db.execute("SELECT DISTINCT kind FROM notices").fetchall():
            if kind not in self._kinds:
                self._db.execute("DELETE FROM notices WHERE kind = ? AND sent IS NULL", [kind])
