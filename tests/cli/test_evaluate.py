import pytest

from drivenorm.scanning.evaluate import rate, share
from support.drives import DAY, NOON, commute, emergency_stop, write_csv
from support.processes import drivenorm, printed, refusal


def test_intervals_match_published_values():
    assert share(8, 10) == pytest.approx((0.8, 0.490, 0.943), abs=1e-3)
    assert rate(10, 2) == pytest.approx((5, 4.795 / 2, 18.39 / 2), abs=0.01)
    assert rate(0, 1) == pytest.approx((0, 0, 3.69), abs=0.03)


def test_recall_other_alerts_and_delay_beside_fixed_rules(tmp_path):
    drives = write_csv(tmp_path / "d.csv", commute(0), emergency_stop(1), emergency_stop(2))
    (labels := tmp_path / "labels.csv").write_text(
        f"Events\n\nVehicle;Start;End\ncar;{NOON + DAY + 8};{NOON + DAY + 14}\n"
        "car;2023-12-09T12:05:00Z;\nbus;2023-12-09T12:05:00Z;\n"
    )
    (result,) = printed("evaluate", drives, "--labels", labels, "--json")
    assert (result["events"], result["events_without_data"]) == (2, 1)
    scores = {score["rule"]: score for score in result["scores"]}
    for rule in ("drivenorm", "fixed 0.4 g"):
        assert scores[rule]["recall"][0] == 0.5
        assert scores[rule]["alerts_per_h"][0] * result["other_hours"] == pytest.approx(1)
        assert 0 < scores[rule]["median_delay_s"] < 1
    assert "50% (9% to 91%)" in drivenorm("evaluate", drives, "--labels", labels).stdout


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n", "no header with vehicle and start"),
        ("vehicle,start\ncar,soon\n", "line:2: t_unreadable"),
        ("vehicle,start,end\ncar,9,8\n", "the end is before the start"),
        ("vehicle,start\ncar,9\n", "no label falls within the data"),
    ],
)
def test_bad_labels_are_refused(tmp_path, content, message):
    (labels := tmp_path / "labels.csv").write_text(content)
    assert message in refusal(
        "evaluate", write_csv(tmp_path / "d.csv", commute(0, 5)), "--labels", labels
    )
