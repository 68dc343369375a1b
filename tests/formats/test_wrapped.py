"""Frames behind a radio's headers or a vendor's bytes, and inside envelopes."""

import base64
import csv
import io
import json
import random
import struct

import dpkt
import numpy as np
import pytest

from drivenorm.bsm import FIELDS
from drivenorm.clock import Clock
from drivenorm.formats.faults import Faults
from drivenorm.formats.files import frame_stream
from drivenorm.formats.files.recordings import reader_for
from drivenorm.formats.wire import messages
from drivenorm.formats.wire.decoded import Origin, Role
from drivenorm.formats.wire.j2735.search import MAX_PREFIX
from drivenorm.mqtt.topics import Topics
from drivenorm.vehicle.intake import Intake
from support.j2735 import (
    SPAT,
    WRAPPERS,
    frame,
    logged,
    numbers,
    over_ip4,
    read,
    signed,
    unsecured,
    wsmp,
)

T = 1_700_000_040.25
ADVERTISEMENT = bytes.fromhex("3600010120080111ac000c1400")
CAM = bytes.fromhex("02020000d900b1e70059") + bytes(range(40))
GEONETWORKED_CAM = b"\x11\x00\x1a\x01\x20\x50" + bytes(34) + b"\x07\xd1\0\0" + CAM
SNAP = b"\xaa\xaa\x03\0\0\0"
QOS = b"\x88\x00" + bytes(24)


def routed(content):
    stamp = bytes.fromhex("08a8e2cfaa061080e59a77")
    position = b"\x1a\x12" + struct.pack("<BdBd", 9, 42, 17, -83)
    size = len(content)
    length = [size] if size < 128 else [size & 127 | 128, size >> 7]
    return bytes([10, *length]) + content + bytes([18, len(stamp)]) + stamp + position


def hub(*contents):
    about = {"utctimestamp": "2023-11-14T22:14:00.250Z"}
    items = [{"metadata": about, "payload": content.hex()} for content in contents]
    return json.dumps({"BsmMessageContent": items}).encode()


def forwarded(content):
    return b"Version=0.7\r\nPSID=0020\r\nPriority=7\r\nPayload=%b\r\n" % content.hex().encode()


def with_header(content):
    header = {"type": "J2735", "timestamp": int(T * 1000)}
    return json.dumps({"header": header, "payload": content.hex().upper()}).encode()


def in_base64(content):
    return json.dumps({"msgBytes": base64.b64encode(content).decode(), "time": T}).encode()


def with_own_type(content):
    about = {"messageId": 1234, "messageType": "J2735", "received_at": {"seconds": T}}
    return json.dumps(about | {"raw": base64.urlsafe_b64encode(content).decode()}).encode()


def with_native_time(content):
    return json.dumps({"t": T, "payload": content.hex()}).encode()


ENVELOPES = [routed, hub, with_header, in_base64, with_own_type, with_native_time, forwarded]


def capture(link, packets):
    writer = dpkt.pcap.Writer(file := io.BytesIO(), linktype=link)
    for packet in packets:
        writer.writepkt(packet, 1.6e9)
    return file.getvalue()


def radiotap(flags):
    return struct.pack("<2xHII4xQB", 25, 1 << 31 | 3, 0, 2**64 - 1, flags)


def decode(*payloads):
    return messages.decode(payloads, faults := Faults(), str), faults


def test_a_roadside_capture_matches_an_independent_decoder(data):
    decoded, faults = read((data / "field/cohda_radiotap.pcap").read_bytes())
    rows = list(csv.DictReader((data / "field/cohda_radiotap.csv").read_text().splitlines()))
    assert (decoded.ids, faults.counts) == ([row["id"] for row in rows], {})
    for field, key, scale in [("t", "capture_time", 1), ("lon", "long", 1e7), ("yaw", "yaw", 100)]:
        expected = [float(row[key]) / scale for row in rows]
        np.testing.assert_allclose(decoded.values[:, FIELDS.index(field)], expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "bsms", "skipped"),
    [
        ("vendor_header.pcap", 10, 0),
        ("prefixed.hex", 5, 0),
        ("immediate_forward.pcap", 10, 0),
        ("hub_envelope.jsonl", 10, 0),
        ("with_advertisements.hex", 10, 10),
    ],
)
def test_the_field_samples_are_read(data, name, bsms, skipped):
    decoded, faults = read((data / "field" / name).read_bytes())
    assert (decoded.ids, faults) == (["0A0B0C0D"] * bsms, Faults(skipped=skipped))


