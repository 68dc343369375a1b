"""How impacts, escalations and speeds read in the report and in CSV."""

import pytest

from drivenorm.cloud.store.database import open_store
from drivenorm.cloud.store.queries import Scope
from drivenorm.settings import Settings
from drivenorm.web.exports import as_csv
from drivenorm.web.report import write_report
from support.drives import DAY, NOON, commute, write_csv
from support.processes import drivenorm
from support.stores import escalation, fill, impact


@pytest.mark.parametrize(
    ("unit", "other", "stop", "change"), [("mph", "km/h", 42, 31), ("km/h", "mph", 68, 50)]
)
def test_impacts_and_escalations_read_plainly_in_either_unit(unit, other, stop, change, tmp_path):
    reasons = [
        {"kpi": "ax_neg", "value": -4, "limit": -4.3, "text": "Hard stop from 42 to 0 mph"},
        {"kpi": "jx_neg", "value": -30, "limit": -9, "text": "<b>braking jerk"},
    ]
    trace = impact("", 0)["trace"] | {"jx": [-30] * 7, "limits": {"jx_neg": [-9] * 7}}
    events = [
        escalation("a", NOON, "high", reasons=reasons, trace=trace),
        impact("b", NOON, aftermath="stood", direction="rear"),
    ]
    scope, settings = Scope(NOON, NOON + DAY), Settings(speed_unit=unit)
    with open_store(fill(tmp_path, events)) as db:
        page = write_report(db, scope, settings)
        rows = b"".join(as_csv(db, scope, settings.time_zone)).decode()
    in_order = [
        "A collision, or a blow like one, from behind.",
        f"velocity by {change} {unit}. The vehicle then stood still.",
        f"Hard stop from {stop} to 0 {unit}",
        "&lt;b&gt;braking jerk",
        "Jerk forward",
    ]
    assert sorted(in_order, key=page.index) == in_order
    assert other not in page
    assert ",flag,acute,high,,Hard stop" in rows
    assert ",13.9,rear,stood" in rows


def test_limits_by_speed_follow_the_unit(tmp_path):
    path, out = write_csv(tmp_path / "a.csv", commute(0, 120)), tmp_path / "report.html"
    drivenorm("report", path, "--out", out, "--set", "speed_unit=km/h")
    assert "by km/h" in out.read_text()
    assert "mph" not in out.read_text()
