from rich.console import Console

from drivenorm.cloud.monitor import Board
from drivenorm.events import to_json
from drivenorm.mqtt.topics import Topics
from support.drives import commute, emergency_stop, flags, judge
from support.processes import eventually, stop


def test_the_board_shows_status_and_reasons_and_treats_names_as_text():
    board, name = Board(Topics(), "title"), "[bold]car\x1b"
    flag = flags(judge(commute(0, sender=name), emergency_stop(1, name)), "raised")[-1]
    board.update(f"drivenorm/status/local/{name}", b'{"vehicle": "car", "status": "abnormal"}')
    board.update(f"drivenorm/events/local/{name}", to_json(flag))
    for junk in (b"", b"junk", b'{"type": "flag"}'):
        assert board.update("drivenorm/events/local/other", junk) is None
    console = Console(width=120, record=True)
    console.print(board)
    shown = console.export_text()
    assert "[bold]car?" in shown
    assert "abnormal" in shown
    assert any(reason.text in shown for reason in flag.reasons)


def test_an_empty_status_drops_the_vehicles_row():
    board = Board(Topics(), "title")
    for name in ("gone", "kept"):
        board.update(f"drivenorm/status/local/{name}", b'{"vehicle": "v", "status": "normal"}')
    for name in ("gone", "never-seen"):
        assert board.update(f"drivenorm/status/local/{name}", b"") is None
    console = Console(width=120, record=True)
    console.print(board)
    shown = console.export_text()
    assert [name for name in ("gone", "kept", "never-seen") if name in shown] == ["kept"]


def test_a_note_stays_at_the_top_of_a_full_board():
    board = Board(Topics(), "title")
    board.note = "The dashboard is at http://127.0.0.1:8080/"
    for number in range(20):
        board.update(f"drivenorm/status/local/{number}", b'{"vehicle": "v", "status": "normal"}')
    console = Console(width=80, record=True)
    console.print(board)
    assert console.export_text().splitlines()[1] == board.note


def test_into_a_pipe_it_prints_events(broker, spawn):
    monitor = spawn("monitor", "--broker", broker.url)
    event = to_json(judge(commute(0))[0])
    broker.client().publish("drivenorm/events/local/car", event, retain=True)
    assert eventually(monitor.out.read_bytes) == event + b"\n"
    stop(monitor)
