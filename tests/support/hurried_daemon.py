"""The daemon on a fast clock. Usage: hurried_daemon.py SPEED SETTINGS_AS_JSON"""

import json
import os
import sys

from drivenorm.cli.signals import exit_on_sigterm, until_stopped
from drivenorm.clock import Clock
from drivenorm.logs import configure_logs
from drivenorm.settings import Settings
from drivenorm.vehicle import output
from drivenorm.vehicle.daemon import run_daemon


class FastClock(Clock):
    def __init__(self, speed):
        super().__init__()
        self._speed, self._start = speed, super().now()

    def now(self):
        return self._start + (super().now() - self._start) * self._speed


if __name__ == "__main__":
    output._GRACE_S = float(os.environ.get("GRACE_S", output._GRACE_S))
    exit_on_sigterm()
    configure_logs("info")
    until_stopped(run_daemon(Settings(**json.loads(sys.argv[2])), FastClock(float(sys.argv[1]))))
