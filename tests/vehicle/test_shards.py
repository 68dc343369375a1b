import pytest

from drivenorm.engine.sign_ons import SignOn
from drivenorm.settings import Shard
from drivenorm.vehicle.backlog import Backlog
from drivenorm_sim.driving import interleave
from support.drives import NOON, emergency_stop, rows, ticks
from support.processes import drivenorm, eventually, printed, refusal, stop

NAMES = [f"car{number}" for number in range(8)]


@pytest.mark.parametrize("numbers", [(0, 1, 2), (1, 2, 3)])
def test_every_vehicle_is_on_one_shard_however_they_are_counted(numbers):
    shards = [Shard.model_validate(f"{number}/3") for number in numbers]
    assert {sum(shard.holds(name) for shard in shards) for name in NAMES} == {1}


def test_a_shard_that_cannot_be_is_refused():
    assert "use I/N" in refusal("run", "--fleet", "--shard", "5/4")


def test_two_shards_flag_each_vehicle_once_and_become_three_with_their_tables(
    broker, spawn, tmp_path
):
    client, old = broker.client(), [tmp_path / "one", tmp_path / "two"]
    daemons = [
        spawn("run", "--fleet", "--shard", f"{number}/2", "--broker", broker.url, "--state", state)
        for number, state in enumerate(old, 1)
    ]
    for number in (1, 2):
        eventually(lambda n=number: any(h["online"] for h in client.on(f"health/fleet-{n}-of-2")))
    client.drive(interleave([emergency_stop(0, name) for name in NAMES]))
    eventually(lambda: len(client.flags()) >= len(NAMES))
    for daemon in daemons:
        stop(daemon)
    assert sorted(flag["vehicle"] for flag in client.flags() if flag["state"] == "raised") == NAMES

    def summaries(states):
        lists = [printed("profile", "list", "--state", state, "--json")[0] for state in states]
        assert all(lists)
        return sorted((summary for own in lists for summary in own), key=str)

    new = [tmp_path / f"new{number}" for number in range(3)]
    for number, state in enumerate(new):
        drivenorm("profile", "gather", *old, "--state", state, "--shard", f"{number}/3")
    assert summaries(new) == summaries(old)


def test_the_backlog_is_bounded_counts_what_it_drops_and_holds_the_clock_back():
    waiting = Backlog(max_rows=500)
    for _ in range(2):
        waiting.add(rows(ticks(NOON, 30)), now=7.0)
    assert (waiting.dropped, waiting.caught_up_to(99.0)) == (300, 7.0)
    assert sum(len(batch) for batch, _ in waiting.take()) == 300
    assert waiting.caught_up_to(99.0) == 99.0


def test_a_full_backlog_still_takes_a_sign_on():
    waiting, sign_on = Backlog(max_rows=300), SignOn("car", "ann")
    for item in (rows(ticks(NOON, 30)), sign_on):
        waiting.add(item, now=0.0)
    assert list(waiting.take())[-1] == (sign_on, 0.0)


def test_a_state_is_not_gathered_into_itself(tmp_path):
    assert "each state once" in refusal("profile", "gather", tmp_path, "--state", tmp_path)
