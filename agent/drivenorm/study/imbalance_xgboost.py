"""XGBoost with a loss for imbalanced classes (Wang et al., 2020), chosen in inner folds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, log_expit
from sklearn.metrics import average_precision_score
from xgboost import XGBClassifier

from drivenorm.kernels.structs import Floats, Mask
from drivenorm.study.folds import Groups, held_out_folds

INNER_FOLDS = 3
DANGEROUS_WEIGHTS = (1.0, 3.0, 10.0)
FOCAL_GAMMAS = (1.0, 2.0)
LEAST_CURVATURE = 1e-6


def xgboost(seed: int, **loss: object) -> XGBClassifier:
    return XGBClassifier(
        n_estimators=100,
        max_depth=4,
        learning_rate=0.2,
        max_bin=128,
        min_child_weight=0.1,  # at the default of 1, a handful of cases cannot fill a leaf
        base_score=0.5,  # a margin of 0 under every loss
        n_jobs=1,
        random_state=seed,
        **loss,
    )


@dataclass(frozen=True)
class FocalLoss:
    """−(1 − p)^gamma × ln p, where p is the probability given to the true class."""

    gamma: float

    def __call__(self, labels: Floats, margins: Floats) -> tuple[Floats, Floats]:
        gradient, hessian = self.derivatives(labels, margins)
        # The loss is concave for cases that are badly wrong, where a Newton step would climb.
        return gradient, np.maximum(hessian, LEAST_CURVATURE)

    def derivatives(self, labels: Floats, margins: Floats) -> tuple[Floats, Floats]:
        sign = 2 * labels - 1
        p, log_p = expit(sign * margins), log_expit(sign * margins)
        q = 1 - p
        focus = q**self.gamma
        slope = self.gamma * p * log_p - q
        curvature = p * (q * (self.gamma * (log_p + 1) + 1) - self.gamma * slope)
        return sign * focus * slope, focus * curvature


@dataclass
class ImbalanceXgboost:
    """Keeps the weighted or focal loss with the best average precision on the training data."""

    seed: int
    groups: Groups | None

    def fit(self, features: Floats, dangerous: Mask) -> Self:
        folds = held_out_folds(dangerous, self.groups, INNER_FOLDS, self.seed)

        def merit(model: XGBClassifier) -> float:
            return sum(_held_out_auprc(model, features, dangerous, fold) for fold in folds)

        candidates = [
            *(xgboost(self.seed, scale_pos_weight=weight) for weight in DANGEROUS_WEIGHTS),
            *(xgboost(self.seed, objective=FocalLoss(gamma)) for gamma in FOCAL_GAMMAS),
        ]
        self.best_estimator_ = max(candidates, key=merit).fit(features, dangerous)
        return self


def _held_out_auprc(model: XGBClassifier, features: Floats, dangerous: Mask, fold: Mask) -> float:
    model.fit(features[~fold], dangerous[~fold])
    margins = model.predict(features[fold], output_margin=True)
    return float(average_precision_score(dangerous[fold], margins))
