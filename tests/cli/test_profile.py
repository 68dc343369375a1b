import pytest

from support.drives import commute, write_csv
from support.processes import drivenorm, printed, refusal


@pytest.fixture(autouse=True)
def _two_vehicles(tmp_path):
    drives = [commute(day, 60, name) for name in ("private-name", "bus") for day in (0, 1)]
    drivenorm("scan", write_csv(tmp_path / "d.csv", *drives), "--state", tmp_path / "state")


def test_list_and_show():
    (summaries,) = printed("profile", "list", "--json")
    assert summaries[0] == {"vehicle": "bus", "days": 2, "last_day": "2023-12-10", "drivers": []}
    assert (
        "2 days with data, 2023-12-09 to 2023-12-10" in drivenorm("profile", "show", "bus").stdout
    )
    assert "there is no profile of 'tram'" in refusal("profile", "show", "tram")


def test_an_export_imports_to_the_same_table_and_overwrites_nothing_unasked(tmp_path):
    drivenorm("profile", "export", "bus", "--out", file := tmp_path / "bus.json")
    drivenorm("profile", "import", file, "--state", other := tmp_path / "other")
    show = ("profile", "show", "bus", "--json")
    assert printed(*show, "--state", other) == printed(*show)
    assert "--replace" in refusal("profile", "import", file)
    file.write_text(file.read_text().replace('"bin":', '"bin":999'))
    assert "cells.0.bin" in refusal("profile", "import", file, "--replace")
    assert printed(*show, "--state", other) == printed(*show)


def test_reset_leaves_no_trace(tmp_path):
    drivenorm("profile", "reset", "private-name")
    assert [summary["vehicle"] for summary in printed("profile", "list", "--json")[0]] == ["bus"]
    assert not any(b"private-name" in file.read_bytes() for file in (tmp_path / "state").iterdir())
