import json

from drivenorm_sim.demo import ERRATIC
from support.processes import drivenorm


def test_the_demo_flags_the_erratic_driver_and_says_why():
    result = drivenorm("demo", "--seconds", 12)
    flags = [
        event for event in map(json.loads, result.stdout.splitlines()) if event["type"] == "flag"
    ]
    assert {(flag["vehicle"], flag["kind"]) for flag in flags} == {(ERRATIC, "acute")}
    assert flags[0]["reasons"]
    assert "Simulating" in result.stderr
    assert "Traceback" not in result.stderr
