#!/usr/bin/env python3
"""Set up a private environment in .venv, then run the demo, the tests, the linters or a benchmark.

Usage: python3 run.py {demo,test,accept,lint,bench} [arguments for that task]
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
TASKS = {
    "demo": [["drivenorm", "demo"]],
    "test": [["pytest", "--numprocesses", "auto", "--maxprocesses", "4"]],
    "accept": [["pytest", "tests/reference", "--accept", "--no-skips"]],
    "lint": [
        ["ruff", "check"],
        ["ruff", "format", "--check"],
        ["mypy"],
        ["lint-imports", "--no-logo"],
    ],
    "bench": [["python", "-m", "benchmarks"]],
}
PACKAGES = {  # the programs that tests run, and the Debian package of each
    "chromium": "chromium",
    "gpsd": "gpsd",
    "gpsfake": "gpsd-clients",
    "mosquitto": "mosquitto",
    "mosquitto_sub": "mosquitto-clients",
    "systemd-analyze": "systemd",
}


def set_up(*command: str | Path) -> None:
    # Standard output belongs to the task, whose events may be going into a pipe.
    subprocess.run(command, check=True, stdout=sys.stderr, cwd=ROOT)


def install_project(extra: str) -> None:
    """Install into .venv, unless this pyproject.toml already is."""
    project = (ROOT / "pyproject.toml").read_bytes()
    stamp = VENV / f"installed{extra}.toml"
    if stamp.exists() and stamp.read_bytes() == project:
        return
    print(f"Installing into {VENV}", file=sys.stderr)
    set_up(sys.executable, "-m", "venv", VENV)
    set_up(PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".{extra}")
    stamp.write_bytes(project)


def install_programs() -> None:
    """Bring Debian's packages where we may. Without a program, its tests skip and say why."""
    missing = [package for program, package in PACKAGES.items() if not shutil.which(program)]
    if not missing or not shutil.which("apt-get"):
        return
    apt = ["apt-get", "-qq"] if os.geteuid() == 0 else ["sudo", "-n", "apt-get", "-qq"]
    try:
        set_up(*apt, "update")
        set_up(*apt, "install", "--yes", *missing)
    except (OSError, subprocess.CalledProcessError):
        print(f"Could not install {', '.join(missing)}.", file=sys.stderr)


def main(task: str = "", *arguments: str) -> int | str | None:
    if task not in TASKS:
        return __doc__
    if sys.version_info < (3, 11):  # noqa: UP036 - nothing has checked the version yet
        return "drivenorm needs Python 3.11 or later."
    os.environ["PATH"] += os.pathsep + "/usr/sbin"  # Debian's place for mosquitto
    os.environ["PYTHONPATH"] = str(ROOT / "tests")
    try:
        install_project("" if task == "demo" else "[dev]")
        if task in ("test", "bench"):
            install_programs()
        *first, last = TASKS[task]
        for command in first:
            subprocess.run([PYTHON.with_name(command[0]), *command[1:]], check=True, cwd=ROOT)
    except subprocess.CalledProcessError as error:
        return error.returncode
    os.chdir(ROOT)
    return os.execv(program := PYTHON.with_name(last[0]), [str(program), *last[1:], *arguments])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
