"""The commands that run the two papers' studies."""

import typer

from drivenorm.cli.study import classifying, measuring, simulating

app = typer.Typer(help="Run the two papers' studies on your data.", no_args_is_help=True)
for command in (
    measuring.measures,
    measuring.label,
    classifying.compare,
    classifying.train,
    classifying.predict,
    simulating.simulate,
):
    app.command()(command)
