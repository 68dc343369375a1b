"""NGSIM's trajectory files, of one recording or of all sites together."""

import re
from collections.abc import Collection, Iterator

import polars as pl

from drivenorm.formats.units import FOOT_M

LANE_WIDTH_M = 12 * FOOT_M
NAMES = {
    "sender": ("Vehicle_ID",),
    "frame": ("Frame_ID",),
    "clock": ("Global_Time",),
    "along": ("Local_Y",),
    "speed": ("v_Vel", "v_Velocity"),
    "identity": ("Total_Frames",),
    "across": ("Local_X",),
    "ax": ("v_Acc",),
    "length": ("v_Length",),
    "kind": ("v_Class",),
    "lane": ("Lane_ID",),
    "direction": ("Direction",),
    "site": ("Location",),
}
REQUIRED = ("sender", "along", "speed")

_START = (
    "Vehicle_ID,Frame_ID,Total_Frames,Global_Time,Local_X,Local_Y,Global_X,Global_Y,v_Length,"
    "v_Width,v_Class,v_Vel,v_Acc,Lane_ID,"
)
_END = "Preceding,Following,Space_Headway,Time_Headway\n"
_HEADERS = {
    18: _START + _END,
    24: f"{_START}O_Zone,D_Zone,Int_ID,Section_ID,Direction,Movement,{_END}",
}
_SPACED_NUMBERS = re.compile(rb"[ \t]*[\d.]+([ \t]+-?[\d.]+)+\s*\n")
_CLASSES = {"1": "motorcycle", "2": "car", "3": "truck"}
_PERIODS_APART_MS = 10_000


def with_header(head: bytes, lines: Iterator[bytes]) -> Iterator[bytes]:
    """The original .txt files have no header, and spaces between their columns."""
    first = _SPACED_NUMBERS.match(head)
    if not (header := first and _HEADERS.get(len(first[0].split()))):
        yield from lines
        return
    for block in lines:
        rows = (b",".join(line.split()) + b"\n" for line in block.splitlines())
        yield b"".join([header.encode(), *rows])
        header = ""


def standardise(frame: pl.DataFrame, in_si: Collection[str]) -> pl.DataFrame:
    in_feet = {"along", "across", "speed", "ax", "length"} & set(frame.columns) - set(in_si)
    frame = frame.with_columns(pl.col(in_feet) * FOOT_M)
    if "kind" in frame:
        frame = frame.with_columns(pl.col("kind").replace(_CLASSES))
    if {"frame", "clock"} <= set(frame.columns):
        frame = frame.with_columns(period=_periods(frame["clock"] - 100 * frame["frame"]))
    time = pl.col("frame") / 10 if "frame" in frame else pl.col("clock") / 1000
    return frame.with_columns(t=time)


def _periods(origins: pl.Series) -> pl.Series:
    """Periods overlap in time, but each counts its frames from an origin of its own."""
    distinct = origins.drop_nulls().unique().sort()
    firsts = distinct.filter((distinct.diff() > _PERIODS_APART_MS).fill_null(True))
    return firsts.search_sorted(origins, side="right")
