import re
from pathlib import Path

import pytest

from drivenorm.config import load_settings
from drivenorm.errors import UserError
from drivenorm.settings import Settings

EXAMPLE = Path(__file__).parents[1] / "config" / "drivenorm.yaml"


def test_flags_outrank_the_environment_which_outranks_the_file(tmp_path, monkeypatch):
    (config := tmp_path / "c.yaml").write_text("vehicle: 051\nn_v: 4\nn_s: 4\nn_d: 4\ncloud:\n")
    monkeypatch.setenv("DRIVENORM_N_S", "5")
    monkeypatch.setenv("DRIVENORM_N_D", "5")
    settings = load_settings(config, {"n_d": "6"})
    assert (settings.vehicle, settings.n_v, settings.n_s, settings.n_d) == ("051", 4, 5, 6)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"n_v": 9}, "setting n_v: it must be >= 1 and <= 8"),
        ({"n_std": "nan"}, "setting n_std"),
        ({"nv": 1}, "no setting 'nv'; the settings are"),
        ({"vehicle": "a/b"}, "without / + or #"),
        ({"broker": "localhost:1883"}, "setting broker: use mqtt://host:port"),
        ({"bsm_topics": ["a/#/b"]}, "setting bsm_topics.0: use an MQTT topic filter"),
    ],
)
def test_a_bad_setting_names_its_key_and_what_is_allowed(flags, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load_settings(None, flags)


def test_a_password_in_a_url_is_not_repeated():
    with pytest.raises(UserError) as refusal:
        load_settings(None, {"cloud": "mqtt://me:secret@127.0.0.1"})
    assert "secret" not in str(refusal.value)


def test_the_example_file_shows_every_setting_with_its_default(monkeypatch):
    monkeypatch.delenv("DRIVENORM_STATE")
    assert set(re.findall(r"^(\w+):", EXAMPLE.read_text(), re.MULTILINE)) == set(
        Settings.model_fields
    )
    assert load_settings(EXAMPLE, {}) == Settings()
