import os
from pathlib import Path

import pytest
from hypothesis import settings

from support.mqtt import Mosquitto, find_mosquitto
from support.processes import Processes
from support.rig import rigged
from support.webhook import Webhook

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")
    parser.addoption("--accept", action="store_true", help="rewrite the files in tests/reference")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which --no-skips forbids: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path):
    """Keep the developer's settings and state out of the tests."""
    for name in [name for name in os.environ if name.startswith("DRIVENORM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DRIVENORM_STATE", str(tmp_path / "state"))


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def spmd(data):
    return data / "spmd" / "BsmP1.csv.gz"


@pytest.fixture
def new_broker(tmp_path):
    if not find_mosquitto():
        pytest.skip("mosquitto is not installed")
    brokers = []

    def start(**options):
        brokers.append(Mosquitto(tmp_path / f"mosquitto{len(brokers)}", **options))
        return brokers[-1].start()

    yield start
    for broker in brokers:
        broker.stop()


@pytest.fixture
def broker(new_broker):
    return new_broker()


@pytest.fixture
def spawn(tmp_path):
    processes = Processes(tmp_path)
    yield processes.spawn
    processes.kill_all()


@pytest.fixture
def rig(tmp_path):
    if not find_mosquitto():
        pytest.skip("mosquitto is not installed")
    with rigged(tmp_path) as rig:
        yield rig
        if rig.daemon:
            print(rig.daemon.log.read_text())  # shown if the test failed


@pytest.fixture
def webhook():
    started = []
    yield lambda status=200: started.append(Webhook(status)) or started[-1]
    for each in started:
        each.awake.set()
        each.shutdown()
        each.server_close()


@pytest.fixture
def played(tmp_path, monkeypatch):
    """Stands in for aplay. A sound lasts until it is cut off, if the file `hold` exists."""
    (folder := tmp_path / "bin").mkdir()
    (folder / "aplay").write_text(
        f"#!/bin/sh\ncd {folder}\nwc -c >> sizes\n[ -e hold ] && exec sleep 60\nexit 0\n"
    )
    (folder / "aplay").chmod(0o755)
    (folder / "sizes").touch()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return lambda: list(map(int, (folder / "sizes").read_text().split()))


@pytest.fixture
def commit_first(monkeypatch):
    """A rig's warnings wait for their commit, which on a busy machine takes more than its grace."""
    monkeypatch.setenv("GRACE_S", "60")
