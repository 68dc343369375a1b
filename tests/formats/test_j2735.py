import gzip
import json
import math
import os
import random
import re
import subprocess
import sys
from datetime import datetime
from xml.etree import ElementTree

import dpkt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivenorm.bsm import BOOLEAN_FIELDS, FIELDS, Batch, Categorical
from drivenorm.formats.faults import Faults
from drivenorm.formats.files import frame_stream
from drivenorm.formats.files.recordings import read_json, reader_for
from drivenorm.formats.wire.decoded import Role
from drivenorm.formats.wire.j2735 import encoding, frames
from support.j2735 import (
    SPAT,
    WRAPPERS,
    frame,
    logged,
    numbers,
    over_ip4,
    over_ip6,
    read,
    signed,
    wsmp,
)

# By field: the standard's name, codes to a unit, the lowest and highest, and unavailable.
CODES = {
    "speed": ("speed", 50, 0, 8190, 8191),
    "heading": ("heading", 80, 0, 28799, 28800),
    "ax": ("accelSet/long", 100, -2000, 2000, 2001),
    "ay": ("accelSet/lat", 100, -2000, 2000, 2001),
    "yaw": ("accelSet/yaw", 100, -32767, 32766, 32767),
    "lat": ("lat", 10**7, -900000000, 900000000, 900000001),
    "lon": ("long", 10**7, -1799999999, 1800000000, 1800000001),
    "elev": ("elev", 10, -4095, 61439, -4096),
    "length": ("size/length", 100, 1, 4095, 0),
    "width": ("size/width", 100, 1, 1023, 0),
    "accuracy": ("accuracy/semiMajor", 20, 1, 254, 255),
}


def sample(data, name):
    content = (data / "uper" / name).read_bytes()
    return gzip.decompress(content) if name.endswith(".gz") else content


def assert_matches(decoded, row, text_at):
    assert decoded.ids[row] == text_at("id").replace(" ", "")
    assert decoded.sec_marks[row] == int(text_at("secMark")) / 1000
    for field, (path, per_unit, _, _, unavailable) in CODES.items():
        code = int(text_at(path))
        expected = math.nan if code == unavailable else code / per_unit
        np.testing.assert_equal(decoded.values[row, FIELDS.index(field)], expected)


@pytest.mark.parametrize(
    ("name", "bsms", "skipped", "counts"),
    [
        ("Ieee1609Dot2Data.unsecuredData.Bsm.coer", 1, 0, {}),
        ("j2735.MessageFrame.128.bsms.uper", 128, 0, {}),
        ("j2735.MessageFrame.Bsm.uper", 1, 0, {}),
        ("obulog_bsmLogDuringEvent.gz", 222, 0, {}),
        ("obulog_bsmTx_commsignia.gz", 33, 0, {}),
        ("stol_SampleHexPayloads.txt", 2, 6, {}),
        ("wsmpforward.coer", 71, 0, {}),
        ("wyoming_i80_20170505.uper", 2928, 0, {"truncated": 1}),
    ],
)
def test_every_sample_is_read_however_it_is_cut_into_blocks(data, name, bsms, skipped, counts):
    whole, faults = read(sample(data, name))
    assert (len(whole), faults.skipped, faults.counts) == (bsms, skipped, counts)
    pieces, same_faults = read(sample(data, name), block=7)
    np.testing.assert_array_equal(pieces.values, whole.values)
    assert same_faults == faults


@pytest.mark.parametrize("name", ["j2735.MessageFrame.128.bsms.xer", "j2735.MessageFrame.Bsm.xml"])
def test_values_match_an_independent_decoder(data, name):
    decoded, _ = read(sample(data, name[:-3] + "uper"))
    texts = re.findall(rb"<coreData>.*?</coreData>", sample(data, name), re.DOTALL)
    assert len(texts) == len(decoded)
    for row, text in enumerate(texts):
        assert_matches(decoded, row, ElementTree.fromstring(text).findtext)


@pytest.mark.parametrize("row", [0, 1])
def test_hex_lines_match_an_independent_decoder(data, row):
    decoded, _ = read(sample(data, "stol_SampleHexPayloads.txt"))
    message = json.loads(sample(data, f"stol_BSM_{row + 1}_j2735decode.json"))
    core = message["MessageFrame"]["value"]["BasicSafetyMessage"]["coreData"]
    groups = ("accelSet", "size", "accuracy")
    core |= {f"{group}/{k}": v for group in groups for k, v in core[group].items()}
    assert_matches(decoded, row, core.get)


