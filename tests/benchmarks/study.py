import functools
import sys
import time
import timeit

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

from benchmarks import pandas_measures
from benchmarks.detection import DATA
from benchmarks.timing import against, cost
from drivenorm.formats.files.source import Source
from drivenorm.formats.tables.small import read_labels
from drivenorm.settings import Reading
from drivenorm.study.cases import Cases
from drivenorm.study.classifiers import CLASSIFIERS
from drivenorm.study.comparison import compare
from drivenorm.study.conflicts.inputs import Traffic
from drivenorm.study.conflicts.search import Criteria
from drivenorm.study.conflicts.table import list_encounters
from drivenorm.study.measuring import measures_of
from drivenorm.study.targets import by_events
from drivenorm.study.tracks import read_tracks
from study import pandas_conflicts
from study.traffic import town
from support.processes import COMMAND, printed

WINDOW_S = 10


def our_measures(path):
    return measures_of(Cases(read_tracks(Source([path])), None, 300))


def measures(folder):
    """the five measures on simulated tracks"""
    for vehicles in (900, 9000, 36_000):
        path = folder / "highway.csv"
        cost([*COMMAND, "study", "simulate", "--vehicles", vehicles], path, repeat=1)
        ours = cost([*COMMAND, "study", "measures", path])
        peer = cost([sys.executable, "-m", "benchmarks.pandas_measures", path])
        yield f"{vehicles:,} tracks, whole process", against(ours.seconds, peer.seconds, "pandas")
        times = (
            min(timeit.repeat(functools.partial(measure, path), number=1, repeat=3))
            for measure in (our_measures, pandas_measures.measures)
        )
        yield f"{vehicles:,} tracks, from file to table", against(*times, "pandas")


def our_encounters(path):
    return list_encounters(Traffic(Source([path])), Criteria())


def encounters(folder):
    """study conflicts on a simulated junction, in CPU time from file to table"""
    path = folder / "town.csv"
    for vehicles in (20, 500, 2000):
        pl.concat(town(vehicles)).write_csv(path)
        repeat = 3 if vehicles < 100 else 1  # the first run also loads the kernels
        times = (
            min(
                timeit.Timer(functools.partial(run, path), timer=time.process_time).repeat(
                    repeat, 1
                )
            )
            for run in (our_encounters, pandas_conflicts.conflicts)
        )
        yield f"{vehicles * 201:,} messages", against(*times, "pandas")
        ours = cost([*COMMAND, "study", "conflicts", path], repeat=1)
        yield "  the whole process", f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB"


def outcomes(folder):
    """100-Car events against ordinary windows of the same clips, folds split by driver"""
    if not DATA.is_dir():
        yield "skipped", "the public data sets are not in ../shared/data"
        return
    clips = DATA / "100car" / "clips.csv.gz"
    cases = Cases(read_tracks(Source([clips])), WINDOW_S * 10, 0)
    places, real, _ = by_events(cases, read_labels(clips.with_name("events.csv"), Reading()))
    windows = cases.table[places]
    drivers = np.array([name.split("-")[1] for name in windows["vehicle"]])  # vehicle-driver
    yield "windows with an event", f"{real.sum()} of {len(real)}, {len(set(drivers))} drivers"

    def scores(said, ranks):
        hits = (said & real).sum()
        precision, recall = hits / said.sum(), hits / real.sum()
        auprc = "" if ranks is None else f"{average_precision_score(real, ranks):.2f}"
        return f"{precision:.2f} {recall:.2f} {2 * hits / (said.sum() + real.sum()):.2f} {auprc}"

    yield "", "precision, recall, F1, AUPRC"
    for name in ("dft", "time"):
        for result in compare(cases.features(name)[places], real, list(CLASSIFIERS), 0, drivers):
            yield f"{name}, {result.key}", scores(result.scores > 0.5, result.scores)
    raised = [
        e for e in printed("scan", clips) if e.get("kind") == "acute" and e.get("state") == "raised"
    ]
    flagged = [
        any(e["vehicle"] == vehicle and 0 <= e["t"] - start < WINDOW_S for e in raised)
        for vehicle, start in windows["vehicle", "start"].rows()
    ]
    yield "the default detector's acute flags", scores(np.array(flagged), None)
