import io

import numpy as np
import polars as pl
import pytest

from drivenorm.formats.tables.small import Label
from drivenorm.settings import Method
from drivenorm.study.thresholds import checks as samples
from drivenorm.study.thresholds.checks import check
from drivenorm.study.thresholds.sweep import TRIED, sweep
from drivenorm.study.thresholds.validation import validate
from support.drives import DAY, NOON, PAPER, commute, judge, rows, ticks, write_csv
from support.processes import drivenorm, refusal

DRIVES = [commute(day, 300) for day in (0, 1, 20, 40)]


def trips(method):
    return [event for event in judge(*DRIVES, method=method) if hasattr(event, "judged_s")]


def test_each_row_of_the_sweep_is_a_scan_with_that_one_setting():
    table = sweep(DRIVES, PAPER)
    assert table.height == sum(map(len, TRIED.values()))
    assert table["abnormal_share"].n_unique() > 8
    for name, value, share in table.gather_every(3).rows():
        own = trips(Method(preset="paper", **{name: value}))
        assert share == sum(t.abnormal_s for t in own) / sum(t.judged_s for t in own)


def test_the_checks_find_what_was_planted():
    random, t = np.random.default_rng(0), ticks(NOON, 5000)
    white = random.normal(5, 1, len(t))
    slow = np.convolve(random.normal(size=len(t)), np.ones(20) / 20, "same")
    sample = samples.sample_of([rows(t, ax=white, ay=slow)], seed=0)
    found = check(sample).table().rows_by_key("kpi", named=True, unique=True)
    assert found["ax_pos"]["beyond_two_deviations"] == pytest.approx(0.0228, abs=0.003)
    assert found["ax_neg"]["beyond_two_deviations"] is None
    assert found["ax_pos"]["autocorrelation_0.1s"] == pytest.approx(0, abs=0.02)
    assert found["jx_pos"]["autocorrelation_0.1s"] == pytest.approx(-0.5, abs=0.02)
    assert found["ay_pos"]["autocorrelation_1s"] == pytest.approx(0.5, abs=0.05)
    assert found["ay_pos"]["correlation_ay_neg"] < -0.3


def test_the_sample_is_bounded(monkeypatch):
    monkeypatch.setattr(samples, "MAX_ROWS", 1000)
    assert samples.sample_of((rows(ticks(NOON + n * DAY, 30)) for n in range(50)), 0).height == 900


def test_a_crash_trip_is_held_against_the_drivers_other_trips():
    crash, (*_, second, third, fourth) = NOON + 20 * DAY + 100, trips(PAPER)
    (row,) = validate(DRIVES, PAPER, [Label("car", crash, crash + 4)], None).to_dicts()
    assert (row["crash_s"], row["crash_share"]) == (
        third.judged_s,
        third.abnormal_s / third.judged_s,
    )
    assert row["ordinary_s"] == second.judged_s + fourth.judged_s
    (near,) = validate(DRIVES, PAPER, [Label("car", crash, crash + 4)], 5).to_dicts()
    assert 0 < near["crash_s"] <= 15
    assert near["crash_s"] + near["ordinary_s"] == row["crash_s"] + row["ordinary_s"]


def test_the_commands_print_tables_and_draw_their_figures(tmp_path):
    path, crashes = write_csv(tmp_path / "a.csv", *DRIVES), tmp_path / "crashes.csv"
    crashes.write_text(f"vehicle,start\ncar,{NOON + DAY + 50}\n")

    def table(*arguments):
        return pl.read_csv(
            io.StringIO(drivenorm("study", *arguments, path, "--plots", tmp_path).stdout)
        )

    assert table("sweep").columns == ["parameter", "value", "abnormal_share"]
    assert table("checks").height == 8
    assert table("validate", "--crashes", crashes)["crashes"].to_list() == [1]
    shares = table("outliers", "--rows", 1000).filter(algorithm="IF")["share"]
    assert shares.to_list() == pytest.approx([0.05, 0.05], abs=0.01)
    assert len(list(tmp_path.glob("*.png"))) == 7
    assert "earlier days" in refusal("study", "sweep", path, "--to", NOON + 1000)
