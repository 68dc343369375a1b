"""What the kernels have to tell Python, in the order in which it happened."""

import enum
from typing import Annotated

from drivenorm.engine.anomaly.episodes import Episode
from drivenorm.engine.anomaly.minutes import MinuteBuffer
from drivenorm.engine.anomaly.rules import RULES
from drivenorm.engine.anomaly.seconds import Second, TripTotals
from drivenorm.engine.anomaly.trace import TraceBuffer
from drivenorm.kernels.jit import helper
from drivenorm.kernels.structs import Array, Struct

_MOST_PER_SAMPLE = 4 * len(RULES)  # a rule may raise and clear in a gap, and raise again after it


class Happening(enum.IntEnum):
    RAISED = 0
    CLEARED = 1
    TRIP = 2
    ESCALATED = 3


class Note(Struct):
    slot: int
    happening: int
    rule: int  # its place in RULES
    t: float
    episode: Episode
    trip: TripTotals
    minutes: MinuteBuffer
    trace: TraceBuffer


class SecondNote(Struct):
    slot: int
    second: Second


class Journal(Struct):
    slot: int  # of the vehicle being judged
    note_count: int
    notes: Annotated[Array[Note], 128]
    follows_trouble: bool
    keeps_seconds: bool
    second_count: int
    seconds: Annotated[Array[SecondNote], 4096]


@helper
def is_full(journal: Journal) -> bool:
    room = min(len(journal.notes) - journal.note_count, len(journal.seconds) - journal.second_count)
    return room < _MOST_PER_SAMPLE


@helper
def note(journal: Journal, happening: int) -> Note:
    entry = journal.notes[journal.note_count]
    journal.note_count += 1
    entry.slot, entry.happening = journal.slot, happening
    return entry


@helper
def note_second(journal: Journal, second: Second) -> None:
    if journal.keeps_seconds:
        entry = journal.seconds[journal.second_count]
        journal.second_count += 1
        entry.slot, entry.second = journal.slot, second
