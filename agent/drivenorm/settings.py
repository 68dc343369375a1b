"""Every setting, with its default and the values that it may take."""

import re
import zlib
from collections.abc import Mapping
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from zoneinfo import ZoneInfo

import platformdirs
import pydantic
from pydantic import (
    AfterValidator,
    AnyUrl,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    IPvAnyAddress,
    SecretStr,
    UrlConstraints,
    field_validator,
    model_validator,
)

from drivenorm.errors import UserError
from drivenorm.names import NEIGHBOUR, check_name, normal_name
from drivenorm.physics import MPH
from drivenorm.prior import Prior


class Shard(BaseModel):
    """One of N parts of a fleet, written I/N. I may count from 0 or 1, because N/N means 0/N."""

    model_config = ConfigDict(frozen=True)

    number: int
    of: int

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, given: Any) -> Any:
        match = re.fullmatch(r"(\d{1,6})/([1-9]\d{0,5})", str(given).replace(" ", ""))
        if not match or int(match[1]) > int(match[2]):
            raise ValueError("use I/N, such as 2/4 for the second of four")
        return {"number": match[1], "of": match[2]}

    def holds(self, vehicle: str) -> bool:
        return zlib.crc32(vehicle.encode()) % self.of == self.number % self.of


KEPT_DAYS = 60
SPEED_UNITS = {"mph": MPH, "km/h": 1 / 3.6}  # in m/s
_TILE_URL = re.compile(r"https?://[A-Za-z0-9.-]+(:[0-9]{1,5})?/(\{[zxy]\}|[^\s{}])+")
_TOPIC_FILTER = re.compile(r"((\+|[^/+#]*)/)*(\+|#|[^/+#]*)")


def _check_host(text: str) -> str:
    if text == NEIGHBOUR:
        raise ValueError(f"{NEIGHBOUR!r} stands for unknown neighbours; use another name")
    return normal_name(text)


def _check_prefix(text: str) -> str:
    return "/".join(map(check_name, text.split("/")))


def _check_filter(text: str) -> str:
    if not (text and text.isprintable() and _TOPIC_FILTER.fullmatch(text)):
        raise ValueError("use an MQTT topic filter, such as v2x/+/bsm or v2x/#")
    return text


def _check_broker(url: AnyUrl) -> AnyUrl:
    if url.username or url.password or url.path not in (None, "/"):
        raise ValueError("use mqtt://host:port or mqtts://host:port, with nothing more")
    return url


def _check_tiles(template: str) -> str:
    if not (_TILE_URL.fullmatch(template) and all(f"{{{key}}}" in template for key in "zxy")):
        raise ValueError("use one server's address, such as https://HOST/{z}/{x}/{y}.png")
    return template


def _check_site(text: str) -> str:
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w.~%/-]*)?", text):
        raise ValueError("use an address such as https://fleet.example.org, with no password")
    return text.rstrip("/")


def _check_gpsd(text: str) -> str:
    match = re.fullmatch(r"[\w-]{1,63}(?:\.[\w-]{1,63})*(?::(\d{1,5}))?", text, re.ASCII)
    if not match or not 0 < int(match[1] or 1) <= 65535:
        raise ValueError("use HOST or HOST:PORT, such as localhost")
    return text


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def _read_prior(given: Any) -> Any:
    """Read the file now, so that the state stores the prior's values and not its path."""
    if not isinstance(given, str | Path):
        return given
    try:
        return Prior.model_validate_json(_expand(Path(given)).read_bytes())
    except (OSError, pydantic.ValidationError):
        raise ValueError("name a readable file that 'drivenorm profile prior' wrote") from None


def _spell_speed_unit(given: Any) -> str:
    unit = str(given).lower()
    return "km/h" if unit in ("kmh", "kph") else unit


