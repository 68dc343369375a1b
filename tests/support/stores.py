"""Made-up events, and event stores that hold them."""

import json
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
