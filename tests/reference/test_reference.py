"""Holds the product's output to the files in this folder, so that every change shows in review.

After a change that is meant, `python3 run.py accept` rewrites them.
"""

import functools
import hashlib
import json
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

from drivenorm.formats.tables.writer import to_frame
from drivenorm_sim.driving import Habits
from drivenorm_sim.faults import damaged, noisy, scaled, spiky, stuck
from drivenorm_sim.scenarios import as_received, scenarios
from support import scores
from support.conflict_scores import SETS, figures_of, rows_of, tally, warnings_in
from support.drives import NOON, commute, emergency_stop

FOLDER = Path(__file__).parent
HARSH = Habits(accelerating=3.0, braking=3.4, cornering=3.2)
PUBLIC_RUNS = {
    "spmd": (scores.SPMD, {}),
    "spmd, paper": (scores.SPMD, {"preset": "paper"}),
    "100-car": (scores.CLIPS, {}),
    "100-car, paper": (scores.CLIPS, {"preset": "paper"}),
    "impacts": ("impacts/drives.csv.gz", {}),
}


@pytest.fixture
def hold(request):
    def compare(name, lines):
        if request.config.getoption("--accept"):
            (FOLDER / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        expected = (FOLDER / name).read_text("utf-8").splitlines()
        assert lines == expected, "if this change is meant, run: python3 run.py accept"

    return compare


def as_lines(events):
    """Without the release, which would change every line."""
    rows = events.drop("release").to_dicts()
    given = ({key: value for key, value in row.items() if value is not None} for row in rows)
    return [json.dumps(row, ensure_ascii=False, sort_keys=True) for row in given]


def table(*batches):
    return pl.concat(map(to_frame, batches), how="diagonal")


def week():
    days = [commute(day) for day in range(4)]
    return table(*days, emergency_stop(4), commute(5, 300, habits=HARSH))


def faulty_sensors():
    faults = {
        "reversed": ("ax", scaled(-1)),
        "stuck": ("ay", stuck(-9.89)),
        "spiky": ("ax", spiky(-14)),
        "noisy": ("ax", noisy(3)),
        "no-speed": ("speed", stuck(float("nan"))),
    }
    return table(
        *(
            damaged(drive, *fault)
            for name, fault in faults.items()
            for drive in (commute(0, 200, name), emergency_stop(0.01, name))
        )
    )


def shifts():
    drivers = ["ann", "ann", "bo", None]
    return pl.concat(
        table(commute(day, 120), emergency_stop(day + 0.01)).with_columns(driver=pl.lit(key, str))
        for day, key in enumerate(drivers)
    )


def meetings():
    scenes = [scene.batch(NOON + 600 * place) for place, scene in enumerate(scenarios().values())]
    later = [
        scene.batch(NOON + 600 * -place) for place, scene in enumerate(scenarios().values(), 1)
    ]
    return table(*scenes, *(as_received(scene, seed=0) for scene in later))


@pytest.mark.parametrize(
    ("name", "drives", "options"),
    [
        ("week", week, {}),
        ("week-paper", week, {"preset": "paper"}),
        ("week-bus", week, {"vehicle_class": "bus", "sensitivity": 2}),
        ("faulty-sensors", faulty_sensors, {}),
        ("shifts", shifts, {}),
        ("meetings", meetings, {"conflicts": True}),
    ],
)
def test_simulated_drives_give_the_reference_events(hold, name, drives, options):
    hold(f"{name}.jsonl", as_lines(scores.events_of(drives(), **options)))


@pytest.mark.usefixtures("data")
def test_public_data_gives_the_reference_digests_and_scores(hold):
    events = {name: scores.events_of(file, **more) for name, (file, more) in PUBLIC_RUNS.items()}
    events |= {name: scores.events_of(rows_of(name), conflicts=True) for name in SETS}
    digests = []
    for name, found in events.items():
        digest = hashlib.sha256("".join(as_lines(found)).encode()).hexdigest()[:16]
        counts = Counter(
            found.select(
                pl.concat_str("type", "kind", separator=" ", ignore_nulls=True)
            ).to_series()
        )
        digests.append(f"{name}: {digest} {json.dumps(counts, sort_keys=True)}")

    hurried = functools.partial(scores.share_hurried, scores.long_histories())
    sustained = scores.raised(events["spmd"], kind="sustained")
    figures = {
        **scores.acute_scores(events["100-car"], events["spmd"]),
        **scores.impact_scores(events["impacts"], events["100-car"], events["spmd"]),
        "sustained alerts an hour of SPMD": scores.per_hour(sustained, events["spmd"]),
        **{f"trips flagged at {pace} times the pace": hurried(pace) for pace in (1, 1.15, 1.25)},
        **figures_of(tally({name: warnings_in(events[name]) for name in SETS})),
    }
    hold(
        "public-data.txt", [*(f"{name}: {value:.3f}" for name, value in figures.items()), *digests]
    )
