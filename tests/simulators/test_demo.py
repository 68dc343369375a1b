import json

from drivenorm_sim.demo_traffic import ERRATIC, FOLLOWER
from support.processes import drivenorm


def test_the_demo_flags_the_erratic_driver_and_warns_the_one_behind():
    result = drivenorm("demo", "--seconds", 15)
    flags = [
        event for event in map(json.loads, result.stdout.splitlines()) if event["type"] == "flag"
    ]
    assert {(flag["vehicle"], flag["kind"]) for flag in flags} == {(ERRATIC, "acute")}
    assert flags[0]["reasons"]
    warnings = [e for e in map(json.loads, result.stdout.splitlines()) if e["type"] == "conflict"]
    assert next(w for w in warnings if w["vehicle"] == FOLLOWER)["near_crash"]
    assert {warning["vehicle"] for warning in warnings} <= {ERRATIC, FOLLOWER}
    assert "Simulating" in result.stderr
    assert "Traceback" not in result.stderr
