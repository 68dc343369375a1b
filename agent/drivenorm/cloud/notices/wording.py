"""What each notice says."""

import datetime
import re
import socket
from collections.abc import Iterable

from drivenorm.clock import duration
from drivenorm.cloud.notices.markup import Line, Notice
from drivenorm.cloud.notices.troubles import Trouble
from drivenorm.cloud.store.queries import StoredEpisode
from drivenorm.settings import SPEED_UNITS, NoticeKind, Settings

LISTED = 20  # lines of a summary
_LATE_S = 60.0
_SAFE_IN_TITLE = re.compile(r"[^\W_]+([ _-][^\W_]+|\.\d+)*")
_NOUNS = {"impact": "impact", "high": "high flag"}


class Wording:
    def __init__(self, settings: Settings) -> None:
        self._zone, self._unit = settings.time_zone, settings.speed_unit
        self._site = settings.dashboard_url or _own_site(settings)

    def episode(self, episode: StoredEpisode, wall: float) -> Notice:
        record, late = episode.record, _lateness(episode, wall)
        title = "Impact" if record.is_impact else "High flag"
        title += f": {record.vehicle}" * bool(_SAFE_IN_TITLE.fullmatch(record.vehicle))
        doubt = ", by a clock that was not synchronised" * record.clock_unsynchronised
        texts = [
            late and f"This notice is late: it happened {late} ago.",
            f"Vehicle: {record.vehicle}",
            f"Driver: {record.driver or 'not known'}",
            f"Time: {self._moment(episode.start)}{doubt}",
            f"Place: {_place(episode)}",
            f"What: {self._what(episode)}",
        ]
        lines = [Line(text) for text in texts if text]
        return Notice(title + " (late)" * bool(late), [*lines, Line("Event:", self._link(episode))])

    def summary(
        self, kind: NoticeKind, count: int, latest: Iterable[StoredEpisode], wall: float
    ) -> Notice:
        title = f"{count:,} more {_NOUNS[kind]}{'s' * (count != 1)}"
        lines = [Line(f"Summary of {title}, past the hour's limit of single notices. The latest:")]
        for each in latest:
            driver = f", driver {each.record.driver}" * bool(each.record.driver)
            late = " (late)" * bool(_lateness(each, wall))
            text = f"{self._moment(each.start)}{late}: {each.record.vehicle}{driver}"
            lines.append(Line(text, self._link(each)))
        return Notice(title, [*lines, Line("All events:", f"{self._site}/events")])

    def vehicles(self, troubles: Iterable[Trouble]) -> Notice:
        texts: dict[str, list[str]] = {}
        for vehicle, text in troubles:
            texts.setdefault(vehicle, []).append(text)
        title = "1 vehicle needs" if len(texts) == 1 else f"{len(texts):,} vehicles need"
        lines = [Line(f"{name}: {'; '.join(texts[name])}") for name in list(texts)[:LISTED]]
        return Notice(f"{title} a look", [*lines, Line("All vehicles:", f"{self._site}/vehicles")])

    def test(self) -> Notice:
        text = "This is a test of drivenorm's notices. Nothing has happened."
        return Notice("Test notice", [Line(text), Line("Dashboard:", f"{self._site}/")])

    def _what(self, episode: StoredEpisode) -> str:
        record = episode.record
        if not record.is_impact:
            return ". ".join([record.title, *record.explanations[:1]])
        text = "a collision, or a blow like one"
        text += f", from the {record.direction}" * bool(record.direction)
        if record.delta_v is not None:
            change = record.delta_v / SPEED_UNITS[self._unit]
            text += f"; the velocity changed by {change:.0f} {self._unit}"
        return text

    def _moment(self, t: float) -> str:
        return f"{datetime.datetime.fromtimestamp(t, self._zone):%Y-%m-%d %H:%M:%S %Z}"

    def _link(self, episode: StoredEpisode) -> str:
        return f"{self._site}/events/{episode.id}"


def _lateness(episode: StoredEpisode, wall: float) -> str:
    """How long ago it was, or "" if just now. A long flag may have turned high only at its end."""
    age = wall - (episode.start if episode.record.is_impact else episode.record.t)
    return duration(age) if age > _LATE_S else ""


def _place(episode: StoredEpisode) -> str:
    if episode.lat is None or episode.lon is None:
        return "not sent (needs share_position and a position fix)"
    place = f"{episode.lat:.6f}, {episode.lon:.6f}"
    if episode.heading is None:
        return place
    return f"{place}, heading {episode.compass_point}"


def _own_site(settings: Settings) -> str:
    """Where a dashboard with the same settings listens."""
    address = settings.dashboard_address
    host = f"[{address}]" if address.version == 6 else str(address)
    host = socket.gethostname() if address.is_unspecified else host
    return f"http{'s' * bool(settings.dashboard_cert)}://{host}:{settings.dashboard_port}"
