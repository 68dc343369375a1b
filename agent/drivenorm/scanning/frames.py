"""Gathers a scan's events, seconds and tables into data frames."""

from collections.abc import Iterable
from typing import Any, get_args

import polars as pl
from msgspec import inspect

from drivenorm.engine.anomaly.detector import SecondsSink
from drivenorm.engine.anomaly.kpis import KPIS
from drivenorm.engine.anomaly.seconds import Second
from drivenorm.events import AnyEvent, to_json_lines
from drivenorm.formats.tables.writer import escape_formulas
from drivenorm.scanning.output import seconds_frame
from drivenorm.state.database import State
from drivenorm.state.profiles import Threshold, table_columns

_PLAIN = {inspect.BoolType: pl.Boolean, inspect.IntType: pl.Int64, inspect.FloatType: pl.Float64}


class FrameSink:
    def __init__(self, wants_seconds: bool) -> None:
        self._wants_seconds = wants_seconds
        self.forget()

    def take_events(self, events: list[AnyEvent]) -> None:
        self._lines.append(to_json_lines(events))

    def seconds_sink(self) -> SecondsSink | None:
        if not self._wants_seconds:
            return None
        return lambda owners, seconds: self._seconds.append(seconds_frame(owners, seconds))

    def listener(self) -> None:
        return None

    def forget(self) -> None:
        self._lines: list[bytes] = []
        self._seconds = [seconds_frame([], Second.zeros(0))]

    def events(self) -> pl.DataFrame:
        """It has the columns of every type of event, whichever of them occurred."""
        schema = {"type": pl.String} | _fields(map(inspect.type_info, get_args(AnyEvent)))
        lines = b"".join(self._lines)
        frame = pl.read_ndjson(lines, schema=schema) if lines else pl.DataFrame(schema=schema)
        return frame.with_columns(pl.col("clock_unsynchronised", "interrupted").fill_null(False))

    def seconds(self) -> pl.DataFrame:
        return pl.concat(self._seconds)


def flattened(events: pl.DataFrame) -> pl.DataFrame:
    """No nested column, and no text that a spreadsheet would run."""
    reasons = pl.col("reasons")
    flat = events.with_columns(
        reasons.list.first().struct.field("kpi", "value", "limit", "speed"),
        reasons.list.eval(pl.element().struct.field("text")).list.join("; "),
    )
    plain = [name for name, dtype in flat.schema.items() if not dtype.is_nested()]
    return flat.select(plain).with_columns(escape_formulas(pl.col(pl.String)))


def table_frame(state: State) -> pl.DataFrame:
    """What `profile show` gives, for every vehicle and for each of its drivers."""
    tables = [
        pl.DataFrame(table_columns(state, each.vehicle, driver), nan_to_null=True).with_columns(
            vehicle=pl.lit(each.vehicle), driver=pl.lit(driver or None, pl.String)
        )
        for each in state.history.summaries()
        for driver in ("", *each.drivers)
    ]
    schema = {"vehicle": pl.String, **_fields([inspect.type_info(Threshold)]), "driver": pl.String}
    return pl.concat([pl.DataFrame(schema=schema), *tables], how="diagonal_relaxed")


def _fields(structs: Iterable[Any]) -> dict[str, Any]:
    return {field.name: _dtype(field.type) for struct in structs for field in struct.fields}


def _dtype(about: inspect.Type) -> Any:
    match about:
        case inspect.UnionType():
            return _dtype(about.types[0])  # the other is None
        case inspect.ListType():
            return pl.List(_dtype(about.item_type))
        case inspect.StructType():
            return pl.Struct(_fields([about]))
        case inspect.DictType():  # a trace's limits
            return pl.Struct(dict.fromkeys(KPIS, _dtype(about.value_type)))
    return _PLAIN.get(type(about), pl.String)
