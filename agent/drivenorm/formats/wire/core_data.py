"""A BSM as decoders write it in JSON or XML: its core data and its hard-braking bit."""

from typing import Any, ClassVar

import msgspec

from drivenorm.formats.wire.j2735.layout import EVENT_BITS, GEARS, HARD_BRAKING_BIT, REVERSE_GEAR

Number = float | None

_IS_REVERSE = {
    key: code == REVERSE_GEAR
    for code, name in enumerate(GEARS)
    for key in (name.lower(), str(code))
}


class _Position(msgspec.Struct, gc=False):
    latitude: Number = None
    longitude: Number = None
    elevation: Number = None


class _Size(msgspec.Struct, frozen=True, gc=False):
    length: Number = None
    width: Number = None


class _Accuracy(msgspec.Struct, gc=False, rename="camel"):
    semi_major: Number = None


class _Accelerations(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    long: Number = None
    lat: Number = None
    yaw: Number = None
    accel_long: Number = None
    accel_lat: Number = None
    accel_yaw: Number = None


class CoreData(msgspec.Struct, gc=False, rename="camel"):
    """Reads raw and scaled records, which use different keys for position and acceleration."""

    FIELDS: ClassVar = (
        "speed",
        "heading",
        "ax",
        "ay",
        "yaw",
        "lat",
        "lon",
        "elev",
        "length",
        "width",
        "accuracy",
        "reverse",
    )

    id: str | int | None = None
    sec_mark: Number = None
    speed: Number = None
    heading: Number = None
    accel_set: _Accelerations | None = None
    size: _Size | None = None
    position: _Position | None = None
    lat: Number = None
    long: Number = None
    elev: Number = None
    accuracy: _Accuracy | str | None = None  # an empty XML element becomes an empty string
    transmission: dict[str, Any] | str | int | None = None

    def place_at(self, longitude: Number, latitude: Number, elevation: Number) -> None:
        self.position = _Position(latitude, longitude, elevation)

    def numbers(self) -> tuple[bool, tuple[Number, ...]]:
        """Whether the values are raw, and the value of each of `FIELDS`, unconverted."""
        accel, size = self.accel_set or _Accelerations(), self.size or _Size()
        at = self.position or _Position()
        raw = (accel.long, accel.lat, accel.yaw, self.lat, self.long, self.elev)
        scaled = (accel.accel_long, accel.accel_lat, accel.accel_yaw, *msgspec.structs.astuple(at))
        is_raw = raw.count(None) < len(raw)
        is_scaled = self.position is not None or scaled.count(None) < len(scaled)
        if is_raw == is_scaled:
            raise ValueError("cannot tell raw from scaled values")
        given = raw if is_raw else scaled
        accuracy = self.accuracy.semi_major if isinstance(self.accuracy, _Accuracy) else None
        rest = (size.length, size.width, accuracy, self._is_in_reverse())
        return is_raw, (self.speed, self.heading, *given, *rest)

    def _is_in_reverse(self) -> bool | None:
        """The state is a name in any style, a code, or from XML the only key of an object."""
        state = self.transmission
        name = next(iter(state), "") if isinstance(state, dict) else str(state)
        return _IS_REVERSE.get(name.replace("_", "").lower())


class _Extension(msgspec.Struct, gc=False):
    events: dict[str, Any] | str | int | None = None


class _ExtensionChoice(_Extension, gc=False):
    # An empty XML element becomes an empty string.
    safety: _Extension | str | None = msgspec.field(default=None, name="VehicleSafetyExtensions")


class _Part(msgspec.Struct, gc=False):
    value: _Extension | None = None
    # A decoder that does not know the part's type leaves it in hex, or pairs it with a name.
    choice: _ExtensionChoice | str | list[Any] | None = msgspec.field(
        default=None, name="partII-Value"
    )


class _PartsFromXml(msgspec.Struct, gc=False):
    """A list converted from XML: its key is the elements' tag, and a single element stands bare."""

    sequence: list[_Part] | _Part | None = msgspec.field(default=None, name="SEQUENCE")
    content: list[_Part] | _Part | None = msgspec.field(default=None, name="PartIIcontent")
    extension: list[_Part] | _Part | None = msgspec.field(default=None, name="BSMpartIIExtension")

    def parts(self) -> list[_Part] | _Part | None:
        return self.sequence or self.content or self.extension


class BasicSafetyMessage(msgspec.Struct, gc=False, rename="camel"):
    core_data: CoreData | None = None
    parts: list[_Part] | _PartsFromXml | None = msgspec.field(default=None, name="partII")

    def hard_braking(self) -> bool | None:
        """None if the message carries no event flags."""
        found = self.parts.parts() if isinstance(self.parts, _PartsFromXml) else self.parts
        for part in [found] if isinstance(found, _Part) else found or []:
            choice = part.choice if isinstance(part.choice, _ExtensionChoice) else None
            extension = (choice.safety or choice) if choice else part.value
            if isinstance(extension, _Extension) and extension.events is not None:
                return _hard_braking_in(extension.events)
        return None


def _hard_braking_in(events: dict[str, Any] | str | int) -> bool | None:
    match events:
        case {"eventHardBraking": bool(flag)}:
            return flag
        case int():  # a bit string that a converter took for a decimal number
            return _hard_braking_in(str(events).zfill(EVENT_BITS))
        case str() if len(events) >= EVENT_BITS:
            return events[HARD_BRAKING_BIT] == "1"
        case str(octets) | {"value": str(octets)} if octets:
            return bool(int(octets[:2], 16) & (0x80 >> HARD_BRAKING_BIT))
        case dict() if events and all(flag in (None, "") for flag in events.values()):
            return "eventHardBraking" in events  # XML may list the bits that are set
    return None
