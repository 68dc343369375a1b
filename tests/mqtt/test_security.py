import asyncio
import datetime
import json
import os
import re
import socket
import stat

import pytest
import trustme

from drivenorm.errors import UserError
from drivenorm.mqtt.broker import LinkError, cloud_broker
from drivenorm.mqtt.session import open_session
from drivenorm.settings import Settings
from support.mqtt import Client, find_mosquitto
from support.processes import PATIENCE_S, drivenorm, eventually, stop
from support.secured import CloudBroker, ShippedBroker, User, handshakes_to_connect, password_of

pytestmark = pytest.mark.skipif(not find_mosquitto(), reason="mosquitto is not installed")


def reports(name):
    return {f"events/local/{name}", f"status/local/{name}", f"health/{name}"}


CLOUD, OPERATOR = "drivenorm-cloud", "drivenorm-operator"
LEASE, LIST = "flags/local/1A2B3C4D", "flaglist/local"
TOPICS = {LEASE, LIST, "bsm/car", "warnings/car", "events/local/car/more", "health/fleet"}.union(
    *map(reports, ("car", "van", CLOUD, OPERATOR))
)


@pytest.fixture
def cloud(tmp_path):
    with CloudBroker(tmp_path) as broker:
        yield broker


@pytest.fixture
def local(tmp_path):
    with ShippedBroker(tmp_path, "vehicle.conf") as broker:
        broker.url = f"mqtt://127.0.0.1:{broker.ports[1883]}"
        yield broker


def as_flags(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def connect(**settings):
    async def attempt():
        async with open_session(cloud_broker(Settings(vehicle="car", **settings))):
            pass

    asyncio.run(attempt())


@pytest.mark.parametrize("by", ["password", "certificate"])
def test_a_daemon_delivers_over_tls_and_keeps_its_secrets(cloud, local, spawn, tmp_path, by):
    settings = cloud.settings("sim-erratic", by) | {"log_level": "debug"}
    with User(cloud, OPERATOR) as office, User(cloud, CLOUD) as service:
        arguments = ("--vehicle", "sim-erratic", "--broker", local.url)
        daemon = spawn("run", *arguments, *as_flags(settings), umask=0)
        eventually(lambda: any(b'"online":true' in message.payload for message in office.heard))
        simulator = spawn("simulate", "--broker", local.url, "--seconds", 60)
        eventually(lambda: reports("sim-erratic") <= office.topics())
        service.accepted([LIST], b'{"leases":[{"id":"1A2B3C4D","ttl_s":30}]}')
        cab = Client(local.ports[1883])
        cab.health(lambda health: health["flagged_neighbours"] == 1)
        cab.close()
        state = tmp_path / "state"
        modes = {
            (path.is_dir(), stat.S_IMODE(path.stat().st_mode))
            for path in (state, *state.rglob("*"))
        }
        stop(simulator), stop(daemon)
    assert modes == {(True, 0o700), (False, 0o600)}
    said = [daemon.log.read_bytes(), daemon.out.read_bytes()]
    said += [message.payload for message in office.heard + cab.heard]
    assert not any(password_of("sim-erratic").encode() in text for text in said)


def test_a_broker_of_another_authority_is_refused(cloud, tmp_path):
    trustme.CA().cert_pem.write_to_path(other := tmp_path / "other.pem")
    connect(**cloud.settings("car"))
    with pytest.raises(LinkError, match="certificate verify failed"):
        connect(**cloud.settings("car") | {"cloud_ca": other})


@pytest.mark.parametrize("password", [None, "mistyped"])
def test_the_broker_refuses_a_missing_or_wrong_password(cloud, password):
    with pytest.raises(LinkError, match="authorized"):
        connect(cloud=cloud.settings("car")["cloud"], cloud_ca=cloud.ca, cloud_password=password)


def test_credentials_travel_unencrypted_only_on_request():
    given = {"vehicle": "car", "cloud": "mqtt://cloud.invalid", "cloud_password": "sesame"}
    with pytest.raises(UserError, match="unencrypted"):
        cloud_broker(Settings(**given))
    assert cloud_broker(Settings(**given, allow_plaintext_credentials=True)).username == "car"
    assert "sesame" not in repr(cloud_broker(Settings(**given | {"cloud": "mqtt://127.0.0.1"})))


def test_doctor_names_the_clock_when_a_certificate_is_not_yet_valid(local, tmp_path):
    next_month = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=30)
    with CloudBroker(tmp_path, not_before=next_month) as cloud:
        arguments = ("--vehicle", "car", "--broker", local.url, *as_flags(cloud.settings("car")))
        result = drivenorm("doctor", "--seconds", 1, *arguments, check=False)
    assert re.search(r"fail +cloud .*not yet valid.*\n +This box's clock says", result.stdout)


