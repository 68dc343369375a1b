"""Logging: structlog to standard error, readable in a terminal and JSON anywhere else."""

import contextlib
import logging
import os
import sys

import structlog

# These log every failed connection, where `keep_connected` logs an outage once. So only their
# errors with a traceback are passed on.
_MQTT_LOGGERS = ("amqtt", "gmqtt", "transitions")


class _Stderr:
    """Ignores write errors, so that a closed pipe or a full disk does not stop the daemon."""

    def msg(self, line: str) -> None:
        with contextlib.suppress(OSError):
            os.write(sys.stderr.fileno(), f"{line}\n".encode(errors="replace"))

    debug = info = warning = error = msg


class _LibraryHandler(logging.Handler):
    """Passes on to our log what libraries write to the standard `logging` module."""

    def emit(self, record: logging.LogRecord) -> None:
        is_error = record.levelno >= logging.ERROR
        if record.name.startswith(_MQTT_LOGGERS) and not (is_error and record.exc_info):
            return
        structlog.get_logger().log(
            logging.ERROR if is_error else logging.WARNING,
            record.getMessage(),
            library=record.name,
            exc_info=record.exc_info,
        )


def configure_logs(level: str) -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryHandler()])
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.format_exc_info,
            structlog.dev.ConsoleRenderer(repr_native_str=True)
            if sys.stderr.isatty()
            else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=_Stderr,
    )
