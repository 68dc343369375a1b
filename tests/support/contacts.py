"""Time to collision between one vehicle and many, for the tests and the benchmark."""

import numba
import numpy as np

from drivenorm.engine.conflict.prediction import Body, time_to_contact


def random_bodies(count, spread, bends):
    """Rows of Body's fields. The first is the host."""
    random = np.random.default_rng(0)
    heading = random.uniform(0, 2 * np.pi, count)
    x, y = random.uniform(-spread, spread, (2, count))
    ax, curvature = random.uniform(-3, 1, count) * bends, random.normal(0, 0.01, count) * bends
    sizes = np.full(count, 2.3), np.full(count, 0.9)
    motion = random.uniform(0, 20, count), ax, curvature
    bodies = np.column_stack([x, y, np.cos(heading), np.sin(heading), *motion, *sizes])
    bodies[0, :5] = 0, 0, 1, 0, 12
    return bodies


@numba.njit
def _body(r):
    return Body(r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7], r[8], np.inf)


@numba.njit
def contacts(bodies):
    host = _body(bodies[0])
    return np.array([time_to_contact(host, _body(row), 4.0) for row in bodies[1:]])
