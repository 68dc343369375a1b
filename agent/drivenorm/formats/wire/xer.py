"""J2735 in XML (XER). Its elements have the names of ODE's JSON keys, so `ode` maps the fields."""

import re
from collections.abc import Sequence
from typing import Any, NoReturn
from xml.parsers import expat

import msgspec
import numpy as np

from drivenorm.formats.faults import Faults, Where
from drivenorm.formats.wire import ode
from drivenorm.formats.wire.decoded import Decoded
from drivenorm.formats.wire.j2735.layout import EVENT_BITS
from drivenorm.formats.wire.times import logged_time

MAX_DEPTH = 64
MAX_COLUMNS = 256  # bytes of a log's own on either side of a message

# Perhaps a log's columns, of which the first is a time, and then a tag.
_START = re.compile(rb'\s*+("?\d{4}[\d-]{6}[\t -;=-~]{0,%d}+)?<[?!A-Za-z]' % MAX_COLUMNS)


def is_xer(payload: bytes) -> bool:
    return _START.match(payload) is not None and b"</" in payload


def decode(payloads: Sequence[bytes], faults: Faults, where: Where) -> Decoded:
    """Each payload is one XML document, perhaps among a log's columns with the time in them."""
    decoded = ode.decode(payloads, faults, where, _to_json)
    t = decoded.values[:, 0]
    undated = np.isnan(t)
    t[undated] = [_logged_time(payloads[place]) for place in decoded.places[undated].tolist()]
    return decoded


def _logged_time(payload: bytes) -> float:
    before, after = payload[: payload.find(b"<")], payload[payload.rfind(b">") + 1 :]
    return logged_time(b",".join([before, after])[: 3 * MAX_COLUMNS].decode("latin-1"))


def _to_json(payload: bytes) -> bytes:
    tree = _Tree()
    parser = expat.ParserCreate("utf-8")
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler = tree.open, tree.close
    parser.CharacterDataHandler = tree.texts.append
    try:
        parser.Parse(payload[payload.find(b"<") : payload.rfind(b">") + 1], True)
    except expat.ExpatError as error:
        raise ValueError(f"XML: {expat.ErrorString(error.code)}") from None
    ((name, content),) = tree.document.items()
    return msgspec.json.encode(tree.document if name == "MessageFrame" else content)


def _refuse_doctype(*_: object) -> NoReturn:
    raise ValueError("XER has no DOCTYPE, and entities are not expanded")


class _Tree:
    """Builds what JSON would hold: a dict of children, a list if they repeat, text, or None."""

    def __init__(self) -> None:
        self.document: dict[str, Any] = {}
        self.texts: list[str] = []
        self._open = [self.document]

    def open(self, tag: str, attributes: object) -> None:
        if len(self._open) > MAX_DEPTH:
            raise ValueError(f"more than {MAX_DEPTH} levels of nesting")
        self._open.append({})
        self.texts.clear()

    def close(self, tag: str) -> None:
        name = tag.rpartition(":")[2]
        content = self._open.pop() or _value(name, "".join(self.texts))
        self.texts.clear()
        siblings = self._open[-1]
        if name not in siblings:
            siblings[name] = content
        elif isinstance(siblings[name], list):
            siblings[name].append(content)
        else:
            siblings[name] = [siblings[name], content]


def _value(name: str, text: str) -> str | None:
    """Octets and bits may have spaces between them, and named bits may lack trailing zeros."""
    text = "".join(text.split()) if name in ("id", "events") else text.strip()
    return text.ljust(EVENT_BITS, "0") if text and name == "events" else text or None
