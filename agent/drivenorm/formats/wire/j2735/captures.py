"""Reads the messages in a packet capture: in UDP datagrams, or as WSMP on the link itself."""

import itertools
from collections.abc import Iterator

from drivenorm.formats.faults import Faults
from drivenorm.formats.wire.decoded import Decoded
from drivenorm.formats.wire.j2735 import frames, pcap
from drivenorm.formats.wire.j2735.message import T, collect

_BATCH = 1024
_WSMP_ETHERTYPE = 0x88DC
_ETHERNET, _COOKED, _COOKED_2 = 1, 113, 276
_BYTES_BEFORE_IP = {0: 4, 108: 4, 12: 0, 14: 0, 101: 0, 228: 0, 229: 0}  # loopback and raw links
_LINKS = {_ETHERNET, _COOKED, _COOKED_2, *_BYTES_BEFORE_IP}


def read(blocks: Iterator[bytes], faults: Faults, name: str) -> Iterator[Decoded]:
    found = _with_messages(pcap.packets(blocks, faults, name), faults, name)
    while batch := list(itertools.islice(found, _BATCH)):
        offsets, times, payloads = zip(*batch, strict=True)
        messages = frames.parse(payloads)
        messages["place"], messages["values"][:, T] = offsets, times
        if decoded := collect(messages, faults, lambda offset: f"{name} at byte {offset}"):
            yield decoded


def _with_messages(
    packets: Iterator[pcap.Packet], faults: Faults, name: str
) -> Iterator[tuple[int, float, bytes]]:
    for offset, t, link, data in packets:
        if link not in _LINKS:
            faults.add("unsupported_link_type", f"{name} at byte {offset}")
            continue
        try:
            payload = _payload(link, data)
        except Exception:  # dpkt meets a damaged packet with errors of many kinds
            faults.add("malformed", f"{name} at byte {offset}")
            continue
        if frames.is_frame(payload):
            yield offset, t, payload
        else:
            faults.skipped += 1


def _payload(link: int, data: bytes) -> bytes:
    """What the packet carries in UDP or as WSMP, if anything."""
    import dpkt  # slow to load, and only captures need it

    if link in _BYTES_BEFORE_IP:
        data = data[_BYTES_BEFORE_IP[link] :]
        network = dpkt.ip6.IP6(data) if data[0] >> 4 == 6 else dpkt.ip.IP(data)
    else:
        if link == _ETHERNET:
            frame = dpkt.ethernet.Ethernet(data)
            kind = frame.vlan_tags[-1].type if hasattr(frame, "vlan_tags") else frame.type
        else:
            frame = dpkt.sll.SLL(data) if link == _COOKED else dpkt.sll2.SLL2(data)
            kind = frame.ethtype
        if kind == _WSMP_ETHERTYPE:
            return bytes(frame.data)
        network = frame.data
    transport = getattr(network, "data", None)
    return bytes(transport.data) if isinstance(transport, dpkt.udp.UDP) else b""
