"""The second paper's nine classifiers, and how one is trained."""

from collections.abc import Callable
from typing import NamedTuple

from imblearn.ensemble import RUSBoostClassifier
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

from drivenorm.engine.risk.features import FeatureName, Scaling
from drivenorm.engine.risk.model import Model
from drivenorm.engine.risk.trees import Trees
from drivenorm.kernels.structs import Floats, Mask
from drivenorm.study.boosting import INNER_FOLDS, ImbalanceXgboost, SmoteBoost, smote, xgboost
from drivenorm.study.cases import Cases
from drivenorm.study.export import Estimator, export
from drivenorm.study.folds import Groups, require_cases
from drivenorm.study.targets import Targets

ROUNDS = 50


class TrainingSet(NamedTuple):
    """What the samplers and the inner folds need to know before fitting."""

    dangerous: Mask
    seed: int
    groups: Groups | None = None


_Builder = Callable[[TrainingSet], Estimator]


class Classifier(NamedTuple):
    """The four scores are those published in the paper's Table 3."""

    title: str
    precision: float
    recall: float
    f1: float
    auprc: float
    build: _Builder


def _adaboost(training: TrainingSet) -> Estimator:
    return AdaBoostClassifier(n_estimators=ROUNDS, random_state=training.seed)


def _rusboost(training: TrainingSet) -> Estimator:
    # With the default stumps and learning rate, boosting stops after a few trees.
    tree = DecisionTreeClassifier(max_depth=3)
    return RUSBoostClassifier(
        tree, n_estimators=ROUNDS, learning_rate=0.1, random_state=training.seed
    )


def _smoteboost(training: TrainingSet) -> Estimator:
    return SmoteBoost(ROUNDS, depth=2, learning_rate=0.5, growth=4, seed=training.seed)


def _xgboost(training: TrainingSet) -> Estimator:
    return xgboost(training.seed)


def _imbalance_xgboost(training: TrainingSet) -> Estimator:
    return ImbalanceXgboost(training.seed, training.groups)


def _rus(build: _Builder) -> _Builder:
    return lambda training: make_pipeline(
        RandomUnderSampler(random_state=training.seed), build(training)
    )


def _smote(build: _Builder) -> _Builder:
    return lambda training: make_pipeline(smote(training.dangerous, training.seed), build(training))


CLASSIFIERS = {
    "adaboost": Classifier("AdaBoost", 0.799, 0.597, 0.683, 0.783, _adaboost),
    "rus-adaboost": Classifier("RUS + AdaBoost", 0.482, 0.888, 0.624, 0.722, _rus(_adaboost)),
    "smote-adaboost": Classifier("SMOTE + AdaBoost", 0.544, 0.839, 0.66, 0.758, _smote(_adaboost)),
    "rusboost": Classifier("RUSBoost", 0.51, 0.946, 0.663, 0.83, _rusboost),
    "smoteboost": Classifier("SMOTEBoost", 0.531, 0.888, 0.664, 0.791, _smoteboost),
    "xgboost": Classifier("XGBoost", 0.84, 0.651, 0.733, 0.839, _xgboost),
    "smote-xgboost": Classifier("SMOTE + XGBoost", 0.621, 0.893, 0.732, 0.811, _smote(_xgboost)),
    "rus-xgboost": Classifier("RUS + XGBoost", 0.541, 0.918, 0.681, 0.777, _rus(_xgboost)),
    "imbalance-xgboost": Classifier(
        "Imbalance-XGBoost", 0.835, 0.691, 0.755, 0.852, _imbalance_xgboost
    ),
}


def fit(
    key: str, features: Floats, dangerous: Mask, seed: int, groups: Groups | None = None
) -> Trees:
    """Trains on scaled features. A model that can learn nothing scores every case 0.5."""
    require_cases(dangerous, groups, INNER_FOLDS, "training")
    model = CLASSIFIERS[key].build(TrainingSet(dangerous, seed, groups))
    try:
        model.fit(features, dangerous)
    except ValueError as error:
        # AdaBoost has no exception of its own for a first tree that is no better than chance.
        if "worse than random" not in str(error):
            raise
        return Trees(base=0, roots=[], nodes=[])
    return export(model)


def train(
    cases: Cases, targets: Targets, classifier: str, features: FeatureName, seed: int
) -> Model:
    """Train one classifier on all the labelled cases."""
    values = cases.features(features)[targets.indices]
    scaling = Scaling.of(values)
    groups = cases.groups(targets.indices)
    return Model(
        format=1,
        classifier=classifier,
        labelled_by=targets.origin,
        features=features,
        window_frames=cases.window_frames,
        scaling=scaling,
        trees=fit(classifier, scaling.apply(values), targets.dangerous, seed, groups),
    )
