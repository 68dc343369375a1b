"""The command that scores the detector on a user's own labelled events."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from drivenorm.cli import options
from drivenorm.cli.progress import progress, tell, tell_faults

if TYPE_CHECKING:
    from drivenorm.scanning.intervals import Estimate


def evaluate(
    files: options.Files,
    labels: Annotated[Path, Option(metavar="FILE", help="A table of vehicle, start and end.")],
    preset: options.Preset = None,
    as_json: options.AsJson = False,
    vehicle: options.Vehicles = None,
    start: options.From = None,
    end: options.To = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Score the detector on labelled events, beside fixed thresholds."""
    from drivenorm.bsm import MOTION_FIELDS
    from drivenorm.engine.runner import Engine
    from drivenorm.events import to_json
    from drivenorm.formats.files.sorting import in_order
    from drivenorm.formats.tables.labels import read_labels
    from drivenorm.scanning.evaluate import evaluate
    from drivenorm.state.database import scratch_state

    settings = options.settings_from(config, overrides, preset=preset)
    source, labelled = (
        options.source_from(files, vehicle, start, end, settings),
        read_labels(labels, settings),
    )
    with (
        scratch_state(settings) as store,
        in_order(source, MOTION_FIELDS, progress, "judging", by_vehicle=True) as rows,
    ):
        result = evaluate(rows, Engine(settings, store.history), labelled)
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


def _shown(estimate: "Estimate | None", style: str) -> str:
    return "{:{s}} ({:{s}} to {:{s}})".format(*estimate, s=style) if estimate else "-"
