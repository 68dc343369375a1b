import json
import subprocess
import sys
import tomllib
from pathlib import Path

PROJECT = Path(__file__).parents[2] / "pyproject.toml"
RELEASES = {"bookworm": ("3.11", 36), "trixie": ("3.13", 41)}  # Python, and glibc's minor version


def run(folder):
    """Whether each run-time dependency has a wheel for 64-bit Raspberry Pi OS."""
    wanted = tomllib.loads(PROJECT.read_text())["project"]["dependencies"]
    for release, (python, glibc) in RELEASES.items():
        # pip does not infer the older glibc tags from a newer one.
        tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, glibc + 1))]
        command = [
            *(sys.executable, "-m", "pip", "install", "--quiet", "--dry-run", "--report=-"),
            *("--ignore-installed", "--only-binary=:all:", f"--target={folder}"),
            f"--python-version={python}",
            *(f"--platform={tag}_aarch64" for tag in tags),
        ]
        report = subprocess.run([*command, *wanted], stdout=subprocess.PIPE, check=True).stdout
        found = json.loads(report)["install"]
        native = [
            f"{wheel['metadata']['name']} {wheel['metadata']['version']}"
            for wheel in found
            if "aarch64" in wheel["download_info"]["url"]
        ]
        yield f"{release}, Python {python}, glibc 2.{glibc}: wheels", len(found)
        yield f"{release}: those with aarch64 code", ", ".join(sorted(native, key=str.lower))
