import json
import urllib.request

from drivenorm_sim.demo_traffic import ERRATIC, FOLLOWER
from support.browser import address_of
from support.processes import PATIENCE_S, eventually


def test_the_demo_flags_the_erratic_driver_and_warns_the_one_behind(spawn):
    demo = spawn("demo", "--seconds", 15)
    eventually(lambda: "Ready" in demo.log.read_text(), 4 * PATIENCE_S)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(address_of(demo), timeout=PATIENCE_S) as page:
        shown = page.read().decode()
    assert ERRATIC in shown
    assert "traffic is simulated" in shown
    assert demo.wait(PATIENCE_S) == 0
    events = list(map(json.loads, demo.out.read_text().splitlines()))
    flags = [event for event in events if event["type"] == "flag"]
    assert {(flag["vehicle"], flag["kind"]) for flag in flags} == {(ERRATIC, "acute")}
    assert flags[0]["reasons"]
    warnings = [e for e in events if e["type"] == "conflict"]
    assert next(w for w in warnings if w["vehicle"] == FOLLOWER)["near_crash"]
    assert {warning["vehicle"] for warning in warnings} <= {ERRATIC, FOLLOWER}
    assert "Simulating" in demo.log.read_text()
    assert "Traceback" not in demo.log.read_text()
