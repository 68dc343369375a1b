"""Detects the format of each message, and hands the message to that format's decoder."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import msgpack
import msgspec
import numpy as np

from drivenorm.bsm import Batch
from drivenorm.formats.faults import Faults, Where
from drivenorm.formats.ranges import screen
from drivenorm.formats.wire import native, ode, xer
from drivenorm.formats.wire.decoded import MAX_PAYLOAD, Decoded
from drivenorm.formats.wire.j2735 import encoding, frames

Decoder = Callable[[Sequence[bytes], Faults, Where], Decoded]

_JSON_SPACE = b" \t\r\n"


def _decode_hex(payloads: Sequence[bytes], faults: Faults, where: Where) -> Decoded:
    def unhexed(payload: bytes) -> bytes:
        try:
            return bytes.fromhex(payload.decode())
        except ValueError:
            return b""  # the frame decoder counts this as a fault

    return frames.decode(list(map(unhexed, payloads)), faults, where)


def _refuse_oversized(payloads: Sequence[bytes], faults: Faults, where: Where) -> Decoded:
    faults.add_all("oversized", range(len(payloads)), where)
    return Decoded.empty()


DECODERS: Mapping[str, Decoder] = {
    "msgpack": native.decode,
    "json": native.decode,
    "ode-json": ode.decode,
    "uper": frames.decode,
    "uper-hex": _decode_hex,
    "xer": xer.decode,
    "oversized": _refuse_oversized,
}
ENCODERS: Mapping[str, Callable[[Batch], list[bytes]]] = {
    "msgpack": lambda batch: list(map(msgpack.Packer().pack, native.to_maps(batch))),
    "json": lambda batch: list(map(msgspec.json.encode, native.to_maps(batch))),
    "uper": encoding.encode,
}


def load_kernels() -> None:
    """Compile or load the decoders' kernels now, so that the first message is not delayed."""
    for decoder in DECODERS.values():
        screen(decoder([], Faults(), str).values, Faults(), str)


def format_of(payload: bytes) -> str:
    """A key of DECODERS. A payload in no known format goes to a decoder that will reject it."""
    if len(payload) > MAX_PAYLOAD:
        return "oversized"
    if payload >= b"\x80":
        return "msgpack"
    if payload < b"\x0c" and payload[:1] not in _JSON_SPACE:
        return "uper"
    if payload.startswith(b"0"):
        return "uper-hex"
    if xer.is_xer(payload):
        return "xer"
    return "json" if b'"t"' in payload else "ode-json"


def decode(
    payloads: Sequence[bytes],
    faults: Faults,
    where: Where,
    decoders: Mapping[str, Decoder] = DECODERS,
) -> Decoded:
    """The BSMs among the payloads, in their order. The rest are counted."""
    formats = list(map(format_of, payloads))
    if len(set(formats)) == 1:
        return decoders[formats[0]](payloads, faults, where)
    groups = defaultdict(list)
    for place, name in enumerate(formats):
        groups[name].append(place)

    def decode_group(name: str, places: list[int]) -> Decoded:
        part = decoders[name]([payloads[p] for p in places], faults, lambda row: where(places[row]))
        return dataclasses.replace(part, places=np.array(places)[part.places])

    return Decoded.merged([decode_group(*group) for group in groups.items()])
