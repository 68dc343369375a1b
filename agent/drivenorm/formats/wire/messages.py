"""Detects the format of each message, and hands the message to that format's decoder."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import msgpack
import msgspec
import numpy as np

from drivenorm.bsm import Batch
from drivenorm.formats.faults import Faults, Where
from drivenorm.formats.ranges import screen
from drivenorm.formats.wire import envelopes, native, ode, xer
from drivenorm.formats.wire.decoded import MAX_PAYLOAD, Decoded
from drivenorm.formats.wire.j2735 import encoding, frames
from drivenorm.formats.wire.j2735.uper import collect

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
    "msgpack": native.decode_msgpack,
    "json": native.decode_json,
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
    if payload >= b"\x80":  # as a msgpack map starts, and no text does
        return "msgpack"
    if payload < b"\x0c" and payload[:1] not in _JSON_SPACE:
        return "uper"
    if payload.startswith(b"0"):
        return "uper-hex"
    if xer.is_xer(payload):
        return "xer"
    # An envelope may call its time `t` too.
    is_native = b'"t"' in payload and (b'"speed"' in payload or not envelopes.has_content(payload))
    return "json" if is_native else "ode-json"


def decode(
    payloads: Sequence[bytes],
    faults: Faults,
    where: Where,
    decoders: Mapping[str, Decoder] = DECODERS,
) -> Decoded:
    """The BSMs among the payloads, in their order. The rest are counted."""
    formats = list(map(format_of, payloads))
    if len(set(formats)) == 1:
        return _decode_as(decoders[formats[0]], payloads, faults, where)
    groups = defaultdict(list)
    for place, name in enumerate(formats):
        groups[name].append(place)
    return Decoded.merged(
        [
            _decode_some(partial(_decode_as, decoders[name]), places, payloads, faults, where)
            for name, places in groups.items()
        ]
    )


def name_of(payload: bytes) -> str:
    """The format, as a person should be told it."""
    name = format_of(payload)
    if name in ("uper", "uper-hex", "oversized") or DECODERS[name]([payload], Faults(), str):
        return name
    return name if envelopes.parse([payload])["foreign"].any() else "uper-wrapped"


def _decode_as(
    decoder: Decoder, payloads: Sequence[bytes], faults: Faults, where: Where
) -> Decoded:
    """A vendor's header or an envelope can start like any format, so what fails is searched."""
    if decoder in (frames.decode, _refuse_oversized):
        return decoder(payloads, faults, where)
    decoded = decoder(payloads, first_faults := Faults(), where)
    if first_faults.counts:
        rest = np.delete(np.arange(len(payloads)), decoded.places)
        found = envelopes.parse([payloads[place] for place in rest.tolist()])
        found["place"] = rest[found["place"]]
        if not (foreign := found["foreign"]).all():
            if foreign.any():  # counted again, without those that held a frame
                _decode_some(decoder, found["place"][foreign].tolist(), payloads, faults, where)
            wrapped = collect(found[~foreign], faults, where)
            return Decoded.merged([decoded, wrapped]) if decoded else wrapped
    if first_faults.counts or first_faults.skipped:
        faults.merge(first_faults)
    return decoded


def _decode_some(
    decoder: Decoder, places: list[int], payloads: Sequence[bytes], faults: Faults, where: Where
) -> Decoded:
    part = decoder([payloads[place] for place in places], faults, lambda row: where(places[row]))
    return dataclasses.replace(part, places=np.array(places)[part.places])
