import json

import numpy as np
import pytest

from drivenorm.errors import UserError
from drivenorm.formats.files.source import Source
from drivenorm.formats.wire.decoded import Decoded, Origin
from drivenorm.formats.wire.minutes import Minutes
from drivenorm.mqtt.topics import Topics
from drivenorm.vehicle.intake import Intake


def rebuilt(minutes, marks, clock, envelope=np.nan, stream="host"):
    count = len(marks)
    values = np.full((count, 1), envelope)
    decoded = Decoded(np.arange(count), values, [""] * count, np.array(marks), np.zeros(count))
    minutes.complete(decoded, [stream] * count, clock)
    return values[:, 0].tolist()


@pytest.mark.parametrize(
    ("mark", "near", "expected"), [(59.9, 600.1, 599.9), (0.1, 599.9, 600.1), (60.5, 600.0, 600.5)]
)
def test_the_nearest_minute_is_taken_from_the_envelope_or_else_the_clock(mark, near, expected):
    assert rebuilt(Minutes(), [mark], clock=9000.0, envelope=near) == [expected]
    assert rebuilt(Minutes(), [mark], clock=near) == [expected]


def test_a_fast_stream_runs_on_through_many_minutes_and_neighbours_share_its_time():
    minutes = Minutes()
    assert rebuilt(minutes, [t % 60 for t in range(0, 200, 10)], clock=600.0) == list(
        range(600, 800, 10)
    )
    assert rebuilt(minutes, [11.0], clock=601.0, stream="others") == [791]


def test_after_a_silence_the_clock_decides_again():
    minutes = Minutes()
    rebuilt(minutes, [1.0], clock=600.0)
    assert rebuilt(minutes, [2.0], clock=6000.0) == [6002]


START = 1_700_000_040  # on the minute


class Box:
    """The daemon's intake on one shared port, with a clock that the test sets."""

    def __init__(self, synchronised=True):
        self.now, self.is_synchronised = START, lambda: synchronised
        self.intake = Intake(Topics("drivenorm", "r"), lambda _: Origin("", "host"), self)

    def wall(self):
        return self.now

    def times(self, now, *payloads):
        self.now = now
        [batch] = self.intake.read([("udp#1", payload, False) for payload in payloads], 0)
        return batch.t.tolist()


def frame(id_, milliseconds):
    bits = int(
        "001425000000000000" + "0026be368017d783ff89f47ffffffffffff080fdfa1fa1007fff80005a0e10", 16
    )
    return (bits | id_ << 254 | milliseconds << 238).to_bytes(40)


def at(id_, t):
    return frame(id_, round(t * 1000) % 60_000)


def signed(id_, t):
    stamp = round((t - 1_072_915_195) * 1e6).to_bytes(8)
    signature = b"\x80digest..\x80\x82" + b"s" * 64
    return b"\x03\x81\x00\x40\x03\x80\x28" + at(id_, t) + b"\x40\x01\x20" + stamp + signature


def record(id_, milliseconds):
    return json.dumps({"coreData": {"id": id_, "secMark": milliseconds, "lat": 1}}).encode()


BAD_CLOCKS = {
    "frozen": lambda t: START + 17,
    "half a minute off": lambda t: t + 29.9,
    "slow": lambda t: START + (t - START) / 3,
    "fast": lambda t: START + (t - START) * 3,
    "erratic": lambda t: (t - START) ** 2 * 977,
}


@pytest.mark.parametrize("bad", BAD_CLOCKS.values(), ids=BAD_CLOCKS)
@pytest.mark.parametrize("crowd", [1, 2, 20])
def test_one_senders_clock_harms_no_other(bad, crowd):
    box = Box()
    for step in range(400):
        t = START + step / 2
        others = [at(100 + n + 100 * ((step + 7 * n) // 90), t) for n in range(crowd)]
        times = box.times(t + 0.02, *[at(1, bad(t))] * (step < 300), *others)
        assert times[-crowd:] == [t] * crowd


def test_a_frozen_sender_that_was_alone_does_not_date_a_newcomer():
    box = Box()
    for step in range(100):
        box.times(START + step, at(1, START))
    assert box.times(START + 100, at(2, START + 100)) == [START + 100]


def test_in_a_file_a_neighbour_returns_at_the_time_of_the_others(tmp_path):
    rows = [(1, step / 2) for step in range(400)] + [(2, 1.0), (2, 1.5), (2, 130.0)]
    rows.sort(key=lambda row: row[1])
    (path := tmp_path / "a.hex").write_text("".join(f"{at(*row).hex()}\n" for row in rows))
    [batch] = Source([path]).batches()
    assert (batch.t - batch.t[0]).tolist() == [t for _, t in rows]


@pytest.mark.parametrize("make", [frame, record])
@pytest.mark.parametrize("code", [61_000, 65_534, 65_535])
def test_without_a_sec_mark_arrival_dates_a_message_and_a_file_says_so(make, code, tmp_path):
    box, payload = Box(), make(1, code)
    assert box.times(START, payload) == [START]
    spread = np.array(box.times(START + 0.3, *[payload] * 3)) - START
    assert spread == pytest.approx([0.1, 0.2, 0.3], abs=1e-5)
    (path := tmp_path / "log").write_bytes(payload * 3)
    with pytest.raises(UserError, match="secMark is unavailable"):
        list(Source([path]).batches())


def test_a_sender_that_loses_its_sec_mark_keeps_its_own_time():
    box = Box()
    box.times(START + 9, at(1, START))
    assert box.times(START + 10, frame(1, 65_535)) == [START + 1]


@pytest.mark.parametrize("synchronised", [True, False])
def test_a_signed_message_has_its_own_date_and_lends_it_to_a_box_without_one(synchronised):
    box, then = Box(synchronised), START - 86_400
    box.times(START, at(1, then))
    times = box.times(START + 1, signed(2, then + 1), at(1, then + 1))
    assert times == [then + 1, (START if synchronised else then) + 1]


def test_the_first_ode_schema_has_its_date(data):
    [batch] = Source([data / "field/wyoming_2017.json"]).batches()
    assert batch.t.tolist() == [1_502_840_756.1]  # 2017-08-15T23:45:56.1Z
