"""GPS tracks, tables that lack a name or a speed, and what is said of other text."""

import re

import numpy as np
import pynmea2
import pytest

import drivenorm
from drivenorm.bsm import Batch
from drivenorm.errors import UserError
from drivenorm.formats.files.source import Source
from drivenorm.formats.velocity import Velocities, with_velocities
from support.tracks import START, STOP_AT, as_gpx, as_nmea, as_table, drive


@pytest.fixture
def save(tmp_path):
    def save(text):
        (path := tmp_path / "track").write_text(text)
        return path

    return save


def read(path):
    return Batch.concat(list(Source([path]).batches()))


def flag_times(path):
    events = drivenorm.scan(path).events.to_dicts()
    return [event["t"] - START for event in events if event.get("state") == "raised"]


@pytest.mark.parametrize("rate", [1, 10])
@pytest.mark.parametrize("written", [as_gpx, as_nmea, as_table])
def test_a_hard_stop_is_flagged_in_every_form(save, written, rate):
    rows = drive(rate)
    batch = read(path := save(written(rows)))
    assert set(batch.sender.tolist()) == {"host"}
    assert batch.t == pytest.approx([row[0] for row in rows], abs=1e-3, rel=0)
    assert batch.column("speed")[30 * rate] == pytest.approx(25, abs=0.05)
    assert batch.column("heading")[30 * rate] == 0
    [flagged] = flag_times(path)
    assert STOP_AT < flagged < STOP_AT + 4


@pytest.mark.parametrize("rate", [1, 10])
@pytest.mark.parametrize("noise", [0.3, 1, 3])
def test_noise_shifts_and_frozen_fixes_raise_no_flag(save, rate, noise):
    rows = np.array(drive(rate, braking=2, noise=noise))
    rows[20 * rate :, 1] -= 30 / 111_195
    rows[40 * rate : 44 * rate, 1:3] = rows[40 * rate, 1:3]
    path = save(as_table(rows))
    assert flag_times(path) == []
    seconds = drivenorm.scan(path).seconds
    assert not seconds["sensor_fault"][10:60].any()


def test_the_cut_into_batches_changes_no_speed(save):
    whole = read(save(as_table(drive(noise=0.1))))
    bare = whole[np.arange(len(whole))]
    bare.values[:, 1:3] = np.nan
    pieces = Batch.concat(list(with_velocities(bare[row : row + 1] for row in range(len(bare)))))
    np.testing.assert_allclose(pieces.column("speed"), whole.column("speed"), atol=1e-6)


def test_gga_alone_passes_midnight_and_a_bad_checksum_is_counted(save):
    source = Source([save(as_nmea(drive(), ["GGA"]).replace("235930.00", "235931.00"))])
    batch = Batch.concat(list(source.batches()))
    assert source.faults.counts == {"malformed": 1}
    assert batch.t[-1] - batch.t[0] == 99
    assert batch.column("speed")[50] == pytest.approx(25, abs=0.05)


def rewritten(change):
    """The drive's NMEA, with each sentence replaced by those that `change` makes of its fields."""
    sentences = (line[1:-3].split(",") for line in as_nmea(drive()).splitlines())
    bodies = (",".join(fields) for sentence in sentences for fields in change(sentence))
    return "".join(f"{pynmea2.parse(body)}\n" for body in bodies)


def as_surveyed(f):
    if f[0] == "GPGGA":
        return [f]
    return [
        ["GPVTG", f[8], "T", "", "M", f[7], "N", "", "K"],
        ["GPZDA", f[1], f[9][:2], "03", "2026", "00", "00"],
    ]


NMEA = {
    "u-blox": lambda: rewritten(lambda f: [["GNRMC", *f[1:], "A", "V"]] * (f[0] == "GPRMC")),
    "VTG and ZDA": lambda: rewritten(as_surveyed),
    "no checksums": lambda: re.sub(r"\*..", "", as_nmea(drive())),
    "gpspipe": lambda: '{"class":"VERSION","release":"3.22"}\n' + as_nmea(drive()),
    "a phone's log": lambda: (
        "Raw,1,2\n" * 9000 + re.sub(r"(\$\S+)", r"NMEA,\1,17", as_nmea(drive()))
    ),
}


