"""Decides whose profile a message belongs to."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from drivenorm.formats.wire.decoded import Decoded
from drivenorm.settings import MAX_NAME_LENGTH, NEIGHBOUR, is_name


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
    return id_ if len(id_) <= MAX_NAME_LENGTH and _is_name(id_) else NEIGHBOUR


_is_name = functools.lru_cache(2**14)(is_name)