def test_the_wyoming_log_matches_its_ode_json(data):
    decoded, _ = read(sample(data, "obulog_bsmLogDuringEvent.gz"))
    lines = (data / "ode" / "v6_bsmLogDuringEvent.json").read_text().splitlines()
    for record in map(json.loads, lines):
        about, core = record["metadata"], record["payload"]["data"]["coreData"]
        row = about["serialId"]["recordId"]
        values = dict(zip(FIELDS, decoded.values[row], strict=True))
        assert decoded.roles[row] == {"EV": Role.HOST, "RV": Role.REMOTE}[about["bsmSource"]]
        assert values["t"] == datetime.fromisoformat(about["recordGeneratedAt"]).timestamp()
        assert (decoded.ids[row], values["speed"]) == (core["id"], core["speed"])
        assert values["lat"] == core["position"]["latitude"]
        assert values["ax"] == core["accelSet"]["accelLong"]


@pytest.mark.parametrize("variant", ["", ".eventJackKnife"])
def test_event_flags_of_either_size_are_read(data, variant):
    text = sample(data, f"InputData.decoding.bsm.with.VehicleEventFlags{variant}.xml")
    payload = bytes.fromhex(ElementTree.fromstring(text).findtext("payload/data/bytes"))
    first_event = 24 + 293 + 17 + 6 + (8 if variant else 0)
    bit = 1 << (8 * len(payload) - 1 - first_event - 7)
    both = [int.from_bytes(payload) & ~bit, int.from_bytes(payload) | bit]
    decoded = frames.decode([number.to_bytes(len(payload)) for number in both], Faults(), str)
    assert decoded.values[:, FIELDS.index("hard_braking")].tolist() == [0, 1]


@given(
    st.fixed_dictionaries(
        {"t": st.integers(0, 4 * 10**12).map(lambda ms: ms / 1000)}
        | {
            field: st.just(math.nan) | st.integers(low, high).map(lambda code, per=per: code / per)
            for field, (_, per, low, high, _) in CODES.items()
        }
        | dict.fromkeys(BOOLEAN_FIELDS, st.sampled_from([0, 1, math.nan]))
    ).map(lambda values: [values[field] for field in FIELDS]),
    st.sampled_from(list(WRAPPERS)),
)
def test_a_bsm_survives_the_round_trip(row, wrapper):
    [bare] = encoding.encode(
        Batch(np.array([row]), Categorical.of(["car"]), Categorical.of(["00a1b2c3"]))
    )
    payload = WRAPPERS[wrapper](bare)
    decoded = frames.decode([SPAT, payload], Faults(), str)
    assert frames.is_frame(payload)
    assert (decoded.places.tolist(), decoded.ids) == ([1], ["00A1B2C3"])
    assert decoded.sec_marks[0] == round(row[0] * 1000) % 60_000 / 1000
    t = 1_572_915_195 if "signed" in wrapper else math.nan
    np.testing.assert_array_equal(decoded.values[0], [t, *row[1:]])


def test_other_ids_are_hashed_and_the_sender_stands_in_for_none():
    batch = Batch(np.ones((3, 6)), Categorical.of(["a", "b", "c"]), Categorical.of(["b", "", ""]))
    first, second, third = frames.decode(encoding.encode(batch), Faults(), str).ids
    assert first == second != third


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_every_cut_payload_is_a_fault(wrap):
    whole, faults = wrap(frame(1)), Faults()
    assert not frames.decode([whole[:size] for size in range(len(whole))], faults, str)
    assert faults.counts == {"truncated": len(whole)}


@pytest.mark.parametrize("wrap", [*WRAPPERS.values(), logged], ids=[*WRAPPERS, "log"])
def test_a_cut_anywhere_costs_only_its_own_frame(wrap):
    first, cut, *rest = (wrap(frame(number)) for number in range(5))
    for size in range(1, len(cut)):
        decoded, faults = read(first + cut[:size] + b"".join(rest))
        assert [number for number in numbers(decoded) if number != 1] == [0, 2, 3, 4], size
        assert (decoded.values[:, 1:] == decoded.values[0, 1:]).all()
        assert faults.counts


