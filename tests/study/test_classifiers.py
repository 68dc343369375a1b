import numpy as np
import pytest
from scipy.special import expit

from drivenorm.errors import UserError
from drivenorm.study.boosting import FocalLoss, xgboost
from drivenorm.study.classifiers import CLASSIFIERS, TrainingSet, fit
from drivenorm.study.export import export

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("key", CLASSIFIERS)
def test_exported_trees_agree_with_the_library(key):
    rng = np.random.default_rng(0)
    features = rng.integers(0, 11, (300, 4)) / [10, 10, 16, 16]
    dangerous = features[:, 0] + features[:, 2] + rng.normal(0, 0.15, 300) > 1.3
    on_thresholds = rng.integers(0, 21, (2000, 4)) / [20, 20, 32, 32]
    model = CLASSIFIERS[key].build(TrainingSet(dangerous, seed=0)).fit(features, dangerous)
    scores = export(model).scores(on_thresholds)

    model = getattr(model, "best_estimator_", model)
    if key.endswith("xgboost"):
        margins = model.predict(on_thresholds, output_margin=True)
    elif key == "smoteboost":
        votes = [np.where(tree.predict(on_thresholds), 2, -2) for tree in model.estimators_]
        margins = np.average(votes, axis=0, weights=model.estimator_weights_)
    else:
        margins = model.decision_function(on_thresholds)
    assert 0 < np.mean(scores > 0.5) < 0.5
    assert np.array_equal(scores > 0.5, margins > 0)
    np.testing.assert_allclose(scores, expit(margins), atol=1e-5)


@pytest.mark.parametrize("gamma", [0, 1, 2.5])
@pytest.mark.parametrize("label", [0, 1])
def test_focal_derivatives_match_finite_differences(gamma, label):
    margins, step = np.linspace(-6, 6, 25), 1e-4
    p = expit((2 * label - 1) * (margins + np.array([[-step], [0], [step]])))
    below, at, above = -((1 - p) ** gamma) * np.log(p)
    gradient, hessian = FocalLoss(gamma).derivatives(np.full(25, label), margins)
    np.testing.assert_allclose(gradient, (above - below) / (2 * step), atol=1e-6)
    np.testing.assert_allclose(hessian, (above - 2 * at + below) / step**2, atol=1e-5)


@pytest.mark.parametrize("key", CLASSIFIERS)
def test_constant_features_give_one_defined_score(key):
    features = np.zeros((30, 2))
    assert np.ptp(fit(key, features, np.arange(30) < 3, seed=0).scores(features)) == 0


def test_bad_input_is_refused():
    with pytest.raises(UserError, match="at least 3 dangerous cases, but got 2"):
        fit("xgboost", np.eye(30), np.arange(30) < 2, seed=0)


def test_a_model_with_focal_loss_learns_and_exports():
    features = np.random.default_rng(0).random((300, 2))
    dangerous = features.sum(axis=1) > 1.6
    model = xgboost(0, objective=FocalLoss(2)).fit(features, dangerous)
    scores = export(model).scores(features)
    assert np.array_equal(scores > 0.5, dangerous)
    np.testing.assert_allclose(scores, model.predict_proba(features)[:, 1], atol=1e-5)
