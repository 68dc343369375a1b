"""A real Mosquitto on loopback, and a plain client that remembers what it hears."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import threading

import msgpack
import paho.mqtt.client as paho

from drivenorm.formats.wire.native import to_maps
from drivenorm.mqtt.embedded import free_port
from support.processes import eventually


def find_mosquitto():
    return shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true", stock=False):
        folder.mkdir()
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config = folder / "mosquitto.conf"
        self._config.write_text(
            f"user {getpass.getuser()}\nset_tcp_nodelay {str(not stock).lower()}\n"
            f"listener {self.port} 127.0.0.1\n{settings}\n"
        )
        self._clients = []

    def start(self):
        command = [find_mosquitto(), "-c", self._config]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        eventually(lambda: listens(self.port))
        return self

    def stop(self):
        while self._clients:
            self._clients.pop().close()
        self.process.kill()
        self.process.wait()

    def client(self, *filters, qos=1):
        self._clients.append(Client(self.port, *filters, qos=qos))
        return self._clients[-1]


class Client:
    """By default it hears all that drivenorm publishes."""

    OUTPUTS = tuple(f"drivenorm/{kind}/#" for kind in ("events", "status", "warnings", "health"))

    def __init__(self, port, *filters, qos=1):
        self.heard = []
        subscribed = threading.Event()
        self._paho = paho.Client(paho.CallbackAPIVersion.VERSION2)
        self._paho.on_message = lambda _, __, message: self.heard.append(message)
        self._paho.on_subscribe = lambda *_: subscribed.set()
        self._paho.connect("127.0.0.1", port)
        self._paho.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._paho.subscribe([(name, qos) for name in filters or self.OUTPUTS])
        self._paho.loop_start()
        assert subscribed.wait(10)

    def close(self):
        self._paho.disconnect()
        self._paho.loop_stop()

    def publish(self, topic, payload, **options):
        self._paho.publish(topic, payload, **options).wait_for_publish()

    def drive(self, batch, encode=msgpack.packb):
        for sender, bsm in zip(batch.sender.tolist(), to_maps(batch), strict=True):
            self.publish(f"drivenorm/bsm/{sender}", encode(bsm))

    def on(self, topic):
        """The messages so far on the topics that match a filter."""
        matching = [m for m in self.heard if paho.topic_matches_sub(f"drivenorm/{topic}", m.topic)]
        return [json.loads(message.payload) for message in matching if message.payload]

    def flags(self, topic="events/#"):
        return [event for event in self.on(topic) if event["type"] == "flag"]

    def statuses(self, vehicle):
        return [message["status"] for message in self.on(f"status/local/{vehicle}")]

    def health(self, condition=lambda health: True):
        """Wait until the latest health is online and meets the condition."""

        def latest():
            found = self.on("health/+")[-1:]
            return found and found[0]["online"] and condition(found[0]) and found[0]

        return eventually(latest)
