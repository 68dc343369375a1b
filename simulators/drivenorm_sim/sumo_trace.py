"""Runs SUMO, and reads its floating car data from a pipe: TraCI would listen on every interface."""

import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from drivenorm.errors import UserError, needs_extra
from drivenorm_sim.driving import STEP_S
from drivenorm_sim.sumo_scenario import SumoScenario

# These override the scenario's own options.
_OPTIONS = {
    "step-length": STEP_S,
    "remote-port": 0,
    "fcd-output": "stdout",
    "fcd-output.attributes": "x,y,z,angle,type,speed,acceleration",
    "device.fcd.period": STEP_S,
    "precision": 3,
    "precision.geo": 8,
    "human-readable-time": False,
    # Nothing else may write to the pipe.
    "verbose": False,
    "no-step-log": True,
    "duration-log.statistics": False,
}


class FcdRecord(NamedTuple):
    """The middle of a vehicle's front bumper: in degrees if the net is on Earth, else in metres."""

    vehicle: str
    vehicle_type: str
    x: float
    y: float
    z: float
    angle: float  # degrees clockwise from the net's y axis
    speed: float
    acceleration: float


Step = tuple[float, list[FcdRecord]]


def program(name: str) -> Path:
    """The path of a SUMO program. Importing `sumo` also tells the programs where their data is."""
    with needs_extra("sumo"):
        from sumo import SUMO_HOME
    return Path(SUMO_HOME, "bin", name)


def steps(scenario: SumoScenario, seed: int | None) -> Iterator[Step]:
    """Each step's time and vehicles. SUMO waits whenever the pipe is full."""
    options = _OPTIONS | {"fcd-output.geo": scenario.is_on_earth}
    options |= {} if seed is None else {"seed": seed}
    command = [str(program("sumo")), "-c", str(scenario.config)]
    command += [f"--{name}={value}" for name, value in options.items()]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as sumo,
    ):
        assert sumo.stdout
        try:
            yield from _parsed(sumo.stdout)
            failed = sumo.wait()
        finally:
            sumo.kill()
        if failed:
            log.seek(0)
            errors = (line.removeprefix("Error:") for line in log if line.startswith("Error:"))
            raise UserError(f"SUMO stopped: {next(errors, f'exit code {failed}').strip()}")


def _parsed(lines: Iterable[bytes]) -> Iterator[Step]:
    """Parse by line, as SUMO writes one element a line. A truncated trace then still parses."""
    t, records = 0.0, []
    for line in map(bytes.strip, lines):
        if line.startswith(b"<vehicle "):
            records.append(_fcd_record(line))
        elif line.startswith(b"<timestep "):
            t, records = float(line.split(b'"')[1]), []
        elif line == b"</timestep>":
            yield t, records


def _fcd_record(line: bytes) -> FcdRecord:
    given = ElementTree.fromstring(line).attrib
    numbers = (float(given.get(name, "nan")) for name in FcdRecord._fields[2:])
    return FcdRecord(given["id"], given["type"], *numbers)
