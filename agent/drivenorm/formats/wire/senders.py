"""Decides whose profile a message belongs to."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from drivenorm.formats.wire.decoded import Decoded
from drivenorm.settings import MAX_NAME_LENGTH, NEIGHBOUR, is_name


class Origin(NamedTuple):
    """What a topic, port or file says of its messages. "" leaves it to their temporary id."""

    sender: str
    owner: str  # of those that are marked as the host's


def name_senders(decoded: Decoded, origins: Sequence[Origin]) -> list[str]:
    """A message marked as another vehicle's never takes the name of its topic or port."""
    senders = [origin.sender for origin in origins]
    if decoded.marks.any():
        marked = zip(origins, decoded.marks.tolist(), strict=True)
        senders = [(o.sender, o.owner, "")[mark] for o, mark in marked]  # by Mark
    if "" in senders:
        return [name or _by_id(id_) for name, id_ in zip(senders, decoded.ids, strict=True)]
    return senders


def _by_id(id_: str) -> str:
    return id_ if len(id_) <= MAX_NAME_LENGTH and _is_name(id_) else NEIGHBOUR


_is_name = functools.lru_cache(2**14)(is_name)
