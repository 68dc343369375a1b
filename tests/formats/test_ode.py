import json
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivenorm.bsm import FIELDS
from drivenorm.formats.faults import Faults
from drivenorm.formats.files import json_objects
from drivenorm.formats.ranges import screen
from drivenorm.formats.wire import ode
from drivenorm.formats.wire.decoded import NO_SEC_MARK, Role

NAN = np.nan
RAW = {"id": "0a0b0c0d", "secMark": 1500, "lat": 41, "speed": 10, "accelSet": {"long": 2}}
SCALED = {"position": {"latitude": 41}, "speed": 10, "accelSet": {"accelLong": 2}}


def decode(*records):
    faults = Faults()
    payloads = [r if isinstance(r, bytes) else json.dumps(r).encode() for r in records]
    decoded = ode.decode(payloads, faults, str)
    screen(decoded.values, Faults(), str)
    return decoded, faults


def field(record, name):
    return decode(record)[0].values[0, FIELDS.index(name)]


def read(path):
    batches = json_objects.split(iter([path.read_bytes()]), Faults(), path.name)
    return decode(*[record for _, records in batches for record in records])


@pytest.mark.parametrize(
    ("name", "bsms", "skipped"),
    [
        ("2017_bare_128_bsms", 128, 0),
        ("v6_bsmLogDuringEvent", 222, 0),
        ("v6_rxMsg_BSM_and_TIM", 243, 150),
    ],
)
def test_every_record_of_a_log_is_read(data, name, bsms, skipped):
    decoded, faults = read(data / "ode" / f"{name}.json")
    assert (len(decoded), faults.skipped, faults.counts) == (bsms, skipped, {})


ODE_8_AND_9 = [0.28, 313.25, 0.27, 0, 0, 40.5659938, -105.0317754, 1440.9, 5.7, 1.9, 9.3, NAN]
SAMPLES = {
    "ode/2017_bare_128_bsms": (
        (None, "BEA10000", 59.299, Role.UNKNOWN),
        [0, 191.125, NAN, NAN, 0, 41.1642143, -104.843412, 1882.2, NAN, NAN, NAN, NAN],
    ),
    "ode/v8_expected-bsm": (
        ("2024-12-10T17:30:48.095Z", "31325433", 25.399, Role.UNKNOWN),
        ODE_8_AND_9,
    ),
    "ode/v9_expected-bsm": (
        ("2025-06-13T20:39:37.999Z", "31325433", 25.399, Role.UNKNOWN),
        ODE_8_AND_9,
    ),
    "ode/processed-bsm": (
        ("2024-08-12T12:32:04.303409Z", "12A7A951", 2.8, Role.UNKNOWN),
        [NAN, 359.4, 0, NAN, 0, 40.5671913, -105.0342901, NAN, 5.86, 2.08, 5, NAN],
    ),
    "pilots/thea-filtered-bsm-schemaVersion1": (
        ("2019-01-14T05:20:30.046Z", "8290373", 30.135, Role.REMOTE),
        [25.82, 68.625, -0.02, NAN, -2.3, 27.9434229, -82.4556863, -15.7, 4.6, 2, 0.2, NAN],
    ),
    "pilots/wydot-filtered-bsm-schemaVersion3": (
        ("2017-12-05T16:33:58Z", "5B820000", 58, Role.UNKNOWN),
        [27.98, 258.6, NAN, NAN, 0, 41.0997729, -105.1547481, 2222, 11.9, 4.9, 2.05, 0],
    ),
    "pilots/wydot-filtered-bsm-schemaVersion6": (
        ("2018-05-06T20:26:28.690Z", "CB950124", 28.589, Role.REMOTE),
        [7.52, 82.4375, -0.6, 0, 2.29, 41.2827318, -105.5912184, 2179.1, 4.09, 1.9, 2.45, 0],
    ),
    "uper/stol_BSM_1_j2735decode": (
        (None, "F03AD610", 38.283, Role.UNKNOWN),
        [0, 127.5125, 0, 0, 0, 38.9557079, -77.1505975, 37, 5, 2, NAN, 0],
    ),
    "uper/stol_BSM_2_j2735decode": (
        (None, "9BBB000A", 46.864, Role.UNKNOWN),
        [6.76, 351.35, -0.58, -2.5, -20.43, 38.9566368, -77.1492276, 40.8, 3.14, 1.59, 0.4, 0],
    ),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_has_exactly_its_values(data, name):
    (time, *envelope), values = SAMPLES[name]
    decoded, _ = read(data / f"{name}.json")
    t = datetime.fromisoformat(time).timestamp() if time else NAN
    expected = [t, *values]
    expected.insert(FIELDS.index("hard_braking"), NAN)
    np.testing.assert_array_equal(decoded.values[0], expected)
    assert [decoded.ids[0], decoded.sec_marks[0], decoded.roles[0]] == envelope


@pytest.mark.parametrize(
    ("core", "speed"), [(RAW, 0.2), (RAW | {"speed": "10"}, 0.2), (SCALED, 10)]
)
def test_structure_tells_raw_from_scaled(core, speed):
    assert field({"payload": {"data": {"coreData": core}}}, "speed") == speed


@pytest.mark.parametrize(
    ("core", "name"),
    [
        (RAW | {"speed": 8191}, "speed"),
        (RAW | {"heading": 28800}, "heading"),
        (RAW | {"lat": 900_000_001}, "lat"),
        (RAW | {"long": 1_800_000_001}, "lon"),
        (RAW | {"elev": -4096}, "elev"),
        (RAW | {"accelSet": {"yaw": 32767}}, "yaw"),
        (SCALED | {"speed": None}, "speed"),
        (SCALED | {"accelSet": {"accelLat": 2001}}, "ay"),
        (SCALED | {"accelSet": {"accelLong": 20.01}}, "ax"),
        (SCALED | {"size": {"width": 0}}, "width"),
    ],
)
def test_an_unavailable_value_is_nan(core, name):
    assert np.isnan(field({"coreData": core}, name))


def test_a_leap_second_is_a_time_and_the_unavailable_code_is_not():
    decoded, _ = decode(*[{"coreData": RAW | {"secMark": mark}} for mark in (60_500, 65_535)])
    np.testing.assert_array_equal(decoded.sec_marks, [60.5, NO_SEC_MARK])


@pytest.mark.parametrize("key", ["bsmSource", "source"])
@pytest.mark.parametrize(
    ("mark", "details", "role"),
    [
        ("EV", {"rxSource": "RSU"}, Role.UNKNOWN),
        ("RV", {"rxSource": "RSU"}, Role.REMOTE),
        ("EV", {"rxSource": "NA"}, Role.HOST),
        ("EV", "", Role.HOST),
    ],
)
def test_what_a_roadside_unit_forwards_is_not_the_hosts(key, mark, details, role):
    metadata = {key: mark, "receivedMessageDetails": details}
    assert decode({"coreData": RAW, "metadata": metadata})[0].roles.tolist() == [role]


def test_eastern_time_follows_daylight_saving():
    record = {"coreData": RAW, "metadata": {"recordGeneratedAt": "2019-07-01 00:00:00.000 [ET]"}}
    assert field(record, "t") == datetime.fromisoformat("2019-07-01T04:00Z").timestamp()


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ({"eventHardBraking": True}, 1),
        ({"eventHardBraking": False}, 0),
        ("0000000100000", 1),
        ("11111110111111", 0),
        (100000, 1),
        ("0100", 1),
        ({"value": "FEF8", "length": 13}, 0),
        (None, NAN),
    ],
)
def test_hard_braking_in_every_spelling(events, expected):
    part = {"partII-Value": {"VehicleSafetyExtensions": {"events": events}}}
    for parts in (
        [{"value": {"events": events}}],
        [part],
        {"SEQUENCE": part},
        {"PartIIcontent": [part]},
    ):
        np.testing.assert_equal(field({"coreData": RAW, "partII": parts}, "hard_braking"), expected)


