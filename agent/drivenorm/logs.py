"""Logging: structlog to standard error, readable in a terminal and JSON anywhere else."""

import contextlib
import logging
import os
import sys

import structlog

# These log every network failure, which we report ourselves and only once. So we pass on only
# their unexpected exceptions.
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
        exception = record.exc_info[1] if record.exc_info and is_error else None
        if record.name.startswith(_MQTT_LOGGERS) and isinstance(exception, OSError | None):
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
            structlog.dev.ConsoleRenderer(
                repr_native_str=True, exception_formatter=structlog.dev.plain_traceback
            )
            if sys.stderr.isatty()
            else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=_Stderr,
    )
