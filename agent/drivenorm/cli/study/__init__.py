"""The commands that run the two papers' studies, and the study of conflicts."""

import typer

from drivenorm.cli.registration import add_commands
from drivenorm.cli.study import classifiers, conflicts, labelling, thresholds

app = typer.Typer(
    help="Run the two papers' studies, or one of conflicts, on your data.", no_args_is_help=True
)
add_commands(
    app,
    thresholds.sweep,
    thresholds.checks,
    thresholds.validate,
    thresholds.outliers,
    labelling.measures,
    labelling.label,
    classifiers.compare,
    classifiers.train,
    classifiers.predict,
    labelling.simulate,
    conflicts.conflicts,
)