def _expand(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError("that user's home folder is unknown") from None


UserPath = Annotated[Path, AfterValidator(_expand)]
Name = Annotated[str, AfterValidator(check_name)]
TopicFilter = Annotated[str, AfterValidator(_check_filter)]
BrokerUrl = Annotated[
    AnyUrl,
    UrlConstraints(allowed_schemes=["mqtt", "mqtts"], host_required=True),
    AfterValidator(_check_broker),
]
_Part = TypeVar("_Part", bound=BaseModel)
Preset = Literal["default", "paper"]
NoticeKind = Literal["impact", "high", "vehicles"]


class Method(BaseModel):
    """How driving is judged. A state records these, so that `profile` shows the limits in force."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    preset: Preset = "default"
    sensitivity: int = Field(3, ge=1, le=5)
    vehicle_class: Literal["car", "bus", "truck"] = "car"
    speed_unit: Annotated[Literal["mph", "km/h"], BeforeValidator(_spell_speed_unit)] = "mph"
    prior: Prior | None = None
    n_v: int = Field(3, ge=1, le=8)
    n_s: int = Field(10, ge=1, le=3600)
    n_s_kpis: int = Field(2, ge=1, le=8)
    n_std: float = Field(2.0, gt=0, le=100)
    n_d: int = Field(30, ge=1, le=KEPT_DAYS)
    day_ends_at: float = Field(0.0, ge=0, lt=24)


class Reading(BaseModel):
    """How files are read."""

    model_config = ConfigDict(frozen=True)

    columns: dict[str, str] = {}
    units: dict[str, str] = {}
    time_format: str | None = None
    time_zone: ZoneInfo = ZoneInfo("UTC")
    host_name: Annotated[Name, AfterValidator(normal_name)] = "host"

    @field_validator("columns", "units")
    @classmethod
    def _check_fields(cls, given: dict[str, str]) -> dict[str, str]:
        from drivenorm.bsm import FIELD_SPECS, LABELS  # not at the top, because it loads numpy

        keys = [*LABELS, *(name for name, spec in FIELD_SPECS.items() if spec.columns)]
        if not given.keys() <= set(keys):
            raise ValueError(f"its keys are {', '.join(keys)}")
        return given


class Settings(Method, Reading):
    """config/drivenorm.yaml explains each of these."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    prior: Annotated[Prior | None, BeforeValidator(_read_prior)] = None
    vehicle: Annotated[Name, AfterValidator(_check_host)] | None = None
    fleet: bool = False
    shard: Shard | None = None
    conflicts: bool = True
    share_position: bool = False
    risk_model: UserPath | None = None
    max_vehicles: int = Field(10_000, ge=1, le=100_000)
    max_outbox: int = Field(1_000_000, ge=1)
    record_days: int = Field(0, ge=0)
    record_mb: float = Field(1000, ge=0.01, le=1e9)
    record_neighbours: bool = False
    state: UserPath = Field(default_factory=lambda: platformdirs.user_state_path("drivenorm"))

    broker: BrokerUrl | None = None
    cloud: BrokerUrl | None = None
    embedded_port: int = Field(1883, ge=1, le=65535)
    prefix: Annotated[str, AfterValidator(_check_prefix)] = "drivenorm"
    region: Name = "local"
    bsm_topics: tuple[TopicFilter, ...] = ()
    host_topic: TopicFilter | None = None
    udp_port: int | None = Field(None, ge=1, le=65535)
    host_udp_port: int | None = Field(None, ge=1, le=65535)
    udp_address: IPvAnyAddress = IPv4Address("127.0.0.1")
    gpsd: Annotated[str, AfterValidator(_check_gpsd)] | None = None

    cloud_username: str | None = None
    cloud_password: SecretStr | None = None
    cloud_password_file: UserPath | None = None
    cloud_ca: UserPath | None = None
    cloud_cert: UserPath | None = None
    cloud_key: UserPath | None = None
    cloud_client_id: Name | None = None
    broker_username: str | None = None
    broker_password: SecretStr | None = None
    broker_password_file: UserPath | None = None
    broker_ca: UserPath | None = None
    broker_cert: UserPath | None = None
    broker_key: UserPath | None = None
    allow_plaintext_credentials: bool = False

    cab_sound: Literal["tones", "speech", "none"] = "tones"
    cab_device: str = "default"
    cab_severity: Literal["low", "medium", "high"] = "medium"
    cab_buzzer_pin: int | None = Field(None, ge=0)
    cab_lamp_pin: int | None = Field(None, ge=0)

    keep_days: float = Field(400, gt=0)
    min_hours: float = Field(1, ge=0)
    dashboard_address: IPvAnyAddress = IPv4Address("127.0.0.1")
    dashboard_port: int = Field(8080, ge=0, le=65535)
    dashboard_password: SecretStr | None = None
    dashboard_password_file: UserPath | None = None
    dashboard_cert: UserPath | None = None
    dashboard_key: UserPath | None = None
    dashboard_url: Annotated[str, AfterValidator(_check_site)] | None = None

    notify: Annotated[tuple[SecretStr, ...], BeforeValidator(_as_list)] = ()
    notify_of: Annotated[tuple[NoticeKind, ...], BeforeValidator(_as_list)] = ("impact",)
    notify_per_hour: int = Field(20, ge=1)
    map_tiles: Annotated[str, AfterValidator(_check_tiles)] | None = None
    map_attribution: str | None = None

    log_level: Literal["debug", "info", "warning", "error"] = "info"

    def only(self, part: type[_Part]) -> _Part:
        """One group of the settings, so that workers on other machines get no credentials."""
        return part(**{name: getattr(self, name) for name in part.model_fields})


def check_settings(given: Mapping[str, Any]) -> Settings:
    try:
        return Settings(**given)
    except pydantic.ValidationError as error:
        raise UserError("; ".join(map(_describe, error.errors()))) from None


def _describe(error: Mapping[str, Any]) -> str:
    """Name the key and what is allowed, but not the value, which may hold a password."""
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f"there is no setting {key!r}; the settings are {', '.join(Settings.model_fields)}"
    if error["type"].endswith(("_than", "_than_equal")) and key in Settings.model_fields:
        bounds = Settings.model_fields[key].metadata
        signs = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}
        allowed = [
            f"{sign} {getattr(b, k)}" for b in bounds for k, sign in signs.items() if hasattr(b, k)
        ]
        return f"setting {key}: it must be {' and '.join(allowed)}"
    if error["type"] == "tuple_type":
        return f"setting {key}: use a list, such as [a, b]"
    if error["type"].startswith("url"):
        return f"setting {key}: use mqtt://host:port or mqtts://host:port"
    return f"setting {key}: {error['msg'].removeprefix('Value error, ')}"
