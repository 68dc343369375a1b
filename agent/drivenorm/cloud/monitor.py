"""A live terminal view of vehicles, their status and their events."""

import asyncio
import contextlib
import datetime
import math
import sys
import time
from collections import Counter, deque
from collections.abc import Callable

import msgspec
from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from drivenorm import events
from drivenorm.clock import DAY_S
from drivenorm.cloud import aftermath
from drivenorm.cloud.store.records import StoredEvent, decode_event
from drivenorm.events import AnyEvent, Conflict, Escalation, Flag, Risk, Status, VehicleStatus
from drivenorm.mqtt.broker import Broker
from drivenorm.mqtt.health import Health
from drivenorm.mqtt.inbox import Inbox
from drivenorm.mqtt.leases import read_list
from drivenorm.mqtt.subscriber import Subscriber
from drivenorm.mqtt.topics import ANY, Topics, subject

_REFRESH_S = 0.25
_SHOWN_VEHICLES, _SHOWN_EVENTS = 10, 6
_STYLES = {  # in order of urgency
    Status.ABNORMAL: "bold white on red",
    Status.NOT_JUDGED: "bold yellow",
    Status.SENSOR_FAULT: "bold yellow",
    Status.LEARNING: "cyan",
    Status.NORMAL: "green",
    Status.NO_DATA: "dim",
}
_RANKS = {status: rank for rank, status in enumerate(_STYLES)}
_AFTERMATHS = {"stood": "then stood", "drove_on": "then drove on", "silent": "then fell silent"}


class _Impacts:
    """The impacts seen here from which vehicles have not driven on."""

    def __init__(self) -> None:
        self.latest: dict[str, tuple[StoredEvent, float]] = {}  # each with when it arrived
        self._ended_until: dict[str, float] = {}  # kept, since an event may arrive again

    def take(self, name: str, record: StoredEvent, now: float) -> None:
        held = self.latest.get(name)
        if record.is_impact and (not held or _order(record) > _order(held[0])):
            self.latest[name] = record, now
        self._end(name, aftermath.ends_impacts_until(record))

    def moved(self, name: str, since: float, until: float) -> None:
        if held := self.latest.get(name):
            impact, received = held
            if aftermath.moved_on(since, until, received, impact.state == "cleared"):
                self._end(name, impact.began)

    def _end(self, name: str, until: float) -> None:
        until = self._ended_until[name] = max(until, self._ended_until.get(name, -math.inf))
        if name in self.latest and self.latest[name][0].began <= until:
            del self.latest[name]


def _order(impact: StoredEvent) -> tuple[float, ...]:
    return impact.began, *impact.precedence


