import numpy as np
import pytest

from drivenorm.errors import UserError
from drivenorm.study.classifiers import CLASSIFIERS
from drivenorm.study.comparison import compare
from drivenorm.study.folds import held_out_folds
from drivenorm.study.plots import plot_precision_recall

pytestmark = pytest.mark.filterwarnings("error")


def noise(cases):
    return np.random.default_rng(0).normal(size=(cases, 4))


def test_five_dangerous_cases_are_enough(tmp_path):
    dangerous, progress = np.arange(60) < 5, []
    features = noise(60) + 8 * dangerous[:, None]
    results = compare(features, dangerous, list(CLASSIFIERS), 0, on_progress=progress.append)
    assert [result.key for result in results] == list(CLASSIFIERS)
    assert all(result.auprc.mean > 0.6 for result in results)
    assert progress[-1] == 1
    plot_precision_recall(tmp_path, results, dangerous)
    assert (tmp_path / "precision-recall.png").exists()


def test_noise_scores_near_the_base_rate_and_repeats_exactly():
    task = noise(500), np.arange(500) < 50, ["smote-xgboost", "rusboost"], 0
    for first, second in zip(compare(*task), compare(*task), strict=True):
        assert first.auprc.mean < 0.2
        assert np.array_equal(first.scores, second.scores)


def test_a_driver_is_not_recognised_across_folds():
    drivers = np.repeat(np.arange(100), 4)
    task = noise(100)[drivers], drivers < 20, ["xgboost"], 0
    assert compare(*task)[0].auprc.mean > 0.8
    assert compare(*task, groups=drivers)[0].auprc.mean < 0.5


@pytest.mark.parametrize("seed", range(10))
def test_every_fold_holds_both_classes_however_uneven_the_groups(seed):
    rng = np.random.default_rng(seed)
    drivers = np.repeat(np.arange(8), rng.integers(1, 30, 8))
    dangerous = (drivers < 3) | ((drivers < 5) & (np.diff(drivers, prepend=0) > 0))
    drivers, dangerous = np.append(drivers, [3, 4]), np.append(dangerous, [False, False])
    for fold in held_out_folds(dangerous, drivers, 5, seed):
        assert 0 < dangerous[fold].mean() < 1
        assert not set(drivers[fold]) & set(drivers[~fold])


@pytest.mark.parametrize(
    ("count", "groups", "message"),
    [
        (4, None, "at least 5 dangerous cases, but got 4"),
        (38, None, "at least 5 normal cases, but got 2"),
        (8, np.arange(40) // 4, "at least 5 drivers, but they come from 2"),
    ],
)
def test_too_few_cases_are_refused(count, groups, message):
    with pytest.raises(UserError, match=message):
        compare(noise(40), np.arange(40) < count, ["xgboost"], 0, groups)
