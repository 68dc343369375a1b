"""Commands for researchers: recorded BSMs through the engine, with no broker."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from drivenorm.cli import options
from drivenorm.cli.outputs import STANDARD_OUTPUT, refuse_overwriting
from drivenorm.cli.progress import progress, tell, tell_faults, tell_summary
from drivenorm.errors import UserError, needs_extra

if TYPE_CHECKING:
    from drivenorm.scanning.evaluate import Estimate


def scan(
    inputs: options.Recordings,
    flags: options.PresetFlags,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="Start from the tables here, and add to them.")
    ] = None,
    conflicts: options.Conflicts = False,
    model: options.RiskModel = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers see the files.")
    ] = None,
    learn: Annotated[bool, Option(help="With --no-learn, judge against --state unchanged.")] = True,
    seconds: Annotated[
        Path | None, Option(metavar="FILE", help="Write every second's KPIs and verdict as CSV.")
    ] = None,
) -> None:
    """Judge recorded BSMs with no broker, and print the events as JSON Lines."""
    from drivenorm.engine.risk.model import read_live_model
    from drivenorm.scanning.output import Output
    from drivenorm.scanning.scanner import Scanner
    from drivenorm.settings import Method
    from drivenorm.state.database import open_state, read_state, scratch_state
    from drivenorm.state.history import FrozenHistory, SharedHistory

    settings = flags.settings(risk_model=model, state=state)
    source = inputs.source(settings)
    scanner = Scanner(
        settings.only(Method),
        read_live_model(settings.risk_model),
        conflicts,
        settings.max_vehicles,
    )
    if not (learn or state):
        raise UserError("--no-learn needs --state, with the tables to judge against")
    if cluster and conflicts:
        raise UserError("a cluster judges vehicles apart, so it cannot find --conflicts")
    if cluster and not source.can_be_read_again and all(file.exists() for file in inputs.files):
        raise UserError("a cluster's workers cannot read a pipe: save it as a file first")
    if seconds:
        outputs = {"--seconds": seconds, **STANDARD_OUTPUT}
        refuse_overwriting(outputs, [*inputs.files, *flags.files()], settings)
    with contextlib.ExitStack() as stack:
        opener = open_state if learn else read_state
        store = stack.enter_context(opener(state, settings) if state else scratch_state(settings))
        history = SharedHistory(store.db) if learn else FrozenHistory(store.db)
        if seconds:
            seconds.touch()  # a name that cannot be written is reported before the work, not after
        output = Output(wants_seconds=bool(seconds))
        if cluster:
            with needs_extra("cluster"):
                from drivenorm.scanning.cluster import scan_on_cluster
            scan_on_cluster(cluster, scanner, source, history, output, progress)
        else:
            scanner.run(source, store, history, output, progress)
        output.deliver(
            sys.stdout.buffer, stack.enter_context(seconds.open("wb")) if seconds else None
        )
        store.commit()
    tell_faults(source)
    tell_summary(output.summary, needs_history=settings.preset == "paper")
    for absent in sorted(source.selection.vehicles - output.summary.judged_s.keys()):
        tell(f"There is no message of {absent!r}.")


def evaluate(
    inputs: options.Recordings,
    flags: options.PresetFlags,
    labels: Annotated[Path, Option(metavar="FILE", help="A table of vehicle, start and end.")],
    as_json: options.AsJson = False,
) -> None:
    """Score the detector on labelled events, beside fixed thresholds."""
    from drivenorm.bsm import MOTION_FIELDS
    from drivenorm.engine.runner import Runner
    from drivenorm.events import to_json
    from drivenorm.formats.files.sorting import in_order
    from drivenorm.formats.tables.small import read_labels
    from drivenorm.scanning.evaluate import evaluate
    from drivenorm.state.database import scratch_state

    settings = flags.settings()
    source, labelled = inputs.source(settings), read_labels(labels, settings)
    with (
        scratch_state(settings) as store,
        in_order(source, MOTION_FIELDS, progress, "judging", by_vehicle=True) as rows,
    ):
        result = evaluate(rows, Runner(settings, store.history), labelled)
    tell_faults(source)
    if result.events_without_data:
        tell(f"Labels outside the data, left out: {result.events_without_data:,}")
    if as_json:
        print(to_json(result).decode())
        return
    print(f"{result.events:,} events and {result.other_hours:.1f} other hours; 95% intervals")
    print(f"{'rule':34}{'recall':20}{'other alerts an hour':26}median delay")
    for score in result.scores:
        delay = "-" if score.median_delay_s is None else f"{score.median_delay_s:.1f} s"
        recall, alerts = _shown(score.recall, ".0%"), _shown(score.alerts_per_h, ".2f")
        print(f"{score.rule:34}{recall:20}{alerts:26}{delay}")


def convert(inputs: options.Recordings, flags: options.Flags) -> None:
    """Print any supported input as native BSMs, JSON Lines, in file order."""
    from drivenorm.formats.tables.writer import to_frame

    source = inputs.source(flags.settings())
    with progress("converting", prints=True) as report:
        for batch in source.batches(report):
            sys.stdout.buffer.write(to_frame(batch).write_ndjson().encode())
    tell_faults(source)


def _shown(estimate: "Estimate | None", style: str) -> str:
    return "{:{s}} ({:{s}} to {:{s}})".format(*estimate, s=style) if estimate else "-"
