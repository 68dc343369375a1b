"""What any release stored must open, whole, in this one. Add fixtures; never change one."""

import gzip
import json
import runpy
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from drivenorm.engine.risk.model import read_model
from drivenorm.settings import Method
from drivenorm.state.database import read_state
from drivenorm.state.schema import FORMAT
from drivenorm.state.transfer import ExportedProfile
from support.drives import running
from support.processes import drivenorm, printed

FIXTURES = Path(__file__).parent / "fixtures"
EVERY_FORMAT = pytest.mark.parametrize("number", range(1, FORMAT + 1))


def unpack(name, path):
    path.write_bytes(gzip.decompress((FIXTURES / f"{name}.gz").read_bytes()))
    return path


def summaries(shown):
    """Limits may move with the method; what was learned may not."""
    return shown["days"], [{**row, "limit": None, "usual": None} for row in shown["table"]]


def assert_shows_as_it_did(number, folder):
    expected = json.loads(unpack(f"shown-{number}.json", folder / "shown.json").read_text())
    (shown,) = printed("profile", "show", "car", "--json", "--state", folder)
    assert summaries(shown) == summaries(expected)


@EVERY_FORMAT
def test_a_state_keeps_its_table_its_outbox_and_its_open_flag(number, tmp_path):
    unpack(f"state-{number}.sqlite", tmp_path / "state.sqlite")
    assert_shows_as_it_did(number, tmp_path)
    with read_state(tmp_path) as state:
        method = Method(preset=state.method.preset)
    with running(method, tmp_path) as (runner, state):
        assert [letter.payload for letter in state.outbox.undelivered()] == [b'{"waiting":true}']
        runner.resume(0.0)
        assert runner.finish()[0].state == "cleared"
    assert_shows_as_it_did(number, tmp_path)


@pytest.mark.parametrize("number", get_args(ExportedProfile.model_fields["format"].annotation))
def test_an_exported_profile_imports(number, tmp_path):
    exported = unpack(f"profile-{number}.json", tmp_path / "profile.json")
    drivenorm("profile", "import", exported, "--state", tmp_path)
    assert_shows_as_it_did(number, tmp_path)


def test_the_schemas_and_examples_in_profiles_are_current(tmp_path):
    folder = Path(__file__).parents[2] / "profiles"
    for name, model in runpy.run_path(folder / "make_examples.py")["SCHEMAS"].items():
        assert json.loads((folder / name).read_text()) == model.model_json_schema()
    drivenorm("profile", "import", folder / "sim-brisk.json")
    assert printed("profile", "show", "sim-brisk", "--json")[0]["table"]


def test_a_model_of_the_first_format_scores_as_it_did(tmp_path):
    model = read_model(unpack("model-1.json", tmp_path / "model.json"))
    scores = model.scores(np.linspace(0, 1, 60).reshape(2, 30) * model.scaling.high)
    assert scores.tolist() == [0.321412, 0.441661]
