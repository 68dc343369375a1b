"""The options that several commands share.

A dataclass here is an option group: a command that takes one as a parameter gets all its fields
as options (see `registration.py`).
"""

import contextlib
import datetime
import math
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from drivenorm.errors import UserError

if TYPE_CHECKING:
    from drivenorm.formats.files.source import Source
    from drivenorm.settings import Settings

_LATEST = 1e11  # Unix seconds; `datetime` overflows soon after

BrokerUrl = Annotated[str | None, Option(metavar="URL", help="The broker that carries the BSMs.")]
CloudUrl = Annotated[
    str | None, Option(metavar="URL", help="The broker for the cloud topics, if it is another.")
]
Preset = Annotated[
    str | None, Option(metavar="NAME", help="'default', or 'paper' for the published rule.")
]
RiskModel = Annotated[
    Path | None, Option("--model", metavar="FILE", help="From 'study train': adds risk events.")
]
Shard = Annotated[str | None, Option(metavar="I/N", help="Only this share of the vehicles.")]
Region = Annotated[str | None, Option(metavar="NAME", help="The region in the cloud topics.")]
EventStore = Annotated[
    Path | None,
    Option("--state", metavar="DIR", help="The cloud's store. Default: your state folder."),
]
Conflicts = Annotated[bool, Option("--conflicts", help="Every vehicle is also a host.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
StopAfter = Annotated[float | None, Option(metavar="N", min=0, help="Stop after this long.")]


@dataclass(kw_only=True)
class ConfigFile:
    """Where settings come from. A field that a subclass adds gives the setting of its name."""

    config: Annotated[
        Path | None,
        Option("--config", metavar="FILE", envvar="DRIVENORM_CONFIG", help="Settings in YAML."),
    ] = None

    def settings(self, **more: Any) -> "Settings":
        """Load the settings, and start logging. `more` holds the command's own flags."""
        from drivenorm.config import load_settings
        from drivenorm.logs import configure_logs

        settings = load_settings(self.config, self._given(more))
        configure_logs(settings.log_level)
        return settings

    def files(self) -> list[Path | None]:
        """Those that loading the settings reads, and whose names the settings do not keep."""
        from drivenorm.config import given_settings

        prior = given_settings(self.config, self._given({})).get("prior")
        return [self.config, Path(prior).expanduser() if isinstance(prior, str) else None]

    def _given(self, more: dict[str, Any]) -> dict[str, Any]:
        flags = vars(self) | more
        _, overrides = flags.pop("config"), flags.pop("overrides", None)
        given = {name: value for name, value in flags.items() if value is not None}
        return dict(map(_parse_override, overrides or [])) | given


@dataclass(kw_only=True)
class Flags(ConfigFile):
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting. Repeatable.")
    ] = None


@dataclass(kw_only=True)
class PresetFlags(Flags):
    preset: Preset = None


@dataclass(kw_only=True)
class BrokerFlags(Flags):
    broker: BrokerUrl = None


@dataclass(kw_only=True)
class CloudFlags(BrokerFlags):
    cloud: CloudUrl = None


@dataclass(kw_only=True)
class SelectionFlags:
    """Which vehicles and which period."""

    vehicle: Annotated[
        list[str] | None, Option("--vehicle", metavar="ID", help="Only this vehicle. Repeatable.")
    ] = None
    start: Annotated[
        str | None,
        Option(
            "--from",
            metavar="TIME",
            help="Skip what is earlier: an ISO date or time, or Unix seconds.",
        ),
    ] = None
    end: Annotated[
        str | None,
        Option("--to", metavar="TIME", help="Stop before this time, or after this date."),
    ] = None

    @property
    def vehicles(self) -> frozenset[str]:
        from drivenorm.names import normal_name

        return frozenset(map(normal_name, self.vehicle or []))

    def span(self, zone: datetime.tzinfo = datetime.UTC) -> tuple[float, float]:
        first = (
            -math.inf if self.start is None else _parse_time(self.start, "--from", zone, days_on=0)
        )
        last = math.inf if self.end is None else _parse_time(self.end, "--to", zone, days_on=1)
        if first >= last:
            raise UserError("--from must be before --to")
        return first, last


@dataclass(kw_only=True)
class Recordings(SelectionFlags):
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Recorded BSMs: files or folders.")
    ]

    def source(self, settings: "Settings") -> "Source":
        from drivenorm.formats.files.source import Selection, Source
        from drivenorm.settings import Reading

        selection = Selection(self.vehicles, *self.span())
        return Source(self.files, selection, settings.only(Reading))


def as_stored(name: str | None) -> str | None:
    """A callback for a typed name, which may have an accent apart from its letter."""
    from drivenorm.names import normal_name

    return name and normal_name(name)


def confirm(question: str, yes: bool) -> None:
    if sys.stdin.isatty() and not yes:
        typer.confirm(question, abort=True, err=True)


def _parse_override(override: str) -> tuple[str, Any]:
    from drivenorm.config import parse_yaml

    key, equals, value = override.partition("=")
    if not equals:
        raise UserError(f"--set takes KEY=VALUE, not {override[:20]!r}")
    if key.endswith("password"):
        raise UserError(
            f"other users can see command lines: set DRIVENORM_{key.upper()} or {key}_file"
        )
    return key, parse_yaml(value, f"--set {key}") if value.startswith(("[", "{")) else value


def _parse_time(text: str, flag: str, zone: datetime.tzinfo, days_on: int) -> float:
    """Unix seconds. A bare date means its midnight, `days_on` days later."""
    if re.fullmatch(r"(?!\d{8}$)\d+(\.\d*)?", text):  # eight digits are a date
        return min(float(text), _LATEST)
    with contextlib.suppress(ValueError, OverflowError):
        moment = datetime.datetime.fromisoformat(text)
        is_date = len(text) <= len("2012-10-01")
        moment += datetime.timedelta(is_date * days_on)
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    raise UserError(f"{flag} takes 2012-10-01, 2012-10-01T14:30:00Z or Unix seconds, not {text!r}")
