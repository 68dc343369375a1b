import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
import yaml

from drivenorm.cli import app
from drivenorm.settings import Settings

ROOT = Path(__file__).parents[1]
UNIT = (ROOT / "config" / "drivenorm.service").read_text()
DOCKERFILE = (ROOT / "Dockerfile").read_text()
COMPOSE = (ROOT / "config" / "compose.yaml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"].values()


def test_systemd_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    unit = tmp_path / "drivenorm.service"
    unit.write_text(UNIT.replace("/opt/drivenorm/bin/drivenorm", sys.executable))  # it must exist
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert unit.name not in result.stderr  # an unknown option is only a warning


def test_every_shipped_command_line_parses():
    lines = [
        *map(
            shlex.split, re.findall(r"(?m)(?:^ExecStart=\S+|&& drivenorm) (.*)", UNIT + DOCKERFILE)
        ),
        *map(json.loads, re.findall(r"CMD (\[.*\])", DOCKERFILE.replace('"drivenorm", ', ""))),
        *(service["command"] for service in SERVICES if "build" in service),
    ]
    assert {line[0] for line in lines} == {"run", "compile", "health", "cloud", "simulate"}
    commands = typer.main.get_command(app).commands
    for name, *arguments in lines:
        commands[name].make_context(name, arguments)


def test_every_shipped_variable_is_a_setting():
    names = re.findall(r"DRIVENORM_(\w+)", UNIT + DOCKERFILE + COMPOSE)
    assert set(map(str.lower, names)) <= {"config", *Settings.model_fields}


def test_nothing_unsecured_listens_beyond_loopback():
    ports = [port for service in SERVICES for port in service.get("ports", [])]
    assert all(port.startswith("127.0.0.1:") for port in ports)
    vehicle = (ROOT / "config" / "mosquitto" / "vehicle.conf").read_text()
    assert re.findall(r"(?m)^listener (.*)", vehicle) == ["1883 127.0.0.1"]
