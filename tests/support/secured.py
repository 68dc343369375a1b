"""Mosquitto under the shipped configurations, moved to loopback and a test's folder."""

import asyncio
import contextlib
import getpass
import re
import shutil
import ssl
import subprocess
import threading
from pathlib import Path

import paho.mqtt.client as paho
import trustme

from drivenorm.mqtt.broker import cloud_broker
from drivenorm.mqtt.embedded import free_port
from drivenorm.mqtt.session import open_session
from drivenorm.settings import Settings
from support.mqtt import find_mosquitto, listens
from support.processes import eventually
from support.proxy import Proxy

SHIPPED = Path(__file__).parents[2] / "config" / "mosquitto"
USERS = ("car", "van", "sim-erratic", "drivenorm-cloud", "drivenorm-operator", "drivenorm-fleet")


def password_of(user):
    return f"open-sesame-{user}"


class ShippedBroker:
    def __init__(self, folder, name):
        self.folder, self.ports = folder, {}

        def move(listener):
            self.ports[int(listener[1])] = port = free_port()
            return f"listener {port} 127.0.0.1"

        text = re.sub(r"(?m)^listener (\d+).*", move, (SHIPPED / name).read_text())
        text = re.sub(r"/etc/mosquitto(/certs)?|/var/lib/mosquitto", str(folder), text)
        # Started as root, it would become a user who cannot read the folder.
        (folder / name).write_text(f"user {getpass.getuser()}\n{text}")
        self._command = [find_mosquitto(), "-c", folder / name]

    def __enter__(self):
        self._process = subprocess.Popen(self._command)
        eventually(lambda: all(map(listens, self.ports.values())), timeout=10)
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()


class CloudBroker(ShippedBroker):
    def __init__(self, folder, **validity):
        super().__init__(folder, "cloud.conf")
        self.ca, self.clients_ca, authority = folder / "ca.pem", trustme.CA(), trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        self.clients_ca.cert_pem.write_to_path(folder / "clients-ca.pem")
        self._write(authority.issue_cert("127.0.0.1", **validity), "server")
        shutil.copy(SHIPPED / "cloud.acl", folder)
        (folder / "passwords").write_text("".join(f"{u}:{password_of(u)}\n" for u in USERS))
        subprocess.run(["mosquitto_passwd", "-U", folder / "passwords"], check=True)

    def _write(self, leaf, name):
        cert, key = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        leaf.cert_chain_pems[0].write_to_path(cert)
        leaf.private_key_pem.write_to_path(key)
        return cert, key

    def certificate(self, user, authority=None):
        leaf = (authority or self.clients_ca).issue_cert(f"{user}.invalid", common_name=user)
        return self._write(leaf, user)

    def settings(self, user, by="password"):
        """The settings with which drivenorm connects as this user."""
        if by == "certificate":
            port, (cert, key) = 8884, self.certificate(user)
            own = {"cloud_cert": cert, "cloud_key": key}
        else:
            port, file = 8883, self.folder / f"{user}.password"
            file.write_text(password_of(user) + "\n")
            own = {"cloud_password_file": file}
        return {"cloud": f"mqtts://127.0.0.1:{self.ports[port]}", "cloud_ca": self.ca, **own}


def handshakes_to_connect(folder):
    """The TLS connections that a vehicle makes before it has a session with a will."""

    async def connect(broker):
        async with open_session(broker, will=("drivenorm/health/car", b"{}")):
            pass

    folder.mkdir(exist_ok=True)
    with CloudBroker(folder) as cloud, contextlib.closing(Proxy(cloud.ports[8883])) as link:
        given = cloud.settings("car") | {"cloud": link.url.replace("mqtt:", "mqtts:")}
        asyncio.run(connect(cloud_broker(Settings(vehicle="car", **given))))
        return link.calls


class User:
    """An MQTT 5 client, which is told when the broker refuses a message."""

    def __init__(self, broker, name, by="password", session=""):
        self.heard, self._codes, self._subscribed = [], {}, threading.Event()
        client = self._paho = paho.Client(
            paho.CallbackAPIVersion.VERSION2, session, protocol=paho.MQTTv5
        )
        client.on_message = lambda _, __, message: self.heard.append(message)
        client.on_publish = lambda _, __, mid, code, ___: self._codes.update({mid: code})
        client.on_subscribe = lambda *_: self._subscribed.set()
        context = ssl.create_default_context(cafile=broker.ca)
        if by == "certificate":
            context.load_cert_chain(*broker.certificate(name))
        else:
            client.username_pw_set(name, password_of(name))
        client.tls_set_context(context)
        properties = paho.Properties(paho.PacketTypes.CONNECT)
        properties.SessionExpiryInterval = 3600 if session else 0
        port = broker.ports[8884 if by == "certificate" else 8883]
        client.connect("127.0.0.1", port, clean_start=not session, properties=properties)

    def __enter__(self):
        self._paho.subscribe("#", qos=1)
        self._paho.loop_start()
        assert self._subscribed.wait(10)
        return self

    def __exit__(self, *_):
        self._paho.disconnect()
        self._paho.loop_stop()

    def accepted(self, topics, payload=b"{}"):
        """Publish on each topic, and tell which the broker took."""
        sent = {self._paho.publish(f"drivenorm/{t}", payload, qos=1).mid: t for t in topics}
        eventually(lambda: sent.keys() <= self._codes.keys(), timeout=20)
        return {topic for mid, topic in sent.items() if not self._codes[mid].is_failure}

    def topics(self):
        return {message.topic.removeprefix("drivenorm/") for message in list(self.heard)}
