import math

import numpy as np
import pytest

from drivenorm.errors import UserError
from drivenorm.study.labelling import LABELLERS, best, detection_effect, label
from drivenorm.study.plots import plot_labelling

pytestmark = pytest.mark.filterwarnings("error")


def sig(x):
    return 1 / (1 + math.exp(-x))


def measures_with_outliers():
    rng = np.random.default_rng(0)
    return np.vstack([rng.uniform(0.6, 1, (6, 3)), rng.uniform(0, 0.2, (294, 3))])


def test_detection_effect_of_a_worked_example():
    scaled = np.array([[0.05, 0], [0.3, 0], [0.35, 0], [0.5, 1], [1, 0.5], [0.2, 0.7]])
    first = sig(1 / 0.35) + sig(2) + sig(2 / 1)
    second = sig(1) + 1  # normal cases are all 0, and dangerous ones all high
    assert detection_effect(scaled, np.arange(6) >= 3) == pytest.approx(first + second)


@pytest.mark.parametrize("labeller", LABELLERS)
def test_outliers_are_found_at_the_best_share(labeller):
    found = label(measures_with_outliers(), labeller, None, seed=0)
    assert found.dangerous[:6].sum() >= 3
    assert found.dangerous.mean() <= 0.1
    assert all(effect <= found.effect for _, effect in found.sweep)
    assert all(rho > 0 for rho, _ in found.correlations)


@pytest.mark.parametrize("labeller", LABELLERS)
@pytest.mark.parametrize("odd", [1, 10, 50])
def test_ties_and_a_constant_measure_give_defined_values(labeller, odd):
    scaled = np.zeros((100, 2))
    scaled[:odd, 0] = 1
    found = label(scaled, labeller, 0.02, seed=0)
    assert np.isfinite([found.effect, found.silhouette, *np.ravel(found.correlations)]).all()
    assert found.correlations[1] == (0, 1)
    assert not found.dangerous[odd:].any()


@pytest.mark.parametrize(
    ("scaled", "labeller", "share", "message"),
    [
        (np.eye(19, 3), "lof", None, "at least 20 cases, but got 19"),
        (np.zeros((30, 3)), "kmeans", None, "same measures"),
        (np.eye(30, 3), "lof", math.nan, "share must be"),
    ],
)
def test_bad_input_is_refused(scaled, labeller, share, message):
    with pytest.raises(UserError, match=message):
        label(scaled, labeller, share, seed=0)


def test_labellings_are_ranked_and_drawn_with_any_class_name(tmp_path):
    scaled = measures_with_outliers()
    found = [label(scaled, labeller, 0.02, seed=0) for labeller in LABELLERS]
    assert best(found[:3]).effect == max(each.effect for each in found[:3])
    plot_labelling(tmp_path, found, scaled, ["a", "b", "c"], [r"$\oops$", "卡车"] * 150)
    assert [path.read_bytes()[1:4] for path in tmp_path.iterdir()] == [b"PNG"] * 5