@pytest.mark.parametrize("written", NMEA.values(), ids=NMEA)
def test_nmea_as_receivers_write_it_keeps_its_date_and_speed(save, written):
    source = Source([save(written())])
    batch, rows = Batch.concat(list(source.batches())), np.array(drive())
    assert not source.faults.counts
    np.testing.assert_allclose(batch.t, rows[:, 0], atol=1e-3, rtol=0)
    np.testing.assert_allclose(batch.column("speed"), rows[:, 3], atol=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("</trkseg></trk></gpx>", "", 0),
        ("<gpx ", "<!-- <trkpt lat='1' lon='2'> --><gpx ", 0),
        ("<trk>", "<trk><name>A & B" + " xmlns" * 50_000 + "</name>", 0),
        ("</time>", "\n</time><fix>3D</fix><extensions><a:speed>fast</a:speed></extensions>", 0),
        ('lat="42.1"', 'lat=""', 1),
    ],
    ids=["unclosed", "comment", "name", "extensions", "point"],
)
def test_a_fault_in_gpx_costs_at_most_its_point(save, old, new, lost):
    source = Source([save(as_gpx(drive()).replace(old, new))])
    assert (sum(map(len, source.batches())), source.faults.counts.total()) == (100 - lost, lost)


def with_speeds(rows, speeds):
    extensions = (f"</time><extensions><speed>{speed:.2f}</speed></extensions>" for speed in speeds)
    return re.sub("</time>", lambda _: next(extensions), as_gpx(rows))


def test_a_phones_own_speed_shows_a_stop_that_its_noisy_positions_hide(save):
    rows = np.array(drive(noise=3))
    [flagged] = flag_times(save(with_speeds(rows, np.abs(rows[:, 3]))))
    assert STOP_AT < flagged < STOP_AT + 4


def test_a_speed_from_two_fixes_or_in_another_unit_is_not_used(save):
    rows = np.array(drive(noise=1))
    derived = read(save(as_gpx(rows))).column("speed")
    for speeds in (np.abs(np.gradient(rows[:, 1])) * 111_195, np.abs(rows[:, 3]) * 3.6):
        np.testing.assert_equal(read(save(with_speeds(rows, speeds))).column("speed"), derived)


def test_rows_are_not_held_for_ever_while_the_time_stands_still(save):
    still = read(save(as_table(drive())))[np.zeros(20_000, int)]
    assert sum(map(len, Velocities().push(still))) > 10_000


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("car_id,EpochT,Speed\na,1,2\n", "columns={sender: car_id}"),
        ("DevID,gps_time,Speed\na,1,2\n", "no known column of times.*gps_time"),
        ("time,x,y\n1,2,3\n", "no known column of speed or position"),
        ("Vehicle_ID,Frame_ID,Local_Y,v_Vel\n1,2,3,4\n", "NGSIM"),
        ("  1.5" * 18 + "\n", "NGSIM"),
        ('<?xml version="1.0"?>\n<kml>\n', "export it as GPX"),
        ('<gpx version="1.1"><rte><rtept lat="1" lon="2"/></rte></gpx>', "planned route"),
        ('{"class":"VERSION"}\n{"class":"TPV"}\n', "gpspipe -r"),
        ("$GPGSV,1,1,00*79\n", "no RMC or GGA"),
    ],
)
def test_other_text_is_named(save, text, said):
    with pytest.raises(UserError, match=said):
        read(save(text))


def test_sizes_in_centimetres_get_a_hint(save):
    source = Source([save("t,speed,length,width\n1.5,2,480,190\n")])
    assert sum(map(len, source.batches())) == 1
    assert "units={length: cm, width: cm}" in source.faults.examples[0]


def test_whole_seconds_go_on_after_a_broken_line(save):
    assert read(save("t,speed\n1,5\n2,5\n3\n4,5\n5,5")).t.tolist() == [1, 2, 4, 5]
