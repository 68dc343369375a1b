"""No output overwrites another, or an input."""

import subprocess
from importlib import resources
from pathlib import Path

import pytest

from drivenorm.cli.outputs import refuse_overwriting
from drivenorm.errors import UserError
from drivenorm.settings import Settings
from support.drives import NOON, commute, write_csv
from support.processes import COMMAND, refusal
from support.stores import fill, flag


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    write_csv(Path("data/a.csv"), commute(0, 10))
    Path("soft").symlink_to("data")
    Path("hard.csv").hardlink_to("data/a.csv")
    Path("dangling").symlink_to("data/new")


def check(*outputs, inputs=()):
    named = {f"--{number}": Path(name) for number, name in enumerate(outputs)}
    refuse_overwriting(named, map(Path, inputs), Settings(state="data", risk_model="model"))


@pytest.mark.parametrize("name", ["data/new", "soft/new", "data/../data/new", "dangling"])
def test_two_spellings_of_a_new_file_are_one_output(name):
    with pytest.raises(UserError, match="--0 and --1 are the same file"):
        check("data/new", name)


@pytest.mark.parametrize("given", ["data/a.csv", "data", "soft"])
@pytest.mark.parametrize("name", ["soft/a.csv", "hard.csv", "model", "soft/events.sqlite-wal"])
def test_an_input_is_known_by_any_name(name, given):
    with pytest.raises(UserError, match="would overwrite the input"):
        check(name, inputs=[given])


def test_devices_and_other_files_in_the_state_folder_may_be_written():
    check("/dev/null", "/dev/null", "data/a.csv", "data/new")


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("report data --out hard.csv --csv ./hard.csv", "hard.csv"),
        ("report --state store --out r --geojson store/events.sqlite", "store/events.sqlite"),
        ("report data --config c.yaml --out c.yaml", "c.yaml"),
        ("scan data --config c.yaml --seconds prior.json", "prior.json"),
    ],
)
def test_a_command_refuses_before_it_writes(command, kept):
    fill(Path("store"), [flag("a", NOON)])
    Path("prior.json").write_bytes(resources.files("drivenorm").joinpath("prior.json").read_bytes())
    Path("c.yaml").write_text("prior: prior.json")
    before = Path(kept).read_bytes()
    message = refusal(*command.split())
    assert "the same file" in message or "would overwrite" in message
    assert Path(kept).read_bytes() == before


def test_standard_output_is_an_output():
    with Path("out").open("w") as out:
        command = [*COMMAND, "scan", "data", "--seconds", "out"]
        result = subprocess.run(command, stdout=out, stderr=subprocess.PIPE, check=False)
    assert b"--seconds and standard output are the same file" in result.stderr
