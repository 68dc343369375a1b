import pytest

from drivenorm.state.profiles import view_profile
from support.drives import DAY, NOON, commute, feed, judge, rows, running


def learned(*offsets):
    """How many accelerations and jerks enter the table, when ax rises with time."""
    with running() as (runner, state):
        feed(runner, rows([NOON + o for o in offsets], ax=[1 + o % 100 / 10 for o in offsets]))
        counts = {row.kpi: row.n for row in view_profile(state, "car").table}
    assert "jx_neg" not in counts
    return counts["ax_pos"], counts.get("jx_pos", 0)


@pytest.mark.parametrize(
    ("offsets", "expected"),
    [
        pytest.param((0, 0.1, 0.2), (3, 2), id="in order"),
        pytest.param((0, 0, 0.1, 0.1, 0.2, 0), (3, 2), id="duplicates"),
        pytest.param((0, 0.1, 0.3, 0.2, 0.4), (5, 3), id="late"),
        pytest.param((0.1, 0, 0.2), (3, 1), id="late at the very start"),
        pytest.param((0, 0.1, 1.1, 1.2), (4, 2), id="gap"),
        pytest.param((0, 10, 20, 30), (4, 0), id="sparse"),
        pytest.param((0, 0.1, 3600, 0.2, 0.3), (4, 3), id="one from the future"),
        pytest.param((0, 0.1, -3600, 0.2, 0.3), (4, 3), id="one from the past"),
        pytest.param((9e8, 0, 0.1), (2, 1), id="wild first"),
        pytest.param((0, 0.1, 9e8), (2, 1), id="wild last"),
        pytest.param((0, 0.1, -3600, -3599.9), (4, 2), id="clock set back"),
    ],
)
def test_only_successive_samples_make_jerk_and_each_sample_counts_once(offsets, expected):
    assert learned(*offsets) == expected


def test_a_drive_sent_twice_is_judged_twice_and_learned_once():
    with running() as (runner, state):
        feed(runner, commute(0))
        first = feed(runner, commute(1))
        before = view_profile(state, "car")
        assert feed(runner, commute(1)) == first
        assert view_profile(state, "car") == before


def test_a_burst_of_old_messages_in_mid_drive_changes_nothing():
    drive = commute(1)
    resent = (drive[:2000], drive[1500:1550], drive[2000:])
    assert judge(commute(0), *resent) == judge(commute(0), drive)


@pytest.mark.parametrize("shift", [-19_000 * DAY, 5_000 * DAY])
def test_a_wrong_clock_erases_nothing(shift):
    with running() as (runner, state):
        feed(runner, *(commute(day, 20) for day in range(60)))
        wrong = commute(60, 20)
        wrong.t[:] += shift
        feed(runner, wrong)
        kept = {day.number - 19_700 for day in state.history.days("car")}
    assert kept >= set(range(1, 60))
