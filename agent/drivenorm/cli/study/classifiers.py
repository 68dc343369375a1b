"""The commands that compare, train and use classifiers of dangerous driving."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from drivenorm.cli import options
from drivenorm.cli.outputs import refuse_overwriting
from drivenorm.cli.progress import progress, tell
from drivenorm.cli.study import shared
from drivenorm.errors import UserError, needs_extra

if TYPE_CHECKING:
    from drivenorm.settings import Reading
    from drivenorm.study.cases import Cases
    from drivenorm.study.targets import Targets

_METRICS = ("precision", "recall", "f1", "auprc")
_LIVE_WINDOW_S = 30.0


@dataclass(kw_only=True)
class TrainingOptions:
    """What a classifier learns from."""

    labels: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="A table of vehicle and dangerous. Default: the best labeller's."
        ),
    ] = None
    events: Annotated[
        Path | None, Option(metavar="FILE", help="Learn from real events: vehicle, start and end.")
    ] = None
    features: Annotated[
        Literal["dft", "time"], Option(help="The paper's 30 DFT magnitudes, or six statistics.")
    ] = "dft"
    seed: shared.Seed = 0

    def targets(self, cases: "Cases", reading: "Reading") -> "Targets":
        from drivenorm.formats.tables.small import read_labels
        from drivenorm.study import targets

        if self.labels and self.events:
            raise UserError("pass either --labels or --events")
        if self.events:
            return targets.by_events(cases, read_labels(self.events, reading))
        if self.labels:
            return targets.from_file(cases, self.labels)
        return targets.by_best_labeller(cases, self.seed)


def compare(
    training: TrainingOptions,
    inputs: shared.TrackFiles,
    flags: options.Flags,
    classifier: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this one. Repeatable.")
    ] = None,
    as_json: options.AsJson = False,
    plots: shared.Plots = None,
    window: shared.WindowSeconds = None,
) -> None:
    """Cross-validate the nine classifiers, and print the scores beside the paper's Table 3."""
    from drivenorm.events import to_json

    with needs_extra("study"):
        from drivenorm.study import comparison
        from drivenorm.study.classifiers import CLASSIFIERS
        from drivenorm.study.plots import plot_precision_recall

    keys = [
        shared.check_choice(key, CLASSIFIERS, "--classifier") for key in classifier or CLASSIFIERS
    ]
    settings = flags.settings()
    with (
        inputs.cases(settings, window) as cases,
        progress("comparing") as report,
    ):
        indices, dangerous, origin = training.targets(cases, settings)
        values = cases.features(training.features)[indices]
        results = comparison.compare(
            values, dangerous, keys, training.seed, cases.groups(indices), report
        )
    tell(f"{dangerous.sum():,} of {len(indices):,} are dangerous, by {origin}.")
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
    training: TrainingOptions,
    inputs: shared.TrackFiles,
    flags: options.Flags,
    out: Annotated[Path, Option(metavar="FILE", help="The model, as JSON.")],
    classifier: Annotated[str, Option(metavar="NAME")] = "imbalance-xgboost",
    window: Annotated[
        float, Option(metavar="SECONDS", min=3, max=600, help="The length of the windows.")
    ] = _LIVE_WINDOW_S,
    whole_tracks: Annotated[
        bool, Option("--whole-tracks", help="As in the paper. 'run' and 'scan' cannot use it.")
    ] = False,
) -> None:
    """Train a model for 'study predict', 'scan --model' and 'run --model'."""
    with needs_extra("study"):
        from drivenorm.study.classifiers import CLASSIFIERS, train

    shared.check_choice(classifier, CLASSIFIERS, "--classifier")
    settings = flags.settings()
    read = [*inputs.files, training.labels, training.events, *flags.files()]
    refuse_overwriting({"--out": out}, read, settings)
    with inputs.cases(settings, None if whole_tracks else window) as cases:
        targets = training.targets(cases, settings)
        model = train(cases, targets, classifier, training.features, training.seed)
        out.write_text(model.model_dump_json() + "\n", "utf-8")
    tell(
        f"Model {model.name} learned from {len(targets.indices):,} cases, "
        f"{targets.dangerous.sum():,} of them dangerous by {targets.origin}."
    )


def predict(
    inputs: shared.TrackFiles,
    flags: options.Flags,
    model: Annotated[Path, Option(metavar="FILE", help="From 'study train'.")],
) -> None:
    """Print a model's verdict on each window, or each track if it was trained on those, as CSV."""
    from drivenorm.engine.risk.measures import RATE
    from drivenorm.engine.risk.model import DANGEROUS_ABOVE, read_model
    from drivenorm.formats.tables.writer import to_csv

    trained = read_model(model)
    settings = flags.settings()
    window = trained.window_frames and trained.window_frames / RATE
    with inputs.cases(settings, window) as cases:
        scores = trained.scores(cases.features(trained.features))
    verdicts = {"score": scores, "dangerous": (scores > DANGEROUS_ABOVE).astype(int)}
    sys.stdout.buffer.write(to_csv(cases.table.select("vehicle", "start").with_columns(**verdicts)))
