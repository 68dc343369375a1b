"""Logging: structlog to standard error, readable in a terminal and JSON anywhere else."""

import contextlib
import logging
import os
import sys

import structlog


class _Stderr:
    """Losing the log's reader, or the room for it, is no reason to stop watching the road."""

    def msg(self, line: str) -> None:
        with contextlib.suppress(OSError):
            os.write(sys.stderr.fileno(), f"{line}\n".encode(errors="replace"))

    debug = info = warning = error = msg


def configure_logs(level: str) -> None:
    # The links report each failure once, in our words. The MQTT libraries would repeat it.
    for library in ("amqtt", "gmqtt", "asyncio", "mqtt", "transitions"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.dev.ConsoleRenderer(repr_native_str=True)
            if sys.stderr.isatty()
            else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=_Stderr,
    )