class Board:
    """The latest statuses, health reports, flag list and events from the cloud broker."""

    def __init__(
        self, topics: Topics, title: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._topics, self._title, self._clock = topics, title, clock
        self.note = ""  # kept beneath the title, which stays in sight in a short terminal
        self.connected = False
        self.statuses: dict[str, Status] = {}
        self.daemons: dict[str, Health] = {}
        self._health_at: dict[str, float] = {}
        self._impacts = _Impacts()
        self._listed: list[str] = []
        self._flags: Counter[str] = Counter()
        self._events: deque[AnyEvent] = deque(maxlen=_SHOWN_EVENTS)

    @property
    def filters(self) -> list[str]:
        return [
            self._topics.events(ANY),
            self._topics.status(ANY),
            self._topics.health(ANY),
            self._topics.flag_list(),
        ]

    def update(self, topic: str, payload: bytes) -> AnyEvent | None:
        """Take in one message, and return it if it is an event."""
        name = subject(topic)
        try:
            if topic == self._topics.status(name) and not payload:  # its daemon has forgotten it
                self.statuses.pop(name, None)
                self._flags.pop(name, None)
            elif topic == self._topics.status(name):
                self.statuses[name] = msgspec.json.decode(payload, type=VehicleStatus).status
            elif topic == self._topics.flag_list():
                self._listed = [lease.id for lease in read_list(payload) or []]
            elif topic == self._topics.health(name):
                self._take_health(name, msgspec.json.decode(payload, type=Health))
            else:
                event: AnyEvent = events.from_json(payload)
                self._flags[name] += isinstance(event, Flag) and event.state == "raised"
                self._events.appendleft(event)
                with contextlib.suppress(ValueError):  # the store's types have bounds
                    self._impacts.take(name, decode_event(payload), self._clock())
                return event
        except (ValueError, RecursionError):  # malformed, or an empty payload
            pass
        return None

    def _take_health(self, name: str, health: Health) -> None:
        now = self._clock()
        if name in self.daemons and aftermath.kept_moving(self.daemons[name], health):
            self._impacts.moved(name, self._health_at[name], now)
        self.daemons[name], self._health_at[name] = health, now

    def _after_impacts(self) -> dict[str, str]:
        """The condition of each vehicle that has not driven on from an impact, in words."""
        found = {}
        fleets = [health for name, health in self.daemons.items() if name not in self.statuses]
        fleet_is_up = not fleets or any(health.online for health in fleets)
        for name, (impact, received) in self._impacts.latest.items():
            health, health_at = self.daemons.get(name), self._health_at.get(name, -math.inf)
            is_up = health.online if health else fleet_is_up
            is_heard = is_up and self.statuses.get(name, Status.NO_DATA) != Status.NO_DATA
            is_moving = is_heard and health and aftermath.is_moving(health)
            if is_moving and aftermath.moved_on(
                health_at, self._clock(), received, impact.state == "cleared"
            ):
                continue
            is_standing = bool(health and health.standing and health_at >= received)
            condition = aftermath.condition_after(
                impact, is_heard=is_heard, is_standing=is_standing
            )
            found[name] = aftermath.CONDITIONS[condition].lower()
        return found

    def __rich__(self) -> RenderableType:
        link = (
            Text("") if self.connected else Text("  not connected: this view is stale", "bold red")
        )
        daemons = [_daemon_line(*item) for item in sorted(self.daemons.items())[:4]]
        return Group(
            Text(self._title, "bold") + link,
            *([Text(self.note, "bold cyan")] if self.note else []),
            *daemons,
            _literal(f"flag list: {', '.join(self._listed) or 'empty'}"),
            self._vehicles(),
            self._recent(),
        )

    def _vehicles(self) -> Table:
        struck = self._after_impacts()
        others = sorted(self.statuses.items(), key=lambda item: (_RANKS[item[1]], item[0]))
        ranked = [(name, struck[name], _STYLES[Status.ABNORMAL]) for name in sorted(struck)]
        ranked += [(name, status, _STYLES[status]) for name, status in others if name not in struck]
        hidden = len(ranked) - _SHOWN_VEHICLES
        table = Table("vehicle", "status", "flags", caption=f"and {hidden} more" * (hidden > 0))
        for vehicle, status, style in ranked[:_SHOWN_VEHICLES]:
            table.add_row(_literal(vehicle), Text(status, style), str(self._flags[vehicle]))
        return table

    def _recent(self) -> Table:
        table = Table("time (UTC)", "vehicle", "event", "why")
        for event in self._events:
            table.add_row(_clock(event.t), _literal(event.vehicle), *_describe(event))
        return table


async def watch(broker: Broker, board: Board, on_update: Callable[[], None] = lambda: None) -> None:
    """Show the board in a terminal. Into a pipe, print the events as JSON Lines."""
    subscriber = Subscriber(broker, board.filters, inbox := Inbox())
    view = Live(board, auto_refresh=False) if sys.stdout.isatty() else contextlib.nullcontext()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(subscriber.run())
        with view as live:
            while True:
                for topic, payload, _ in await inbox.receive(_REFRESH_S):
                    if (event := board.update(topic, payload)) and not live:
                        print(events.to_json(event).decode(), flush=True)
                board.connected = subscriber.subscribed
                on_update()
                if live:
                    live.refresh()
                    await asyncio.sleep(_REFRESH_S)


def _literal(text: str, style: str = "") -> Text:
    """Untrusted text, shown literally: markup is not parsed, and control codes are replaced."""
    return Text("".join(c if c.isprintable() else "?" for c in text[:200]), style)


def _clock(t: float) -> str:
    return f"{datetime.datetime.fromtimestamp(t % DAY_S, datetime.UTC):%H:%M:%S}"


def _daemon_line(name: str, health: Health) -> Text:
    if not health.online:
        return _literal(f"agent {name}: offline", "red")
    counts = (
        f"{health.received:,} received, {health.rejected:,} rejected, {health.dropped:,} dropped"
    )
    return _literal(f"agent {name}: {counts}", "dim")


def _describe_flag(event: Flag | Escalation) -> tuple[Text, Text]:
    reasons = event.reasons
    if not event.severity:  # only the default detector puts the worst first
        reasons = sorted(reasons, key=lambda r: abs(r.limit) / (abs(r.value) or 1))
    why = Text("\n").join(_literal(reason.text) for reason in reasons[:2])
    after = _AFTERMATHS[event.aftermath] if isinstance(event, Flag) and event.aftermath else None
    parts = f"{event.kind} {event.state or 'escalated'}", event.severity, after
    is_over = event.state == "cleared" and event.kind != "impact"
    return _literal(", ".join(filter(None, parts)), "green" if is_over else "bold red"), why


def _describe(event: AnyEvent) -> tuple[Text, Text]:
    if isinstance(event, Flag | Escalation):
        return _describe_flag(event)
    if isinstance(event, Conflict):
        what = f"{'near-crash' if event.near_crash else 'conflict'} {event.state}"
        how = f"{event.geometry.replace('_', ' ')} with {event.other} in {event.ttc:.1f} s"
        return Text(what, "bold magenta" if event.state == "raised" else "green"), _literal(how)
    if isinstance(event, Risk):
        style = "bold yellow" if event.dangerous else "dim"
        return Text("risk", style), Text(f"the model scores this window {event.score:.2f}")
    return Text("trip"), Text(f"{event.distance_m / 1000:.1f} km in {event.seconds / 60:.0f} min")
