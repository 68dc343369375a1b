"""Makes J2735 frames in their wrappers, and reads them back."""

import struct

import dpkt
import numpy as np

from drivenorm.bsm import Batch, Categorical
from drivenorm.formats.faults import Faults
from drivenorm.formats.files.recordings import reader_for
from drivenorm.formats.wire.decoded import Decoded
from drivenorm.formats.wire.j2735 import encoding

SPAT = b"\x00\x13\x04spat"
SIGNING = b"\x40\x01\x20" + (5 * 10**14).to_bytes(8) + b"\x80digest..\x80\x82" + b"s" * 64


def frame(number):
    values = np.array([[number, 10, 90, 1, -1, 2, 42, -83, 200, 4.5, 1.8, 1, 1.5, 0]], float)
    return encoding.encode(
        Batch(values, Categorical.of(["car"]), Categorical.of([f"{number:08X}"]))
    )[0]


def unsecured(content):
    return b"\x03\x80" + bytes([len(content)]) + content


def signed(content):
    return b"\x03\x81\x00\x40" + unsecured(content) + SIGNING


def wsmp(content, header=b"\x03\x00\x20"):
    return header + (0x8000 | len(content)).to_bytes(2) + content


def logged(content):
    return struct.pack("<B16xIHxH", 1, 1_700_000_000, 250, len(content)) + content


WRAPPERS = {
    "bare": bytes,
    "unsecured": unsecured,
    "signed": signed,
    "wsmp": wsmp,
    "wsmp signed": lambda content: wsmp(signed(content)),
    "long psid": lambda content: wsmp(content, b"\x03\x00\xe0\x00\x00\x14"),
    "options": lambda content: wsmp(content, b"\x0b\x02\x04\x02\x00\x14\x0f\x01\xac\x00\x80\x02"),
}


def read(content, block=1 << 20, reader=None):
    faults = Faults()
    blocks = (content[at : at + block] for at in range(0, len(content), block))
    return Decoded.merged(list((reader or reader_for(content))(blocks, faults, "file"))), faults


def numbers(decoded):
    return [int(id_, 16) for id_ in decoded.ids]


def over_ip4(payload):
    return bytes(dpkt.ip.IP(p=17, data=dpkt.udp.UDP(data=payload)))


def over_ip6(payload):
    return bytes(dpkt.ip6.IP6(nxt=17, plen=8 + len(payload), data=dpkt.udp.UDP(data=payload)))
