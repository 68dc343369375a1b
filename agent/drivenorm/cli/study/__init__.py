"""The commands that run the two papers' studies."""

import typer

from drivenorm.cli.study import classifying, measuring, simulating, thresholds

app = typer.Typer(help="Run the two papers' studies on your data.", no_args_is_help=True)
for command in (
    thresholds.sweep,
    thresholds.checks,
    thresholds.validate,
    thresholds.outliers,
    measuring.measures,
    measuring.label,
    classifying.compare,
    classifying.train,
    classifying.predict,
    simulating.simulate,
):
    app.command()(command)
