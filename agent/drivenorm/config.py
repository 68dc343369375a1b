"""Where settings and passwords come from: flags, then the environment, then a YAML file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from drivenorm.errors import UserError
from drivenorm.settings import Settings, check_settings

# What may follow a password's key in YAML if there is to be none. A broker that wants one turns us
# away, but the dashboard would let everyone in, so it takes only the example file's own line.
_PASSWORDS = {
    "cloud_password": r"\s*(# .*)?",
    "broker_password": r"\s*(# .*)?",
    "dashboard_password": r"\s+# needed beyond loopback.*",
}


class _Environment(Settings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DRIVENORM_", env_ignore_empty=True)


def load_settings(config: Path | None, flags: Mapping[str, Any]) -> Settings:
    return check_settings(given_settings(config, flags))


def given_settings(config: Path | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return _read_yaml(config) | _read_environment() | dict(flags)
    except SettingsError as error:
        raise UserError(f"{error}: write a list or a map as JSON") from None


def read_password(settings: Settings, role: str) -> str | None:
    """None if none is set. An empty one is refused: whoever set it meant there to be one."""
    key = f"{role}_password"
    if (given := getattr(settings, key)) is not None:
        password = str(given.get_secret_value())
        fault = (
            f"{key} is set but empty: give it a value, or remove it from the settings file and "
            "the environment. In YAML, quote a password that starts with # or another sign"
        )
    elif (file := getattr(settings, f"{key}_file")) is not None:
        password = file.read_text("utf-8-sig", "replace").rstrip("\r\n") if file.name else ""
        fault = (
            f"{key}_file is set but empty: put the password in {file if file.name else 'a file'}"
        )
    else:
        return None
    if not password.strip():
        raise UserError(fault)
    return password


def parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        # Scalars stay text for pydantic to read: YAML would make 41 of the vehicle 051.
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        # PyYAML's own text quotes the line, which may hold a password.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "too deep")
        where = f" at line {mark.line + 1}" if mark else ""
        raise UserError(f"{origin} is not valid YAML{where}: {problem}") from None


def _read_yaml(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    document = parse_yaml(text := path.read_bytes(), str(path)) or {}
    if not isinstance(document, dict):
        raise UserError(f"{path} must hold lines of the form 'key: value'")
    given = {key: value for key, value in document.items() if value not in ("", "null", "~")}
    lines = text.decode("utf-8-sig", "replace").splitlines()
    empty = (key for key in _PASSWORDS if document.get(key) == "")
    return given | {key: "" for key in empty if not _is_left_unset(key, lines)}


def _is_left_unset(key: str, lines: list[str]) -> bool:
    """YAML reads "", #Fleet2027 and !Fleet2027 as empty too, and those were meant as passwords."""
    own = [line for line in lines if line.lstrip().startswith(f"{key}:")]
    return bool(own and re.fullmatch(_PASSWORDS[key], own[-1].partition(":")[2]))


def _read_environment() -> dict[str, Any]:
    """An empty variable is ignored, unless it was to give a password."""
    empty = {name.lower() for name, value in os.environ.items() if not value}
    keys = (*_PASSWORDS, *(f"{key}_file" for key in _PASSWORDS))
    return EnvSettingsSource(_Environment)() | {k: "" for k in keys if f"drivenorm_{k}" in empty}
