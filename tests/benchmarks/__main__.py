import platform
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks import (
    commands,
    conflicts,
    delivery,
    detection,
    files,
    fleet,
    gps,
    junctions,
    private_parts,
    reliability,
    review,
    sensitivity,
    study,
    tuning,
    vehicle,
    wheels,
)

BENCHMARKS = {
    "vehicle": vehicle.run,
    "fleet": fleet.run,
    "delivery": delivery.run,
    "files": files.run,
    "commands": commands.run,
    "detection": detection.run,
    "tuning": tuning.run,
    "gps": gps.run,
    "conflicts": conflicts.run,
    "junctions": junctions.run,
    "measures": study.measures,
    "encounters": study.encounters,
    "outcomes": study.outcomes,
    "wheels": wheels.run,
    "review": review.run,
    "sensitivity": sensitivity.run,
    "power": reliability.power,
    "wear": reliability.wear,
    "data": reliability.mobile_data,
    "private": private_parts.run,
}

names = sys.argv[1:] or list(BENCHMARKS)
if set(names) - set(BENCHMARKS):
    sys.exit(f"The benchmarks are: {', '.join(BENCHMARKS)}")
print(f"{platform.machine()}, {psutil.cpu_count()} cores, Python {platform.python_version()}")
for name in names:
    print(f"\n{name}: {BENCHMARKS[name].__doc__}")
    with tempfile.TemporaryDirectory() as folder:
        for figure, value in BENCHMARKS[name](Path(folder)):
            print(f"  {figure:58}{value}", flush=True)
