import numpy as np
import polars as pl
import pytest

import drivenorm
from drivenorm.errors import UserError
from drivenorm.formats.files.source import Source
from drivenorm.formats.tables.writer import to_frame
from drivenorm.settings import Reading
from drivenorm_sim.driving import Drive, Habits
from support.drives import commute

DRIVE = commute(0)
OTHER_UNITS = [
    ({"speed": 1 / 0.44704}, {"speed": "mph"}),
    ({"speed": 3.6}, {"speed": "km/h"}),
    ({"ax": 1 / 9.80665, "ay": 1 / 9.80665}, {"ax": "g", "ay": "g"}),
    ({"speed": 3.6, "ax": 1 / 9.80665, "ay": 1 / 9.80665}, {"speed": "km/h", "ax": "g", "ay": "g"}),
    ({"yaw": np.pi / 180}, {"yaw": "rad/s"}),
    ({"t": 1000}, {"t": "ms"}),
]


def read(frame, path, **settings):
    frame.write_csv(path / "d.csv")
    return np.concatenate(
        [b.values for b in Source([path / "d.csv"], reading=Reading(**settings)).batches()]
    )


def scaled(factors):
    return to_frame(DRIVE).with_columns(pl.col(field) * factor for field, factor in factors.items())


@pytest.mark.parametrize("dropped", [(), ("lat", "lon")])
@pytest.mark.parametrize(("factors", "units"), OTHER_UNITS, ids=str)
def test_other_units_are_noticed_and_the_message_gives_the_setting(
    factors, units, dropped, tmp_path
):
    setting = ", ".join(f"{field}: {unit}" for field, unit in units.items())
    with pytest.raises(UserError, match=f"units={{{setting}}}"):
        read(scaled(factors).drop(dropped), tmp_path)


@pytest.mark.parametrize(("factors", "units"), OTHER_UNITS, ids=str)
def test_units_come_from_the_settings_or_the_header(factors, units, tmp_path):
    np.testing.assert_allclose(
        read(scaled(factors), tmp_path, units=units), DRIVE.values, rtol=1e-12
    )
    named = scaled(factors).rename({field: f"{field} ({unit})" for field, unit in units.items()})
    np.testing.assert_allclose(read(named, tmp_path), DRIVE.values, rtol=1e-12)


def test_other_names_and_spellings_of_time_are_mapped_in_the_settings(tmp_path):
    frame = pl.DataFrame({"Car": ["7"], "When": ["01/02/2024 10:00:00.5"], "Velocity": [3.0]})
    columns = {"sender": "Car", "t": "when", "speed": "Velocity"}
    times = {"time_format": "%d/%m/%Y %H:%M:%S%.f", "time_zone": "Europe/Berlin"}
    assert read(frame, tmp_path, columns=columns, **times)[0, :2].tolist() == [1706778000.5, 3]
    with pytest.raises(UserError, match="there is no column 'Gas'"):
        read(frame, tmp_path, columns=columns | {"ax": "Gas"}, **times)
    with pytest.raises(UserError, match="the unit of speed can be m/s, km/h"):
        read(frame, tmp_path, columns=columns, units={"speed": "knots"}, **times)


def crash(drive, recorded):
    """The drive ends at a wall, and the accelerometer records only a share of the pulse."""
    frame = to_frame(drive.change_speed(0, 35).cruise(5).batch("1", 1.7e9))
    ax = pl.col("ax")
    return frame.with_columns(ax=pl.when(ax < -5).then(ax * recorded).otherwise(ax))


@pytest.mark.parametrize("recorded", [0.1, 0.28, 0.3, 0.45, 0.9])
def test_a_crash_pulse_is_not_taken_for_another_unit(recorded, tmp_path):
    frame = crash(Drive(14).cruise(20), recorded).drop("lat", "lon")
    assert len(read(frame, tmp_path)) == frame.height


def test_a_drive_that_ends_in_a_crash_is_scanned(tmp_path):
    crash(Drive(14).cruise(20), 0.28).drop("lat", "lon").write_csv(tmp_path / "d.csv")
    assert drivenorm.scan(tmp_path / "d.csv").seconds.height > 20


def test_a_crash_does_not_hide_another_unit(tmp_path):
    frame = crash(Drive().commute(Habits(), 180).change_speed(14, 2), 0.28)
    with pytest.raises(UserError, match=r"units={ax: g, ay: g}"):
        read(frame.with_columns(pl.col("ax", "ay") / 9.80665), tmp_path)


def test_one_manoeuvre_is_too_little_evidence(tmp_path):
    frame = to_frame(Drive(14).cruise(20).change_speed(0, 2).batch("1", 1.7e9))
    assert len(read(frame.with_columns(pl.col("ax") * 0.45).drop("lat", "lon"), tmp_path))


@pytest.mark.parametrize("gain", [0.6, 0.9, 1.47])
def test_a_sensors_gain_is_not_taken_for_a_pair_of_units(gain, tmp_path):
    assert len(read(scaled({"ax": gain}).drop("lat", "lon"), tmp_path))


def test_positions_reveal_a_pair_of_units_that_nearly_cancel(tmp_path):
    with pytest.raises(UserError, match=r"units={speed: mph, ax: ft/s2, ay: ft/s2}"):
        read(scaled({"speed": 1 / 0.44704, "ax": 1 / 0.3048}), tmp_path)


def test_a_tilted_sensor_does_not_hide_another_unit(tmp_path):
    with pytest.raises(UserError, match=r"units={ax: g, ay: g}"):
        read(scaled({}).with_columns((pl.col("ax") + 0.8) / 9.80665), tmp_path)


def test_high_speeds_suggest_another_unit_unless_the_sensor_is_stuck(tmp_path):
    frame = to_frame(Drive(25).change_speed(35, 1).batch("1", 1.7e9)).select("sender", "t", "speed")
    with pytest.raises(UserError, match="many speeds are above 70"):
        read(frame.with_columns(pl.col("speed") * 3.6), tmp_path)
    assert len(read(frame.with_columns(speed=129.6), tmp_path)) == frame.height
