"""Splits pcap and pcapng files into packets.

dpkt's own readers trust every length, tell no offsets and stop at the first damage.
"""

import math
import struct
from collections.abc import Iterator
from typing import NamedTuple

from drivenorm.formats.faults import Faults
from drivenorm.formats.wire.j2735.window import Window

MAX_RECORD = 1 << 19  # twice tcpdump's longest packet
# The byte order and the clock's ticks in a second, by the first four bytes.
_CLASSIC = {
    struct.pack(f"{order}I", magic): (order, ticks)
    for order in "<>"
    for magic, ticks in ((0xA1B2C3D4, 10**6), (0xA1B23C4D, 10**9))
}
_SECTION = b"\n\r\r\n"
_ORDERS = {struct.pack(f"{order}I", 0x1A2B3C4D): order for order in "<>"}
_INTERFACE, _SIMPLE_PACKET, _PACKET = 1, 3, 6
_RESOLUTION_OPTION = 9
_MAX_INTERFACES = 1024
_DAY_S = 86_400


class Packet(NamedTuple):
    offset: int
    t: float
    link: int
    data: bytes


def recognises(head: bytes) -> bool:
    return head[:4] in _CLASSIC or (head[:4] == _SECTION and head[8:12] in _ORDERS)


def packets(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Packet]:
    window = Window(blocks)
    header = window.peek(24)
    file = _Classic(window) if len(header) == 24 and header[:4] in _CLASSIC else _Sections(window)
    lost = False
    while window.peek(1):
        size = file.record_size(wary=lost)
        if size and window.peek(1, size - 1):
            if packet := file.unpack(window.peek(size), window.offset):
                yield packet
            window.advance(size)
            lost = False
        else:
            if not lost:
                faults.add("truncated" if size else "malformed", f"{name} at byte {window.offset}")
            window.advance(1)
            lost = True


class _Classic:
    def __init__(self, window: Window) -> None:
        header = window.peek(24)
        window.advance(24)
        order, self._ticks = _CLASSIC[header[:4]]
        self._window = window
        self._link = struct.unpack_from(f"{order}H", header, 20 if order == "<" else 22)[0]
        self._header = struct.Struct(f"{order}4I")
        self._latest = 0

    def record_size(self, *, wary: bool) -> int:
        """Zero unless a record starts here. After damage its time must fit as well."""
        if len(header := self._window.peek(16)) < 16:
            return 0
        seconds, fraction, captured, sent = self._header.unpack(header)
        if wary and self._latest and abs(seconds - self._latest) > _DAY_S:
            return 0
        return 16 + captured if fraction < self._ticks and 0 < captured <= sent < MAX_RECORD else 0

    def unpack(self, record: bytes, offset: int) -> Packet | None:
        self._latest, fraction, _, _ = self._header.unpack_from(record)
        return Packet(offset, self._latest + fraction / self._ticks, self._link, record[16:])


class _Sections:
    def __init__(self, window: Window) -> None:
        self._window = window
        self._order = "<"
        self._interfaces: list[tuple[int, int]] = []  # the link type, and ticks in a second

    def record_size(self, *, wary: bool) -> int:
        """Zero unless a block starts here. A block repeats its size at its end."""
        if len(header := self._window.peek(12)) < 12:
            return 0
        order = _ORDERS.get(header[8:], self._order) if header[:4] == _SECTION else self._order
        size: int = struct.unpack_from(f"{order}I", header, 4)[0]
        sized = 12 <= size <= MAX_RECORD and size % 4 == 0
        return size if sized and self._window.peek(4, size - 4) == header[4:8] else 0

    def unpack(self, record: bytes, offset: int) -> Packet | None:
        kind = struct.unpack_from(f"{self._order}I", record)[0]
        if record[:4] == _SECTION:
            self._order, self._interfaces = _ORDERS.get(record[8:12], self._order), []
        elif kind == _INTERFACE and len(self._interfaces) < _MAX_INTERFACES:
            link = struct.unpack_from(f"{self._order}H", record, 8)[0]
            self._interfaces.append((link, self._ticks(record[16:-4])))
        elif kind == _SIMPLE_PACKET and self._interfaces:
            return Packet(offset, math.nan, self._interfaces[0][0], record[12:-4])
        elif kind == _PACKET and len(record) >= 32:
            interface, high, low, captured = struct.unpack_from(f"{self._order}4I", record, 8)
            if interface < len(self._interfaces):
                link, ticks = self._interfaces[interface]
                return Packet(offset, (high << 32 | low) / ticks, link, record[28 : 28 + captured])
        return None

    def _ticks(self, options: bytes) -> int:
        at = 0
        while at + 4 < len(options):
            code, length = struct.unpack_from(f"{self._order}2H", options, at)
            if code == _RESOLUTION_OPTION:
                binary, exponent = divmod(options[at + 4], 0x80)
                return int((2 if binary else 10) ** exponent)
            at += 4 + length + -length % 4
        return 10**6
