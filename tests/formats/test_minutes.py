import numpy as np
import pytest

from drivenorm.formats.wire.decoded import Decoded
from drivenorm.formats.wire.minutes import Minutes


def rebuilt(minutes, marks, clock, envelope=np.nan, stream="host"):
    count = len(marks)
    values = np.full((count, 1), envelope)
    decoded = Decoded(np.arange(count), values, [""] * count, np.array(marks), np.zeros(count))
    minutes.complete(decoded, [stream] * count, clock)
    return values[:, 0].tolist()


@pytest.mark.parametrize(
    ("mark", "near", "expected"), [(59.9, 600.1, 599.9), (0.1, 599.9, 600.1), (60.5, 600.0, 600.5)]
)
def test_the_nearest_minute_is_taken_from_the_envelope_or_else_the_clock(mark, near, expected):
    assert rebuilt(Minutes(), [mark], clock=9000.0, envelope=near) == [expected]
    assert rebuilt(Minutes(), [mark], clock=near) == [expected]


def test_a_fast_stream_runs_on_through_many_minutes_and_neighbours_share_its_time():
    minutes = Minutes()
    assert rebuilt(minutes, [t % 60 for t in range(0, 200, 10)], clock=600.0) == list(
        range(600, 800, 10)
    )
    assert rebuilt(minutes, [11.0], clock=601.0, stream="others") == [791]


def test_after_a_silence_the_clock_decides_again():
    minutes = Minutes()
    rebuilt(minutes, [1.0], clock=600.0)
    assert rebuilt(minutes, [2.0], clock=6000.0) == [6002]
