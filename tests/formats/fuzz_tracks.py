"""Feeds damaged tracks to their readers: python tests/formats/fuzz_tracks.py SECONDS_OF_CPU

Anything but rows or a UserError is a fault, and so is a warning or a hang.
"""

import contextlib
import faulthandler
import json
import random
import sys
import tempfile
import time
import warnings
from pathlib import Path

from drivenorm.errors import UserError
from drivenorm.formats.files.source import Source
from drivenorm.mqtt.inbox import Inbox
from drivenorm.vehicle.gpsd import Gpsd
from support.tracks import as_gpx, as_nmea, as_table, drive

TOKENS = [b"", b"", b",", b"-", b"9", b"0", b".", b"nan", b"inf", b"1e308", b"9" * 30, b"\n", b"<"]
FIX = {"mode": 3, "lon": 1.5, "track": 10.5, "altHAE": 2.5}


def damaged(content, chance):
    content = bytearray(content)
    for _ in range(chance.randint(1, 6)):
        at, other = chance.randrange(len(content)), chance.randrange(len(content))
        choices = [*TOKENS, chance.randbytes(1), content[other : other + 80]]
        content[at : at + chance.choice([0, 1, 1, 4, 12])] = chance.choice(choices)
    return bytes(content)


def with_checksums(content):
    """So that the damage gets past the checksum."""
    for line in content.splitlines():
        body, checksum = line[1:].partition(b"*")[0], 0
        for byte in body:
            checksum ^= byte
        yield b"$%s*%02X\n" % (body, checksum)


def fuzz(seconds, path):
    rows, chance, runs = drive(noise=1)[54:66], random.Random(1), 0
    gpx, nmea, table = (written(rows).encode() for written in (as_gpx, as_nmea, as_table))
    gpx = gpx.replace(b"</time>", b"</time><speed>25.1</speed><course>3</course>")
    nmea += b"$GPVTG,1.5,T,,M,9.5,N,,K*00\n$GPZDA,235959.00,01,03,2026,,*00\n"
    fixes = (FIX | {"time": f"2026-03-01T12:00:{n:02}Z", "lat": n / 1e4} for n in range(14))
    reports = "\n".join(map(json.dumps, fixes)).encode()
    while time.process_time() < seconds:
        faulthandler.dump_traceback_later(60, exit=True)
        resigned = b"".join(with_checksums(damaged(nmea, chance)))
        for content in (resigned, damaged(gpx, chance), damaged(table, chance)):
            path.write_bytes(content)
            with contextlib.suppress(UserError):
                list(Source([path]).batches())
        gpsd = Gpsd("localhost", Inbox())
        for line in damaged(reports, chance).splitlines():
            gpsd.take(line)
        runs += 4
    return runs


if __name__ == "__main__":
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as folder:
        print(fuzz(float(sys.argv[1]), Path(folder, "track")), "runs")
