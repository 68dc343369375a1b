"""Made-up events, and event stores that hold them."""

import json
import math
import time

from drivenorm.cloud.store import writes
from drivenorm.cloud.store.database import open_store


def flag(vehicle, t, state="cleared", **fields):
    reasons = [{"kpi": "ax_neg", "value": -5.2, "limit": -2.9}]
    core = {"schema": 1, "type": "flag", "kind": "acute", "vehicle": vehicle, "reasons": reasons}
    ids = {"episode_id": f"e{t}", "event_id": f"e{t}-{state}"}
    return core | ids | {"state": state, "start": t, "t": t + 5 * (state == "cleared")} | fields


def escalation(vehicle, t, severity, **fields):
    event = flag(vehicle, t, "raised", type="escalation", event_id=f"e{t}-{severity}", score=2.0)
    del event["state"]
    return event | {"t": t + 1, "severity": severity} | fields


def impact(vehicle, t, state="cleared", **fields):
    text = "Impact at 31 mph: braking 270.0 m/s², limit 4.3"
    reasons = [{"kpi": "ax_neg", "value": -270, "limit": -4.3, "speed": 13.9, "text": text}]
    trace = {
        "offset_s": [-3, -2, -1, -0.1, 0, 0.1, 1],
        "speed": [13.9] * 4 + [7, 0, 0],
        "ax": [0, 0, -2, -5, -270, -3, 0],
        "ay": [0, 0.2, 0, 0, 12, 0, 0],
        "limits": {"ax_neg": [-4.3] * 7, "ax_pos": [3] * 7, "ay_neg": [-4] * 7, "ay_pos": [4] * 7},
    }
    facts = {"severity": "medium", "score": 1.0, "delta_v": 13.9, "direction": "front"}
    return flag(vehicle, t, state, kind="impact", reasons=reasons, trace=trace) | facts | fields


def conflict(vehicle, t, state="cleared", seconds=3, **fields):
    event = flag(vehicle, t, state, type="conflict")
    event["t"] = t + seconds * (state == "cleared")
    del event["kind"], event["reasons"]
    course = {"other": "0A0B0C0D", "geometry": "crossing", "ttc": 2.0, "drac": 3.0}
    return event | course | {"near_crash": False, "pair": "7f3a"} | fields


def at(east, north, origin=(42.28, -83.74)):
    """The position that lies so many metres from `origin`."""
    lat, lon = origin
    lon += east / 111_195 / math.cos(math.radians(lat))
    return {"lat": lat + north / 111_195, "lon": math.remainder(lon, 360)}


def crossing_path():
    """The host brakes from 13.4 m/s for a car that crosses from the right at 8.9 m/s."""
    offsets = [step / 5 for step in range(-10, 16)]
    return {
        "offset_s": offsets,
        "speed": [13.4 - 4 * max(t, 0) for t in offsets],
        "other_speed": [8.9] * len(offsets),
        "x": [27 - 13.4 * t + 2 * max(t, 0) ** 2 for t in offsets],
        "y": [18 - 8.9 * t for t in offsets],
    }


def trip(vehicle, start, hours, **fields):
    end = start + hours * 3600
    core = {
        "schema": 1,
        "type": "trip",
        "vehicle": vehicle,
        "event_id": f"t{start}",
        "t": end + 120,
    }
    return core | {"start": start, "end": end, "seconds": hours * 3600} | fields


def fill(folder, events):
    with open_store(folder, create=True) as db, db:
        for event in events:
            writes.add_event(db, event["vehicle"], json.dumps(event).encode(), time.time())
    return folder
