"""The validation of Section 3 and Figure 7, with the control that the paper lacks."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from drivenorm.bsm import Batch
from drivenorm.engine.runner import Runner
from drivenorm.errors import UserError
from drivenorm.events import Trip
from drivenorm.formats.tables.small import Label
from drivenorm.kernels.structs import Floats, Mask, Records
from drivenorm.settings import Method
from drivenorm.state.database import scratch_state

EXPECTED_SHARE = 0.05
KINDS = ("crash", "ordinary")


def validate(
    batches: Iterable[Batch], method: Method, crashes: Sequence[Label], around_s: float | None
) -> pl.DataFrame:
    """For each driver with a crash: judged seconds and their abnormal share, of both KINDS.

    With `around_s`, the rest of a crash trip is ordinary too.
    """
    by_vehicle, waiting = defaultdict(list), []
    for crash in crashes:
        by_vehicle[crash.vehicle].append(crash)
    tallies: defaultdict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)

    def keep(owners: list[tuple[str, str]], seconds: Records) -> None:
        waiting.append(np.array(seconds[["start", "judged", "abnormal"]].tolist()))

    with scratch_state(method) as state:
        events = itertools.chain.from_iterable(
            Runner(method, state.history, on_seconds=keep).scan(batches)
        )
        for trip in (event for event in events if isinstance(event, Trip)):
            # A trip's seconds are all in before its event, perhaps with some of the next trip's.
            seconds, later = np.split(np.concatenate(waiting), [trip.seconds])
            waiting[:] = [later]
            own = [
                c for c in by_vehicle[trip.vehicle] if c.start <= trip.end and trip.start <= c.end
            ]
            near, tally = _near(seconds[:, 0], own, around_s), tallies[trip.vehicle, trip.driver]
            tally["crashes"] += len(own)
            for kind, part in zip(KINDS, (seconds[near], seconds[~near]), strict=True):
                tally.update({f"{kind}_s": int(part[:, 1].sum()), kind: int(part[:, 2].sum())})
    rows = [
        {"vehicle": vehicle, "driver": driver, "crashes": tally["crashes"]}
        | {f"{kind}_s": tally[f"{kind}_s"] for kind in KINDS}
        | {f"{kind}_share": tally[kind] / (tally[f"{kind}_s"] or np.nan) for kind in KINDS}
        for (vehicle, driver), tally in tallies.items()
        if tally["crashes"]
    ]
    if not rows:
        raise UserError("no crash falls within a trip: check its vehicle names and its time zone")
    return pl.DataFrame(rows, schema_overrides={"driver": pl.String}).fill_nan(None)


def _near(t: Floats, crashes: Sequence[Label], around_s: float | None) -> Mask:
    reach = np.inf if around_s is None else around_s
    near = np.zeros(len(t), bool)
    for crash in crashes:
        near |= (t + 1 > crash.start - reach) & (t <= crash.end + reach)
    return near
