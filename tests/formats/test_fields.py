"""Every format follows the table of fields in bsm.py, and so agrees on what is unavailable."""

import json

import msgpack
import numpy as np
import pytest

from drivenorm.bsm import BOOLEAN_FIELDS, FIELDS, MOTION_FIELDS, Batch, Bsm, Categorical
from drivenorm.formats.faults import Faults
from drivenorm.formats.files.source import Source
from drivenorm.formats.ranges import screen
from drivenorm.formats.tables.writer import to_frame
from drivenorm.formats.wire import messages
from drivenorm.formats.wire.native import to_maps

T = 1.7e9
# From the standard: the field, its path in the core data, its scale, the code for
# "unavailable", and a legal code near it. The yaw rate's codes are the senders' custom.
CODES = [
    ("speed", "speed", 50, 8191, 8190),
    ("heading", "heading", 80, 28_800, 28_799),
    ("ax", "accelSet.long", 100, 2001, 2000),
    ("ay", "accelSet.lat", 100, 2001, 2000),
    ("yaw", "accelSet.yaw", 100, 32_767, 32_766),
    ("yaw", "accelSet.yaw", 100, -32_767, -32_766),
    ("lat", "lat", 10**7, 900_000_001, 899_999_999),
    ("lon", "long", 10**7, 1_800_000_001, 1_799_999_999),
    ("elev", "elev", 10, -4096, -4095),
    ("length", "size.length", 100, 0, 1),
    ("width", "size.width", 100, 0, 1),
    ("accuracy", "accuracy.semiMajor", 20, 255, 254),
    ("accuracy", "accuracy.semiMajor", 20, 0, 1),
]


def batch_with(field, *values):
    batch = Batch(np.full((len(values), len(FIELDS)), np.nan), Categorical.repeat("a", len(values)))
    batch.column("t")[:], batch.column(field)[:] = T, values
    return batch


def received(payload, field):
    decoded = messages.decode([payload], faults := Faults(), str)
    decoded.values[:, 0] = T
    screen(decoded.values, faults, str)
    assert not faults.counts
    return decoded.values[0, FIELDS.index(field)]


def raw_ode(path, code):
    outer, _, inner = path.partition(".")
    return json.dumps({"coreData": {"lat": 0, outer: {inner: code} if inner else code}}).encode()


@pytest.mark.parametrize(("field", "path", "scale", "unavailable", "legal"), CODES)
def test_message_formats_agree_on_what_is_unavailable(field, path, scale, unavailable, legal):
    for code, expected in ((unavailable, np.nan), (legal, legal / scale)):
        batch = batch_with(field, code / scale)
        payloads = [encode(batch)[0] for encode in messages.ENCODERS.values()]
        for payload in (*payloads, raw_ode(path, code)):
            np.testing.assert_equal(received(payload, field), expected)


@pytest.mark.parametrize(("field", "path", "scale", "unavailable", "legal"), CODES)
def test_a_code_may_be_raw_or_rounded_to_32_bits(field, path, scale, unavailable, legal, tmp_path):
    forms = [unavailable, unavailable / scale, float(np.float32(unavailable / scale))]
    for value in forms:
        assert np.isnan(received(msgpack.packb({"t": T, field: value}), field))
    to_frame(batch_with(field, *forms)).write_csv(table := tmp_path / "drive.csv")
    source = Source([table])
    assert np.isnan(np.concatenate([batch.column(field) for batch in source.batches()])).all()
    assert not source.faults.counts


@pytest.mark.parametrize(
    ("field", "value", "in_uper"),
    [("ax", -180, -20), ("ay", 20.02, 20), ("accuracy", 40, 12.7), ("accuracy", 0.01, 0.05)],
)
def test_only_uper_clips_what_is_beyond_its_range(field, value, in_uper):
    for name, encode in messages.ENCODERS.items():
        payload = encode(batch_with(field, value))[0]
        assert received(payload, field) == (in_uper if name == "uper" else value)


@pytest.mark.parametrize("field", BOOLEAN_FIELDS)
@pytest.mark.parametrize("value", [1, 0, np.nan])
def test_every_message_format_carries_a_boolean(field, value):
    for encode in messages.ENCODERS.values():
        np.testing.assert_equal(received(encode(batch_with(field, value))[0], field), value)


@pytest.mark.parametrize(
    ("code", "name", "expected"),
    [
        (0, "neutral", 0),
        (1, "park", 0),
        (2, "forwardGears", 0),
        (3, "reverseGears", 1),
        (4, "reserved1", np.nan),
        (6, "reserved3", np.nan),
        (7, "unavailable", np.nan),
    ],
)
def test_every_state_of_the_transmission_in_every_spelling(code, name, expected):
    frame = messages.ENCODERS["uper"](batch_with("reverse", np.nan))[0]
    bits_after = 8 * len(frame) - (24 + 3 + 7 + 32 + 16 + 31 + 32 + 16 + 32 + 3)
    geared = (int.from_bytes(frame) ^ ((7 ^ code) << bits_after)).to_bytes(len(frame))
    states = (code, name, name.upper(), name.replace("G", "_G").upper(), {name: ""}, {name: None})
    for payload in (geared, *(raw_ode("transmission", state) for state in states)):
        np.testing.assert_equal(received(payload, "reverse"), expected)


@pytest.mark.parametrize("field", BOOLEAN_FIELDS)
def test_a_boolean_is_written_as_true_false_or_null(field):
    batch = batch_with(field, 1, 0, np.nan)
    assert json.dumps([bsm[field] for bsm in to_maps(batch)]) == "[true, false, null]"
    assert json.dumps(to_frame(batch)[field].to_list()) == "[true, false, null]"


def test_a_row_of_a_batch_can_be_viewed_as_a_bsm_or_as_its_motion():
    assert Bsm.dtype == np.dtype([(field, np.float64) for field in FIELDS])
    assert FIELDS[: len(MOTION_FIELDS)] == MOTION_FIELDS
