"""Lays out the plan, in the units of its picture. The host is at the centre, heading up."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from drivenorm.web.plan.traffic import Sighting

RADIUS = 160
_EDGE = 180
_MOST_DRAWN, _MOST_LABELLED, _LONGEST_LABEL = 200, 12, 16
_LETTER, _LINE = 7.5, 14  # the room that a label's text takes

Box = tuple[float, float, float, float]  # left, top, right, bottom


class Mark(NamedTuple):
    name: str
    role: str  # host, threat or neighbour
    x: float
    y: float
    turn: float
    length: float
    width: float
    label: str = ""
    label_x: float = 0  # of the text's centre, from the vehicle's
    label_y: float = 0


def draw(sightings: list[Sighting], reach: float) -> list[Mark]:
    """The first is the host. A label with no free place is left out, and threats choose first."""
    host, *others = sightings
    others.sort(key=lambda each: (not each.threat, math.hypot(each.right, each.ahead)))
    marks = [_mark(host, "host", reach)]
    marks += [
        _mark(each, "threat" if each.threat else "neighbour", reach)
        for each in others[:_MOST_DRAWN]
    ]
    taken = list(map(_outline, marks))
    for place, mark in enumerate(marks[1 : _MOST_LABELLED + 1], 1):
        label = mark.name[: _LONGEST_LABEL - 1] + "…" if mark.name[_LONGEST_LABEL:] else mark.name
        for box in _beside(taken[place], len(label) * _LETTER):
            if max(map(abs, box)) <= _EDGE and not any(_overlap(box, each) for each in taken):
                x, y = (box[0] + box[2]) / 2 - mark.x, (box[1] + box[3]) / 2 - mark.y
                marks[place] = mark._replace(label=label, label_x=x, label_y=y)
                taken.append(box)
                break
    return marks


def _mark(seen: Sighting, role: str, reach: float) -> Mark:
    """A threat beyond the reach is held at the rim, and a far view draws vehicles oversize."""
    scale = RADIUS / max(reach, math.hypot(seen.right, seen.ahead))
    size = max(RADIUS / reach, 2)
    x, y = seen.right * scale, -seen.ahead * scale
    return Mark(seen.name, role, x, y, seen.turn, seen.length * size, seen.width * size)


def _outline(mark: Mark) -> Box:
    sin, cos = abs(math.sin(math.radians(mark.turn))), abs(math.cos(math.radians(mark.turn)))
    dx, dy = (mark.length * sin + mark.width * cos) / 2, (mark.length * cos + mark.width * sin) / 2
    return mark.x - dx, mark.y - dy, mark.x + dx, mark.y + dy


def _beside(outline: Box, width: float) -> Iterator[Box]:
    left, top, right, bottom = outline
    for y in ((top + bottom - _LINE) / 2, top - _LINE, bottom):
        for x in (right + 4, left - 4 - width):
            yield x, y, x + width, y + _LINE


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
