"""Middleware that checks the password, refuses cross-site requests and sets security headers."""

import asyncio
import base64
import contextlib
import secrets

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp

from drivenorm.mqtt.broker import is_loopback
from drivenorm.settings import MAX_NAME_LENGTH
from drivenorm.web import api
from drivenorm.web.maps import Tiles

_WRONG_PASSWORD_DELAY_S = 0.5


class Guard(BaseHTTPMiddleware):
    def __init__(self, app: ASGIApp, password: str | None, tiles: Tiles | None) -> None:
        super().__init__(app)
        self._password, self._headers = password, _security_headers(tiles)
        self._delay_lock = asyncio.Lock()  # so that parallel guesses wait in turn

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = await self._refusal(request) or await call_next(request)
        response.headers.update(self._headers)
        return response

    async def _refusal(self, request: Request) -> Response | None:
        refuse = api.error if request.url.path.startswith(f"{api.PREFIX}/") else PlainTextResponse
        if _is_from_another_site(request):
            return refuse("Requests from other sites are refused.", 403)
        if not self._password:
            # Stops DNS rebinding, in which another site points its own name at 127.0.0.1.
            is_local = is_loopback(request.url.hostname or "")
            return None if is_local else refuse("Open this page as localhost.", 403)
        _, given = _login(request) or (None, None)
        if given is not None and secrets.compare_digest(given, self._password.encode()):
            return None
        if given is not None:
            async with self._delay_lock:
                await asyncio.sleep(_WRONG_PASSWORD_DELAY_S)
        return refuse("A password is needed.", 401, {"WWW-Authenticate": 'Basic realm="drivenorm"'})


def _security_headers(tiles: Tiles | None) -> dict[str, str]:
    images = f"data: {tiles.origin}" if tiles else "data:"
    return {
        "Content-Security-Policy": (
            "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
            f"img-src {images}; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
            "base-uri 'none'"
        ),
        "X-Content-Type-Options": "nosniff",
        "X-DNS-Prefetch-Control": "off",  # a link that is not followed causes no look-up
        # Public tile servers ask for a referrer. This one has no path, so it names no vehicle.
        "Referrer-Policy": "strict-origin" if tiles else "same-origin",
        "Cache-Control": "no-store",
    }


def _is_from_another_site(request: Request) -> bool:
    """Detect cross-site requests. Following a link is allowed, since a GET changes nothing."""
    headers = request.headers
    if request.method == "GET" and headers.get("sec-fetch-dest") == "document":
        return False
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def login_name(request: Request) -> str:
    """The user name, or "" if there was no login. Users share a password, so it proves nothing."""
    name, _ = _login(request) or (b"", b"")
    printable = filter(str.isprintable, name.decode(errors="replace"))
    return "".join(printable).strip()[:MAX_NAME_LENGTH]


def _login(request: Request) -> tuple[bytes, bytes] | None:
    """The user name and password."""
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    with contextlib.suppress(ValueError):
        name, _, password = base64.b64decode(encoded).partition(b":")
        return (name, password) if scheme.lower() == "basic" else None
    return None
