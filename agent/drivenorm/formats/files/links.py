"""Takes what a captured packet carries, in UDP or straight on the link, out of its headers."""

import struct
from collections.abc import Callable, Mapping

_IP4, _IP6, _WSMP, _GEONETWORKING = 0x0800, 0x86DD, 0x88DC, 0x8947
_VLANS = (0x8100, 0x88A8, 0x9100)
_SNAP = b"\xaa\xaa\x03"  # three bytes for the organisation follow, and then the EtherType
_MAX_LENGTH = 1500  # up to here, what stands in the place of an EtherType is a length

_TYPE_MASK, _DATA, _NO_BODY, _QOS = 0x0F, 0x08, 0x40, 0x80  # 802.11's first byte
_FOUR_ADDRESSES, _PROTECTED, _HT_CONTROL = 0x03, 0x40, 0x80  # and its second
_HAS_TIMER, _HAS_FLAGS, _MORE_PRESENT = 1, 2, 1 << 31  # radiotap's fields
_PADDED, _BAD_CHECKSUM = 0x20, 0x40  # and its flags
_RADIOS = {801: 105, 802: 119, 803: 127}  # Linux's device types, and their link types

Carried = tuple[int, bytes]  # an EtherType, and what follows it
_NOTHING = 0, b""


def payload(link: int, packet: bytes) -> bytes:
    """Empty for other traffic. A damaged packet may raise any error."""
    import dpkt  # slow to load, and only captures need it

    kind, data = LINKS[link](packet)
    if kind in (_WSMP, _GEONETWORKING):
        return data
    if kind not in (_IP4, _IP6):
        return b""
    transport = (dpkt.ip.IP if kind == _IP4 else dpkt.ip6.IP6)(data).data
    return bytes(transport.data) if isinstance(transport, dpkt.udp.UDP) else b""


def _typed(data: bytes) -> Carried:
    """Reads an EtherType, with or without LLC/SNAP and VLAN tags before it."""
    at = 0
    while True:
        if data.startswith(_SNAP, at):
            at += 6
        (kind,) = struct.unpack_from(">H", data, at)
        if kind in _VLANS:
            at += 4
        elif kind <= _MAX_LENGTH and data.startswith(_SNAP, at + 2):
            at += 2
        else:
            return kind, data[at + 2 :]


def _ip(packet: bytes) -> Carried:
    return _IP6 if packet[0] >> 4 == 6 else _IP4, packet


def _wireless(frame: bytes, *, padded: bool = False) -> Carried:
    kind, flags = frame[:2]
    if kind & _TYPE_MASK != _DATA or kind & _NO_BODY or flags & _PROTECTED:
        return _NOTHING
    size = 30 if flags & _FOUR_ADDRESSES == _FOUR_ADDRESSES else 24
    if kind & _QOS:
        size += 6 if flags & _HT_CONTROL else 2
    return _typed(frame[size + (-size % 4 if padded else 0) :])


def _radiotap(packet: bytes) -> Carried:
    size, present = struct.unpack_from("<HI", packet, 2)
    at = 8
    while struct.unpack_from("<I", packet, at - 4)[0] & _MORE_PRESENT:
        at += 4
    if present & _HAS_TIMER:
        at += -at % 8 + 8
    flags = packet[at] if present & _HAS_FLAGS else 0
    if flags & _BAD_CHECKSUM:
        raise ValueError("the radio received the packet damaged")
    return _wireless(packet[size:], padded=bool(flags & _PADDED))


def _monitored(packet: bytes) -> Carried:
    """Prism's and AVS's headers pass for each other, and state their size in either byte order."""
    size = min(int.from_bytes(packet[4:8], "big"), int.from_bytes(packet[4:8], "little"))
    return _wireless(packet[size:])


def _cooked(device: bytes, kind: bytes, data: bytes) -> Carried:
    """In a capture of all interfaces, a radio in monitor mode keeps its own headers."""
    link = _RADIOS.get(int.from_bytes(device))
    return LINKS[link](data) if link else _typed(kind + data)


# By the numbers of tcpdump's LINKTYPE_ list.
LINKS: Mapping[int, Callable[[bytes], Carried]] = {
    1: lambda packet: _typed(packet[12:]),  # Ethernet
    113: lambda packet: _cooked(packet[2:4], packet[14:16], packet[16:]),  # Linux cooked
    276: lambda packet: _cooked(packet[8:10], packet[:2], packet[20:]),  # its version 2
    105: _wireless,
    127: _radiotap,
    119: _monitored,  # Prism
    163: _monitored,  # AVS
    192: lambda packet: LINKS[packet[4]](packet[int.from_bytes(packet[2:4], "little") :]),  # PPI
    **dict.fromkeys((0, 108), lambda packet: _ip(packet[4:])),  # loopback
    **dict.fromkeys((12, 14, 101, 228, 229), _ip),
}
