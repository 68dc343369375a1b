"""Listens on a UDP port, and puts its datagrams in the inbox."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator

from drivenorm.errors import UserError
from drivenorm.mqtt.inbox import Inbox

_BUFFER = 4 * 2**20  # the system may grant less
_MOST_AT_ONCE = 2000


def topic_of(port: int) -> str:
    """The name under which a port's messages stand in the inbox. No MQTT topic has a `#`."""
    return f"udp#{port}"


class _Listener:
    """asyncio's own datagram transport wakes up for every message."""

    def __init__(self, link: socket.socket, inbox: Inbox) -> None:
        self._socket, self._inbox = link, inbox
        self._topic = topic_of(link.getsockname()[1])

    def pause_reading(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket)

    def resume_reading(self) -> None:
        asyncio.get_running_loop().add_reader(self._socket, self._read)

    def _read(self) -> None:
        with contextlib.suppress(BlockingIOError):
            for _ in range(_MOST_AT_ONCE):
                self._inbox.put((self._topic, self._socket.recv(2**16), False))


@contextlib.contextmanager
def listening(address: str, port: int, inbox: Inbox) -> Iterator[None]:
    with socket.socket(
        socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM
    ) as link:
        try:
            link.bind((address, port))
        except OSError as error:
            raise UserError(
                f"cannot listen on UDP port {port} of {address}: {error.strerror}"
            ) from None
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER)
        link.setblocking(False)
        listener = _Listener(link, inbox)
        listener.resume_reading()
        inbox.readers.add(listener)
        try:
            yield
        finally:
            inbox.readers.discard(listener)
            listener.pause_reading()
