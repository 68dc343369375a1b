"""Holds conflict warnings against SUMO's surrogate safety measures, on simulated traffic."""

import importlib.util
import itertools
from typing import NamedTuple
from xml.etree import ElementTree

import polars as pl

from drivenorm.cli.bench import TABLE_START
from support.processes import drivenorm, printed
from support.scores import ROWS_PER_HOUR
from support.sumo import scenario

SECONDS = 1800
NOISES_M = (0, 0.5, 1.5)
SEVERE_TTC_S, SEVERE_DRAC = 1.5, 3.4
EARLIEST_S, LATEST_S = 5.0, 0.5  # how long before and after SUMO's worst moment a warning counts

OPTIONS = {
    "end": SECONDS,
    "lanechange.duration": 3,  # by default a vehicle jumps sideways in one step
    "collision.action": "warn",
    "collision.check-junctions": True,
    "time-to-teleport": -1,
    "device.ssm.probability": 1,
    "device.ssm.measures": "TTC DRAC PET",
    "device.ssm.thresholds": "3 3 1",
    "device.ssm.range": 80,
    "device.ssm.file": "ssm.xml",
}
DRIVERS = """
<vTypeDistribution id="mixed">
  <vType id="careful" probability="0.75" sigma="0.2"/>
  <vType id="bus" probability="0.05" sigma="0.2" vClass="bus"/>
  <vType id="reckless" probability="0.2" sigma="0.2" tau="0.7" minGap="1" decel="7"
    speedFactor="1.2" actionStepLength="0.5" lcAssertive="4" impatience="1"
    jmIgnoreFoeProb="0.9" jmIgnoreFoeSpeed="30"/>
</vTypeDistribution>"""
# By SUMO's encounter type.
GEOMETRIES = {
    **dict.fromkeys((1, 2, 3, 18), "following"),
    **dict.fromkeys((5, 6, 7, 8, 19), "merging"),
    **dict.fromkeys(range(9, 18), "crossing"),
    20: "oncoming",
    111: "collision",
}


class Encounter(NamedTuple):
    """One of SUMO's conflicts, as one of the two vehicles saw it."""

    pair: frozenset
    begin: float
    end: float
    worst: float  # the time of the least TTC, or else of the most DRAC
    geometry: str
    severe: bool


class Alert(NamedTuple):
    pair: frozenset
    t: float
    event: dict


def flow(origin, destination, per_hour):
    return (
        f'<flow id="{origin}-{destination}" type="mixed" from="{origin}" to="{destination}" '
        f'period="exp({per_hour / 3600})" departSpeed="max" departLane="random"/>'
    )


def junction(folder):
    """A crossroads at 50 km/h, where north and south give way."""
    ends = {"w": (-150, 0), "e": (150, 0), "n": (0, 150), "s": (0, -150)}
    nodes, edges = '<node id="c" x="0" y="0" type="priority"/>', ""
    for end, (x, y) in ends.items():
        road = f'speed="13.9" priority="{2 if x else 1}"'
        nodes += f'<node id="{end}" x="{x}" y="{y}"/>'
        edges += f'<edge id="{end}c" from="{end}" to="c" {road}/>'
        edges += f'<edge id="c{end}" from="c" to="{end}" {road}/>'
    flows = "".join(
        flow(f"{a}c", f"c{b}", 250 if {a, b} == {"w", "e"} else 50)
        for a, b in itertools.permutations(ends, 2)
    )
    return scenario(folder, nodes, edges, DRIVERS + flows, OPTIONS)


def merge(folder):
    """Two lanes at 110 km/h, and a slip road with a 120 m acceleration lane."""
    places = {"a": (0, 0), "b": (300, 0), "c": (420, 0), "d": (600, 0), "r": (150, -40)}
    nodes = "".join(f'<node id="{name}" x="{x}" y="{y}"/>' for name, (x, y) in places.items())
    edges = """
    <edge id="main" from="a" to="b" numLanes="2" speed="30.5" priority="2"/>
    <edge id="slip" from="r" to="b" numLanes="1" speed="18" priority="1"/>
    <edge id="weave" from="b" to="c" numLanes="3" speed="30.5" priority="2"/>
    <edge id="on" from="c" to="d" numLanes="2" speed="30.5" priority="2"/>"""
    flows = flow("main", "on", 2200) + flow("slip", "on", 600)
    return scenario(folder, nodes, edges, DRIVERS + flows, OPTIONS)


def encounters(log):
    for conflict in ElementTree.parse(log).iter("conflict"):
        known = {m.tag: m.attrib for m in conflict if m.get("value", "NA") != "NA"}
        ttc, drac = known.get("minTTC"), known.get("maxDRAC")
        worst = ttc or drac or known["PET"]
        yield Encounter(
            frozenset((conflict.get("ego"), conflict.get("foe"))),
            float(conflict.get("begin")),
            float(conflict.get("end")),
            float(worst["time"]),
            GEOMETRIES.get(int(worst["type"]), "other"),
            bool(ttc and float(ttc["value"]) < SEVERE_TTC_S)
            or bool(drac and float(drac["value"]) > SEVERE_DRAC),
        )


def alerts(table):
    senders = dict(pl.read_csv(table, infer_schema=False).select("id", "sender").unique().rows())
    return [
        Alert(frozenset((e["vehicle"], senders[e["other"]])), e["t"] - TABLE_START, e)
        for e in printed("scan", table, "--conflicts")
        if e["type"] == "conflict" and e["state"] == "raised"
    ]


def is_warned_of(encounter, ours):
    first, last = encounter.worst - EARLIEST_S, encounter.worst + LATEST_S
    return any(a.pair == encounter.pair and first <= a.t <= last for a in ours)


def is_confirmed(alert, theirs):
    return any(e.pair == alert.pair and e.begin - EARLIEST_S <= alert.t <= e.end for e in theirs)


def severe(theirs):
    """One for each pair, since both vehicles log it."""
    return list({e.pair: e for e in theirs if e.severe}.values())


def share(verdicts):
    return f"{sum(verdicts)} of {len(verdicts)}"


def run(folder):
    """simulated traffic: SUMO's severe conflicts that are warned of, and warnings that it backs"""
    if not importlib.util.find_spec("sumo"):
        yield "skipped", "SUMO is not installed"
        return
    for build in (junction, merge):
        config = build(folder / build.__name__)
        for noise in NOISES_M:
            table, case = config.with_name(f"{noise}.csv"), f"{build.__name__}, noise {noise} m"
            drivenorm("sumo", config, "--out", table, "--noise", noise, "--seed", 1)
            theirs, ours = list(encounters(config.with_name("ssm.xml"))), alerts(table)
            for geometry in sorted({e.geometry for e in severe(theirs)}):
                warned = [is_warned_of(e, ours) for e in severe(theirs) if e.geometry == geometry]
                yield f"{case}, severe {geometry}, warned of", share(warned)
            hours = pl.read_csv(table, infer_schema=False).height / ROWS_PER_HOUR
            yield f"{case}, warnings a vehicle-hour", f"{len(ours) / hours:.1f} in {hours:.1f} h"
            yield f"{case}, warnings SUMO backs", share([is_confirmed(a, theirs) for a in ours])
