from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from drivenorm.errors import UserError
from drivenorm.formats import containers
from drivenorm.formats.files.source import Source
from drivenorm.formats.tables.reader import can_be_cut
from drivenorm.settings import Reading

ZONE = ZoneInfo("America/Detroit")
CHANGE = 1_352_008_800  # 2012-11-04, when 02:00 became 01:00
LOCAL = Reading(time_zone=ZONE)


def drive(vehicle, start, end):
    return [(vehicle, CHANGE + second + 0.5) for second in range(start, end, 20)]


def saved(path, rows):
    times = [datetime.fromtimestamp(t, ZONE).replace(tzinfo=None) for _, t in rows]
    table = pl.DataFrame({"DevID": [vehicle for vehicle, _ in rows], "EpochT": times})
    (table.write_csv if path.suffix == ".csv" else table.write_parquet)(path)
    return path


def read(path, reading):
    source = Source([path], reading=reading)
    rows = [row for b in source.batches() for row in zip(b.sender.tolist(), b.t, strict=True)]
    assert not source.faults.counts
    return rows


DRIVES = {
    "through": drive("a", -4000, 4000),
    "newest first": drive("a", -4000, 4000)[::-1],
    "one vehicle after another": drive("a", -4000, 4000) + drive("b", -600, 600),
    "parked at the change": drive("a", -3000, -600) + drive("a", 900, 2000),
    "first pass only": drive("a", -4000, -600),
    "second pass only": drive("a", 600, 4000),
    "joining a log": sorted(drive("a", -4000, 4000) + drive("b", 600, 900), key=lambda r: r[1]),
    "two years": drive("a", -600, 600) + drive("a", 364 * 86_400 - 600, 364 * 86_400 + 600),
}


@pytest.mark.parametrize("rows", DRIVES.values(), ids=DRIVES)
@pytest.mark.parametrize(("name", "block"), [("a.csv", 2**20), ("a.csv", 900), ("a.pq", 2**20)])
def test_every_row_of_the_repeated_hour_has_its_time(rows, name, block, tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "BLOCK", block)
    assert read(saved(tmp_path / name, rows), LOCAL) == rows


def test_without_a_zone_the_repeated_hour_is_not_lost_in_silence(tmp_path):
    path = saved(tmp_path / "a.csv", DRIVES["through"])
    with pytest.raises(UserError, match=r"line 202 .* time_zone="):
        read(path, Reading())
    assert len(read(path, Reading(time_zone=ZoneInfo("Etc/UTC")))) == 400
    assert not can_be_cut(path.read_bytes(), LOCAL)


def test_any_other_hour_may_be_in_a_file_twice(tmp_path):
    hour = drive("a", 86_400, 90_000)
    assert len(read(saved(tmp_path / "a.csv", hour * 2), Reading())) == 360
