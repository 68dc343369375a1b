"""The table of the encounters that meet the user's criteria."""

from typing import get_args

import numpy as np
import polars as pl

from drivenorm.errors import UserError
from drivenorm.events import Geometry
from drivenorm.kernels.structs import Records
from drivenorm.study.conflicts.inputs import Traffic
from drivenorm.study.conflicts.measures import Meeting
from drivenorm.study.conflicts.search import Criteria, search
from drivenorm.study.tracks import BSM

GEOMETRIES: tuple[str, ...] = get_args(Geometry)
_POLAR_RATIO = 1 - 1 / 298.257_223_563  # WGS 84


def list_encounters(traffic: Traffic, criteria: Criteria) -> pl.DataFrame:
    parts = [_listed(np.zeros(0, Meeting.dtype), criteria, is_real=False)]
    for scene in traffic.scenes():
        for found in search(scene.chunks, scene.on_earth, criteria):
            parts.append(_listed(found, criteria, scene.is_real))
    table, names = pl.concat(parts), pl.Series(list(traffic.names), dtype=pl.String)
    table = table.with_columns(a=names.gather(table["a"]), b=names.gather(table["b"]))
    if chosen := traffic.source.selection.vehicles:
        wanted = names.filter(_is_chosen(names, chosen, traffic.dialect)).to_list()
        if not wanted:
            raise UserError("no vehicle with a position matches --vehicle")
        table = table.filter(pl.col("a").is_in(wanted) | pl.col("b").is_in(wanted))
    in_order = pl.col("a") < pl.col("b")
    return table.with_columns(
        pl.when(in_order).then(one).otherwise(other).alias(one)
        for pair in (("a", "b"), ("speed_a", "speed_b"))
        for one, other in (pair, pair[::-1])
    ).sort("t", "a", "b")


def _is_chosen(names: pl.Series, chosen: frozenset[str], dialect: str) -> pl.Series:
    """Choosing 11 also chooses 11/2, a later track with that id."""
    ids = names if dialect == BSM else names.str.replace(r"/\d+$", "")
    return names.is_in(chosen) | ids.is_in(chosen)


def _listed(found: Records, criteria: Criteria, is_real: bool) -> pl.DataFrame:
    """Thresholds apply to the values as they are printed."""
    ttc, pet, drac = (
        values.round(2) for values in (found["ttc"]["value"], found["pet"]["value"], found["drac"])
    )
    by_course = (ttc <= criteria.ttc) | (drac >= criteria.drac)
    listed = by_course | (found["encroaches"] & (pet <= criteria.pet))
    found, by_course = found[listed], by_course[listed]
    moment = np.where(by_course, found["ttc"], found["pet"])
    geometry = np.where(by_course, moment["geometry"], found["entry_geometry"])
    x, y, z = (moment["place"][axis] if is_real else np.full(len(found), np.nan) for axis in "xyz")
    columns = {
        "a": found["a"],
        "b": found["b"],
        "t": moment["t"].round(2),
        "geometry": pl.Series(GEOMETRIES).gather(geometry),
        "min_ttc": ttc[listed],
        "max_drac": np.where(found["drac"] > 0, drac[listed], np.nan),
        "pet": pet[listed],
        "lat": np.degrees(np.arctan2(z, np.hypot(x, y) * _POLAR_RATIO**2)).round(7),
        "lon": np.degrees(np.arctan2(y, x)).round(7),
        "start": found["start"].round(2),
        "end": np.maximum(found["end"], moment["t"]).round(2),
        "speed_a": moment["speed_a"].round(2),
        "speed_b": moment["speed_b"].round(2),
    }
    measures = pl.col("min_ttc", "pet")
    return pl.DataFrame(columns, nan_to_null=True).with_columns(measures.replace(np.inf, None))
