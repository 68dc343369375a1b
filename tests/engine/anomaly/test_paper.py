import numpy as np
import pytest

from drivenorm.engine.history import date_of
from drivenorm.events import Trip
from drivenorm.settings import Method
from drivenorm.state.profiles import view_profile
from support import reference
from support.drives import DAY, NOON, commute, feed, flags, judge, rows, running, ticks


def motion_of(batches):
    return [np.concatenate([b.column(f) for b in batches]) for f in ("t", "speed", "ax", "ay")]


def history(day=0):
    """A minute at 10 m/s in which every KPI gets a limit: about 0.4 m/s² and 6 m/s³."""
    random = np.random.default_rng(day)
    return rows(
        ticks(NOON + day * DAY, 60), ax=random.normal(0, 0.2, 600), ay=random.normal(0, 0.2, 600)
    )


def jolt(start):
    """Three KPIs are outliers at start + 0.5."""
    return rows(ticks(start, 1), ax=[0] * 5 + [-3] * 5, ay=[0] * 4 + [0.3] + [0.6] * 5)


@pytest.mark.parametrize(
    "settings",
    [{}, {"n_v": 2, "n_std": 3.0}, {"n_v": 8, "n_s": 3}, {"n_s": 4, "n_s_kpis": 1}, {"n_d": 1}],
    ids=str,
)
def test_flags_equal_the_plain_reference(settings):
    drives = [commute(day, 900) for day in (0, 1, 2, 4, 5)]
    events = flags(judge(*drives, method=Method(preset="paper", **settings)))
    expected = reference.flags(motion_of(drives), **settings)
    assert len(expected) > 10
    assert [(event.state, event.kind, event.t) for event in events] == expected


def test_a_flag_is_raised_at_the_sample_that_completes_the_rule_with_its_reasons():
    raised, cleared = flags(judge(history(), jolt(NOON + DAY)))
    assert (raised.kind, raised.t, cleared.t) == ("simultaneous", NOON + DAY + 0.5, NOON + DAY + 10)
    assert [(r.kpi, r.value) for r in raised.reasons] == [
        ("ax_neg", -3),
        ("ay_pos", 0.6),
        ("jx_neg", -30),
    ]
    assert raised.reasons[0].text == "braking 3.0 m/s² at 22 mph, limit 0.4"
    assert raised.episode_id == cleared.episode_id
    assert raised.event_id != cleared.event_id


def test_two_kpis_for_ten_successive_seconds_raise_the_second_rule():
    def held_for(seconds):
        return flags(judge(history(), rows(ticks(NOON + DAY, seconds), ax=1.0, ay=1.0)), "raised")

    assert held_for(9) == []
    assert [(event.kind, event.t) for event in held_for(12)] == [("successive", NOON + DAY + 9)]


def test_the_first_day_judges_nothing_and_says_so():
    events = judge(history(), jolt(NOON + 3600))
    assert [(type(event), event.judged_s) for event in events] == [(Trip, 0), (Trip, 0)]


@pytest.mark.parametrize(("days_later", "count"), [(30, 1), (31, 0)])
def test_a_31st_day_moves_the_first_out_of_the_window(days_later, count):
    assert len(flags(judge(history(), jolt(NOON + days_later * DAY)), "raised")) == count


def test_the_hour_at_which_a_day_ends_is_a_setting():
    method = Method(preset="paper", day_ends_at=13)
    assert flags(judge(history(), jolt(NOON + 3599), method=method)) == []
    assert len(flags(judge(history(), jolt(NOON + 3600), method=method))) == 2


def test_a_stuck_channel_never_passes_its_own_limit():
    days = [rows(ticks(NOON + day * DAY, 60), ax=0.01, ay=-9.89) for day in range(4)]
    assert flags(judge(*days, method=Method(preset="paper", n_v=1))) == []


def test_the_table_equals_the_plain_reference_across_midnight_and_unavailable_values():
    drive = commute(0)
    drive.t[:] += 43_000
    drive.column("ay")[::7] = drive.column("speed")[::11] = np.nan
    with running() as (runner, state):
        feed(runner, drive)
        view = view_profile(state, "car")
    assert view.days == [date_of(19_700), date_of(19_701)]
    expected = reference.table(motion_of([drive]), 19_700, 19_701)
    assert {(r.bin, r.kpi): pytest.approx((r.n, r.mean, r.std)) for r in view.table} == expected
