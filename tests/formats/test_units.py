import numpy as np
import polars as pl
import pytest

from drivenorm.errors import UserError
from drivenorm.formats.files.source import Source
from drivenorm.formats.tables.writer import to_frame
from drivenorm.settings import Reading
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
