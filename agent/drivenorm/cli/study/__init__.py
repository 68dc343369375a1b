"""The commands that run the two papers' studies."""

import typer

from drivenorm.cli.registration import add_commands
from drivenorm.cli.study import classifiers, labelling, thresholds

app = typer.Typer(help="Run the two papers' studies on your data.", no_args_is_help=True)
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
)
