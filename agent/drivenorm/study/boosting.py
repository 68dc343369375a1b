"""The boosting methods behind the classifiers: SMOTEBoost, XGBoost and Imbalance-XGBoost."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from imblearn.over_sampling import SMOTE
from scipy.special import expit, log_expit
from sklearn.metrics import average_precision_score
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from drivenorm.kernels.structs import Floats, Mask
from drivenorm.study.folds import Groups, held_out_folds

SMOTE_NEIGHBOURS = 5
MIN_ERROR = 1e-10
INNER_FOLDS = 3
DANGEROUS_WEIGHTS = (1.0, 3.0, 10.0)
FOCAL_GAMMAS = (1.0, 2.0)
MIN_CURVATURE = 1e-6


def smote(dangerous: Mask, seed: int, growth: int | None = None) -> SMOTE:
    """Grows the rarer class until the two are equal, or by the factor `growth` if that is less."""
    rare, common = sorted(np.bincount(dangerous).tolist())
    size = common if growth is None else min(common, rare * growth)
    return SMOTE(
        sampling_strategy={bool(dangerous.mean() <= 0.5): size},
        k_neighbors=min(SMOTE_NEIGHBOURS, rare - 1),
        random_state=seed,
    )


@dataclass
class SmoteBoost:
    """SMOTEBoost (Chawla et al., 2003) for two classes, with AdaBoost's discrete weight update.

    Each round's tree also sees fresh synthetic cases. Only real cases keep their weights.
    """

    rounds: int
    depth: int
    learning_rate: float
    growth: int
    seed: int

    def fit(self, features: Floats, dangerous: Mask) -> Self:
        self.estimators_: list[DecisionTreeClassifier] = []
        self.estimator_weights_: list[float] = []
        weights = np.ones(len(dangerous))
        for seed in np.random.default_rng(self.seed).integers(2**31, size=self.rounds).tolist():
            tree = self._grow_tree(features, dangerous, weights, seed)
            wrong = tree.predict(features) != dangerous
            error = max(float(np.average(wrong, weights=weights)), MIN_ERROR)
            if error >= 0.5:
                continue  # the next round's synthetic cases may do better
            alpha = self.learning_rate * np.log((1 - error) / error)
            self.estimators_.append(tree)
            self.estimator_weights_.append(alpha)
            if not wrong.any():
                break
            weights *= np.exp(alpha * wrong)
            weights /= weights.mean()
        return self

    def _grow_tree(
        self, features: Floats, dangerous: Mask, weights: Floats, seed: int
    ) -> DecisionTreeClassifier:
        cases, labels = smote(dangerous, seed, self.growth).fit_resample(features, dangerous)
        # Synthetic cases come last, and weigh what an average real case does.
        padded = np.pad(weights, (0, len(cases) - len(weights)), constant_values=1)
        tree = DecisionTreeClassifier(max_depth=self.depth, random_state=seed)
        return tree.fit(cases, labels, sample_weight=padded)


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
        # The loss is concave for cases that are badly wrong, where a Newton step would raise it.
        return gradient, np.maximum(hessian, MIN_CURVATURE)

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
    """XGBoost with a loss for imbalanced classes (Wang et al., 2020).

    It keeps the weighted or focal loss with the best average precision in inner folds.
    """

    seed: int
    groups: Groups | None

    def fit(self, features: Floats, dangerous: Mask) -> Self:
        folds = held_out_folds(dangerous, self.groups, INNER_FOLDS, self.seed)

        def total_auprc(model: XGBClassifier) -> float:
            return sum(_held_out_auprc(model, features, dangerous, fold) for fold in folds)

        candidates = [
            *(xgboost(self.seed, scale_pos_weight=weight) for weight in DANGEROUS_WEIGHTS),
            *(xgboost(self.seed, objective=FocalLoss(gamma)) for gamma in FOCAL_GAMMAS),
        ]
        self.best_estimator_ = max(candidates, key=total_auprc).fit(features, dangerous)
        return self


def _held_out_auprc(model: XGBClassifier, features: Floats, dangerous: Mask, fold: Mask) -> float:
    model.fit(features[~fold], dangerous[~fold])
    margins = model.predict(features[fold], output_margin=True)
    return float(average_precision_score(dangerous[fold], margins))
