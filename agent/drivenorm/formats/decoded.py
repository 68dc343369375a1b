"""What every message format decodes to, before times, senders and ranges are settled."""

import enum
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from drivenorm.bsm import FIELDS
from drivenorm.structs import Floats

MAX_PAYLOAD = 65_536


class Mark(enum.IntEnum):
    """Whose message the envelope says it is."""

    NONE = 0
    HOST = 1
    REMOTE = 2


@dataclass(frozen=True, slots=True)
class Decoded:
    """BSMs, one to a row."""

    places: NDArray[np.int64]  # in the input: an index, a line number or a byte offset
    values: Floats  # FIELDS, in native units. `t` is the envelope's time, or NaN if it has none
    ids: list[str]  # the temporary id; "" if there is none
    sec_marks: Floats  # seconds into the minute, which make `t` exact; NaN if `t` stands as it is
    marks: NDArray[np.int8]

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def empty(cls) -> Self:
        nothing = np.empty(0)
        return cls(
            nothing.astype(np.int64),
            nothing.reshape(0, len(FIELDS)),
            [],
            nothing,
            nothing.astype(np.int8),
        )
