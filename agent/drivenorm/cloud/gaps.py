"""Finds the events that a broker lost, and asks their daemons for them: see `mqtt.manifests`."""

import math
import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import structlog

from drivenorm.cloud.store import checks
from drivenorm.mqtt.health import Health
from drivenorm.mqtt.manifests import MAX_LISTED, Listed, Manifest, Request

_ANSWER_S, _LONGEST_WAIT_S = 2.0, 3600.0
_LULL_S = 0.5  # after a resent event, until the manifest behind it is taken for lost
_PATIENCE = 10  # unanswered requests, after which a health report no longer prompts the next
_TRIES = 6  # answers that bring nothing, before an event is given up
_STEADY_ROUNDS = 30  # without a loss, before asking for more at once; each loss costs a lull
_MOST_AT_ONCE = 200  # daemons

log = structlog.get_logger()


@dataclass
class _Search:
    events_sent: int  # by the daemon's latest health report
    sent_when_asked: int | None = None  # that count, at the first request from the present cursor
    due_at: float = -math.inf
    unanswered: int = 0
    batch: int = MAX_LISTED  # the events to ask for at once; a short queue drops the rest
    whole_rounds: int = _STEADY_ROUNDS  # since the last in which some of the batch was lost
    seen: set[Listed] = field(default_factory=set)  # to spare the store, as manifests repeat
    lacking: list[Listed] = field(default_factory=list)
    asked: list[Listed] = field(default_factory=list)
    tries: Counter[int] = field(default_factory=Counter)  # by place


class GapFinder:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._searches: dict[str, _Search] = {}
        self._awaited: dict[tuple[str, str], _Search] = {}  # by vehicle and event id

    def restart(self) -> None:
        """We have reconnected. Each daemon's health follows, and starts its search afresh."""
        self._searches.clear()
        self._awaited.clear()

    def take_health(self, daemon: str, health: Health | None, now: float) -> None:
        """None stands for a daemon that has gone, or is too old to answer."""
        if not (health and health.online):
            if search := self._searches.pop(daemon, None):
                self._close_round(search)
        elif search := self._searches.get(daemon):
            search.events_sent = health.events_sent
            if 1 < search.unanswered < _PATIENCE:
                search.due_at = now
        else:
            check = checks.read(self._db, daemon)
            if check.cursor is None or check.events_sent != health.events_sent:
                self._searches[daemon] = _Search(health.events_sent)

    def take_event(self, vehicle: str, event_id: str, now: float) -> None:
        if search := self._awaited.pop((vehicle, event_id), None):
            search.due_at, search.unanswered = now + _LULL_S, 0

    @property
    def awaits_events(self) -> bool:
        return bool(self._awaited)

    def take_manifest(self, daemon: str, manifest: Manifest, now: float) -> None:
        search, check = self._searches.get(daemon), checks.read(self._db, daemon)
        if not search or search.sent_when_asked is None or manifest.after != (check.cursor or ""):
            return  # late, or an answer to another store
        asked = search.asked
        if not self._close_round(search):
            search.tries.update(each.place for each in asked)
            search.batch = min(search.batch + len(asked), MAX_LISTED)
        search.lacking = self._unseen([each for each in manifest.events if each not in search.seen])
        search.seen, search.unanswered = set(manifest.events) - set(search.lacking), 0
        tries = min((search.tries[each.place] for each in search.lacking), default=_TRIES)
        search.due_at = now + (2**tries / 4 if 0 < tries < _TRIES else 0)
        if tries < _TRIES:
            checks.write(self._db, daemon, check._replace(cursor=manifest.after))
            return
        if lost := len(search.lacking):
            log.error("events were sent but never arrive", daemon=daemon, events=lost)
        check = check._replace(cursor=manifest.until, never_arrived=check.never_arrived + lost)
        if not (manifest.more and manifest.until != manifest.after):
            check = check._replace(events_sent=search.sent_when_asked)
            if search.sent_when_asked == search.events_sent:
                del self._searches[daemon]
        checks.write(self._db, daemon, check)
        search.sent_when_asked, search.lacking, search.tries = None, [], Counter()

    def requests(self, now: float) -> Iterator[tuple[str, Request]]:
        due = [item for item in self._searches.items() if item[1].due_at <= now]
        for daemon, search in due[:_MOST_AT_ONCE]:
            if search.asked:  # the manifest was lost, perhaps with some of the events
                if not self._close_round(search):
                    search.batch = max(search.batch // 4, 1)
                search.lacking = self._unseen(search.lacking)
            if search.sent_when_asked is None:
                search.sent_when_asked = search.events_sent
            search.lacking.sort(key=lambda each: search.tries[each.place])
            search.asked = search.lacking[: search.batch]
            self._awaited.update(((each.vehicle, each.event_id), search) for each in search.asked)
            search.due_at = now + min(_ANSWER_S * 1.6**search.unanswered, _LONGEST_WAIT_S)
            search.unanswered = min(search.unanswered + 1, 100)
            cursor = checks.read(self._db, daemon).cursor or ""
            yield daemon, Request(cursor, [each.place for each in search.asked])

    def _close_round(self, search: _Search) -> int:
        """Fit the batch to what got through, and return how many did."""
        asked, search.asked = search.asked, []
        for each in asked:
            self._awaited.pop((each.vehicle, each.event_id), None)
        arrived = len(asked) - len(self._unseen(asked))
        if 0 < arrived < len(asked):
            search.batch, search.whole_rounds = max(arrived * 9 // 10, 1), 0
        elif arrived == search.batch:
            search.whole_rounds += 1
            if search.whole_rounds >= _STEADY_ROUNDS:
                search.batch = min(arrived + 1 + arrived // 4, MAX_LISTED)
        return arrived

    def _unseen(self, listed: list[Listed]) -> list[Listed]:
        return [
            each for each in listed if not checks.has_seen(self._db, each.vehicle, each.event_id)
        ]
