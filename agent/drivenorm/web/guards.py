"""Middleware that checks the password, refuses cross-site requests and sets security headers."""

import asyncio
import base64
import contextlib
import secrets

from starlette.exceptions import HTTPException
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from drivenorm.mqtt.broker import is_loopback
from drivenorm.names import MAX_NAME_LENGTH
from drivenorm.web import api
from drivenorm.web.error_pages import error_page
from drivenorm.web.graphics.maps import Tiles, tiles_of
from drivenorm.web.site import Site

_WRONG_PASSWORD_DELAY_S = 0.5


class Guard(BaseHTTPMiddleware):
    def __init__(self, app: ASGIApp, site: Site, password: str | None) -> None:
        super().__init__(app)
        self._site, self._password = site, password
        self._headers = _security_headers(tiles_of(site.settings))
        self._delay_lock = asyncio.Lock()  # so that parallel guesses wait in turn

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = await self._refusal(request) or await call_next(request)
        response.headers.update(self._headers)
        return response

    async def _refusal(self, request: Request) -> Response | None:
        def refuse(error: HTTPException, links: dict[str, str] | None = None) -> Response:
            if request.url.path.startswith(f"{api.PREFIX}/"):
                return api.error(error.detail, error.status_code, error.headers)
            return error_page(self._site, request, error, links)

        if _is_from_another_site(request):
            return refuse(HTTPException(403, "Requests from other sites are refused."))
        if not self._password:
            # Stops DNS rebinding, in which another site points its own name at 127.0.0.1.
            if is_loopback(request.url.hostname or ""):
                return None
            home = f"{request.url.scheme}://localhost:{request.scope['server'][1]}/"
            return refuse(HTTPException(403, "Open this page as localhost."), {home: home})
        _, given = _login(request) or (None, None)
        if given is not None and secrets.compare_digest(given, self._password.encode()):
            return None
        if given is not None:
            async with self._delay_lock:
                await asyncio.sleep(_WRONG_PASSWORD_DELAY_S)
        challenge = {"WWW-Authenticate": 'Basic realm="drivenorm"'}
        return refuse(HTTPException(401, "A password is needed.", challenge), {"Log in": ""})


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
