"""Serves the dashboard, on loopback unless it has a password."""

import asyncio
import contextlib
import functools
import socket
import ssl
from collections.abc import Callable, Iterator

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware

from drivenorm.certificates import load_identity
from drivenorm.cloud.store.database import open_store
from drivenorm.config import read_password
from drivenorm.errors import UserError
from drivenorm.settings import Settings
from drivenorm.web.error_pages import error_page
from drivenorm.web.guards import Guard
from drivenorm.web.plan.view import Plan
from drivenorm.web.site import Site
from drivenorm.web.views.routes import routes


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Keep uvicorn from handling signals: the caller stops the server by cancelling it."""
        yield


async def run_dashboard(settings: Settings, on_ready: Callable[[str], None]) -> None:
    """Run until cancelled. `on_ready` is given the address."""
    password = read_password(settings, "dashboard")
    _check_exposure(settings, password)
    # uvicorn loads the files again, but cannot say what is wrong with them.
    trial = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    load_identity(trial, "dashboard", settings.dashboard_cert, settings.dashboard_key)
    with open_store(settings.state, create=True):
        pass
    site = Site(settings)
    plan = Plan(site) if settings.broker else None
    app = Starlette(
        routes=routes(site, plan),
        middleware=[Middleware(Guard, site, password)],
        exception_handlers=dict.fromkeys(
            (HTTPException, UserError, Exception), functools.partial(error_page, site)
        ),
    )
    config = uvicorn.Config(
        app,
        log_config=None,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=2,
        ssl_certfile=settings.dashboard_cert,
        ssl_keyfile=settings.dashboard_key,
    )
    config.load()
    server = _Server(config)
    with _listen(settings) as listener:
        host, port = listener.getsockname()[:2]
        serving = asyncio.create_task(server.serve([listener]))
        on_ready(f"http{'s' * config.is_ssl}://{f'[{host}]' if ':' in host else host}:{port}/")
        try:
            await (plan.run() if plan else asyncio.shield(serving))
        finally:
            server.should_exit = True
            await serving


def _check_exposure(settings: Settings, password: str | None) -> None:
    if settings.dashboard_address.is_loopback:
        return
    if not password:
        raise UserError(
            "beyond loopback the dashboard needs a password: "
            "set DRIVENORM_DASHBOARD_PASSWORD or dashboard_password_file"
        )
    if not (settings.dashboard_cert or settings.allow_plaintext_credentials):
        raise UserError(
            "the password would travel unencrypted: "
            "set dashboard_cert and dashboard_key, or allow_plaintext_credentials"
        )


def _listen(settings: Settings) -> socket.socket:
    address, port = settings.dashboard_address, settings.dashboard_port
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        return socket.create_server((str(address), port), family=family)
    except OSError as error:
        raise UserError(f"cannot listen on port {port}: {error.strerror}; try --port") from None
