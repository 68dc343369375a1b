"""XER and JER give what the same frames give in UPER."""

import io
import json
import re
import tracemalloc

import dpkt
import numpy as np
import pytest

from drivenorm.bsm import FIELDS
from drivenorm.formats.faults import Faults
from drivenorm.formats.files import xer_records
from drivenorm.formats.files.source import Source
from drivenorm.formats.wire import messages
from support.j2735 import over_ip4, read

T = 1_512_500_403.7
CORE = (
    "<coreData><id>6G 95 67 39</id><secMark>3700</secMark><lat>279500000</lat>"
    "<long>-824500000</long><elev/><transmission><reverseGears/></transmission><speed>500</speed>"
    "<accelSet><long>-250</long><lat>2001</lat><yaw>100</yaw></accelSet></coreData>"
)
BSM = f"<BasicSafetyMessage>{CORE}</BasicSafetyMessage>"
FRAME = f"<MessageFrame><messageId>20</messageId><value>{BSM}</value></MessageFrame>"
SPAT = "<MessageFrame><messageId>19</messageId><value><SPAT>{}</SPAT></value></MessageFrame>"
LINE = f"1512500403618,in,32,{FRAME}\n"


def live(text):
    decoded = messages.decode([text.encode()], faults := Faults(), str)
    return [dict(zip(FIELDS, row, strict=True)) for row in decoded.values], faults


def rows(path):
    batches = list((source := Source([path])).batches())
    assert not source.faults.counts
    ids = [id_ for batch in batches for id_ in batch.labels()["id"].tolist()]
    return np.concatenate([batch.values for batch in batches]), ids


def lines_read(text):
    parts = xer_records.read(iter([text.encode()]), faults := Faults(), "f")
    return [line for part in parts for line in part.places.tolist()], faults


@pytest.mark.parametrize("name", ["128.bsms.xer", "Bsm.xml"])
def test_xer_equals_uper(data, name):
    path = data / f"uper/j2735.MessageFrame.{name}"
    np.testing.assert_equal(rows(path), rows(path.with_suffix(".uper")))


@pytest.mark.parametrize(
    "text",
    [
        f"\ufefftimestamp,kind,psid,payload\r\n{LINE}",
        f'"1512500403618";"in";"32";"{FRAME}"',
        f"{FRAME},32,in,1512500403618",
        f"in\t32\t1512500403.618\t{FRAME}",
        f"2017-12-05T19:00:03.618Z,in,32,<?xml version='1.0'?>{BSM}",
        "<OdeAsn1Data><metadata><odeReceivedAt>2017-12-05T19:00:04Z</odeReceivedAt></metadata>"
        f"<payload><data>{FRAME}</data></payload></OdeAsn1Data>",
    ],
)
def test_a_log_dates_its_messages(text, tmp_path):
    (path := tmp_path / "log.csv").write_text(text)
    (values,), ids = rows(path)
    row = dict(zip(FIELDS, values, strict=True))
    assert (ids, row["t"], row["speed"], row["ax"], row["reverse"]) == (
        ["6G956739"],
        T,
        10,
        -2.5,
        1,
    )
    assert np.isnan([row["ay"], row["elev"]]).all()


@pytest.mark.parametrize(
    "text",
    [FRAME, BSM, LINE, f"<?xml version='1.0'?>\n{FRAME}\0", re.sub("(</?)", r"\1j:", FRAME)],
)
def test_live(text):
    assert live(text)[0][0]["speed"] == 10


@pytest.mark.parametrize("item", ["SEQUENCE", "PartIIcontent", "BSMpartIIExtension"])
@pytest.mark.parametrize(
    ("events", "is_set"),
    [
        ("\n 0000000 100000\n", 1),
        ("00000001", 1),
        ("01000000000001", 0),
        ("<eventHardBraking/>", 1),
        ("<eventFlatTire/>", 0),
    ],
)
def test_hard_braking(item, events, is_set):
    safety = f"<VehicleSafetyExtensions><events>{events}</events></VehicleSafetyExtensions>"
    part = f"<partII><{item}><partII-Value>{safety}</partII-Value></{item}></partII>"
    assert live(FRAME.replace(CORE, CORE + part))[0][0]["hard_braking"] == is_set


