"""Checks the tuning page's forecasts against scans at each level."""

import itertools

from drivenorm.cloud.store.tuning import LEVELS, is_lost
from support.processes import printed
from support.scores import DATA

FILES = {"100-Car": DATA / "100car/clips.csv.gz", "SPMD": DATA / "spmd/BsmP1.csv.gz"}


def flags_at(level, path):
    events = printed("scan", path, "--set", f"sensitivity={level}")
    return [event for event in events if event["type"] == "flag" and event["state"] == "cleared"]


def overlap(a, b):
    is_alike = (a["vehicle"], a["kind"]) == (b["vehicle"], b["kind"])
    return is_alike and a["start"] <= b["t"] and b["start"] <= a["t"]


def run(folder):
    """Flags kept by a stricter level: as forecast from the scores, and as scanned."""
    for name, path in FILES.items():
        flags = {level: flags_at(level, path) for level in LEVELS}
        for stricter, level in itertools.combinations(LEVELS, 2):
            own, real = flags[level], flags[stricter]
            kept = [not is_lost(flag["kind"], level, flag["score"], stricter) for flag in own]
            found = [any(overlap(flag, other) for other in real) for flag in own]
            wrong = sum(a != b for a, b in zip(kept, found, strict=True))
            figures = f"{sum(kept)} forecast, {len(real)} scanned; wrong for {wrong} of {len(own)}"
            yield f"{name}, from {level} to {stricter}", figures