def test_a_cut_frame_is_named_by_its_offset_and_not_spliced_with_another_type():
    decoded, faults = read(frame(1) + frame(2)[:-2] + SPAT + frame(3))
    assert numbers(decoded) == [1, 3]
    assert faults.examples == [f"file at byte {len(frame(1))}: truncated"]


def test_a_file_of_signed_frames_has_their_times():
    decoded, _ = read(signed(frame(1)))
    assert decoded.values[0, 0] == datetime.fromisoformat("2019-11-05T00:53:15Z").timestamp()


def test_a_long_file_is_read_through_garbage():
    good = frame(1) + SPAT + frame(2)
    decoded, faults = read(good * 9000 + random.Random(0).randbytes(10**6) + good * 9000, 4099)
    assert numbers(decoded) == [1, 2] * 18_000
    assert (faults.skipped, faults.counts.total()) == (18_000, 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_hex_lines_as_people_save_them(encoding, end):
    lines = [frame(1).hex(), "", frame(2).hex()[:-1], frame(3).hex(" ").upper(), "0" * 10**6]
    decoded, faults = read(end.join([*lines, frame(4).hex()]).encode(encoding), 1001)
    assert (numbers(decoded), decoded.places.tolist()) == ([1, 3, 4], [1, 4, 6])
    assert faults.examples == ["file:3: malformed", "file:5: malformed"]


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
@pytest.mark.parametrize(
    ("link", "header", "carry"),
    [
        (1, bytes(12) + b"\x08\x00", over_ip4),
        (1, bytes(12) + b"\x86\xdd", over_ip6),
        (1, bytes(12) + b"\x88\xdc", wsmp),
        (1, bytes(12) + b"\x81\x00\x00\x05\x88\xdc", wsmp),
        (113, bytes(14) + b"\x08\x00", over_ip4),
        (276, b"\x88\xdc" + bytes(18), wsmp),
        (0, b"\x02\0\0\0", over_ip4),
        (101, b"", over_ip6),
    ],
)
def test_a_capture_is_read_through_damage(tmp_path, writer, link, header, carry):
    with (tmp_path / "capture").open("wb") as file:
        capture = writer(file, linktype=link)
        for number in range(4):
            capture.writepkt(header + carry(frame(number)), 1.7e9 + number / 4)
    content = (tmp_path / "capture").read_bytes()
    decoded, faults = read(content, 5)
    assert (decoded.values[:, 0] - 1.7e9).tolist() == [0, 0.25, 0.5, 0.75]
    assert faults == Faults()
    at = decoded.places[1]
    decoded, faults = read(content[:at] + b"\xff" * 16 + content[at + 16 : -3])
    assert (numbers(decoded), faults.counts.total()) == ([0, 2], 2)


def test_other_files_are_not_taken_for_frames(data):
    paths = [path for path in data.rglob("*") if path.suffix in (".json", ".csv", ".md")]
    heads = [b"", b"0014\n0015\n", bytes(999), "a,b\n1,2\n".encode("utf-16")]
    for head in [*heads, random.Random(0).randbytes(65_536), *(p.read_bytes() for p in paths)]:
        assert reader_for(head) in (None, read_json)


def mutate_and_read(rounds):
    chance = random.Random(0)
    seeds = [wrap(frame(1)) for wrap in [*WRAPPERS.values(), logged]]
    for _ in range(rounds):
        mutant = bytearray(chance.choice(seeds))
        for _ in range(chance.randrange(4)):
            mutant[chance.randrange(len(mutant))] = chance.randrange(256)
        payload, faults = bytes(mutant[: chance.randrange(2 * len(mutant))]), Faults()
        decoded = frames.decode([payload], faults, str)
        assert len(decoded) + faults.skipped + faults.counts.total() == 1
        for reader in (frame_stream.read_frames, frame_stream.read_log):
            read(payload, reader=reader)


def test_no_mutant_is_read_out_of_bounds():
    """Uncompiled, the kernels index plain bytes, which check their bounds."""
    plain = {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, __file__], env=os.environ | plain, check=True)


def test_the_daemon_loads_no_heavy_library_for_frames():
    code = (
        "import sys, drivenorm.formats.wire.j2735.frames\n"
        "assert not {'polars', 'dpkt'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


if __name__ == "__main__":
    mutate_and_read(1000)
