"""Trains one classifier on all the labelled cases, into a model."""

from drivenorm.engine.risk.features import FeatureName
from drivenorm.engine.risk.model import Model
from drivenorm.engine.risk.scaling import Scaling
from drivenorm.study.cases import Cases
from drivenorm.study.classifiers import fit
from drivenorm.study.targets import Targets


def train(
    cases: Cases, targets: Targets, classifier: str, features: FeatureName, seed: int
) -> Model:
    values = cases.features(features)[targets.places]
    scaling = Scaling.of(values)
    groups = cases.groups(targets.places)
    return Model(
        format=1,
        classifier=classifier,
        labelled_by=targets.origin,
        features=features,
        window_frames=cases.window_frames,
        scaling=scaling,
        trees=fit(classifier, scaling.apply(values), targets.dangerous, seed, groups),
    )
