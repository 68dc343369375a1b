"""Encounters against cases worked out on paper, and against a plain reference."""

import io
import os

import numpy as np
import polars as pl
import pytest

from drivenorm.errors import UserError
from drivenorm.formats.files import sorting
from drivenorm.formats.files.source import Selection, Source
from drivenorm.study.conflicts import index
from drivenorm.study.conflicts.inputs import Traffic
from drivenorm.study.conflicts.search import Criteria
from drivenorm.study.conflicts.table import list_encounters
from study import pandas_conflicts
from study.traffic import LAT, LON, START, drive, town
from support.processes import drivenorm, refusal

FOOT = 0.3048


def near(value, within=0.011):
    return pytest.approx(value, abs=within)


def listed(path, vehicles=(), **criteria):
    source = Source([path], Selection(frozenset(vehicles)))
    return list_encounters(Traffic(source), Criteria(**criteria))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "traffic.csv"


@pytest.fixture
def rows(path):
    def study(*drives, **options):
        pl.concat(drives, how="diagonal").write_csv(path)
        return listed(path, **options).to_dicts()

    return study


def closing(start=0, a="a", b="b"):
    """The gap shrinks at 10 m/s, from 46 m to 16 m, which the leader covered in 1.6 s."""
    return drive(a, 0, 0, 0, 20, 3, start), drive(b, 0, 50, 0, 10, 3, start)


def crossing(late=0.0, step=0.1):
    """a's tail clears b's way at 3.33 s, and b's nose reaches a's at 4.77 s."""
    a = drive("a", -30.3, 0, 90, 10, 8, step=step)
    return a, drive("b", 0, -50.7 + 10 * late, 0, 10, 8, late, step)


def test_closing_on_a_leader(rows):
    (row,) = rows(*closing())
    assert (row["a"], row["b"], row["t"], row["geometry"]) == ("a", "b", START + 3, "rear_end")
    assert (row["min_ttc"], row["max_drac"], row["pet"]) == near((1.6, 100 / 32, 1.6))
    assert (row["speed_a"], row["speed_b"]) == (20, 10)


@pytest.mark.parametrize(("late", "step"), [(0, 0.1), (0.037, 0.1), (0.45, 1)])
@pytest.mark.parametrize("missing", [(), ("Heading",), ("Heading", "Speed")])
def test_crossing_behind_another_whenever_they_send(rows, late, step, missing):
    (row,) = rows(*(each.drop(missing) for each in crossing(late, step)))
    assert (row["geometry"], row["min_ttc"], row["max_drac"]) == ("crossing", None, None)
    assert (row["pet"], row["t"] - START) == near((1.44, 4.77))
    assert (row["lat"], row["lon"]) == near((LAT, LON), 3e-5)


def test_oncoming_cars_meet_only_in_one_lane(rows):
    assert rows(drive("a", 0, 0, 0, 10, 9), drive("b", -2.1, 64, 180, 10, 9)) == []
    (row,) = rows(drive("a", 0, 0, 0, 10, 2), drive("b", -1.9, 64, 180, 10, 2))
    assert (row["geometry"], row["min_ttc"], row["max_drac"]) == ("head_on", 1, 10)


def test_plain_following_is_listed_only_on_request(rows):
    pair = drive("a", 0, 0, 0, 20, 30), drive("b", 0, 34, 0, 20, 30)
    assert rows(*pair) == []
    (row,) = rows(*pair, following=True)
    assert (row["geometry"], row["min_ttc"], row["pet"]) == ("rear_end", None, 1.5)


def test_cutting_in_is_not_plain_following(rows):
    cuts_in = drive("b", -3.5, 24, 2, 20, 5), drive("b", 0, 126, 0, 20, 5, 5.1)
    (row,) = rows(drive("a", 0, 0, 0, 20, 10), *cuts_in)
    assert (row["geometry"], row["pet"]) == ("lane_change", near(1, 0.03))


def test_overlap_is_zero_time_and_no_drac(rows):
    (row,) = rows(drive("a", 0, 0, 0, 10, 3), drive("b", 0, 3, 0, 10, 3))
    assert (row["min_ttc"], row["max_drac"], row["pet"]) == (0, None, 0)


def test_the_drac_of_a_collision_is_capped_as_in_a_live_conflict(rows):
    (row,) = rows(drive("a", 0, 0, 0, 20, 5), drive("b", 0, 50.01, 0, 10, 5))
    assert (row["min_ttc"], row["max_drac"]) == (0, 50)


def test_a_pair_meets_twice(rows):
    assert [row["t"] - START for row in rows(*closing(), *closing(60))] == [3, 63]


def test_thresholds_and_selection(rows, path):
    assert rows(*closing(), ttc=1.5) == rows(*crossing(), pet=1.4) == []
    assert len(rows(*closing(), ttc=1.5, drac=3)) == 1
    assert [row["a"] for row in rows(*closing(), *closing(60, "c", "d"), vehicles=["d"])] == ["c"]
    with pytest.raises(UserError, match="--vehicle"):
        listed(path, ["e"])


def test_elevation_parts_vehicles_only_on_request(rows):
    pair = [each.with_columns(Elevation=8.0 * level) for level, each in enumerate(crossing())]
    assert (len(rows(*pair)), len(rows(*pair, max_height=5))) == (1, 0)


def test_a_car_of_unknown_size_is_a_usual_one(rows):
    (row,) = rows(*(each.drop("Length", "Width") for each in closing()))
    assert row["min_ttc"] == near(1.55)


def test_reversing(rows):
    host = drive("a", 0, 0, 0, 0, 2, Reverse=False)
    (row,) = rows(host, drive("b", 0, 12, 180, 2, 2, Heading=0.0, Reverse=True))
    assert (row["geometry"], row["min_ttc"]) == ("rear_end", 2)
    assert rows(host, drive("b", 0, -6, 180, 2, 2, Heading=0.0, Reverse=True)) == []