@pytest.mark.parametrize("snap", [b"", SNAP])
@pytest.mark.parametrize(
    ("link", "header"),
    [
        (105, b"\x08\x00" + bytes(22)),
        (105, b"\x88\x83" + bytes(34)),
        (127, radiotap(0x10) + QOS),
        (127, radiotap(0x20) + QOS + b"\0\0"),
        (119, struct.pack("<II136x", 0x44, 144) + QOS),
        (119, struct.pack(">II136x", 0x44, 144) + QOS),
        (119, struct.pack(">II56x", 0x80211001, 64) + QOS),
        (113, struct.pack(">2xH12x", 803) + radiotap(0) + QOS),
        (163, struct.pack(">II56x", 0x80211001, 64) + QOS),
        (192, struct.pack("<2xHI", 8, 105) + QOS),
    ],
)
def test_wireless_captures_are_read(link, header, snap):
    bodies = [b"\x88\xdc" + wsmp(signed(frame(1))), b"\x08\x00" + over_ip4(frame(2)), b"\x08\x06"]
    decoded, faults = read(capture(link, [header + snap + body + b"tail" for body in bodies]))
    assert (numbers(decoded), faults) == ([1, 2], Faults(skipped=1))


def test_a_packet_that_failed_the_radios_checksum_is_left_out():
    packets = [radiotap(flags) + QOS + b"\x88\xdc" + wsmp(frame(flags)) for flags in (0x40, 0)]
    decoded, faults = read(capture(127, packets))
    assert (numbers(decoded), faults.counts) == ([0], {"malformed": 1})


def test_an_unknown_link_type_is_named_by_its_number():
    assert "link type 147" in read(capture(147, [frame(1)]))[1].examples[0]


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("trailer", [b"", b"\x00\x14\x25end"])
def test_a_frame_is_found_whatever_byte_a_vendor_starts_with(wrap, trailer):
    chance = random.Random(0)
    prefixes = [bytes([first]) + chance.randbytes(first % 40) for first in range(256)]
    prefixes += [b"\x00\x14\x25", b"\x00\x13\x01", b"\x03\0\0\0", CAM[:10], bytes(MAX_PREFIX - 20)]
    payloads = [prefix + wrap(frame(n)) + trailer for n, prefix in enumerate(prefixes)]
    lines = b"\n".join(payload.hex().encode() for payload in payloads)
    for decoded, faults in (
        decode(*payloads),
        decode(*lines.split()),
        read(lines),
        read(capture(101, map(over_ip4, payloads))),
    ):
        assert (numbers(decoded), faults) == (list(range(len(payloads))), Faults())


def test_a_header_before_every_frame_of_a_binary_file_is_no_fault():
    records = [b"Q\x07vendor" + frame(number) for number in range(30)]
    records[5] = records[5][:-9]
    decoded, faults = read(b"".join(records))
    assert (numbers(decoded), faults.counts.total()) == ([*range(5), *range(6, 30)], 1)


def test_frames_are_found_between_headers_far_longer_than_they_are():
    decoded, faults = read(b"".join(b"\xee" * 400 + frame(number) for number in range(9)))
    assert (numbers(decoded), faults) == (list(range(9)), Faults())


@pytest.mark.parametrize(
    "line", ["1700000040250,in,32,{}", "1700000040 {}", "2023-11-14 22:14:00 RX Payload={} rssi=-7"]
)
def test_a_log_dates_its_frames_in_hex(line):
    lines = ["time,direction,psid,payload", *(line.format(frame(n).hex()) for n in range(3))]
    decoded, faults = read("\n".join(lines).encode())
    assert (numbers(decoded), decoded.places.tolist(), faults) == ([0, 1, 2], [2, 3, 4], Faults())
    assert decoded.values[:, 0] == pytest.approx([T] * 3, abs=0.25, rel=0)


def test_a_table_that_keeps_its_frames_is_still_a_table():
    assert reader_for(f"DevID,EpochT,Speed,raw\na,{T},1,{frame(1).hex()}\n".encode()) is None


def test_a_payload_may_stand_among_other_settings_on_one_line():
    assert numbers(decode(b"Type=BSM Payload=%b Ec=1" % frame(1).hex().encode())[0]) == [1]


def test_a_signature_keeps_its_time_behind_a_vendors_bytes():
    assert decode(b"vendor" + signed(frame(1)))[0].values[0, 0] == 1_572_915_195


def test_random_bytes_do_not_become_a_bsm():
    chance = random.Random(0)
    assert not decode(*(chance.randbytes(200) for _ in range(20_000)))[0]
    # One random offset in 16 million starts like a BSM. Even then, few pass.
    baited = [b"Q\x00\x14\x25" + chance.randbytes(60) for _ in range(20_000)]
    assert len(decode(*baited)[0]) < 30


