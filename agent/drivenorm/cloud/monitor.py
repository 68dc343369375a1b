"""A live terminal view of vehicles, their status and their events."""

import asyncio
import contextlib
import datetime
import sys
from collections import Counter, deque
from collections.abc import Callable

import msgspec
from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from drivenorm import events
from drivenorm.clock import DAY_S
from drivenorm.events import AnyEvent, Conflict, Flag, Risk, Status, VehicleStatus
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
    Status.SENSOR_FAULT: "bold yellow",
    Status.LEARNING: "cyan",
    Status.NORMAL: "green",
    Status.NO_DATA: "dim",
}
_RANKS = {status: rank for rank, status in enumerate(_STYLES)}


class Board:
    """The latest statuses, health reports, flag list and events from the cloud broker."""

    def __init__(self, topics: Topics, title: str) -> None:
        self._topics, self._title = topics, title
        self.connected = False
        self.statuses: dict[str, Status] = {}
        self.daemons: dict[str, Health] = {}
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
                self.daemons[name] = msgspec.json.decode(payload, type=Health)
            else:
                event: AnyEvent = events.from_json(payload)
                self._flags[name] += isinstance(event, Flag) and event.state == "raised"
                self._events.appendleft(event)
                return event
        except (ValueError, RecursionError):  # malformed, or an empty payload
            pass
        return None

    def __rich__(self) -> RenderableType:
        link = (
            Text("") if self.connected else Text("  not connected: this view is stale", "bold red")
        )
        daemons = [_daemon_line(*item) for item in sorted(self.daemons.items())[:4]]
        return Group(
            Text(self._title, "bold") + link,
            *daemons,
            _literal(f"flag list: {', '.join(self._listed) or 'empty'}"),
            self._vehicles(),
            self._recent(),
        )

    def _vehicles(self) -> Table:
        ranked = sorted(self.statuses.items(), key=lambda item: (_RANKS[item[1]], item[0]))
        hidden = len(ranked) - _SHOWN_VEHICLES
        table = Table("vehicle", "status", "flags", caption=f"and {hidden} more" * (hidden > 0))
        for vehicle, status in ranked[:_SHOWN_VEHICLES]:
            table.add_row(
                _literal(vehicle), Text(status, _STYLES[status]), str(self._flags[vehicle])
            )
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


def _describe(event: AnyEvent) -> tuple[Text, Text]:
    if isinstance(event, Flag):
        style = "bold red" if event.state == "raised" else "green"
        worst = sorted(event.reasons, key=lambda r: abs(r.limit) / (abs(r.value) or 1))[:2]
        why = Text("\n").join(_literal(reason.text) for reason in worst)
        return _literal(
            f"{event.kind} {event.state}" + f", {event.severity}" * bool(event.severity), style
        ), why
    if isinstance(event, Conflict):
        what = f"{'near-crash' if event.near_crash else 'conflict'} {event.state}"
        how = f"{event.geometry.replace('_', ' ')} with {event.other} in {event.ttc:.1f} s"
        return Text(what, "bold magenta" if event.state == "raised" else "green"), _literal(how)
    if isinstance(event, Risk):
        style = "bold yellow" if event.dangerous else "dim"
        return Text("risk", style), Text(f"the model scores this window {event.score:.2f}")
    return Text("trip"), Text(f"{event.distance_m / 1000:.1f} km in {event.seconds / 60:.0f} min")
