"""Runs drivenorm as its users do."""

import json
import subprocess
import sys
import time

COMMAND = [sys.executable, "-m", "drivenorm"]
PATIENCE_S = 90  # a cold start compiles the kernels, perhaps beside other tests


def drivenorm(*arguments, check=True, **options):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        timeout=4 * PATIENCE_S,
        **options,
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def printed(*arguments):
    """The JSON Lines that a command prints."""
    return [json.loads(line) for line in drivenorm(*arguments).stdout.splitlines()]


def refusal(*arguments):
    """The one line with which a command fails."""
    result = drivenorm(*arguments, check=False)
    assert result.returncode != 0
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


def eventually(condition, timeout=PATIENCE_S):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


class Processes:
    def __init__(self, folder):
        self._folder = folder
        self._started = []

    def spawn(self, *arguments, program=COMMAND, **options):
        """Start a command. What it writes is in the files `.out` and `.log`."""
        out, log = (self._folder / f"process{len(self._started)}.{end}" for end in ("out", "log"))
        with out.open("w") as stdout, log.open("w") as stderr:
            command = [*program, *map(str, arguments)]
            process = subprocess.Popen(command, stdout=stdout, stderr=stderr, **options)
        process.out, process.log = out, log
        self._started.append(process)
        return process

    def kill_all(self):
        for process in self._started:
            process.kill()
            process.wait()
            print(process.log.read_text())  # shown if the test failed


def stop(process):
    process.terminate()
    assert process.wait(PATIENCE_S) == 0
    assert "Traceback" not in process.log.read_text()