@pytest.mark.parametrize("events", ["0100", {"value": "0100", "length": 14}])
def test_jer_equals_xer(events):
    core = {"id": "6a956739", "secMark": 3700, "lat": 279500000, "long": -824500000, "speed": 500}
    core |= {"transmission": "reverseGears", "accelSet": {"long": -250, "lat": 2001, "yaw": 100}}
    bsm = {"coreData": core, "partII": [{"partII-Id": 0, "partII-Value": {"events": events}}]}
    expected = [live(FRAME)[0][0] | {"hard_braking": 1}]
    for message in (bsm, {"BasicSafetyMessage": bsm}, {"messageId": 20, "value": bsm}):
        np.testing.assert_equal(live(json.dumps(message))[0], expected)
    assert live('{"messageId": 19, "value": {"intersections": []}}')[1].skipped == 1


@pytest.mark.parametrize(
    "envelop",
    [
        lambda bsm: {"timestamp": T * 1000, "messageId": 20, "value": bsm},
        lambda bsm: {"time": "2017-12-05T19:00:03.7Z", "payload": {"messageId": 20, "value": bsm}},
        lambda bsm: [{"header": {"ts": T}, "value": ["BasicSafetyMessage", bsm]}],
    ],
)
def test_jer_in_any_envelope_takes_its_time(envelop):
    core = {"secMark": 3700, "lat": 279500000, "speed": 500}
    bsm = {"coreData": core, "partII": [{"partII-Id": 0, "partII-Value": "400400"}]}
    (row,), _ = live(json.dumps(envelop(bsm)))
    assert (row["t"], row["speed"]) == (pytest.approx(T, abs=1e-3, rel=0), 10)


def test_a_capture_may_hold_xer():
    writer = dpkt.pcap.Writer(file := io.BytesIO(), linktype=101)
    for payload in (b"other traffic", FRAME.encode()):
        writer.writepkt(over_ip4(payload), 1.6e9)
    decoded, faults = read(file.getvalue())
    assert (decoded.values[:, :2].tolist(), faults) == ([[1.6e9, 10]], Faults(skipped=1))


def test_an_ode_record_may_hold_its_frame_in_hex(data):
    path = data / "uper/InputData.decoding.bsm.with.VehicleEventFlags.xml"
    text = path.read_text()
    (row,), (bare,) = live(text)[0], live(re.search("<bytes>(.*)</bytes>", text)[1])[0]
    np.testing.assert_equal(row, bare | {"t": 1677013683.588646})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY e "500">]>' + FRAME.replace("500<", "&e;<"), "DOCTYPE"),
        (FRAME.replace("500<", "&e;<"), "undefined entity"),
        (FRAME.replace(CORE, "<a>" * 5000 + "</a>" * 5000), "nesting"),
        (FRAME.replace(">500<", ">fast<"), "speed"),
        ("<html></html>", "Expected `object`"),
    ],
    ids=range(5),
)
def test_refusals(text, cause):
    found, faults = live(text)
    assert not found
    assert cause in faults.examples[0]


@pytest.mark.parametrize("chunk", [7, 1000, 2**18])
def test_damage_costs_one_message_each(chunk, monkeypatch):
    monkeypatch.setattr(xer_records, "_CHUNK", chunk)
    large = " " * 70_000
    damaged = [LINE[40:], LINE[:200] + "\n", LINE.replace(CORE, large), SPAT.format(large) + "\n"]
    lines, faults = lines_read(LINE.join(damaged) + SPAT.format("") + LINE + LINE[:99])
    assert (lines, faults.skipped) == ([2, 4, 6, 8], 2)
    assert faults.examples == [
        "f:1: malformed",
        "f:3: malformed",
        "f:5: oversized",
        "f:9: malformed",
    ]


def test_an_endless_message_takes_little_memory():
    blocks = iter([b"<MessageFrame>", *[b"<a>" * 100_000] * 50, FRAME.encode()])
    tracemalloc.start()
    found = sum(map(len, xer_records.read(blocks, faults := Faults(), "f")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found, faults.counts) == (1, {"oversized": 1})
    assert peak < 4 * 2**20
