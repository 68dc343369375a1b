import json
from collections import Counter

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivenorm.clock import Clock
from drivenorm.formats.wire.decoded import Origin
from drivenorm.formats.wire.messages import ENCODERS
from drivenorm.mqtt.topics import Topics
from drivenorm.vehicle.intake import Intake
from support.drives import commute

GOOD = {"id": "0A0B0C0D", "t": 1.7e9, "speed": 10, "ax": -1.5}


def decode(*payloads):
    intake = Intake(Topics(), lambda topic: Origin(topic, topic), Clock())
    batches = list(intake.read([("car", payload, False) for payload in payloads], 0.0))
    return batches[0] if batches else [], dict(intake.rejected + Counter(skipped=intake.skipped))


@pytest.mark.parametrize("name", ["msgpack", "json"])
def test_a_batch_survives_the_round_trip(name):
    drive = commute(0, 5)
    drive.column("ay")[::3] = np.nan
    batch, faults = decode(*ENCODERS[name](drive))
    assert faults == {}
    np.testing.assert_array_equal(batch.values, drive.values)
    assert batch.id.tolist() == drive.id.tolist()


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("ax", 20.01),
        ("ay", float(np.float32(20.01))),
        ("ay", 2001),
        ("ax", None),
        ("speed", 163.82),
        ("heading", 360),
        ("yaw", -327.67),
        ("lat", 90),
        ("lon", 180),
        ("length", 0),
    ],
)
def test_an_unavailable_value_is_no_measurement_and_no_fault(field, value):
    batch, faults = decode(msgpack.packb(GOOD | {field: value}))
    assert faults == {}
    assert np.isnan(batch.column(field)[0])


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "malformed"),
        (b"\xc1", "malformed"),
        (b"[1, 2]", "malformed"),
        (b'{"id": "\xff", "t": 1}', "malformed"),
        (b'{"t": 1, "x": ' + b"[" * 30_000 + b"]" * 30_000 + b"}", "malformed"),
        (msgpack.packb(GOOD)[:-2], "malformed"),
        (msgpack.packb({"speed": 1}), "malformed"),
        (msgpack.packb(GOOD | {"speed": "fast"}), "malformed"),
        (msgpack.packb(GOOD | {"speed": True}), "malformed"),
        (msgpack.packb(GOOD | {"id": "x" * 70_000}), "oversized"),
        (msgpack.packb(GOOD | {"speed": -1}), "speed_out_of_range"),
        (msgpack.packb(GOOD | {"ax": float("inf")}), "ax_out_of_range"),
        (msgpack.packb(GOOD | {"t": float("nan")}), "t_out_of_range"),
        (json.dumps(GOOD | {"t": 1.7e12}).encode(), "t_out_of_range"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_payload_is_counted_by_reason_and_spares_its_batch(payload, reason):
    batch, faults = decode(msgpack.packb(GOOD), payload, json.dumps(GOOD).encode())
    assert faults == {reason: 1}
    assert batch.column("ax").tolist() == [-1.5, -1.5]


@given(st.lists(st.binary(max_size=60), max_size=20))
def test_any_bytes_are_either_decoded_or_counted(payloads):
    batch, faults = decode(*payloads)
    assert len(batch) + sum(faults.values()) == len(payloads)
