"""SMOTEBoost (Chawla et al., 2003) for two classes, with AdaBoost's discrete weight update."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from imblearn.over_sampling import SMOTE
from sklearn.tree import DecisionTreeClassifier

from drivenorm.kernels.structs import Floats, Mask

SMOTE_NEIGHBOURS = 5
LEAST_ERROR = 1e-10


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
    """Each round's tree also sees fresh synthetic cases; only real cases carry weight onward."""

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
            error = max(float(np.average(wrong, weights=weights)), LEAST_ERROR)
            if error >= 0.5:
                continue  # the next round's synthetic cases may do better
            say = self.learning_rate * np.log((1 - error) / error)
            self.estimators_.append(tree)
            self.estimator_weights_.append(say)
            if not wrong.any():
                break
            weights *= np.exp(say * wrong)
            weights /= weights.mean()
        return self

    def decision_function(self, features: Floats) -> Floats:
        """The weighted vote, from −2 to 2 as in scikit-learn's AdaBoost."""
        votes = np.zeros(len(features))
        for tree, say in zip(self.estimators_, self.estimator_weights_, strict=True):
            votes += np.where(tree.predict(features), 2, -2) * say / sum(self.estimator_weights_)
        return votes

    def predict(self, features: Floats) -> Mask:
        return self.decision_function(features) > 0

    def _grow_tree(
        self, features: Floats, dangerous: Mask, weights: Floats, seed: int
    ) -> DecisionTreeClassifier:
        cases, labels = smote(dangerous, seed, self.growth).fit_resample(features, dangerous)
        # Synthetic cases come last, and weigh what an average real case does.
        padded = np.pad(weights, (0, len(cases) - len(weights)), constant_values=1)
        tree = DecisionTreeClassifier(max_depth=self.depth, random_state=seed)
        return tree.fit(cases, labels, sample_weight=padded)
