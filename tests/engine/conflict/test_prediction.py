import math

import numpy as np
import pytest

from drivenorm.engine.conflict.prediction import Body
from support.contacts import contacts, random_bodies


def corners(body, t):
    """Each moment's rectangle, by small steps along the path."""
    distance = np.cumsum(np.maximum(body.speed + body.ax * t, 0)) * (t[1] - t[0])
    way = complex(body.cos, body.sin) * np.exp(1j * body.curvature * distance)
    centre = complex(body.x, body.y) + np.cumsum(way * np.diff(distance, prepend=0))
    outline = np.array([1 + 1j, 1 - 1j, -1 - 1j, -1 + 1j])
    outline = outline.real * body.half_length + 1j * outline.imag * body.half_width
    return centre[:, None] + way[:, None] * outline, way


def plain_contact(a, b):
    t = np.arange(0, 4, 0.002)
    (first, first_way), (second, second_way) = corners(a, t), corners(b, t)
    touching = np.ones(len(t), bool)
    for axis in (first_way, first_way * 1j, second_way, second_way * 1j):
        one, other = (first / axis[:, None]).real, (second / axis[:, None]).real
        touching &= (one.min(1) <= other.max(1)) & (other.min(1) <= one.max(1))
    return t[touching][0] if touching.any() else math.inf


@pytest.mark.parametrize(("bends", "agreement"), [(False, 0.999), (True, 0.99)])
def test_contact_equals_a_plain_search_in_small_steps(bends, agreement):
    bodies = random_bodies(1000, spread=25, bends=bends)
    found = contacts(bodies)
    expected = [
        plain_contact(Body(*bodies[0], math.inf), Body(*body, math.inf)) for body in bodies[1:]
    ]
    assert np.isfinite(expected).sum() > 50
    assert np.isclose(found, expected, rtol=0, atol=0.04).mean() >= agreement
