"""Sends a notice to one Apprise URL. URLs hold secrets, so no word of Apprise's is passed on."""

import logging
import re

import apprise

from drivenorm.cloud.notices.markup import Notice, render
from drivenorm.errors import UserError
from drivenorm.settings import Settings

# Apprise waits 4 s. A receiver that takes longer would get every notice again and again.
_READ_TIMEOUT_S = 30.0
_SHOWS_TEXT_AS_IT_IS = re.compile(r"(mailto|json|xml|form|ntfy)s?:", re.IGNORECASE)
_HTTP_STATUS = re.compile(r"\berror=([1-5]\d\d)\b")


class DeliveryError(Exception):
    """Its message is safe to log."""


class Receiver:
    def __init__(self, url: str, number: int) -> None:
        for name in ("apprise", "urllib3"):  # their warnings quote URLs
            logging.getLogger(name).propagate = False
            logging.getLogger(name).handlers = [logging.NullHandler()]
        # With a service_timeout, Apprise would send from one thread pool that all receivers share.
        asset = apprise.AppriseAsset(
            app_id="drivenorm", app_desc="drivenorm", app_url="", service_timeout=0
        )
        try:
            service = apprise.Apprise.instantiate(url.strip(), asset)
        except Exception:  # a traceback could quote the URL
            service = None
        if service is None or not service.enabled:
            raise UserError(
                f"setting notify: Apprise cannot use URL number {number}; "
                "see docs/notices.md for the form of one"
            )
        if "rto=" not in url:
            service.socket_read_timeout = _READ_TIMEOUT_S
        self.name = f"{number} ({service.service_name})"
        self._apprise = apprise.Apprise(service, asset)
        self._format = service.resolve_format(apprise.NotifyFormat.TEXT)
        self._is_chat = not _SHOWS_TEXT_AS_IT_IS.match(url.strip())
        self._max_length = service.body_maxlen

    def send(self, notice: Notice) -> None:
        """Block until the receiver has taken the notice, or raise DeliveryError."""
        room = self._max_length - len(notice.title)  # some services put the title in the body
        body = render(notice.lines, self._format.value, self._is_chat, room)
        try:
            result = self._apprise.notify(
                body, notice.title, apprise.NotifyType.WARNING, self._format
            )
        except Exception as error:
            raise DeliveryError(f"Apprise raised {type(error).__name__}") from None
        if not result:
            status = _HTTP_STATUS.search(" ".join(entry.message for entry in result.logs()))
            raise DeliveryError(
                f"it answered with HTTP status {status[1]}"
                if status
                else "it could not be reached, or refused the notice"
            )


def receivers_of(settings: Settings) -> list[Receiver]:
    """Each is for one thread at a time."""
    return [Receiver(url.get_secret_value(), n) for n, url in enumerate(settings.notify, 1)]