@pytest.mark.parametrize("envelop", ENVELOPES)
def test_an_envelope_gives_its_frame_and_time(envelop):
    payloads = [envelop(frame(1)), envelop(SPAT + bytes(40)), envelop(signed(frame(2)))]
    for decoded, faults in (decode(*payloads), read(capture(101, map(over_ip4, payloads)))):
        assert (numbers(decoded), faults) == ([1, 2], Faults(skipped=1))
        assert envelop is forwarded or decoded.values[:, 0].tolist() == [T, T]


@pytest.mark.parametrize("envelop", ENVELOPES)
def test_a_file_of_envelopes_is_read(envelop):
    end = b"" if envelop is routed else b"\n"
    decoded, faults = read(b"".join(envelop(frame(number)) + end for number in range(3)))
    assert (numbers(decoded), faults) == ([0, 1, 2], Faults())
    assert envelop is forwarded or decoded.values[:, 0].tolist() == [T] * 3


@pytest.mark.parametrize(
    "part", [lambda m: m + b"\n", lambda m: bytes([len(m)]) + m, lambda m: len(m).to_bytes(4) + m]
)
def test_protobuf_messages_may_be_parted_by_line_ends_or_lengths(part):
    first, cut, *rest = (part(routed(frame(number))) for number in range(4))
    decoded, faults = read(first + cut[:20] + b"".join(rest), 7)
    assert (numbers(decoded), faults.counts) == ([0, 2, 3], {"malformed": 1})


def test_each_frame_of_an_envelope_belongs_to_its_topic():
    intake = Intake(Topics(), lambda topic: Origin(topic, topic), Clock())
    [batch] = intake.read([("a", hub(frame(1), frame(2)), False), ("b", b"junk", False)], 0.0)
    assert batch.sender.tolist() == ["a", "a"]


def test_wrapped_and_plain_messages_keep_their_places():
    payloads = (
        hub(frame(1), frame(2)[:-1], frame(3)),
        b"{",
        b'{"t": 5, "id": "4"}',
        b'{"t"' + frame(5),
    )
    decoded, faults = decode(*payloads)
    assert (numbers(decoded), decoded.places.tolist()) == ([1, 3, 4, 5], [0, 0, 2, 3])
    assert faults.counts == {"truncated": 1, "malformed": 1}


@pytest.mark.parametrize("secure", [bytes, unsecured, signed])
def test_advertisements_are_skipped(secure):
    advertisement = wsmp(secure(ADVERTISEMENT), b"\x03\x00\x80\x07")
    payloads = [advertisement, wsmp(frame(1)), advertisement, wsmp(frame(2))]
    for decoded, faults in (decode(*payloads), read(b"".join(payloads))):
        assert (numbers(decoded), faults) == ([1, 2], Faults(skipped=2))


def test_other_types_behind_a_vendors_bytes_are_skipped():
    assert decode(b"vendor" + SPAT, signed(ADVERTISEMENT))[1] == Faults(skipped=2)


def test_no_message_in_a_log_of_received_ones_is_the_hosts():
    decoded, faults = read(b"".join(bytes([n]) + logged(frame(n))[1:] for n in range(4)))
    assert (numbers(decoded), faults) == ([0, 1, 2, 3], Faults())
    assert set(decoded.roles) == {Role.REMOTE}


@pytest.mark.parametrize(
    ("name", "host_lat", "role"),
    [("log", 42.00002, Role.HOST), ("log", 42.001, Role.REMOTE), ("a/rxMsg_1", 42, Role.REMOTE)],
)
def test_source_zero_is_the_host_only_where_the_host_is(name, host_lat, role):
    start = struct.pack("<Bii", 0, round(host_lat * 1e7), -830_000_000)
    log = b"".join(start + logged(frame(number))[9:] for number in range(3))
    [decoded] = frame_stream.read_log(iter([log]), Faults(), name)
    assert decoded.roles.tolist() == [role] * 3


@pytest.mark.parametrize(
    "text", [b'{"cam": {"camParameters": {}}}', b"<CAM><cam><camParameters/></cam></CAM>"]
)
def test_a_cam_in_text_is_named_as_unsupported(text):
    assert decode(text)[1].counts == read(text)[1].counts == {"unsupported_etsi_cam": 1}


@pytest.mark.parametrize("cam", [CAM, GEONETWORKED_CAM], ids=["bare", "geonetworked"])
def test_a_cam_is_named_as_unsupported(cam):
    for decoded, faults in (
        decode(cam),
        read(cam),
        read(cam.hex().encode()),
        read(capture(1, [bytes(12) + b"\x89\x47" + cam])),
    ):
        assert (len(decoded), faults.counts) == (0, {"unsupported_etsi_cam": 1})
