"""Stops long-running commands cleanly on SIGTERM or Ctrl-C."""

import signal
import sys
from collections.abc import Coroutine
from typing import Any


def exit_on_sigterm() -> None:
    """Exit at once, with status 0, during start-up, when there is nothing to save yet."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())


def until_stopped(service: Coroutine[Any, Any, None]) -> None:
    """Run a service, and cancel it on SIGTERM or Ctrl-C so that it can shut down cleanly."""
    import asyncio

    async def supervise() -> None:
        task = asyncio.ensure_future(service)
        for number in (signal.SIGTERM, signal.SIGINT):
            # Only once: a second signal must not cut the saving short.
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: task.cancelling() or task.cancel()
            )
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    try:
        asyncio.run(supervise())
    except ExceptionGroup as group:  # unwrapped, so that `main` reports it in one line
        error: Exception = group
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise error from None
