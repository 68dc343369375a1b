"""Reads the messages in pcap and pcapng files: in UDP datagrams, or as WSMP on the link itself.

The records are split here, because dpkt's readers trust every length, give no offsets and stop
at the first damage.
"""

import itertools
import math
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from drivenorm.clock import DAY_S
from drivenorm.formats.containers import BlockReader
from drivenorm.formats.faults import Faults
from drivenorm.formats.files import links
from drivenorm.formats.wire import envelopes
from drivenorm.formats.wire.decoded import Decoded
from drivenorm.formats.wire.j2735.uper import T, collect
from drivenorm.formats.wire.messages import decode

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

_BATCH = 1024


class Packet(NamedTuple):
    offset: int
    t: float
    link: int
    data: bytes


def recognises(head: bytes) -> bool:
    return head[:4] in _CLASSIC or (head[:4] == _SECTION and head[8:12] in _ORDERS)


def read(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Decoded]:
    found = _with_messages(_packets(blocks, faults, name), faults, name)
    while batch := list(itertools.islice(found, _BATCH)):
        if decoded := _decode(batch, faults, name):
            yield decoded


def _decode(packets: list[Packet], faults: Faults, name: str) -> Decoded:
    offsets, times = np.array([p.offset for p in packets]), np.array([p.t for p in packets])

    def where(place: int) -> str:
        return f"{name} at byte {offsets[place]}"

    messages = envelopes.parse([packet.data for packet in packets])
    own, captured = messages["values"][:, T], times[messages["place"]]
    # The time of capture outranks a signature's, but not an envelope's.
    keeps_own = np.isnan(captured) | (messages["enveloped"] & ~np.isnan(own))
    np.copyto(own, captured, where=~keeps_own)
    decoded = collect(messages[~messages["foreign"]], faults, where)
    others = messages["place"][messages["foreign"]].tolist()
    texts = [place for place in others if b"coreData" in packets[place].data]  # XER or JSON
    faults.skipped += len(others) - len(texts)
    if texts:
        payloads = [packets[place].data for place in texts]
        more = decode(payloads, faults, lambda row: where(texts[row])).at(texts)
        np.copyto(more.values[:, T], times[more.places], where=np.isnan(more.values[:, T]))
        decoded = Decoded.merged([decoded, more])
    return decoded.at(offsets)


def _with_messages(packets: Iterator[Packet], faults: Faults, name: str) -> Iterator[Packet]:
    """The packets that may hold a message, without their headers."""
    for offset, t, link, data in packets:
        if link not in links.LINKS:
            faults.add("unsupported_link_type", f"{name} at byte {offset} (link type {link})")
            continue
        try:
            payload = links.payload(link, data)
        except Exception:  # dpkt raises errors of many kinds on a damaged packet
            faults.add("malformed", f"{name} at byte {offset}")
            continue
        if payload:
            yield Packet(offset, t, link, payload)
        else:
            faults.skipped += 1


def _packets(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Packet]:
    reader = BlockReader(blocks)
    header = reader.peek(24)
    file = _Pcap(reader) if len(header) == 24 and header[:4] in _CLASSIC else _Pcapng(reader)
    in_damage = False
    while reader.peek(1):
        size = file.record_size(after_damage=in_damage)
        if size and reader.peek(1, size - 1):
            if packet := file.unpack(reader.peek(size), reader.offset):
                yield packet
            reader.advance(size)
            in_damage = False
        else:
            if not in_damage:
                faults.add("truncated" if size else "malformed", f"{name} at byte {reader.offset}")
            reader.advance(1)
            in_damage = True


class _Pcap:
    def __init__(self, reader: BlockReader) -> None:
        header = reader.peek(24)
        reader.advance(24)
        order, self._ticks = _CLASSIC[header[:4]]
        self._reader = reader
        self._link = struct.unpack_from(f"{order}H", header, 20 if order == "<" else 22)[0]
        self._header = struct.Struct(f"{order}4I")
        self._latest = 0

    def record_size(self, *, after_damage: bool) -> int:
        """Zero unless a record starts here. After damage, it must be within a day of the last."""
        if len(header := self._reader.peek(16)) < 16:
            return 0
        seconds, fraction, captured, sent = self._header.unpack(header)
        if after_damage and self._latest and abs(seconds - self._latest) > DAY_S:
            return 0
        return 16 + captured if fraction < self._ticks and 0 < captured <= sent < MAX_RECORD else 0

    def unpack(self, record: bytes, offset: int) -> Packet | None:
        self._latest, fraction, _, _ = self._header.unpack_from(record)
        return Packet(offset, self._latest + fraction / self._ticks, self._link, record[16:])


class _Pcapng:
    def __init__(self, reader: BlockReader) -> None:
        self._reader = reader
        self._order = "<"
        self._interfaces: list[tuple[int, int]] = []  # the link type, and ticks in a second

    def record_size(self, *, after_damage: bool) -> int:
        """Zero unless a block starts here. A block repeats its size at its end."""
        if len(header := self._reader.peek(12)) < 12:
            return 0
        order = _ORDERS.get(header[8:], self._order) if header[:4] == _SECTION else self._order
        size: int = struct.unpack_from(f"{order}I", header, 4)[0]
        sized = 12 <= size <= MAX_RECORD and size % 4 == 0
        return size if sized and self._reader.peek(4, size - 4) == header[4:8] else 0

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
