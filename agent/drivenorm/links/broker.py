"""Where a broker is, and how to keep trying to reach it."""

import asyncio
import random
import secrets
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NoReturn, Self

import structlog
from pydantic import AnyUrl

from drivenorm.settings import Settings

LOOPBACK = "127.0.0.1"
KEEPALIVE_S = 20
TIMEOUT_S = 10.0
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.25, 4.0

log = structlog.get_logger()


class LinkError(Exception):
    """A broker could not be reached, was lost, or refused us."""


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: bool = False

    @classmethod
    def at(cls, url: AnyUrl) -> Self:
        tls = url.scheme == "mqtts"
        return cls(str(url.host).strip("[]"), url.port or (8883 if tls else 1883), tls)

    def __str__(self) -> str:
        return f"{'mqtts' if self.tls else 'mqtt'}://{self.host}:{self.port}"

    def tls_context(self) -> ssl.SSLContext | None:
        return ssl.create_default_context() if self.tls else None


def local_broker(settings: Settings) -> Broker:
    """The broker that carries the BSMs: the embedded one, unless another is named."""
    return (
        Broker.at(settings.broker) if settings.broker else Broker(LOOPBACK, settings.embedded_port)
    )


def cloud_broker(settings: Settings) -> Broker:
    return Broker.at(settings.cloud) if settings.cloud else local_broker(settings)


def client_id() -> str:
    """Random, because a broker evicts a client when another connects from a cloned SD card."""
    return f"drivenorm-{secrets.token_hex(6)}"


async def keep_connected(
    broker: Broker, role: str, session: Callable[[Callable[[], None]], Awaitable[None]]
) -> NoReturn:
    """Run `session` again whenever it fails. It calls its argument once it is connected."""
    delay, last_error = _FIRST_RETRY_S, ""

    def connected() -> None:
        nonlocal delay, last_error
        delay, last_error = _FIRST_RETRY_S, ""
        log.info("connected", link=role, broker=str(broker))

    while True:
        try:
            await session(connected)
        except LinkError as error:
            if str(error) != last_error:  # a week in a dead zone is one line
                log.warning(
                    "no connection; retrying", link=role, broker=str(broker), why=str(error)
                )
            last_error = str(error)
        # Jitter keeps a fleet from returning to a restarted broker all at once.
        await asyncio.sleep(delay * random.uniform(0.5, 1.0))
        delay = min(2 * delay, _LONGEST_RETRY_S)
