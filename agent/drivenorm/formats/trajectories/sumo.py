"""SUMO's floating car data (--fcd-output), as XML or as a table."""

from collections.abc import Iterable, Iterator
from xml.parsers import expat

import polars as pl

from drivenorm.errors import UserError

LENGTH_M = 5.0  # SUMO's default; its output does not say
_METRES_PER_DEGREE = {"lat": 110_574.3, "lon": 111_319.5}
_ATTRIBUTES = {
    "sender": "id",
    "speed": "speed",
    "ax": "acceleration",
    "along": "pos",
    "across": "posLat",
    "site": "lane",
    "kind": "type",
    "lon": "x",
    "lat": "y",
    "heading": "angle",
}
NAMES = {"t": ("timestep_time",)} | {
    field: (f"vehicle_{attribute}",) for field, attribute in _ATTRIBUTES.items()
}
REQUIRED = ("sender", "t", "speed")


def is_xml(head: bytes) -> bool:
    return b"<fcd-export" in head[: 2**16]


def parse_xml(blocks: Iterable[bytes]) -> Iterator[pl.DataFrame]:
    """Frames of text, as `parse_table` gives them."""
    parser, rows, t = expat.ParserCreate(), [], None

    def note(element: str, attributes: dict[str, str]) -> None:
        nonlocal t
        if element == "timestep":
            t = attributes.get("time")
        elif element == "vehicle":
            rows.append((parser.CurrentLineNumber, t, *map(attributes.get, _ATTRIBUTES.values())))

    parser.StartElementHandler = note
    schema = {"line": pl.UInt32} | dict.fromkeys(NAMES, pl.String)
    for block in blocks:
        try:
            parser.Parse(block)
        except expat.ExpatError as error:
            raise UserError(f"this is not valid XML: {error}") from None
        yield pl.DataFrame(rows, schema, orient="row")
        rows.clear()


def standardise(frame: pl.DataFrame) -> pl.DataFrame:
    """A lane is named by its edge and its number, and `posLat` counts from its centre."""
    if "site" in frame:
        edge_and_lane = pl.col("site").str.extract_groups(r"^(?<site>.*)_(?<lane>\d+)$")
        frame = frame.with_columns(edge_and_lane.struct.unnest()).cast({"lane": pl.Float64})
    places = {"lat", "lon", "heading"}
    if not places <= set(frame.columns):
        frame = frame.drop(places, strict=False)
    elif max(frame.select(pl.col("lat", "lon").max() - pl.col("lat", "lon").min()).row(0)) > 2:
        # Metres, not the degrees of --fcd-output.geo: lay the net on the equator.
        frame = frame.with_columns(pl.col(c) - pl.mean(c) for c in _METRES_PER_DEGREE)
        frame = frame.with_columns(pl.col(c) / size for c, size in _METRES_PER_DEGREE.items())
        frame = frame.with_columns(geographic=False)
    else:
        frame = frame.with_columns(geographic=True)
    return frame.with_columns(centre=0.0, length=LENGTH_M)