@pytest.mark.parametrize(
    ("user", "by", "allowed"),
    [
        ("car", "password", reports("car") | {LEASE}),
        ("car", "certificate", reports("car") | {LEASE}),
        (CLOUD, "password", reports(CLOUD) | {LEASE, LIST}),
        (OPERATOR, "password", set()),
    ],
)
def test_who_may_write(cloud, user, by, allowed):
    with User(cloud, user, by) as client:
        assert client.accepted(TOPICS) == allowed


@pytest.mark.parametrize(
    ("user", "by", "allowed"),
    [
        ("car", "password", {LIST}),
        ("car", "certificate", {LIST}),
        (CLOUD, "password", reports("car") | reports("van") | {LEASE, LIST}),
        (OPERATOR, "password", reports("car") | reports("van") | {LIST}),
    ],
)
def test_who_may_read(cloud, user, by, allowed):
    with User(cloud, user, by) as reader:
        for name, topics in (("car", TOPICS), ("van", TOPICS), (CLOUD, [LIST])):
            with User(cloud, name) as writer:
                writer.accepted(topics)
        eventually(lambda: LIST in reader.topics())  # it was sent last
        assert reader.topics() == allowed


def test_the_example_for_a_fleet_daemon(tmp_path):
    cloud, acl = CloudBroker(tmp_path), tmp_path / "cloud.acl"
    acl.write_text(re.sub(r"(?m)^#(?=user|topic)", "", acl.read_text()))
    own = {"events/depot/car", "status/depot/van", "health/fleet", LEASE}
    with cloud, User(cloud, "drivenorm-fleet") as fleet:
        assert fleet.accepted(TOPICS | own) == own


def test_a_session_keeps_events_through_a_restart_of_the_broker(tmp_path):
    cloud = CloudBroker(tmp_path)
    with cloud:
        with User(cloud, CLOUD, session="service"):
            pass
        with User(cloud, "car") as car:
            car.accepted(["events/local/car"] * 3000)  # Mosquitto's default keeps 1,000
    with cloud, User(cloud, CLOUD, session="service") as service:
        eventually(lambda: len(service.heard) == 3000)


def test_the_brokers_admit_the_largest_messages(cloud, local):
    with User(cloud, CLOUD) as service:
        assert service.accepted([LIST], bytes(1_024_000))
    unit = Client(local.ports[1883], "drivenorm/bsm/+")
    unit.publish("drivenorm/bsm/car", bytes(2**16))
    eventually(lambda: unit.heard)
    unit.close()


def test_systemd_and_the_health_check_see_the_daemon(local, spawn, tmp_path_factory):
    arguments = ("--vehicle", "car", "--broker", local.url)
    address = str(tmp_path_factory.mktemp("n") / "s")  # a socket's path must be short
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address)
        systemd.settimeout(PATIENCE_S)
        daemon = spawn("run", *arguments, env=os.environ | {"NOTIFY_SOCKET": address})
        assert [systemd.recv(64) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    assert json.loads(drivenorm("health", *arguments).stdout)["online"]
    stop(daemon)
    assert drivenorm("health", *arguments, check=False).returncode == 1


def test_connecting_costs_one_handshake(tmp_path):
    assert handshakes_to_connect(tmp_path) == 1
