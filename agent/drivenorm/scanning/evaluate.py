"""Scores the detector on labelled events, beside the fixed thresholds that fleets use."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from drivenorm.bsm import Batch
from drivenorm.engine.runner import Runner
from drivenorm.errors import UserError
from drivenorm.events import SEVERITIES, Flag, Trip
from drivenorm.formats.tables.small import Label
from drivenorm.physics import G

_Z = 1.959964


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def share(hits: int, total: int) -> Estimate:
    """Wilson's interval."""
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    margin = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return Estimate(hits / total, max(centre - margin, 0), min(centre + margin, 1))


def rate(count: int, hours: float) -> Estimate:
    """Byar's approximation to the exact Poisson interval."""

    def bound(n: int, z: float) -> float:
        return n and n * (1 - 1 / (9 * n) + z / (3 * math.sqrt(n))) ** 3 / hours

    return Estimate(count / hours, bound(count, -_Z), bound(count + 1, _Z))


EARLY_S, LATE_S = 1.0, 2.0  # an alert this close to a labelled event belongs to it
FIXED_G = (0.4, 0.5, 0.6)
_FIXED_GAP_S = 10.0

Alerts = defaultdict[str, list[float]]  # the times of one rule's alerts, by vehicle


@dataclass(frozen=True)
class Score:
    rule: str
    recall: Estimate
    alerts_per_h: Estimate | None  # outside the labelled events; none without such driving
    median_delay_s: float | None


@dataclass(frozen=True)
class Evaluation:
    events: int
    events_without_data: int  # left out
    other_hours: float
    scores: list[Score]


class FixedRule:
    """Braking beyond a threshold, or turning 0.1 g beyond it. Hits 10 s apart are one alert."""

    def __init__(self, g: float) -> None:
        self.name, self._g = f"fixed {g} g", g
        self.alerts: Alerts = defaultdict(list)
        self._last_hit: dict[str, float] = {}

    def feed(self, batch: Batch) -> None:
        """`batch` is of one vehicle."""
        vehicle, ay = batch.sender.first, batch.column("ay")
        # A constant is a dead sensor, which no fleet would leave in service.
        if not np.nanmax(ay, initial=-math.inf) > np.nanmin(ay, initial=math.inf):
            ay = batch.column("speed") * np.radians(batch.column("yaw"))
        hits = batch.t[(batch.column("ax") < -self._g * G) | (abs(ay) > (self._g + 0.1) * G)]
        if len(hits):
            gaps = np.diff(hits, prepend=self._last_hit.get(vehicle, -math.inf))
            self.alerts[vehicle] += hits[gaps > _FIXED_GAP_S].tolist()
            self._last_hit[vehicle] = hits[-1]


def evaluate(batches: Iterable[Batch], runner: Runner, labels: Sequence[Label]) -> Evaluation:
    fixed = [FixedRule(g) for g in FIXED_G]
    rules: defaultdict[str, Alerts] = defaultdict(
        lambda: defaultdict(list), drivenorm=defaultdict(list)
    )
    trips: defaultdict[str, list[Trip]] = defaultdict(list)

    def through_fixed_rules() -> Iterator[Batch]:
        for batch in batches:
            for rule in fixed:
                rule.feed(batch)
            yield batch

    for event in (event for events in runner.scan(through_fixed_rules()) for event in events):
        if isinstance(event, Trip):
            trips[event.vehicle].append(event)
        elif isinstance(event, Flag) and event.state == "cleared":  # which has the final severity
            for name in _rules_met(event):
                rules[name][event.vehicle].append(event.start)

    def overlap(label: Label) -> float:
        first, last = label.start - EARLY_S, label.end + LATE_S
        return sum(max(min(last, t.end) - max(first, t.start), 0) for t in trips[label.vehicle])

    covered = [label for label in labels if overlap(label)]
    if not covered:
        raise UserError("no label falls within the data: check its vehicle names and its time zone")
    seconds = sum(trip.seconds for own in trips.values() for trip in own)
    hours = max(seconds - sum(map(overlap, covered)), 0) / 3600
    alerts = rules | {rule.name: rule.alerts for rule in fixed}
    scores = [_score(name, times, covered, hours) for name, times in alerts.items()]
    return Evaluation(len(covered), len(labels) - len(covered), hours, scores)


def _rules_met(flag: Flag) -> list[str]:
    names = ["drivenorm", f"drivenorm {flag.kind}"]
    if flag.kind == "acute" and flag.severity:
        reached = SEVERITIES[1 : SEVERITIES.index(flag.severity) + 1]
        names += [f"drivenorm acute, {severity} and above" for severity in reached]
    return names


def _score(rule: str, alerts: Alerts, labels: Sequence[Label], hours: float) -> Score:
    times = {
        vehicle: np.sort(alerts[vehicle]) for vehicle in {*alerts, *(x.vehicle for x in labels)}
    }
    delays, explained = [], set()
    for vehicle, start, end in labels:
        first = np.searchsorted(times[vehicle], start - EARLY_S)
        last = np.searchsorted(times[vehicle], end + LATE_S, side="right")
        explained |= {(vehicle, place) for place in range(first, last)}
        if first < last:
            delays.append(float(times[vehicle][first]) - start)
    others = sum(map(len, times.values())) - len(explained)
    return Score(
        rule,
        recall=share(len(delays), len(labels)),
        alerts_per_h=rate(others, hours) if hours else None,
        median_delay_s=round(statistics.median(delays), 2) if delays else None,
    )
