"""Each measure against a case worked out on paper, in each dialect."""

import numpy as np
import polars as pl
import pytest

from benchmarks import pandas_measures
from drivenorm.engine.risk.measures import MEASURES
from drivenorm.errors import UserError
from drivenorm.formats.files.source import Source
from drivenorm.study.cases import Cases
from drivenorm.study.measuring import measures_of
from drivenorm.study.tracks import read_tracks
from drivenorm_sim.highway import simulate_highway
from support.drives import NOON, rows, ticks, write_csv

FOOT = 0.3048
FRAME = np.arange(301)
T = FRAME / 10


def track(vehicle, start, speed, lane=1, offset=0.0, origin=0):
    """30 s at an even speed, in feet, of a vehicle 15 ft long."""
    columns = {
        "Vehicle_ID": vehicle,
        "Frame_ID": FRAME,
        "Global_Time": 1_118_846_978_900 + origin + 100 * FRAME,
        "Local_X": (lane - 0.5) * 12 + offset,
        "Local_Y": start + speed * T,
        "v_Length": 15.0,
        "v_Vel": speed * 1.0,
        "Lane_ID": lane,
    }
    return pl.DataFrame({name: np.broadcast_to(v, len(T)) for name, v in columns.items()})


def study(path, *, window=None, smooth=0.0):
    cases = Cases(read_tracks(Source([path])), window, 300)
    table = measures_of(cases, smooth)
    return table.rows_by_key("vehicle", named=True, unique=True), " ".join(cases.tracks.remarks)


@pytest.fixture
def measured(tmp_path):
    def measure(*tracks, **options):
        pl.concat(tracks, how="vertical_relaxed").write_csv(tmp_path / "tracks.csv")
        return study(tmp_path / "tracks.csv", **options)

    return measure


def cut_in():
    """At 20 s, 1 enters lane 2 with 85 ft to the leader and 35 ft to the follower."""
    lane = np.where(T < 20, 1, 2)
    return track(1, 0, 50, lane), track(2, 140, 48, 2), track(3, -90, 52, 2)


def test_following_is_the_worst_closing_speed_over_the_net_gap(measured):
    found, _ = measured(track(1, 0, 60), track(2, 415, 50), track(3, 100, 20, lane=2))
    assert found["1"]["mor1"] == pytest.approx(10 / (400 - 300))
    assert found["2"]["mor1"] == found["3"]["mor1"] == 0


def test_lateral_deviation_is_the_offsets_over_the_distance(measured):
    found, _ = measured(track(1, 0, 50, lane=2, offset=np.where(FRAME % 2, 1.5, -1.5)))
    assert found["1"]["mor2"] == pytest.approx(301 * 1.5 / 1500)


def test_speed_variation_uses_the_population_deviation(measured):
    speeds = pl.Series([40.0] * 150 + [60.0] * 150)
    found, _ = measured(track(1, 0, 50).head(300).with_columns(v_Vel=speeds))
    assert found["1"]["mor3"] == pytest.approx(10 / 50)


def test_lane_changes_are_debounced_and_counted_per_metre(measured):
    lane = np.select([FRAME < 50, FRAME < 54, FRAME < 100, FRAME < 200], [1, 2, 1, 2], 3)
    for columns in ([], ["Lane_ID"]):
        found, _ = measured(track(1, 0, 50, lane).drop(columns))
        assert found["1"]["mor4"] == pytest.approx(2 / (1500 * FOOT), rel=1e-5)


def test_insertion_is_the_worse_of_both_gaps_at_the_crossing(measured):
    changer, leader, follower = cut_in()
    assert measured(changer, leader, follower)[0]["1"]["mor5"] == pytest.approx(2 / 35, rel=1e-6)
    assert measured(changer, leader)[0]["1"]["mor5"] == pytest.approx(2 / 85, rel=1e-6)
    assert measured(changer)[0]["1"]["mor5"] == 0


def test_periods_that_overlap_in_time_and_reuse_ids_stay_apart(measured):
    later = track(1, 500, 40, origin=15_000)
    found, remarks = measured(track(1, 0, 60), later, later.sample(20, seed=0))
    assert {name: row["mor1"] for name, row in found.items()} == {"1": 0, "1/2": 0}
    assert "20 rows that are duplicates" in remarks


@pytest.mark.parametrize("error", [{"Local_Y": -349.9}, {"Local_Y": -345}, {"v_Vel": -50}])
def test_one_tracking_error_does_not_set_the_scale(measured, error):
    ((column, size),) = error.items()
    leader = track(2, 415, 50).with_columns(pl.col(column) + pl.Series((FRAME == 50) * size))
    found, remarks = measured(track(1, 0, 60), leader)
    assert found["1"]["mor1"] == pytest.approx(0.1)
    assert "Replaced 1 single-frame spikes" in remarks


def test_an_overlap_is_left_out_with_its_approach(measured):
    found, remarks = measured(track(1, 0, 60), track(2, 215, 50).head(210))
    assert found["1"]["mor1"] == pytest.approx(10 / 22)
    assert "11 impossible gaps" in remarks


def test_blank_and_infinite_cells_and_a_falling_axis_change_nothing(measured):
    def spoil(name, value, frame):
        return pl.when(pl.col("Frame_ID") == frame).then(value).otherwise(name).alias(name)

    spoiled = spoil("Lane_ID", None, 0), spoil("Local_X", np.inf, 9), spoil("Global_Time", None, 7)
    changed = (each.with_columns(-pl.col("Local_Y"), *spoiled) for each in cut_in())
    assert measured(*changed)[0] == measured(*cut_in())[0]


