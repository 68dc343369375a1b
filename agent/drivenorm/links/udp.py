"""Receives datagrams, as on-board units forward their frames."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator

from drivenorm.errors import UserError
from drivenorm.links.inbox import Inbox

_BUFFER = 4 * 2**20  # the system may grant less
_MOST_AT_ONCE = 2000


def udp_topic(port: int) -> str:
    """The name under which a port's messages stand in the inbox. No MQTT topic has a `#`."""
    return f"udp#{port}"


class _Listener:
    """asyncio's own datagram transport wakes up for every message."""

    def __init__(self, udp: socket.socket, inbox: Inbox) -> None:
        self._socket, self._inbox = udp, inbox
        self._topic = udp_topic(udp.getsockname()[1])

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
    ) as udp:
        try:
            udp.bind((address, port))
        except OSError as error:
            raise UserError(
                f"cannot listen on UDP port {port} of {address}: {error.strerror}"
            ) from None
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER)
        udp.setblocking(False)
        listener = _Listener(udp, inbox)
        listener.resume_reading()
        inbox.readers.add(listener)
        try:
            yield
        finally:
            inbox.readers.discard(listener)
            listener.pause_reading()
