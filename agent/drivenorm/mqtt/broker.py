"""Where a broker is, and how to keep trying to reach it."""

import asyncio
import contextlib
import functools
import ipaddress
import random
import secrets
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

import structlog

from drivenorm.certificates import client_context
from drivenorm.config import read_password
from drivenorm.errors import UserError
from drivenorm.settings import Settings

LOOPBACK = "127.0.0.1"
TIMEOUT_S = 10.0
CLOSED, NO_ANSWER = "the connection was closed", "no answer"
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.25, 4.0
# After many refusals, retry rarely: each attempt costs a TLS handshake in mobile data.
_MANY_REFUSALS, _REFUSED_RETRY_S = 50, 120.0

log = structlog.get_logger()
_tls_context = functools.cache(client_context)


class LinkError(Exception):
    """A broker could not be reached, was lost, or refused us."""

    def __init__(self, why: str, refused: bool = False) -> None:
        super().__init__(why)
        self.refused = refused


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: bool = False
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    client_id: str | None = field(default=None, compare=False)
    role: str = field(default="broker", compare=False)  # the start of its settings' names

    def __str__(self) -> str:
        return f"{'mqtts' if self.tls else 'mqtt'}://{self.host}:{self.port}"

    @property
    def keepalive_s(self) -> int:
        """Longer for a remote broker, because pings are most of a vehicle's mobile data."""
        return 20 if is_loopback(self.host) else 60

    def new_client_id(self, suffix: str = "") -> str:
        """A link keeps its id for life, so that reconnecting ends the old connection and its will.

        It is random unless prescribed, because cloned cards would share a stored one.
        """
        return self.client_id + suffix if self.client_id else f"drivenorm-{secrets.token_hex(6)}"

    def tls_context(self) -> ssl.SSLContext | None:
        return _tls_context(self.role, self.ca, self.cert, self.key) if self.tls else None


def local_broker(settings: Settings) -> Broker:
    """The broker that carries the BSMs: the embedded one, unless another is named."""
    return (
        _broker("broker", settings) if settings.broker else Broker(LOOPBACK, settings.embedded_port)
    )


def cloud_broker(settings: Settings) -> Broker:
    broker = _broker("cloud", settings) if settings.cloud else local_broker(settings)
    return replace(broker, client_id=settings.cloud_client_id)


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _broker(role: str, settings: Settings) -> Broker:
    url, username, ca, cert, key = (
        getattr(settings, role + end) for end in ("", "_username", "_ca", "_cert", "_key")
    )
    host, tls = str(url.host).strip("[]"), url.scheme == "mqtts"
    password = read_password(settings, role)
    if password is not None:
        username = username or settings.vehicle
        if not username:
            raise UserError(f"{role}_password needs {role}_username")
    if not tls and (ca or cert or key):
        raise UserError(f"{role}_ca, {role}_cert and {role}_key need an mqtts:// address")
    if username and not (tls or is_loopback(host) or settings.allow_plaintext_credentials):
        raise UserError(
            f"the credentials for {host} would travel unencrypted: use mqtts://, "
            "or set allow_plaintext_credentials"
        )
    broker = Broker(
        host, url.port or (8883 if tls else 1883), tls, username, password, ca, cert, key, role=role
    )
    broker.tls_context()  # so that an unusable file is reported at start-up
    return broker


async def keep_connected(
    broker: Broker, role: str, connect: Callable[[Callable[[], None]], Awaitable[None]]
) -> NoReturn:
    """Run `connect` again whenever it fails. It calls its argument once the link works."""
    delay, last_error, refusals = _FIRST_RETRY_S, "", 0

    def connected() -> None:
        nonlocal delay, last_error, refusals
        delay, last_error, refusals = _FIRST_RETRY_S, "", 0
        log.info("connected", link=role, broker=str(broker))

    while True:
        try:
            await connect(connected)
        except LinkError as error:
            if str(error) != last_error:  # log an outage once, however long it lasts
                log.warning(
                    "no connection; retrying", link=role, broker=str(broker), why=str(error)
                )
            last_error, refusals = str(error), (refusals + 1) * error.refused
        # Jitter keeps a fleet from returning to a restarted broker all at once.
        await asyncio.sleep(delay * random.uniform(0.5, 1.0))
        delay = min(2 * delay, _REFUSED_RETRY_S if refusals > _MANY_REFUSALS else _LONGEST_RETRY_S)
