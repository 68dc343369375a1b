"""The flag list, through real brokers and processes."""

import json
from dataclasses import replace

from paho.mqtt import subscribe
from paho.mqtt.client import MQTTv5

from drivenorm.bsm import Categorical
from drivenorm.mqtt.embedded import free_port
from drivenorm_sim.scenarios import HOST, OTHER, scenarios
from support.drives import NOON, emergency_stop
from support.mqtt import Client, listens
from support.processes import eventually, stop

FLAG_TOPICS = ("drivenorm/flags/#", "drivenorm/flaglist/#")


def lease(client, id_, ttl_s, region="local"):
    payload = json.dumps({"id": id_, "ttl_s": ttl_s})
    client.publish(f"drivenorm/flags/{region}/{id_}", payload, qos=1, retain=True)


def await_list(client, *ids, region="local"):
    def latest():
        return [[each["id"] for each in m["leases"]] for m in client.on(f"flaglist/{region}")[-1:]]

    eventually(lambda: latest() == [list(ids)])


def was_cleared(client, id_):
    return any(m.topic.endswith(f"/{id_}") and not m.payload for m in client.heard)


def test_an_abnormal_vehicle_is_listed_until_its_agent_stops(new_broker, spawn):
    local, cloud = new_broker(), new_broker()
    cab, others = local.client(), cloud.client(*FLAG_TOPICS)
    service = spawn("cloud", "--cloud", cloud.url)
    daemon = spawn("run", "--vehicle", "car", "--broker", local.url, "--cloud", cloud.url)
    cab.health(lambda health: health["cloud_connected"])
    await_list(others)
    drive = emergency_stop(0)
    cab.drive(replace(drive, id=Categorical.repeat("A1", len(drive))))
    await_list(others, "A1")
    stop(service)  # or it would clear the lease itself, once that had lapsed
    stop(daemon)
    eventually(lambda: was_cleared(others, "A1"))
    spawn("cloud", "--cloud", cloud.url)
    await_list(others)
    assert others.on("flags/#")[0] == {"id": "A1", "ttl_s": 10}


def test_the_list_survives_restarts_and_a_late_joiner_gets_it(broker, spawn):
    client = broker.client(*FLAG_TOPICS)
    service = spawn("cloud", "--cloud", broker.url)
    lease(client, "A", 30, "north")
    await_list(client, "A", region="north")
    service.kill()
    for id_ in "AB":
        lease(client, id_, 30, "north")
    service = spawn("cloud", "--broker", broker.url)
    await_list(client, "A", "B", region="north")
    assert all(message["leases"] for message in client.on("flaglist/north"))
    broker.stop()
    await_list(broker.start().client(*FLAG_TOPICS), "A", "B", region="north")
    stop(service)
    await_list(broker.client(*FLAG_TOPICS), "A", "B", region="north")


def test_leases_and_lists_left_by_dead_processes_are_cleared(broker, spawn):
    client = broker.client(*FLAG_TOPICS)
    lease(client, "A", 1)
    stale = json.dumps({"leases": [{"id": "B", "ttl_s": 10}]})
    client.publish("drivenorm/flaglist/south", stale, qos=1, retain=True)
    spawn("cloud", "--cloud", broker.url)
    eventually(lambda: was_cleared(client, "A"))
    await_list(client, region="south")
    late = broker.client(*FLAG_TOPICS)
    await_list(late)
    assert late.on("flags/#") == []


def test_a_list_expires_on_the_broker_in_case_the_service_dies(broker, spawn):
    client = broker.client(*FLAG_TOPICS)
    spawn("cloud", "--cloud", broker.url)
    await_list(client)
    lease(client, "A", 30)
    await_list(client, "A")
    where = {"hostname": "127.0.0.1", "port": broker.port, "protocol": MQTTv5}
    retained = subscribe.simple("drivenorm/flaglist/local", **where)
    assert 0 < retained.properties.MessageExpiryInterval <= 30


def test_an_agent_times_entries_out_by_itself(broker, spawn):
    client = broker.client()
    entries = [{"id": "A", "ttl_s": 30}, {"id": "B", "ttl_s": 1}, {"id": "#", "ttl_s": 30}]
    client.publish("drivenorm/flaglist/local", json.dumps({"leases": entries}), retain=True)
    spawn("run", "--vehicle", "car", "--broker", broker.url)
    client.health(lambda health: health["flagged_neighbours"] == 1)


def test_it_runs_on_the_embedded_broker(spawn):
    port = free_port()
    service = spawn("cloud", "--set", f"embedded_port={port}")
    eventually(lambda: listens(port))
    client = Client(port, *FLAG_TOPICS)
    await_list(client)
    lease(client, "A", 30)
    await_list(client, "A")
    client.publish("drivenorm/flags/local/A", b"", qos=1, retain=True)
    await_list(client)
    client.close()
    stop(service)


def test_a_flag_is_listed_warns_a_neighbour_of_a_near_crash_and_lapses(new_broker, spawn, tmp_path):
    cloud, boxes = new_broker(), {name: new_broker() for name in (HOST, OTHER)}
    cabs, others = {name: box.client() for name, box in boxes.items()}, cloud.client(*FLAG_TOPICS)
    spawn("cloud", "--cloud", cloud.url)
    agents = {
        name: spawn(
            "run",
            "--vehicle",
            name,
            "--broker",
            box.url,
            "--cloud",
            cloud.url,
            "--state",
            tmp_path / name,
        )
        for name, box in boxes.items()
    }
    for cab in cabs.values():
        cab.health(lambda health: health["cloud_connected"])
    scene, stop_ = scenarios()["crossing"].batch(NOON + 60), emergency_stop(0, OTHER)
    cabs[OTHER].drive(replace(stop_, id=Categorical.repeat("A1", len(stop_))))
    await_list(others, "A1")
    agents[OTHER].kill()
    lease(others, "A1", 30)  # on a busy machine, the agent's own 10 s may not last the scene
    cabs[HOST].health(lambda health: health["flagged_neighbours"] == 1)
    ids = Categorical.of(["A1" if sender == OTHER else "B2" for sender in scene.sender.tolist()])
    cabs[HOST].drive(replace(scene, id=ids))
    warning = eventually(lambda: cabs[HOST].on("warnings/host"))[0]
    assert (warning["other"], warning["geometry"], warning["near_crash"]) == (
        "A1",
        "crossing",
        True,
    )
    lease(others, "A1", 1)
    await_list(others)
