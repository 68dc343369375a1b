"""Errors as pages with a way back. They need no store, since that may be what failed."""

from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from drivenorm.errors import UserError
from drivenorm.web.site import Site

_TITLES = {
    401: "Not logged in",
    403: "Refused",
    404: "Not found",
    500: "Something went wrong",
    503: "The events cannot be read",
}
_UNEXPLAINED = {404: "There is no page at this address.", 500: "The dashboard's log has the cause."}


def error_page(
    site: Site, request: Request, error: Exception, links: dict[str, str] | None = None
) -> Response:
    """`links` maps words to addresses. They replace the usual links back and to the overview."""
    status, message, headers = 500, HTTPStatus(500).phrase, None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, UserError):
        status, message = 400 if request.method == "POST" else 503, str(error)
    if message == HTTPStatus(status).phrase:
        message = _UNEXPLAINED.get(status, message)
    if request.headers.get("sec-fetch-dest") == "empty":  # a page's script, which will quote it
        return PlainTextResponse(message, status, headers)
    referrer = request.headers.get("referer", "")
    back = {"Go back": referrer} if referrer.startswith(str(request.base_url)) else {}
    page = site.templates.render(
        "error",
        title=_TITLES.get(status, "That did not work"),
        message=message,
        links=links or back | {"Go to the overview": "/"},
        here="error",
        with_period=lambda path: path,
        has_plan=bool(site.settings.broker),
    )
    return HTMLResponse(page, status, headers)