def test_smoothing_takes_out_noise_and_shifts_nothing(measured):
    noisy = track(1, 0, 60).with_columns(v_Vel=60 + pl.Series(np.resize([0, 3, -3], len(T))))
    found, _ = measured(noisy, track(2, 415, 50), smooth=0.8)
    assert found["1"]["mor3"] < measured(noisy)[0]["1"]["mor3"] / 4
    assert found["1"]["mor1"] == pytest.approx(0.1)


def test_a_standing_vehicle_has_no_ratios_and_says_why(measured):
    row = measured(track(1, 0, 0))[0]["1"]
    assert [row[name] for name in MEASURES] == [0, None, None, None, 0]
    assert "mor3: it moved less than 10 m" in row["why_empty"]


def test_a_missing_column_and_short_tracks_are_named(measured):
    with pytest.raises(UserError, match="NGSIM file has no column v_Vel"):
        measured(track(1, 0, 50).drop("v_Vel"))
    with pytest.raises(UserError, match=r"longest has 120.*--min-frames"):
        measured(track(1, 0, 50).head(120))


def test_ngsims_original_text_files_need_no_header(tmp_path):
    lines = [
        f"  {i} {f}  301 {t} {x} {y} 0 0 {size} 6 2 {v} 0 {lane} 0 0 0 0\n"
        for i, f, t, x, y, size, v, lane in pl.concat(cut_in(), how="vertical_relaxed").rows()
    ]
    (tmp_path / "trajectories.txt").write_text("".join(lines))
    row = study(tmp_path / "trajectories.txt")[0]["1"]
    assert (row["mor5"], row["class"]) == (pytest.approx(2 / 35, rel=1e-6), "car")


@pytest.mark.parametrize("sign", [1, -1])
def test_highd_is_resampled_and_read_in_both_directions(tmp_path, sign):
    t = np.arange(751) / 25

    def boxes(vehicle, front, speed, length):
        corner = sign * (front + speed * t) - length * (sign > 0)
        sizes = {"id": vehicle, "y": 9.5, "width": length, "height": 2.0, "laneId": 2}
        moving = pl.DataFrame({"frame": np.arange(751), "x": corner})
        return moving.with_columns(xVelocity=sign * speed, **sizes)

    pl.concat([boxes(1, 0, 30, 4), boxes(2, 192, 25, 12)]).write_csv(tmp_path / "01_tracks.csv")
    row = study(tmp_path / "01_tracks.csv")[0]["1"]
    assert (row["mor1"], row["mor2"]) == (pytest.approx(5 / 30), None)
    (tmp_path / "01_recordingMeta.csv").write_text(
        "frameRate,upperLaneMarkings,lowerLaneMarkings\n25,8;12;16,20;24\n"
    )
    (tmp_path / "01_tracksMeta.csv").write_text("id,class\n1,Car\n2,Truck\n")
    found, _ = study(tmp_path / "01_tracks.csv")
    assert (found["1"]["mor2"], found["2"]["class"]) == (pytest.approx(301 * 0.5 / 900), "truck")


def test_sumo_at_one_hertz_changes_edges_without_changing_lanes(tmp_path):
    def sighting(name, metres, speed, t):
        edge, lane = ("in_1", 0) if metres < 300 else ("out", 1 + (name == "a" and t < 20))
        place = f'pos="{metres % 300 if metres < 300 else metres - 300}" lane="{edge}_{lane}"'
        return f'<vehicle id="{name}" type="car" speed="{speed}" {place}/>'

    steps = "".join(
        f'<timestep time="{t}">{sighting("a", 20 * t, 20, t)}{sighting("b", 85 + 18 * t, 18, t)}'
        "</timestep>\n"
        for t in range(31)
    )
    (tmp_path / "fcd.xml").write_text(f"<fcd-export>{steps}</fcd-export>")
    row = study(tmp_path / "fcd.xml")[0]["a"]
    assert [row[name] for name in MEASURES] == pytest.approx(
        [2 / 20, None, 0, 1 / 600, 2 / 40], abs=1e-7
    )


def test_bsms_give_following_and_speed_and_say_what_they_cannot(tmp_path):
    t = ticks(NOON, 30.1)

    def northward(name, start, speed, lon=0.0):
        lat = (start + speed * T) / 110_574
        return rows(t, name, speed=speed, lat=lat, lon=lon, heading=0.0, length=5.0)

    vehicles = northward("f", 0, 20), northward("l", 85, 18), northward("alone", 0, 20, lon=1.0)
    found, _ = study(write_csv(tmp_path / "bsms.csv", *vehicles))
    assert [found["f"][name] for name in MEASURES] == pytest.approx(
        [0.1, None, 0, None, None], abs=1e-4
    )
    assert (found["l"]["mor1"], found["alone"]["mor1"]) == (0, None)
    assert "mor2: the input gives no lanes" in found["f"]["why_empty"]


def test_simulated_traffic_in_any_order_equals_plain_pandas(tmp_path):
    path = tmp_path / "highway.csv"
    simulate_highway(600, seed=1).sample(fraction=1, shuffle=True, seed=0).write_csv(path)
    found, plain = study(path)[0], pandas_measures.measures(path)
    ours = [[found[str(vehicle)][name] for name in MEASURES] for vehicle in plain["vehicle"]]
    assert len(found) == len(plain)
    assert plain["mor5"].max() > 0
    np.testing.assert_allclose(ours, plain[list(MEASURES)], atol=1e-7)
