"""A real scheduler and worker processes, on loopback."""

import contextlib
import io
import sqlite3

import pytest

from drivenorm.formats.files.source import Source, split
from drivenorm.scanning import cluster
from drivenorm.scanning.output import Output
from drivenorm.scanning.scanner import Scanner
from drivenorm.state.database import open_state
from drivenorm.state.history import SharedHistory
from drivenorm_sim.driving import interleave
from support.cluster import dask_cluster
from support.drives import DEFAULT, commute, emergency_stop, write_csv
from support.processes import drivenorm, refusal


@pytest.fixture
def dask(tmp_path):
    with dask_cluster(tmp_path) as started:
        yield started


def archive(path, days):
    """Vehicles mixed, and the later day first."""
    names = "abcdef"
    parts = [interleave([commute(day, 120, name) for name in names]) for day in reversed(days)]
    return write_csv(path, *parts, *(emergency_stop(days[-1] + 0.2, name) for name in names))


def tables(folder):
    with contextlib.closing(sqlite3.connect(folder / "state.sqlite")) as db:
        return sorted(db.execute("SELECT * FROM days")), sorted(
            db.execute("SELECT vehicle, t FROM checkpoints")
        )


def test_a_cluster_gives_a_local_scans_events_seconds_and_tables(dask, tmp_path):
    for number, days in enumerate([(0, 1), (1, 2)]):  # the second starts from the first's state
        path, printed = archive(tmp_path / f"{number}.csv", days), []
        for name, options in {"local": [], "cluster": ["--cluster", dask[0]]}.items():
            seconds = tmp_path / f"{name}.csv"
            result = drivenorm(
                "scan", path, "--state", tmp_path / name, "--seconds", seconds, *options
            )
            printed.append((result.stdout, result.stderr.splitlines()[-1], seconds.read_text()))
        assert printed[0] == printed[1]
        assert '"raised"' in printed[0][0]
        assert tables(tmp_path / "local") == tables(tmp_path / "cluster")
    (tmp_path / "junk.csv").write_text("a,b\n1,2\n")
    assert "junk.csv: found neither" in refusal("scan", tmp_path / "junk.csv", "--cluster", dask[0])


def test_one_file_is_split_and_a_lost_worker_costs_no_result(dask, tmp_path, monkeypatch):
    address, workers = dask
    monkeypatch.setattr("drivenorm.formats.files.source.PIECE_BYTES", 200_000)
    monkeypatch.setattr(cluster, "_ROWS_PER_JOB", 3000)
    source, output, events = (
        Source([archive(tmp_path / "a.csv", (0, 1))]),
        Output(False),
        io.BytesIO(),
    )
    assert len(list(split(source.paths, source.reading))) > 5

    def kill_a_worker_with_its_rows(task):
        if task == "judging":
            workers[0].kill()
        return contextlib.nullcontext(lambda share: None)

    with open_state(tmp_path / "cluster", DEFAULT) as state:
        history = SharedHistory(state.db)
        cluster.scan_on_cluster(
            address, Scanner(DEFAULT), source, history, output, kill_a_worker_with_its_rows
        )
        state.commit()
    output.deliver(events, None)
    assert (
        events.getvalue().decode()
        == drivenorm("scan", *source.paths, "--state", tmp_path / "local").stdout
    )
    assert tables(tmp_path / "local") == tables(tmp_path / "cluster")
