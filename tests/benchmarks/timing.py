"""Times a whole process, as its user would."""

import os
import subprocess
import time
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(command, out=os.devnull, repeat=3):
    """The quickest of some runs, and the most memory that any of them held."""
    costs = []
    for _ in range(repeat):
        arguments = command() if callable(command) else command
        with open(out, "wb") as file:  # noqa: PTH123
            began = time.perf_counter()
            process = subprocess.Popen(
                list(map(str, arguments)), stdout=file, stderr=subprocess.PIPE
            )
            errors = process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, errors.decode()
        costs.append(Cost(time.perf_counter() - began, usage.ru_maxrss / 1024))
    return Cost(min(c.seconds for c in costs), max(c.megabytes for c in costs))


def against(ours, theirs, peer):
    return f"{ours:.2f} s against {theirs:.2f} s for {peer}: {ours / theirs:.2f}"