def test_wild_and_repeated_fixes_change_nothing(rows):
    wild = drive("a", 5000, 5000, 0, 20, 0, 1.55)
    assert rows(*closing(), *closing(), wild) == rows(*closing())


def test_ids_rotate_and_neighbours_go_by_theirs(rows):
    a, b = closing()
    ids = pl.when(pl.col("EpochT") < START + 1).then(pl.lit("A1")).otherwise(pl.lit("A2"))
    a = a.with_columns(id=ids)
    overheard = a.with_columns(DevID=pl.lit("-"))
    (row,) = rows(a, overheard, b.with_columns(DevID=pl.lit("-"), id=pl.lit("B1")))
    assert (row["a"], row["b"], row["min_ttc"]) == ("B1", "a", 1.6)
    assert rows(overheard, following=True) == []


def test_ngsim_is_in_feet_from_the_front(rows):
    def track(name, front, speed, length, across):
        frames = np.arange(31)
        columns = {"Frame_ID": frames, "Local_Y": front + speed * frames / 10}
        return pl.DataFrame(columns).with_columns(
            Vehicle_ID=name, Local_X=across, v_Vel=speed, v_Length=length, v_Width=8.0
        )

    (row,) = rows(track(1, 0, 60, 15, 6), track(2, 160, 30, 40, 13), track(3, 50, 30, 15, 30))
    assert (row["a"], row["b"], row["lat"], row["lon"]) == ("1", "2", None, None)
    assert (row["min_ttc"], row["max_drac"]) == near((1, 15 * FOOT))


@pytest.mark.parametrize("way", [1, -1])
def test_highd_is_from_a_corner(rows, way):
    def track(name, centre, speed, length, width):
        frames = np.arange(76)
        x = way * (centre + speed * frames / 25) - length / 2
        return pl.DataFrame({"frame": frames, "x": x}).with_columns(
            id=name, y=10 - width / 2, width=length, height=width, xVelocity=way * speed
        )

    (row,) = rows(track(1, 0, 30, 4.0, 2.0), track(2, 60, 20, 16.0, 2.5))
    assert (row["min_ttc"], row["pet"], row["lat"]) == (2, 1, None)


@pytest.mark.parametrize("geographic", [False, True])
def test_sumo_is_from_the_front_and_across_edges(path, geographic):
    def vehicle(name, x, y, angle):
        x, y = (x / 111_319.5 + 10, y / 110_574.3) if geographic else (x, y)
        return f'<vehicle id="{name}" x="{x}" y="{y}" angle="{angle}" speed="10" lane="{name}_0"/>'

    steps = "".join(
        f'<timestep time="{t}">{vehicle("a", 10 * t - 30, 0, 90)}{vehicle("b", 0, 10 * t - 50, 0)}'
        "</timestep>"
        for t in range(9)
    )
    path.write_text(f"<fcd-export>{steps}</fcd-export>")
    (row,) = listed(path).to_dicts()
    assert (row["geometry"], row["pet"]) == ("crossing", near(4.91 - 3.59))
    assert row["lon"] == (near(10, 3e-5) if geographic else None)


def test_the_kernels_agree_with_a_plain_reference(path):
    pl.concat(town(60)).write_csv(path)
    ours = listed(path, ttc=10, following=True).group_by("a", "b")
    ours = ours.agg(pl.min("min_ttc", "pet"), pl.max("max_drac")).rows_by_key(
        ["a", "b"], unique=True
    )
    theirs = pandas_conflicts.conflicts(path)
    assert len(theirs) > 100
    for pair, (ttc, drac, pet) in theirs.iterrows():
        our_ttc, our_pet, our_drac = (np.nan if v is None else v for v in ours.pop(pair))
        assert our_ttc == pytest.approx(ttc, abs=0.02, nan_ok=True)
        assert ttc < 0.1 or our_drac == pytest.approx(drac, rel=0.02, abs=0.01, nan_ok=True)
        assert np.isnan(pet) or pet - 0.21 <= our_pet <= pet  # the reference knows only ticks
    assert all(ttc is None and pet > 4.8 for ttc, pet, _ in ours.values())


@pytest.mark.parametrize("missing", [(), ("Heading",)])
def test_stretches_and_bands_change_nothing(path, monkeypatch, missing):
    pl.concat(town(80, seed=1)).drop(missing).write_csv(path)
    whole = listed(path)
    monkeypatch.setattr(sorting, "_BATCH_ROWS", 100)
    monkeypatch.setattr(index, "_BAND_M", 7.0)
    assert listed(path).equals(whole)


def test_a_pipe(path):
    read, write = os.pipe()
    os.write(write, pl.concat(closing()).write_csv().encode())
    os.close(write)
    assert listed(type(path)(f"/dev/fd/{read}")).height == 1
    os.close(read)


def test_the_command_prints_safe_csv_and_draws(path, tmp_path):
    pl.concat(closing(a="=1*2")).write_csv(path)
    printed = drivenorm("study", "conflicts", path, "--plots", tmp_path).stdout
    assert printed.startswith("a,b,t,geometry,min_ttc,max_drac,pet,lat,lon,")
    assert pl.read_csv(io.StringIO(printed))["a"].to_list() == ["'=1*2"]
    assert (tmp_path / "conflicts.png").stat().st_size > 10_000
    none = drivenorm("study", "conflicts", path, "--ttc", 1, "--plots", tmp_path).stdout
    assert none.splitlines() == printed.splitlines()[:1]
    pl.concat(closing()).drop("Latitude").write_csv(path)
    assert "position" in refusal("study", "conflicts", path)
