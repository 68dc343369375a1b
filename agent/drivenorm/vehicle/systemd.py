"""Tells systemd that the daemon is ready, and that its loop still turns."""

import contextlib
import os
import socket


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            abstract = "\0" + address[1:] if address.startswith("@") else address
            link.sendto(message.encode(), socket.MSG_DONTWAIT, abstract)
