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
    "width": ("v_Width",),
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
CLASSES = {"1": "motorcycle", "2": "car", "3": "truck"}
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


def standardise(part: pl.DataFrame, in_si: Collection[str]) -> pl.DataFrame:
    in_feet = {"along", "across", "speed", "ax", "length", "width"} & set(part.columns) - set(in_si)
    has_frames = "frame" in part and part["frame"].null_count() < part.height
    part = part.with_columns(pl.col(in_feet) * FOOT_M)
    if has_frames and "clock" in part:
        part = part.with_columns(period=pl.col("clock") - 100 * pl.col("frame"))
    time = pl.col("frame") / 10 if has_frames or "clock" not in part else pl.col("clock") / 1000
    return part.with_columns(t=time).drop("frame", "clock", strict=False)


def join_periods(frame: pl.DataFrame) -> pl.DataFrame:
    """Number the recording periods by the time of their frame 0, which jitters a little.

    The times themselves cannot tell periods apart, because periods overlap.
    """
    origins = frame["period"].drop_nulls().unique().sort() if "period" in frame else pl.Series()
    if len(origins) < 2:
        return frame
    numbers = (origins.diff() > _PERIODS_APART_MS).fill_null(True).cum_sum()
    return frame.with_columns(pl.col("period").replace_strict(origins, numbers, default=None))
