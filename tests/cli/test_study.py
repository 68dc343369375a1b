import io
import json
import subprocess
import sys

import polars as pl
import pytest

from support.drives import commute, write_csv
from support.processes import COMMAND, drivenorm, eventually, printed, refusal


def table(*arguments):
    return pl.read_csv(io.StringIO(drivenorm("study", *arguments).stdout))


@pytest.fixture(scope="module")
def highway(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "highway.csv"
    path.write_text(drivenorm("study", "simulate", "--vehicles", 300).stdout)
    return path


@pytest.fixture(scope="module")
def model(highway):
    path = highway.with_name("model.json")
    drivenorm("study", "train", highway, "--out", path, "--window", 10, "--classifier", "xgboost")
    return path


def test_the_documented_sequence_runs_and_repeats(highway, tmp_path):
    measures, labels = tmp_path / "measures.csv", tmp_path / "labels.csv"
    measures.write_text(drivenorm("study", "measures", highway).stdout)
    labelled = drivenorm("study", "label", measures, "--share", 0.08, "--plots", tmp_path)
    labels.write_text(labelled.stdout)
    assert "Class 'truck'" in labelled.stderr
    assert pl.read_csv(labels)["lof"].mean() == pytest.approx(0.08, abs=0.005)
    compare = "compare", highway, "--labels", labels, "--classifier", "rus-xgboost", "--json"
    (scores,) = printed("study", *compare, "--plots", tmp_path)
    assert 0 < scores["rus-xgboost"]["recall"]["mean"] <= 1
    assert printed("study", *compare) == [scores]
    assert len(list(tmp_path.glob("*.png"))) >= 6
    assert "--window" in refusal("study", *compare, "--window", 10)


def test_scan_and_the_daemon_give_predicts_verdicts(model, broker, spawn, tmp_path):
    drive = commute(0, seconds=200)
    drive = drive[(drive.t % 7 > 0.25) & (drive.t % 97 > 3)]  # with lost messages, and gaps
    path = write_csv(tmp_path / "drive.csv", drive)
    offline = table("predict", path, "--model", model).drop("vehicle").rows()
    assert len({score for _, score, _ in offline}) > 1

    def verdicts(events):
        return [(e["start"], e["score"], e["dangerous"]) for e in events if e["type"] == "risk"]

    assert verdicts(printed("scan", path, "--model", model)) == offline
    client = broker.client()
    spawn("run", "--vehicle", "car", "--broker", broker.url, "--model", model)
    client.health()
    client.drive(drive)
    eventually(lambda: len(verdicts(client.on("events/#"))) == len(offline))
    assert verdicts(client.on("events/#")) == offline


def test_without_the_extra_a_model_still_works_and_training_says_what_to_install(highway, model):
    hide = "import sys; sys.modules.update(sklearn=None, xgboost=None, imblearn=None, scipy=None)"
    command = [sys.executable, "-c", f"{hide}; from drivenorm.cli import main; main()", "study"]

    def run(*arguments):
        return subprocess.run([*command, *arguments], capture_output=True, text=True)

    assert run("predict", highway, "--model", model).stdout.startswith("vehicle,start,score")
    assert "pip install '.[study]'" in run("label", highway).stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window_frames": None}, "trained on whole tracks"),
        ({"features": "time"}, "not made for the 6 features"),
        ({"format": 2}, "(format: "),
        (
            {"trees": {"base": 0, "roots": [0], "nodes": [[0, 1.0, 0, 0]]}},
            "missing or earlier node",
        ),
    ],
)
def test_a_model_from_other_settings_is_refused(model, tmp_path, change, message):
    other = tmp_path / "other.json"
    other.write_text(json.dumps(json.loads(model.read_text()) | change))
    assert message in refusal(
        "scan", write_csv(tmp_path / "a.csv", commute(0, 20)), "--model", other
    )


def test_real_events_label_the_windows(data):
    clips, events = data / "100car" / "clips.csv.gz", data / "100car" / "events.csv"
    options = "--window", 10, "--features", "time", "--classifier", "xgboost", "--json"
    (scores,) = printed("study", "compare", clips, "--events", events, *options)
    assert scores["xgboost"]["auprc"]["mean"] > 0.7


def test_bsms_from_a_pipe_are_refused_rather_than_read_in_part(tmp_path):
    rows = write_csv(tmp_path / "a.csv", commute(0, 60)).read_text()
    result = subprocess.run(
        [*COMMAND, "study", "measures", "/dev/stdin"], input=rows, capture_output=True, text=True
    )
    assert (result.returncode, "from a pipe" in result.stderr) == (1, True)
