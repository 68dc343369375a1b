"""Commands for the notices that the cloud service sends."""

import typer

from drivenorm.cli import options
from drivenorm.cli.registration import add_commands
from drivenorm.errors import UserError

app = typer.Typer(help="Check who is told of impacts.", no_args_is_help=True, rich_markup_mode=None)


def test(flags: options.Flags) -> None:
    """Send a test notice to each URL in the setting notify."""
    settings = flags.settings()
    if not settings.notify:
        raise UserError("the setting notify is empty: list Apprise URLs in it")

    from drivenorm.cloud.notices.receivers import DeliveryError, receivers_of
    from drivenorm.cloud.notices.wording import Wording

    failures = 0
    for receiver in receivers_of(settings):
        try:
            receiver.send(Wording(settings).test())
            print(f"Receiver {receiver.name}: sent")
        except DeliveryError as error:
            print(f"Receiver {receiver.name}: {error}")
            failures += 1
    if failures:
        raise UserError(f"{failures} of {len(settings.notify)} receivers did not take the test")


add_commands(app, test)
