"""Times a whole process, as its user would."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# A child inherits its parent's peak of memory, so it needs a small parent.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - began, peak * 1024 / 1e6, file=sys.stderr)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(command, out=os.devnull, repeat=3):
    """The quickest of some runs, and the most memory that any of them held."""
    costs = []
    for _ in range(repeat):
        arguments = map(str, command() if callable(command) else command)
        with Path(out).open("wb") as file:
            launch = [sys.executable, "-c", LAUNCHER, *arguments]
            result = subprocess.run(launch, stdout=file, stderr=subprocess.PIPE, text=True)
        assert result.returncode == 0, result.stderr
        costs.append(Cost(*map(float, result.stderr.split()[-2:])))
    return Cost(min(c.seconds for c in costs), max(c.megabytes for c in costs))


def against(ours, theirs, peer):
    return f"{ours:.2f} s against {theirs:.2f} s for {peer}: {ours / theirs:.2f}"
