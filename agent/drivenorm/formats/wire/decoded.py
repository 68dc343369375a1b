"""What every message format decodes to, and whose profile each message belongs to."""

import enum
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drivenorm.bsm import FIELDS
from drivenorm.kernels.structs import Floats
from drivenorm.names import MAX_NAME_LENGTH, NEIGHBOUR, is_name, normal_name

MAX_PAYLOAD = 65_536
NO_SEC_MARK = math.inf  # the message should have a secMark, but that is unavailable
END_OF_LEAP_SECOND = 61.0


def usable_sec_marks(seconds: Floats) -> Floats:
    """J2735 reserves the values past a leap second, and they mean no more than "unavailable"."""
    return np.where((seconds >= 0) & (seconds < END_OF_LEAP_SECOND), seconds, NO_SEC_MARK)


class Role(enum.IntEnum):
    """Whether the envelope says that a message is the host's own or a remote vehicle's."""

    UNKNOWN = 0
    HOST = 1
    REMOTE = 2


@dataclass(frozen=True, slots=True)
class Decoded:
    """BSMs, one to a row. "Unavailable" codes may remain until `ranges.screen` blanks them."""

    places: NDArray[np.int64]  # in the input: an index, a line number or a byte offset
    values: Floats  # FIELDS, in native units. `t` is the envelope's time, or NaN if it has none
    ids: list[str]  # the temporary id; "" if there is none
    sec_marks: Floats  # seconds into the minute, or NO_SEC_MARK; NaN if `t` is already exact
    roles: NDArray[np.int8]
    senders: list[str] | None = None  # only files of native BSMs name senders and drivers
    drivers: list[str] | None = None

    def __len__(self) -> int:
        return len(self.values)

    def at(self, places: ArrayLike) -> Self:
        """The same rows, given the place in the input of each payload that was decoded."""
        return replace(self, places=np.asarray(places, np.int64)[self.places])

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

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """The rows of all the parts, in order of their places."""
        if len(parts) < 2:
            return parts[0] if parts else cls.empty()
        order = np.argsort(np.concatenate([part.places for part in parts]), kind="stable")

        def numbers(name: str) -> Any:
            return np.concatenate([getattr(part, name) for part in parts])[order]

        def texts(name: str) -> list[str]:
            joined = [text for part in parts for text in getattr(part, name) or [""] * len(part)]
            return [joined[row] for row in order.tolist()]

        return cls(
            numbers("places"),
            numbers("values"),
            texts("ids"),
            numbers("sec_marks"),
            numbers("roles"),
            texts("senders"),
            texts("drivers"),
        )


class Origin(NamedTuple):
    """The sender that a topic, port or file gives its messages. "" means their temporary id."""

    sender: str
    owner: str  # the sender of messages that the envelope marks as the host's own


def name_senders(decoded: Decoded, origins: Sequence[Origin]) -> list[str]:
    """A message marked as another vehicle's never takes the name of its topic or port."""
    senders = [origin.sender for origin in origins]
    if decoded.roles.any():
        marked = zip(origins, decoded.roles.tolist(), strict=True)
        senders = [(o.sender, o.owner, "")[role] for o, role in marked]  # by Role
    if "" in senders:
        return [name or _by_id(id_) for name, id_ in zip(senders, decoded.ids, strict=True)]
    return senders


def _by_id(id_: str) -> str:
    return normal_name(id_) if len(id_) <= MAX_NAME_LENGTH and _is_name(id_) else NEIGHBOUR


_is_name = functools.lru_cache(2**14)(is_name)
