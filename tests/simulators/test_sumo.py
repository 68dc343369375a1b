import random
import sys

import numpy as np
import polars as pl
import pytest

from drivenorm.errors import UserError
from drivenorm_sim.sumo_trace import program
from drivenorm_sim.sumo_units import ORIGIN, GpsError
from support.processes import drivenorm, eventually, printed, refusal
from support.sumo import scenario

pytest.importorskip("sumo")

METRES_PER_DEGREE = 111_195
CORNER = '<node id="a" x="0" y="0"/><node id="b" x="0" y="100"/><node id="c" x="100" y="100"/>'
EDGES = """<edge id="ab" from="a" to="b" spreadType="center"/>
<edge id="bc" from="b" to="c" spreadType="center"/>"""
TRIP = '<trip id="{}" type="{}" depart="{}" from="ab" to="bc" departPos="20"/>'
BUS = '<vType id="bus" vClass="bus" sigma="0"/>' + TRIP.format("line#1", "bus", 0)


def table(config, *options):
    drivenorm("sumo", config, "--out", config.with_name("out.csv"), *options)
    return pl.read_csv(config.with_name("out.csv"), schema_overrides={"id": pl.String})


def test_a_bus_reports_its_centre_its_size_and_its_right_turn(tmp_path):
    rows = table(scenario(tmp_path, CORNER, EDGES, BUS, {"verbose": True}))
    first = rows.row(0, named=True)
    assert (first["sender"], first["length"], first["width"]) == ("line_1", 12, 2.5)
    assert (first["lat"] - ORIGIN.lat) * METRES_PER_DEGREE == pytest.approx(20 - 6, abs=0.05)
    assert np.diff(rows["t"]) == pytest.approx(0.1, abs=1e-3)
    assert rows["yaw"].sum() / 10 == pytest.approx(90, abs=0.5)
    assert rows["ay"].max() > 1
    assert printed("scan", tmp_path / "out.csv")[-1]["type"] == "trip"


def test_a_projected_net_is_in_its_place_and_headings_are_from_true_north(tmp_path):
    # At the edge of a UTM zone, where grid north is 2.6° off.
    nodes = "".join(
        f'<node id="{name}" x="17.99" y="{60 + number / 1000}"/>'
        for number, name in enumerate("abc")
    )
    rows = table(scenario(tmp_path, nodes, EDGES, BUS, netconvert=["--proj.utm"]))
    assert rows["lon"].to_numpy() == pytest.approx(17.99, abs=1e-5)
    assert (rows["heading"].to_numpy() + 180) % 360 == pytest.approx(180, abs=0.1)


def test_ids_last_five_minutes_and_a_seed_repeats(tmp_path):
    slow = '<vType id="slow" maxSpeed="0.2" length="3"/>' + TRIP.format("car", "slow", 0)
    config = scenario(tmp_path, CORNER, EDGES, slow, {"end": 610})
    rows = table(config, "--seed", 3, "--noise", 1)
    assert rows["id"].rle().struct.field("len")[1] == 3000
    assert rows["length"][0] == 3
    assert rows.equals(table(config, "--seed", 3, "--noise", 1))


def test_the_position_error_is_as_large_as_asked_and_wanders_slowly():
    error = GpsError(1.5, random.Random(0))
    errors = np.array([error.step() for _ in range(200_000)])
    assert errors.std() == pytest.approx(1.5, rel=0.1)
    assert np.diff(errors).std() < 0.3


def test_vehicles_are_published(broker, tmp_path):
    client = broker.client("drivenorm/bsm/#")
    config = scenario(tmp_path, CORNER, EDGES, BUS, {"end": 2})
    drivenorm("sumo", config, "--broker", broker.url, "--speed", "inf", "--format", "json")
    eventually(lambda: len(client.on("bsm/line_1")) == 20)


def test_a_faulty_scenario_gets_one_line(tmp_path):
    config = scenario(tmp_path, CORNER, EDGES, TRIP.format("a", "absent", 0))
    out = ("--out", tmp_path / "out.csv")
    assert "SUMO stopped: " in refusal("sumo", config, *out)
    assert "no net-file" in refusal("sumo", tmp_path / "nodes.xml", *out)
    config.write_text("<broken")
    assert "is not XML" in refusal("sumo", config, *out)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sumo", None)
    with pytest.raises(UserError, match=r"install '\.\[sumo\]'"):
        program("sumo")
