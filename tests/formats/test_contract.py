"""Every format gives the same batches for the same drive, from a file and from a link."""

import datetime
import gzip
import json
import zipfile

import numpy as np
import polars as pl
import pytest

from drivenorm.bsm import FIELDS, MOTION_FIELDS, Batch
from drivenorm.errors import UserError
from drivenorm.formats.faults import Faults
from drivenorm.formats.files.source import Source
from drivenorm.formats.tables.writer import to_frame
from drivenorm.formats.wire import messages
from drivenorm.formats.wire.messages import ENCODERS
from drivenorm.formats.wire.native import to_maps
from support.drives import as_j2735_holds, commute, write_csv
from support.processes import drivenorm, printed

DRIVE = as_j2735_holds(commute(0, 70))
FRAMES = ENCODERS["uper"](DRIVE)


def as_ode(bsm):
    core = {
        "id": bsm["id"],
        "secMark": round(bsm["t"] % 60 * 1000),
        "position": {"latitude": bsm["lat"], "longitude": bsm["lon"], "elevation": bsm["elev"]},
        "accelSet": {"accelLong": bsm["ax"], "accelLat": bsm["ay"], "accelYaw": bsm["yaw"]},
        "speed": bsm["speed"],
        "heading": bsm["heading"],
        "size": {"width": round(bsm["width"] * 100), "length": round(bsm["length"] * 100)},
    }
    late = datetime.datetime.fromtimestamp(bsm["t"] + 2, datetime.UTC).isoformat()
    record = {"metadata": {"recordGeneratedAt": late}, "payload": {"data": {"coreData": core}}}
    return json.dumps(record).encode()


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("README.txt", "Drives from the pilot")
        archive.write(write_csv(path.with_name("inner.csv"), DRIVE), "drives/a.csv")


def foldered(path):
    (path / "later").mkdir(parents=True)
    write_csv(path / "a.csv", DRIVE[:100])
    to_frame(DRIVE[100:]).write_ndjson(path / "later" / "b.jsonl")
    (path / ".DS_Store").write_bytes(b"\0")


def dated_parquet(path):
    times = (pl.col("t") * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    to_frame(DRIVE).with_columns(times).write_parquet(path)


PAYLOADS = {name: encode(DRIVE) for name, encode in ENCODERS.items()} | {
    "uper-hex": [frame.hex().upper().encode() for frame in FRAMES],
    "ode-json": list(map(as_ode, to_maps(DRIVE))),
}
WRITERS = {
    "csv": lambda path: write_csv(path, DRIVE),
    "gzip": lambda path: path.write_bytes(gzip.compress(to_frame(DRIVE).write_csv().encode())),
    "zip": zipped,
    "folder": foldered,
    "parquet": dated_parquet,
    "json": lambda path: to_frame(DRIVE).write_ndjson(path),
    "json array": lambda path: to_frame(DRIVE).write_json(path),
    "ode-json": lambda path: path.write_bytes(b"\n".join(PAYLOADS["ode-json"])),
    "uper": lambda path: path.write_bytes(b"".join(FRAMES)),
    "uper-hex": lambda path: path.write_bytes(b"\r\n".join(PAYLOADS["uper-hex"])),
}


@pytest.mark.parametrize("motion_only", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_every_file_format_gives_the_same_rows(name, motion_only, tmp_path):
    WRITERS[name](path := tmp_path / "drive")
    source = Source([path])
    batches = list(source.batches(fields=MOTION_FIELDS if motion_only else FIELDS))
    assert all(isinstance(batch, Batch) and batch.sender.tolist()[0] for batch in batches)
    values = np.concatenate([batch.values for batch in batches])
    expected = DRIVE.values[:, : len(MOTION_FIELDS if motion_only else FIELDS)]
    np.testing.assert_array_equal(values[:, 1:], expected[:, 1:])
    minutes_off = (values[0, 0] - expected[0, 0]) if name.startswith("uper") else 0
    assert minutes_off % 60 == 0
    np.testing.assert_allclose(values[:, 0] - minutes_off, expected[:, 0], rtol=0, atol=1e-6)
    assert not source.faults.counts


def test_formats_may_be_mixed_on_one_link_and_keep_their_order():
    names = list(PAYLOADS)
    mixed = [PAYLOADS[names[row % len(names)]][row] for row in range(50)]
    assert set(map(messages.format_of, mixed)) == set(names)
    decoded = messages.decode([b"junk", *mixed], faults := Faults(), str)
    np.testing.assert_array_equal(decoded.values[:, 1:], DRIVE.values[:50, 1:])
    assert (decoded.places.tolist(), dict(faults.counts)) == (list(range(1, 51)), {"malformed": 1})


def test_a_cut_gzip_is_read_as_far_as_it_goes(tmp_path):
    (path := tmp_path / "d.gz").write_bytes(
        gzip.compress(to_frame(DRIVE).write_csv().encode())[:-3000]
    )
    source = Source([path])
    assert 100 < sum(map(len, source.batches())) < len(DRIVE)
    assert source.faults.counts["damaged_archive"] == 1


def test_a_folder_with_nothing_usable_says_why(tmp_path):
    (tmp_path / "notes.txt").write_text("nothing here")
    with pytest.raises(UserError, match=r"notes\.txt: this text is no table"):
        list(Source([tmp_path]).batches())


def test_every_public_sample_converts(data):
    for path in (p for folder in ("uper", "ode", "pilots") for p in (data / folder).iterdir()):
        assert sum(map(len, Source([path]).batches())), path


def test_the_wyoming_log_gives_the_same_bsms_as_its_ode_json(data):
    log = printed("convert", data / "uper/obulog_bsmLogDuringEvent.gz")
    decoded = printed("convert", data / "ode/v6_bsmLogDuringEvent.json")
    # That release of the ODE wrote NEUTRAL where the frames say unavailable.
    assert {bsm.pop("reverse") for bsm in log} == {None}
    assert {bsm.pop("reverse") for bsm in decoded} == {False}
    assert sorted(map(json.dumps, log)) == sorted(map(json.dumps, decoded))
    assert sum(bsm["sender"] == "host" for bsm in log) == 129


def test_other_message_types_and_cut_frames_are_reported(data):
    result = drivenorm(
        "scan", data / "ode/v6_rxMsg_BSM_and_TIM.json", data / "uper/wyoming_i80_20170505.uper"
    )
    assert "Skipped 150 messages" in result.stderr
    assert "wyoming_i80_20170505.uper at byte" in result.stderr
