"""The sensitivity analysis of Table 4 and Figure 6: one parameter at a time, in one pass."""

import contextlib
import itertools
from collections.abc import Iterable

import polars as pl

from drivenorm.bsm import Batch
from drivenorm.engine.runner import Runner
from drivenorm.errors import UserError
from drivenorm.scanning.output import Summary
from drivenorm.settings import Method
from drivenorm.state.database import scratch_state

TRIED: dict[str, tuple[float, ...]] = {
    "n_v": (1, 2, 3, 4, 5, 6, 7, 8),
    "n_s": (3, 5, 10, 15, 20, 30),
    "n_std": (2, 2.25, 2.5, 2.75, 3),
    "n_d": (15, 30, 45, 60),
}


def sweep(batches: Iterable[Batch], base: Method) -> pl.DataFrame:
    """`batches` each hold one vehicle. The parameters that are not varied are those of `base`."""
    methods = {
        (name, value): base.model_copy(update={name: value, "prior": None})
        for name, values in TRIED.items()
        for value in values
    }
    summaries = {method: Summary() for method in methods.values()}
    with contextlib.ExitStack() as stack:
        scans = [
            Runner(method, stack.enter_context(scratch_state(method)).history).scan(copy)
            for method, copy in zip(summaries, itertools.tee(batches, len(summaries)), strict=True)
        ]
        for found in zip(*scans, strict=True):  # in step, so that few batches are held
            for summary, events in zip(summaries.values(), found, strict=True):
                summary.add(events)
    if not any(summary.counts["judged"] for summary in summaries.values()):
        raise UserError("nothing was judged: a vehicle's limits come from its earlier days")
    counts = [summaries[method].counts for method in methods.values()]
    return pl.DataFrame(
        {
            "parameter": [name for name, _ in methods],
            "value": [float(value) for _, value in methods],
            "abnormal_share": [
                c["abnormal"] / c["judged"] if c["judged"] else None for c in counts
            ],
        }
    )
