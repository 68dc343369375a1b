"""Reads the messages in which drivers sign on and off."""

import contextlib

import msgspec

from drivenorm.settings import MAX_NAME_LENGTH


def driver_key(payload: bytes) -> str | None:
    """The key, plain or as a JSON string; "" to sign off; None if it is no key."""
    text = payload[: 8 * MAX_NAME_LENGTH].decode(errors="replace").strip()
    if text.startswith('"'):
        with contextlib.suppress(ValueError):
            text = msgspec.json.decode(text, type=str)
    return (
        text
        if len(text) <= MAX_NAME_LENGTH and text.isprintable() and "\ufffd" not in text
        else None
    )
