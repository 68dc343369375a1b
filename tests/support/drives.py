"""Made-up driving, and short ways to run it through the engine."""

import contextlib
import itertools

import numpy as np
import polars as pl

from drivenorm.bsm import FIELDS, Batch, Categorical
from drivenorm.engine.runner import Runner
from drivenorm.events import Flag
from drivenorm.formats.tables.writer import to_frame
from drivenorm.settings import Method
from drivenorm.state.database import open_state, scratch_state
from drivenorm_sim.driving import Drive, Habits

DAY = 86_400
NOON = 19_700 * DAY + 43_200.0
PAPER, DEFAULT = Method(preset="paper"), Method()


def rows(t, sender="car", **columns):
    t = np.asarray(t, float)
    given = {"t": t, "speed": 10.0} | columns
    values = np.column_stack([np.broadcast_to(given.get(f, np.nan), len(t)) for f in FIELDS])
    return Batch(values, Categorical.repeat(sender, len(t)))


def ticks(start, seconds):
    return (start + np.arange(round(seconds * 10)) / 10).round(3)


def commute(day, seconds=600, sender="car", habits=None):
    drive = Drive(seed=round(day) + 1000).commute(habits or Habits(), seconds)
    return drive.batch(sender, NOON + day * DAY)


def emergency_stop(day, sender="car"):
    """A swerve and a hard stop, after which the stream ends at once."""
    drive = Drive(15, seed=7).cruise(8).swerve(6).change_speed(0, 8)
    return drive.batch(sender, NOON + day * DAY)


def as_j2735_holds(batch):
    """Speed and heading in the steps of a frame."""
    batch.column("speed")[:] = (batch.column("speed") * 50).round() / 50
    batch.column("heading")[:] = (batch.column("heading") * 80).round() / 80 % 360
    return batch


def write_csv(path, *batches):
    pl.concat(map(to_frame, batches), how="diagonal").write_csv(path)
    return path


@contextlib.contextmanager
def running(method=PAPER, folder=None, **options):
    with open_state(folder, method) if folder else scratch_state(method) as state:
        yield Runner(method, state.history, **options), state
        state.commit()


def feed(runner, *batches):
    """All the events of the batches, and of the silence after them."""
    events = [event for batch in batches for event in runner.feed(batch)]
    return events + runner.finish()


def judge(*batches, method=PAPER, **options):
    with running(method, **options) as (runner, _):
        return feed(runner, *batches)


def flags(events, state=None):
    return [e for e in events if isinstance(e, Flag) and state in (None, e.state)]


def cut(batch, places):
    return [batch[a:b] for a, b in itertools.pairwise([0, *sorted(places), len(batch)])]


def changed(batch, **columns):
    batch = Batch(batch.values.copy(), batch.sender)
    for name, value in columns.items():
        batch.column(name)[:] = value
    return batch


def congested(batch):
    """One message in six, and all of them while it brakes past 0.4 g, as in SAE J2945/1."""
    return batch[(np.arange(len(batch)) % 6 == 0) | (batch.column("ax") < -3.92)]


def in_whole_seconds(batch):
    return changed(batch, t=np.floor(batch.t))


def in_bursts(batch, every=1.0):
    """Stamped on arrival, by a link that delivers what it has gathered every so many seconds."""
    arrival = np.ceil(batch.t / every) * every
    return changed(batch, t=arrival + (batch.t - arrival) / 100)
