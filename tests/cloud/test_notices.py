"""Notices, to webhooks and a mail server that the tests start on loopback."""

import asyncio
import email.policy
import json
import time

import pytest
from aiosmtpd.controller import Controller

from drivenorm.cloud.ingest import Ingest
from drivenorm.cloud.notices import notifier
from drivenorm.cloud.notices.markup import Line, render
from drivenorm.cloud.store import writes
from drivenorm.cloud.store.database import open_store
from drivenorm.mqtt.embedded import free_port
from drivenorm.settings import Settings
from drivenorm.vehicle.health import settings_hash
from support.processes import PATIENCE_S, drivenorm, eventually, refusal, stop
from support.stores import escalation, fill, flag, impact
from support.webhook import SECRET


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Store events, and run the notifier until a condition holds and it has no more to send."""
    monkeypatch.setattr(notifier, "HOLD_S", dict.fromkeys(notifier.HOLD_S, 0))
    monkeypatch.setattr(notifier, "POLL_S", 0.01)
    monkeypatch.setattr(notifier, "SURVEY_S", 0.03)

    sending, surveys = set(), []
    send_next, take_troubles = notifier.Notifier._send_next, notifier.NoticeQueue.take_troubles

    async def watched_send(self, lane, receiver):
        sending.add(lane)
        try:
            return await send_next(self, lane, receiver)
        finally:
            sending.remove(lane)

    def watched_survey(self, troubles, now):
        surveys.append(take_troubles(self, troubles, now))

    monkeypatch.setattr(notifier.Notifier, "_send_next", watched_send)
    monkeypatch.setattr(notifier.NoticeQueue, "take_troubles", watched_survey)

    async def run(service, until, least_surveys):
        surveys.clear()
        task = asyncio.create_task(service.run(lambda: True))
        async with asyncio.timeout(PATIENCE_S):
            while True:  # a lane does not pause between notices, so an idle one is done
                await asyncio.sleep(0.02)
                if task.done() or (until() and not sending and len(surveys) >= least_surveys):
                    break
        assert task.cancel(), task.exception()

    def serve(urls, events=(), until=None, messages=(), **settings):
        with open_store(tmp_path, create=True) as db:
            ingest = Ingest(db, "drivenorm", 400)
            given = Settings(state=tmp_path, notify=urls, **settings)
            service = notifier.Notifier(db, given, ingest.clock)
            ingest.on_event = service.queue.take_event
            ingest.store([(topic(e), json.dumps(e).encode(), False) for e in events])
            ingest.store(list(messages))
            if until:
                asyncio.run(run(service, until, 3 * ("vehicles" in given.notify_of)))

    return serve


def topic(event):
    return f"drivenorm/events/local/{event['vehicle']}"


def test_each_receiver_is_told_once_whatever_the_others_do(broker, spawn, webhook, tmp_path):
    good, down, slow = webhook(), webhook(503), webhook()
    slow.awake.clear()
    config = tmp_path / "cloud.yaml"
    config.write_text(json.dumps({"notify": [slow.url, down.url, good.url], "log_level": "debug"}))
    command = "cloud", "--cloud", broker.url, "--state", tmp_path / "store", "--config", config
    service, client = spawn(*command), broker.client()
    crash = impact("bus", time.time(), "raised", driver="ann", lat=42.28, lon=-83.74, heading=88)

    def publish_until(event, condition):
        eventually(lambda: client.publish(topic(event), json.dumps(event), qos=1) or condition())

    publish_until(crash, lambda: good.taken and down.tries and slow.tries)
    for part in ("bus", "ann", "42.280000, -83.740000, heading east", ":8080/events/1", "31 mph"):
        assert part in good.taken[0]["message"]
    publish_until(impact("van", time.time() - 7300), lambda: len(good.taken) == 2)
    assert "late: it happened 2 h ago" in good.taken[1]["message"]
    assert "share_position" in good.taken[1]["message"]
    eventually(lambda: "notified" in service.log.read_text().split("notified", 1)[1])
    service.terminate()
    assert service.wait(20) == 0  # though `slow` has not answered
    down.status = 200
    restarted = spawn(*command)
    eventually(lambda: len(down.taken) == 2)
    stop(restarted)
    assert len(good.taken) == 2
    logs = service.log.read_text() + restarted.log.read_text()
    assert "HTTP status 503" in logs
    assert SECRET not in logs
    assert not any(SECRET.encode() in file.read_bytes() for file in (tmp_path / "store").iterdir())


def test_an_incident_has_one_notice_and_history_has_none(serve, webhook, tmp_path):
    hook, t = webhook(), time.time()
    fill(tmp_path, [impact("old", t - 9, "raised"), impact("older", t - 900)])
    crash = [
        flag("bus", t - 1, "raised", severity="high"),
        impact("bus", t, "raised"),
        impact("bus", t, "raised"),
        escalation("bus", t, "high", kind="impact"),
        impact("bus", t + 4, "raised"),
        flag("bus", t + 5, "raised", severity="high"),
    ]
    others = [flag(name, t, "raised", severity="medium") for name in ("car", "van")]
    events = [impact("old", t - 9), impact("older", t - 900), *crash, *others]
    serve([hook.url], events, lambda: hook.taken, notify_of=["impact", "high"])
    later = [impact("bus", t), escalation("van", t, "high"), flag("van", t, severity="high")]
    serve([hook.url], later, lambda: hook.taken[1:], notify_of=["impact", "high"])
    serve([hook.url], [flag("car", t + 99, severity="high")], lambda: True)
    assert hook.titles == ["Impact: bus", "High flag: van"]


def test_a_flood_is_summed_up_and_leaves_room_for_an_impact(serve, webhook):
    hook, t = webhook(), time.time()
    settings = {"notify_of": ["impact", "high"], "notify_per_hour": 2}
    flood = [flag(f"v{n}", t, severity="high") for n in range(300)]
    serve([hook.url], flood, lambda: hook.taken[2:], **settings)
    more = [flag("car", t, severity="high"), impact("bus", t)]
    serve([hook.url], more, lambda: hook.taken[3:], **settings)
    singles = ["High flag: v299", "High flag: v298"]
    assert hook.titles == [*singles, "298 more high flags", "Impact: bus"]


def test_a_mended_url_gets_what_was_owed_unless_it_was_erased(serve, webhook, tmp_path):
    wrong, hook, t = webhook(404), webhook(), time.time()
    events = [impact("bus", t, driver="annabel"), impact("minivan", t), impact("car", t)]
    serve([wrong.url], events, lambda: wrong.tries)
    with open_store(tmp_path) as db:
        writes.erase(db, "driver", "annabel")
        writes.erase(db, "vehicle", "minivan")
    serve([hook.url], until=lambda: hook.taken)
    assert hook.titles == ["Impact: car"]
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"annabel" not in stored
    assert b"minivan" not in stored


def test_a_vehicle_that_needs_a_look_is_told_of_once(serve, webhook, monkeypatch):
    monkeypatch.setitem(notifier.SUMMARY_EVERY_S, "vehicles", 0)
    hook, states = webhook(), {"bus": "sensor_fault", "car": "normal", "van": "abnormal"}
    messages = [
        (
            f"drivenorm/status/local/{name}",
            json.dumps({"vehicle": name, "status": s}).encode(),
            False,
        )
        for name, s in states.items()
    ]
    for _ in range(2):
        serve([hook.url], until=lambda: hook.taken, messages=messages, notify_of="vehicles")
    assert hook.titles == ["1 vehicle needs a look"]
    assert hook.taken[0]["message"].startswith("bus: Sensor fault")


@pytest.mark.parametrize("markup", ["text", "html"])
def test_names_stay_text_in_mail(serve, markup):
    mails = []

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = Controller(Mailbox(), "127.0.0.1", free_port(), ready_timeout=PATIENCE_S)
    server.start()
    url = f"mailto://127.0.0.1:{server.port}?from=a@example.org&to=b@example.org&format={markup}"
    event = impact("=?utf-8?q?x?= <i>", time.time(), driver="<b>Zoë</b>\r\nBcc: c@example.org")
    try:
        serve([url], [event], lambda: mails, dashboard_url="https://fleet.example.org/")
    finally:
        server.stop()
    assert (mails[0]["Subject"], mails[0]["Bcc"]) == ("Impact", None)
    body = mails[0].get_body().get_content()
    name = {"text": "<b>Zoë</b>", "html": "&lt;b&gt;Zoë&lt;/b&gt;"}[markup]
    assert f"Driver: {name}  Bcc: c@example.org" in body
    assert "https://fleet.example.org/events/1" in body


@pytest.mark.parametrize(("markup", "is_chat"), [("text", True), ("markdown", False)])
def test_names_stay_text_in_chats(markup, is_chat):
    active = ["<!channel>", "<@1>", "<at>", "@everyone", "@ann", "[a](", "http://", "evil.org"]
    active += ["*b*", "_i_", "~s~", "`c`", "||", "&lt;", "\n# h", "\u202e"]
    body = render([Line(f"Driver: bus_17 {' '.join(active)}")], markup, is_chat, 2000)
    assert [each for each in active if each in body] == []
    assert "bus_17" in body


def test_a_long_notice_is_cut_to_fit_but_keeps_its_link():
    lines = [Line("a" * 9)] * 50 + [Line("All:", "http://h/")]
    assert render(lines, "text", False, 30) == "aaaaaaaaa\nAll: http://h/"


def test_the_test_command_reports_each_receiver_without_its_url(webhook):
    good, down = webhook(), webhook(401)
    result = drivenorm("notify", "test", "--set", f"notify=[{good.url}, {down.url}]", check=False)
    assert (result.returncode, good.titles) == (1, ["Test notice"])
    assert result.stdout.splitlines() == [
        "Receiver 1 (JSON): sent",
        "Receiver 2 (JSON): it answered with HTTP status 401",
    ]
    message = refusal("notify", "test", "--set", f"notify=nonsense://{SECRET}@127.0.0.1")
    assert "URL number 1" in message
    assert SECRET not in message + result.stderr
    assert settings_hash(Settings(notify=[good.url])) == settings_hash(Settings())
