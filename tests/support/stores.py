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
