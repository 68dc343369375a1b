import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivenorm.engine.risk.features import FEATURES
from drivenorm.engine.risk.windows import WindowCutter
from support.drives import NOON, cut, rows, ticks


def windows(*batches, frames=50):
    cutter = WindowCutter(frames, capacity=1)
    parts = [p for b in batches for p in cutter.cut(np.zeros(len(b), np.int32), b.motion)]
    return [pair for found, series in parts for pair in zip(found, series, strict=True)]


@given(st.integers(0, 2**32), st.lists(st.integers(0, 300), max_size=5))
def test_uneven_samples_give_numpys_interpolation_however_they_are_batched(seed, places):
    random = np.random.default_rng(seed)
    t = NOON + random.choice([0.06, 0.1, 0.14, 0.5], 300).cumsum()
    speed, ax = random.uniform(5, 20, 300), random.normal(size=300)
    found = windows(*cut(rows(t, speed=speed, ax=ax), places))
    assert len(found) == int(((t[-1] - t[0] + 0.005) * 10 + 1) // 50)
    for number, (window, series) in enumerate(found):
        frames = t[0] + 5 * number + np.arange(50) / 10
        np.testing.assert_allclose(
            series, [np.interp(frames, t, v) for v in (speed, ax)], atol=1e-3
        )
        assert window.mor3 == pytest.approx(series[0].std() / series[0].mean())


def test_a_gap_starts_the_count_again_and_standing_is_not_judged():
    found = windows(
        rows(ticks(NOON, 8)), rows(ticks(NOON + 11, 5)), rows(ticks(NOON + 16, 9), speed=0)
    )
    assert [window.start - NOON for window, _ in found] == [0, 11]


def test_without_an_accelerometer_the_change_of_speed_stands_in():
    t = ticks(NOON, 5)
    ((_, series),) = windows(rows(t, speed=10 + 2 * (t - NOON)))
    np.testing.assert_allclose(series[1, 1:], 2)


def test_the_spectrum_is_equation_13_over_the_length():
    n = np.arange(400)
    series = np.array(
        [[20 + 4 * np.cos(2 * np.pi * 3 * n / 400), np.sin(2 * np.pi * 14 * n / 400)]]
    )
    expected = np.zeros(30)
    expected[[0, 3, 15 + 14]] = 20, 2, 0.5
    np.testing.assert_allclose(FEATURES["dft"].of(series)[0], expected, atol=1e-12)
