import io
import os
import subprocess
from dataclasses import replace

import pytest

import drivenorm as api
from drivenorm.bsm import Categorical
from drivenorm.formats import containers
from drivenorm.formats.files import sorting
from drivenorm.formats.files.source import Source
from drivenorm.scanning.output import Output
from drivenorm.scanning.scanner import Scanner
from drivenorm.state.database import scratch_state
from support.drives import DEFAULT, commute, emergency_stop, write_csv
from support.processes import COMMAND, drivenorm, printed, refusal


def shown(state):
    return [printed("profile", "show", name, "--state", state, "--json") for name in "ab"]


def test_a_vehicle_that_comes_back_earlier_gives_the_results_of_a_tidy_file(tmp_path):
    a, b = ([commute(0, 100, name), emergency_stop(1, name)] for name in "ab")
    results = []
    for name, parts in {"tidy": [*a, *b], "mixed": [a[1], *b, a[0]]}.items():
        path, seconds = write_csv(tmp_path / f"{name}.csv", *parts), tmp_path / "seconds.csv"
        result = drivenorm("scan", path, "--state", tmp_path / name, "--seconds", seconds)
        results.append((result.stdout, result.stderr, seconds.read_text(), shown(tmp_path / name)))
    assert results[0] == results[1]


def test_a_killed_scan_leaves_its_state_whole_and_a_repeat_counts_nothing_twice(tmp_path):
    state = tmp_path / "state"
    first = write_csv(tmp_path / "first.csv", *(commute(0, 100, name) for name in "ab"))
    drivenorm("scan", first, "--state", state)
    before = shown(state)
    later = write_csv(
        tmp_path / "later.csv", *(emergency_stop(d, n) for n in "ab" for d in range(1, 99))
    )
    command = [*COMMAND, "scan", later, "--state", state]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as scan:
        assert scan.stdout.read(1)  # all is judged, and the rest of the events fill the pipe
        scan.kill()
    assert shown(state) == before
    drivenorm("scan", first, "--state", state)
    assert shown(state) == before


def test_a_blank_driver_is_kept_whether_or_not_other_vehicles_have_one():
    stop = emergency_stop(0)
    (batch,) = sorting.sort_each_vehicle([replace(stop, driver=Categorical.repeat("", len(stop)))])
    assert batch.driver.first == ""


def test_the_seconds_are_written_though_nobody_reads_the_events():
    class ClosedPipe(io.BytesIO):
        def flush(self):
            raise BrokenPipeError

    output, seconds = Output(wants_seconds=True), io.BytesIO()
    output.seconds.write(b"rows")
    with pytest.raises(BrokenPipeError):
        output.deliver(ClosedPipe(), seconds)
    assert seconds.getvalue() == b"rows"


def test_a_cluster_is_not_given_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    assert "cannot read a pipe" in refusal("scan", pipe, "--cluster", "unused")


def test_results_do_not_depend_on_how_a_vehicle_is_cut_into_batches(tmp_path, monkeypatch):
    def driven(batch, driver):
        return replace(batch, driver=Categorical.repeat(driver, len(batch)))

    a = [driven(commute(2, 100, "a"), "ann"), commute(0, 100, "a"), emergency_stop(1, "a")]
    b = [emergency_stop(1, "b"), commute(0, 100, "b")]
    whole = api.scan(grouped := write_csv(tmp_path / "grouped.csv", *a, *b))
    monkeypatch.setattr(containers, "BLOCK", 30_000)
    monkeypatch.setattr(sorting, "_BATCH_ROWS", 500)
    for path in (grouped, write_csv(tmp_path / "mixed.csv", a[0], *b, *a[1:])):
        cut = api.scan(path)
        for part in ("events", "seconds", "table"):
            assert getattr(cut, part).equals(getattr(whole, part))


def test_results_do_not_depend_on_the_number_of_threads(tmp_path):
    drives = [
        drive
        for number in range(12)
        for drive in (
            commute(0, 20 + 300 * (number % 3), f"v{number}"),
            emergency_stop(1, f"v{number}"),
        )
    ]
    path, found = write_csv(tmp_path / "fleet.csv", *drives), []
    for threads in (1, 2, 7):
        output, events, seconds = Output(wants_seconds=True), io.BytesIO(), io.BytesIO()
        with scratch_state(DEFAULT) as state:
            Scanner(DEFAULT, threads=threads).run(Source([path]), state, state.history, output)
            stored = {name: state.history.stored_vehicle(name) for name in state.history.vehicles()}
        output.deliver(events, seconds)
        found.append((events.getvalue(), seconds.getvalue(), output.summary, stored))
    assert found[0][2].counts["flags"] >= 12
    assert found[0] == found[1] == found[2]