def test_other_message_types_are_skipped():
    decoded, faults = decode(
        {"metadata": {"payloadType": "OdeTimPayload"}},
        {"metadata": {"dataType": "SPAT"}},
        {"coreData": RAW},
        {"payload": {"data": {"messageId": 19, "value": {"SPAT": {}}}}},
        {"properties": {"messageType": "PSM", "speed": 1}},
    )
    assert (decoded.places.tolist(), decoded.ids) == ([2], ["0A0B0C0D"])
    assert (faults.skipped, faults.counts) == (4, {})


@pytest.mark.parametrize(
    "record",
    [
        {},
        [],
        {"metadata": {"payloadType": "OdeBsmPayload"}},
        {"coreData": {"speed": 10}},
        {"coreData": RAW | SCALED},
        {"coreData": RAW | {"speed": "fast"}},
        {"coreData": RAW | {"speed": 10**400}},
        pytest.param(b'{"a":' + b"[" * 60_000, id="deep"),
        b'{"coreData":{"id":"\xff"}}',
    ],
)
def test_what_is_no_message_is_malformed(record):
    decoded, faults = decode(record)
    assert (len(decoded), faults.counts) == (0, {"malformed": 1})


TIMES = st.datetimes().map(lambda time: f"{time} [ET]")
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | TIMES,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["value", "long"]), inner),
    max_leaves=4,
)


@given(st.binary(), st.sampled_from([*RAW, *SCALED]), JUNK)
def test_junk_is_always_accounted_for(noise, key, junk):
    records = [
        noise,
        {"coreData": RAW | {key: junk}},
        {"coreData": RAW, "metadata": {"recordGeneratedAt": junk}},
        {"coreData": RAW, "partII": [{"value": {"events": junk}}]},
        {"properties": {"messageType": "BSM"}, "geometry": {"coordinates": junk}},
    ]
    decoded, faults = decode(*records)
    assert len(decoded) + faults.skipped + faults.counts.total() == len(records)
