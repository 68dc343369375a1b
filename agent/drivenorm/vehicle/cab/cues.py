"""Everything that the cab can tell the driver. A phrase describes motion, never the driver."""

import enum
from typing import NamedTuple


class Rank(enum.IntEnum):
    NOTICE = 0
    FLAG = 1
    COLLISION = 2


class Note(NamedTuple):
    hertz: float
    seconds: float
    rest_s: float


class Cue(NamedTuple):
    rank: Rank
    notes: tuple[Note, ...]
    phrase: str


# Each tune has its own rhythm too, because a buzzer has only one pitch.
_ALARM = 6 * (Note(1800, 0.07, 0.05),)
_CHIME = 2 * (Note(880, 0.18, 0.12),)
_FALLING = Note(660, 0.35, 0.1), Note(520, 0.35, 0.1), Note(390, 0.5, 0.1)
_RISING = Note(520, 0.08, 0.0), Note(780, 0.12, 0.1)

CUES = {
    "collision": Cue(Rank.COLLISION, _ALARM, "Collision warning"),
    "impact": Cue(Rank.FLAG, _CHIME, "Possible impact"),
    "braking": Cue(Rank.FLAG, _CHIME, "Hard braking"),
    "acceleration": Cue(Rank.FLAG, _CHIME, "Hard acceleration"),
    "turn": Cue(Rank.FLAG, _CHIME, "Sharp turn"),
    "unusual": Cue(Rank.FLAG, _CHIME, "Unusual motion"),
    "unavailable": Cue(Rank.NOTICE, _FALLING, "Warnings are not available"),
    "available": Cue(Rank.NOTICE, _RISING, "Warnings are available"),
}
