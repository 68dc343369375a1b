import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivenorm.engine.anomaly.limits import outlier_limits
from drivenorm.engine.anomaly.table import deviations, empty_table, merged
from drivenorm.engine.history import Coverage
from drivenorm.settings import Method


def summary(values):
    table = empty_table()
    table[3, 1] = (len(values), np.mean(values), np.var(values) * len(values))
    return table


@given(st.lists(st.lists(st.floats(0.01, 20), min_size=2, max_size=20), min_size=1, max_size=5))
def test_merged_days_equal_one_pass_over_all_their_samples(days):
    table, values = merged(map(summary, days)), np.concatenate(days)
    assert table["n"].sum() == len(values)
    assert table["mean"][3, 1] == pytest.approx(values.mean())
    assert deviations(table)[3, 1] == pytest.approx(values.std(ddof=1), abs=1e-9)


def test_a_cell_needs_thirty_samples_to_have_a_limit():
    assert np.isnan(outlier_limits(summary([1.0] * 29), Method())).all()
    assert outlier_limits(summary([1.0] * 30), Method())[3, 1] == 1


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 8)), max_size=8), st.integers(0, 60))
def test_coverage_knows_every_interval_that_was_added(intervals, t):
    coverage = Coverage()
    for first, length in intervals:
        coverage.add(first, first + length)
    stretch = coverage.around(t)
    assert stretch.start <= t < stretch.end
    for moment in (m / 2 for m in range(130) if stretch.start <= m / 2 < stretch.end):
        assert stretch.covered == any(a <= moment <= a + length for a, length in intervals)
