"""Writes the schemas and the example tables in this folder. The drivers are simulated."""

import json
from pathlib import Path

from drivenorm.engine.runner import Runner
from drivenorm.prior import Prior
from drivenorm.settings import Method
from drivenorm.state.database import scratch_state
from drivenorm.state.transfer import ExportedProfile, export_profile
from drivenorm_sim.demo import DRIVERS
from drivenorm_sim.driving import Drive

HERE = Path(__file__).parent
SCHEMAS = {"profile.schema.json": ExportedProfile, "prior.schema.json": Prior}

if __name__ == "__main__":
    for name, model in SCHEMAS.items():
        (HERE / name).write_text(json.dumps(model.model_json_schema(), indent=1) + "\n")
    with scratch_state(method := Method()) as state:
        runner = Runner(method, state.history)
        for vehicle in ("sim-gentle", "sim-brisk"):
            runner.feed(Drive().commute(DRIVERS[vehicle], 3600).batch(vehicle, 1_700_000_000))
            runner.finish()
            exported = export_profile(vehicle, method, state.history.days(vehicle))
            (HERE / f"{vehicle}.json").write_text(exported + "\n")
