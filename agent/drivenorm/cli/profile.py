"""The commands that show and manage what has been learned."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from drivenorm.cli import options
from drivenorm.cli.outputs import refuse_overwriting
from drivenorm.cli.progress import counted, tell
from drivenorm.cli.registration import add_commands
from drivenorm.errors import UserError

if TYPE_CHECKING:
    from drivenorm.state.database import State

app = typer.Typer(help="Show and manage threshold tables.", no_args_is_help=True)


Vehicle = Annotated[str, Argument(metavar="ID", callback=options.as_stored)]
Driver = Annotated[
    str | None, Option(metavar="KEY", callback=options.as_stored, help="Only this driver's table.")
]
Out = Annotated[Path | None, Option(metavar="FILE", help="Default: standard output.")]


@dataclass(kw_only=True)
class StateFlags(options.ConfigFile):
    state: Annotated[
        Path | None, Option(metavar="DIR", help="Default: the one that `run` uses.")
    ] = None


def show(
    flags: StateFlags, vehicle: Vehicle, driver: Driver = None, as_json: options.AsJson = False
) -> None:
    """The threshold table, over the window that ends with the latest message."""
    from drivenorm.engine.anomaly.kpis import KPIS
    from drivenorm.events import to_json
    from drivenorm.state.profiles import view_profile

    with _reading(flags) as store:
        view = view_profile(store, vehicle, driver or "")
    if as_json:
        print(to_json(view).decode())
        return
    span = f", {view.days[0]} to {view.days[-1]}" if view.days else ""
    print(f"Vehicle {vehicle}: {len(view.days)} days with data{span}")
    print("Limits in m/s² (a) and m/s³ (j); x is forward, y is right; a dot is too few samples.")
    print("mph", *(f"{kpi:>8}" for kpi in KPIS))
    limits = {
        (row.bin, row.kpi): f"{row.limit:8.2f}" for row in view.table if row.limit is not None
    }
    for bin_ in sorted({row.bin for row in view.table}):
        print(f"{bin_:3}", *(limits.get((bin_, kpi), f"{'.':>8}") for kpi in KPIS))


def list_(flags: StateFlags, as_json: options.AsJson = False) -> None:
    """Every vehicle that has a table, with its stored days and its drivers."""
    from drivenorm.events import to_json

    with _reading(flags) as store:
        summaries = store.history.summaries()
    if as_json:
        print(to_json([summary._asdict() for summary in summaries]).decode())
        return
    width = max((len(summary.vehicle) for summary in summaries), default=0)
    for vehicle, days, last_day, drivers in summaries:
        print(f"{vehicle:{width}}  {days:3} days, last {last_day}", *drivers)


def export(flags: StateFlags, vehicle: Vehicle, out: Out = None) -> None:
    """Write a vehicle's stored days as JSON."""
    from drivenorm.state.profiles import stored_days
    from drivenorm.state.transfer import export_profile

    with _reading(flags) as store:
        text = export_profile(vehicle, store.method, stored_days(store, vehicle))
    _write(text, out, flags)


def prior(
    flags: StateFlags,
    out: Out = None,
    source: Annotated[str, Option(metavar="TEXT", help="Whose driving this is.")] = "",
) -> None:
    """Build a population prior from every table in a state, for the `prior` setting."""
    from drivenorm.state.profiles import derive_prior

    with _reading(flags) as store:
        derived = derive_prior(store, source)
    _write(derived.model_dump_json(), out, flags)
    tell(
        f"A prior from {counted(derived.vehicles, 'vehicle')} and {derived.hours} hours of driving."
    )


def import_(
    flags: StateFlags,
    file: Annotated[Path, Argument(metavar="FILE")],
    vehicle: Annotated[str | None, Option(metavar="ID", help="Store it under this name.")] = None,
    replace: Annotated[bool, Option("--replace", help="Erase that vehicle's table first.")] = False,
) -> None:
    """Read an exported profile into a state."""
    from drivenorm.state.database import open_state
    from drivenorm.state.transfer import read_profile

    profile = read_profile(file)
    vehicle = options.ConfigFile().settings(vehicle=vehicle).vehicle or profile.vehicle
    with open_state(flags.settings().state, profile.method, keep_method=True) as store:
        if store.history.days(vehicle) and not replace:
            raise UserError(f"{vehicle!r} already has a table here; --replace would erase it")
        store.history.replace_days(vehicle, (day.to_day() for day in profile.days))
        store.commit()
    tell(f"Imported {len(profile.days)} days of {vehicle!r}.")


def gather(
    flags: StateFlags,
    sources: Annotated[list[Path], Argument(metavar="DIR...", help="The states to copy from.")],
    shard: options.Shard = None,
) -> None:
    """Copy the vehicles of other states into this one, as when the number of shards changes."""
    from drivenorm.state.database import open_state, read_state
    from drivenorm.state.transfer import gather

    settings = flags.settings(shard=shard)
    if len({folder.resolve() for folder in (*sources, settings.state)}) <= len(sources):
        raise UserError("name each state once, and gather into another with --state")
    with read_state(sources[0]) as first, contextlib.ExitStack() as stack:
        origins = [stack.enter_context(read_state(source, first.method)) for source in sources]
        target = stack.enter_context(open_state(settings.state, first.method, keep_method=True))
        count = gather(origins, target, settings.shard.holds if settings.shard else bool)
        target.commit()
    tell(f"Copied {counted(count, 'vehicle')}.")


def reset(
    flags: StateFlags, vehicle: Vehicle, driver: Driver = None, yes: options.Yes = False
) -> None:
    """Erase all that has been learned about a vehicle, or about one of its drivers."""
    from drivenorm.state.database import open_state
    from drivenorm.state.profiles import stored_days
    from drivenorm.state.recovery import drop_copy, set_aside
    from drivenorm.vehicle import recording

    if driver == "":  # as from an unset shell variable
        raise UserError("--driver needs a key; leave the option out to erase the whole vehicle")
    with _reading(flags) as store:
        days, events, method = 0, store.outbox.count_of(vehicle, driver), store.method
        try:
            days = len(stored_days(store, vehicle, driver or ""))
        except UserError:
            if not events:  # which may outlast their days
                raise
    also = f" and {counted(events, 'event')}" if events else ""
    what = f"{counted(days, 'day')}{also} of {driver or vehicle!r}"
    options.confirm(f"Erase {what}?", yes)
    with open_state(folder := flags.settings().state, method) as store:
        if driver:
            store.history.erase_driver(vehicle, driver)
        else:
            store.history.erase(vehicle)
        store.outbox.erase(vehicle, driver)
        recording.erase(folder, vehicle, driver)
        drop_copy(folder)
        store.scrub()
        waiting = store.outbox.last - store.outbox.sent
    tell(f"Erased {what}.")
    if waiting:
        tell(f"The {waiting:,} events in the outbox stay until the daemon has delivered them.")
    for damaged in set_aside(folder):
        tell(f"{damaged} cannot be edited, and may still hold some of it: delete it yourself.")


def _write(text: str, out: Path | None, flags: StateFlags) -> None:
    if out:
        refuse_overwriting({"--out": out}, [flags.config], flags.settings())
        out.write_text(text + "\n", "utf-8")
    else:
        print(text)


@contextlib.contextmanager
def _reading(flags: StateFlags) -> Iterator["State"]:
    from drivenorm.state.database import read_state

    with read_state(flags.settings().state) as store:
        yield store


add_commands(app, show, list_, export, prior, import_, gather, reset)
