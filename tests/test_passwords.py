"""A password that is set but empty is refused, wherever it was set."""

from pathlib import Path

import pytest

from drivenorm.config import load_settings, read_password
from drivenorm.errors import UserError
from support.processes import refusal

ROLES = ["dashboard", "cloud", "broker"]


def password(folder, role, line=""):
    (config := folder / "settings.yaml").write_text(line)
    return read_password(load_settings(config, {}), role)


@pytest.mark.parametrize("role", ROLES)
def test_an_empty_password_is_refused(role, tmp_path, monkeypatch):
    def is_refused(line=""):
        with pytest.raises(UserError, match=f"{role}_password.* is set but empty"):
            password(tmp_path, role, line)

    for value in ("#Fleet2027", "!Fleet2027", "&Fleet2027", '""', "'  '"):
        is_refused(f"{role}_password: {value}\n")
    for content in ("", "\r\n", "\ufeff \n"):
        (file := tmp_path / "password").write_text(content)
        is_refused(f"{role}_password_file: {file}")
    for suffix, value in (("", ""), ("", " "), ("_FILE", "")):
        with monkeypatch.context() as patch:
            patch.setenv(f"DRIVENORM_{role.upper()}_PASSWORD{suffix}", value)
            is_refused()


@pytest.mark.parametrize("role", ROLES)
def test_the_example_file_sets_none_and_a_quoted_one_is_read(role, tmp_path):
    example = Path(__file__).parents[1] / "config" / "drivenorm.yaml"
    assert password(tmp_path, role, example.read_text()) is None
    assert password(tmp_path, role, f"{role}_password: '#Fleet 2027 '") == "#Fleet 2027 "


@pytest.mark.parametrize("rest", ["", " # Fleet 2027"])
def test_a_blank_dashboard_password_is_refused(rest, tmp_path):
    with pytest.raises(UserError, match="set but empty"):
        password(tmp_path, "dashboard", f"dashboard_password:{rest}")


def test_neither_the_dashboard_nor_the_demo_starts(tmp_path, monkeypatch):
    monkeypatch.setenv("DRIVENORM_DASHBOARD_PASSWORD", "")
    assert "set but empty" in refusal("dashboard", "--state", tmp_path, "--port", 0)
    assert "set but empty" in refusal("demo", "--seconds", 0)
