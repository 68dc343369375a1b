"""The options that several commands share, and what they are turned into."""

import contextlib
import datetime
import math
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from drivenorm.errors import UserError

if TYPE_CHECKING:
    from drivenorm.formats.files.source import Source
    from drivenorm.settings import Settings

_LATEST = 1e11  # the calendar ends soon after

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Recorded BSMs: files or folders.")]
Vehicles = Annotated[
    list[str] | None, Option("--vehicle", metavar="ID", help="Only this vehicle. Repeatable.")
]
From = Annotated[
    str | None,
    Option(
        "--from", metavar="TIME", help="Skip what is earlier: an ISO date or time, or Unix seconds."
    ),
]
To = Annotated[
    str | None, Option("--to", metavar="TIME", help="Stop before this time, or after this date.")
]
Config = Annotated[
    Path | None,
    Option("--config", metavar="FILE", envvar="DRIVENORM_CONFIG", help="Settings in YAML."),
]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting. Repeatable.")
]
Preset = Annotated[
    str | None, Option(metavar="NAME", help="'default', or 'paper' for the published rule.")
]
BrokerUrl = Annotated[str | None, Option(metavar="URL", help="The broker that carries the BSMs.")]
CloudUrl = Annotated[
    str | None, Option(metavar="URL", help="The broker for the cloud topics, if it is another.")
]
RiskModel = Annotated[
    Path | None, Option("--model", metavar="FILE", help="From 'study train': adds risk events.")
]
Shard = Annotated[str | None, Option(metavar="I/N", help="Only this share of the vehicles.")]
EventStore = Annotated[
    Path | None,
    Option("--state", metavar="DIR", help="The cloud's store. Default: your state folder."),
]
Conflicts = Annotated[bool, Option("--conflicts", help="Every vehicle is also a host.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Region = Annotated[str | None, Option(metavar="NAME", help="The region in the cloud topics.")]


def settings_from(config: Path | None, overrides: list[str] | None, **flags: Any) -> "Settings":
    from drivenorm.logs import configure_logs
    from drivenorm.settings import load_settings, parse_yaml

    given: dict[str, Any] = {}
    for override in overrides or []:
        key, equals, value = override.partition("=")
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, not {override[:20]!r}")
        if key.endswith("password"):
            raise UserError(
                f"others can read a command line: set DRIVENORM_{key.upper()} or {key}_file"
            )
        given[key] = parse_yaml(value, f"--set {key}") if value.startswith(("[", "{")) else value
    settings = load_settings(config, given | {k: v for k, v in flags.items() if v is not None})
    configure_logs(settings.log_level)
    return settings


def source_from(
    files: list[Path],
    vehicles: list[str] | None,
    start: str | None,
    end: str | None,
    settings: "Settings",
) -> "Source":
    from drivenorm.formats.files.source import Selection, Source
    from drivenorm.settings import Reading

    selection = Selection(frozenset(vehicles or []), *span_from(start, end))
    return Source(files, selection, settings.only(Reading))


def span_from(
    start: str | None, end: str | None, zone: datetime.tzinfo = datetime.UTC
) -> tuple[float, float]:
    first = -math.inf if start is None else _moment(start, "--from", zone, days_on=0)
    last = math.inf if end is None else _moment(end, "--to", zone, days_on=1)
    if first >= last:
        raise UserError("--from must be before --to")
    return first, last


def confirm(question: str, yes: bool) -> None:
    if sys.stdin.isatty() and not yes:
        typer.confirm(question, abort=True, err=True)


def refuse_overwriting(out: Path | None, inputs: list[Path], flag: str) -> None:
    if not (out and out.exists()):
        return
    if any(out.samefile(given) or given.resolve() in out.resolve().parents for given in inputs):
        raise UserError(f"{flag} would overwrite the input {out}")


def _moment(text: str, flag: str, zone: datetime.tzinfo, days_on: int) -> float:
    """Unix seconds. A bare date means its midnight, `days_on` days later."""
    if re.fullmatch(r"(?!\d{8}$)\d+(\.\d*)?", text):  # eight digits are a date
        return min(float(text), _LATEST)
    with contextlib.suppress(ValueError, OverflowError):
        moment = datetime.datetime.fromisoformat(text)
        is_date = len(text) <= len("2012-10-01")
        moment += datetime.timedelta(is_date * days_on)
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    raise UserError(f"{flag} takes 2012-10-01, 2012-10-01T14:30:00Z or Unix seconds, not {text!r}")
