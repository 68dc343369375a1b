"""The commands that compare, train and use classifiers of dangerous driving."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from drivenorm.cli import options
from drivenorm.cli.progress import progress, tell
from drivenorm.cli.study import inputs
from drivenorm.errors import UserError, needs_extra

if TYPE_CHECKING:
    from drivenorm.settings import Reading
    from drivenorm.study.cases import Cases
    from drivenorm.study.targets import Targets

Categorical = Annotated[
    Path | None,
    Option(metavar="FILE", help="A table of vehicle and dangerous. Default: the best labeller's."),
]
Events = Annotated[
    Path | None, Option(metavar="FILE", help="Learn real outcomes: vehicle, start and end.")
]
Features = Annotated[Literal["dft", "time"], Option(help="The paper's 30, or six plain ones.")]
_METRICS = ("precision", "recall", "f1", "auprc")
_LIVE_WINDOW_S = 30.0


def compare(
    files: inputs.Files,
    labels: Categorical = None,
    events: Events = None,
    features: Features = "dft",
    classifier: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this one. Repeatable.")
    ] = None,
    as_json: options.AsJson = False,
    plots: inputs.Plots = None,
    seed: inputs.Seed = 0,
    window: inputs.Window = None,
    min_frames: inputs.MinFrames = inputs.PAPER_FRAMES,
    vehicle: options.Vehicles = None,
    start: options.From = None,
    end: options.To = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Cross-validate the nine classifiers, and print the scores beside the paper's Table 3."""
    from drivenorm.events import to_json

    with needs_extra("study"):
        from drivenorm.study import comparison
        from drivenorm.study.classifiers import CLASSIFIERS
        from drivenorm.study.plots import plot_precision_recall

    keys = [
        inputs.check_choice(key, CLASSIFIERS, "--classifier") for key in classifier or CLASSIFIERS
    ]
    settings = options.settings_from(config, overrides)
    source = options.source_from(files, vehicle, start, end, settings)
    with (
        inputs.studying(source, window, min_frames) as cases,
        progress("comparing") as report,
    ):
        places, dangerous, origin = _targets(cases, labels, events, settings, seed)
        values = cases.features(features)[places]
        results = comparison.compare(values, dangerous, keys, seed, cases.groups(places), report)
    tell(f"{dangerous.sum():,} of {len(places):,} are dangerous, by {origin}.")
    if plots:
        plot_precision_recall(plots, results, dangerous)
    if as_json:
        scores = {r.key: {name: getattr(r, name)._asdict() for name in _METRICS} for r in results}
        print(to_json(scores).decode())
        return
    print(f"{'classifier':20}" + "".join(f"{name:16}{'paper':8}" for name in _METRICS).rstrip())
    for result in results:
        paper = CLASSIFIERS[result.key]
        cells = (
            "{:.3f} ± {:.3f}   {:<8.3f}".format(*getattr(result, name), getattr(paper, name))
            for name in _METRICS
        )
        print(f"{result.key:20}" + "".join(cells).rstrip())
    tell("Mean ± standard deviation over five folds. The paper's figures are of its own data.")


def train(
    files: inputs.Files,
    out: Annotated[Path, Option(metavar="FILE", help="The model, as JSON.")],
    labels: Categorical = None,
    events: Events = None,
    features: Features = "dft",
    classifier: Annotated[str, Option(metavar="NAME")] = "imbalance-xgboost",
    seed: inputs.Seed = 0,
    window: Annotated[
        float, Option(metavar="SECONDS", min=3, max=600, help="The windows that it will judge.")
    ] = _LIVE_WINDOW_S,
    whole_tracks: Annotated[
        bool, Option("--whole-tracks", help="As the paper does. No vehicle can use that model.")
    ] = False,
    min_frames: inputs.MinFrames = inputs.PAPER_FRAMES,
    vehicle: options.Vehicles = None,
    start: options.From = None,
    end: options.To = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Train a model for 'study predict', 'scan --model' and 'run --model'."""
    with needs_extra("study"):
        from drivenorm.study import training
        from drivenorm.study.classifiers import CLASSIFIERS

    inputs.check_choice(classifier, CLASSIFIERS, "--classifier")
    options.refuse_overwriting(out, [*files, *filter(None, [labels, events])], "--out")
    settings = options.settings_from(config, overrides)
    source = options.source_from(files, vehicle, start, end, settings)
    with inputs.studying(source, None if whole_tracks else window, min_frames) as cases:
        targets = _targets(cases, labels, events, settings, seed)
        model = training.train(cases, targets, classifier, features, seed)
        out.write_text(model.model_dump_json() + "\n", "utf-8")
    tell(
        f"Model {model.name} learned from {len(targets.places):,} cases, "
        f"{targets.dangerous.sum():,} of them dangerous by {targets.origin}."
    )


def predict(
    files: inputs.Files,
    model: Annotated[Path, Option(metavar="FILE", help="From 'study train'.")],
    min_frames: inputs.MinFrames = inputs.PAPER_FRAMES,
    vehicle: options.Vehicles = None,
    start: options.From = None,
    end: options.To = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Print a model's verdict on each window, or each track if it was trained on those, as CSV."""
    from drivenorm.engine.risk.measures import RATE
    from drivenorm.engine.risk.model import DANGEROUS_ABOVE, read_model
    from drivenorm.formats.tables.writer import to_csv

    trained = read_model(model)
    source = options.source_from(
        files, vehicle, start, end, options.settings_from(config, overrides)
    )
    window = trained.window_frames and trained.window_frames / RATE
    with inputs.studying(source, window, min_frames) as cases:
        scores = trained.scores(cases.features(trained.features))
    verdicts = {"score": scores, "dangerous": (scores > DANGEROUS_ABOVE).astype(int)}
    sys.stdout.buffer.write(to_csv(cases.table.select("vehicle", "start").with_columns(**verdicts)))


def _targets(
    cases: "Cases", labels: Path | None, events: Path | None, reading: "Reading", seed: int
) -> "Targets":
    from drivenorm.formats.tables.labels import read_labels
    from drivenorm.study import targets

    if labels and events:
        raise UserError("pass either --labels or --events")
    if events:
        return targets.by_events(cases, read_labels(events, reading))
    return targets.from_file(cases, labels) if labels else targets.by_best_labeller(cases, seed)
