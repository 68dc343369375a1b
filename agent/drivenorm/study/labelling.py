"""Categorical cases as dangerous or normal from their risk measures alone."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.metrics import silhouette_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.svm import OneClassSVM

from drivenorm.errors import UserError
from drivenorm.kernels.structs import Floats, Mask
from drivenorm.study.detection_effect import detection_effect

LABELLER_TITLES = {
    "kmeans": "K-means",
    "lof": "Local outlier factor",
    "isolation_forest": "Isolation Forest",
    "one_class_svm": "One-class SVM",
}
LABELLERS = tuple(LABELLER_TITLES)
MIN_CASES = 20
LEAST_DANGEROUS = 5
FINE_SHARES = tuple(thousandths / 1000 for thousandths in range(10, 101))
COARSE_SHARES = FINE_SHARES[::5]
LOF_NEIGHBOURS = 20
# The SVM and the silhouette cost the square of the number of cases.
SVM_SAMPLE = 10_000
SILHOUETTE_SAMPLE = 5_000

_Detector = Callable[[float], Mask]  # from a dangerous share to who is dangerous


@dataclass(frozen=True)
class Labelling:
    labeller: str
    share: float  # the share asked for, or the one K-means found
    dangerous: Mask
    effect: float
    silhouette: float
    correlations: list[tuple[float, float]]  # Spearman's rho and p for each measure
    sweep: list[tuple[float, float]]  # each share tried and its effect; empty for K-means


def label(scaled: Floats, labeller: str, shares: Sequence[float] | None, seed: int) -> Labelling:
    """Keeps the share with the best detection effect, or the first of several equally good."""
    _check(scaled, labeller, shares)
    sweep: list[tuple[float, float]] = []
    if labeller == "kmeans":
        dangerous = _higher_cluster(scaled, seed)
        share = float(dangerous.mean())
    else:
        prepare, default_shares = _DETECTORS[labeller]
        detect = prepare(scaled, seed)
        found = {tried: detect(tried) for tried in (default_shares if shares is None else shares)}
        sweep = [(tried, detection_effect(scaled, mask)) for tried, mask in found.items()]
        share, _ = max(sweep, key=lambda point: (_is_enough(found[point[0]]), point[1]))
        dangerous = found[share]
    return Labelling(
        labeller=labeller,
        share=share,
        dangerous=dangerous,
        effect=detection_effect(scaled, dangerous),
        silhouette=_silhouette(scaled, dangerous, seed),
        correlations=[_correlation(measure, dangerous) for measure in scaled.T],
        sweep=sweep,
    )


def best(labellings: Iterable[Labelling]) -> Labelling:
    return max(labellings, key=lambda each: (_is_enough(each.dangerous), each.effect))


def _is_enough(dangerous: Mask) -> bool:
    """With few cases the index favours one or two, from which nothing can be learned."""
    return bool(dangerous.sum() >= LEAST_DANGEROUS)


def _check(scaled: Floats, labeller: str, shares: Sequence[float] | None) -> None:
    if labeller not in LABELLERS:
        raise UserError(f"there is no labeller {labeller!r}; choose from {', '.join(LABELLERS)}")
    if shares is not None and not (len(shares) and all(0 < share <= 0.5 for share in shares)):
        raise UserError("the dangerous share must be above 0 and at most 0.5")
    if len(scaled) < MIN_CASES:
        raise UserError(f"labelling needs at least {MIN_CASES} cases, but got {len(scaled)}")
    if (scaled == scaled[0]).all():
        raise UserError(f"all {len(scaled)} cases have the same measures, so none stands out")


def _higher_cluster(scaled: Floats, seed: int) -> Mask:
    clusters = KMeans(n_clusters=2, n_init=10, random_state=seed).fit(scaled)
    dangerous: Mask = clusters.labels_ == clusters.cluster_centers_.mean(axis=1).argmax()
    return dangerous


def _local_outlier_factor(scaled: Floats, seed: int) -> _Detector:
    # Coinciding cases have infinite density, which makes outliers of all their neighbours.
    distinct, places = np.unique(scaled.round(9), axis=0, return_inverse=True)
    neighbours = min(LOF_NEIGHBOURS, len(distinct) - 1)
    model = LocalOutlierFactor(neighbours, algorithm="kd_tree").fit(distinct)
    return _highest(-model.negative_outlier_factor_[places.ravel()])


def _isolation_forest(scaled: Floats, seed: int) -> _Detector:
    return _highest(-IsolationForest(random_state=seed).fit(scaled).score_samples(scaled))


def _one_class_svm(scaled: Floats, seed: int) -> _Detector:
    sample = _sample(scaled, SVM_SAMPLE, seed)

    def detect(share: float) -> Mask:
        model = OneClassSVM(kernel="rbf", nu=share).fit(sample)
        # Cases on the boundary, which may be most of them, fall either side by the tolerance.
        outside: Mask = model.decision_function(scaled) < -model.tol
        return outside

    return detect


_DETECTORS = {
    "lof": (_local_outlier_factor, FINE_SHARES),
    "isolation_forest": (_isolation_forest, FINE_SHARES),
    "one_class_svm": (_one_class_svm, COARSE_SHARES),
}


def _highest(oddness: Floats) -> _Detector:
    """Cases that tie across the cut all stay normal, so equal cases get equal labels."""
    descending = np.sort(oddness)[::-1]
    return lambda share: oddness > descending[max(1, round(share * len(oddness)))]


def _sample(cases: Floats, size: int, seed: int) -> Floats:
    if len(cases) <= size:
        return cases
    return np.random.default_rng(seed).choice(cases, size, replace=False)


def _silhouette(scaled: Floats, dangerous: Mask, seed: int) -> float:
    if not dangerous.any():
        return 0.0
    # Each side is sampled by itself so that a rare one is never left out.
    kept = SILHOUETTE_SAMPLE / len(scaled)
    sides = [
        _sample(side, math.ceil(kept * len(side)), seed)
        for side in (scaled[~dangerous], scaled[dangerous])
    ]
    labels = np.repeat([False, True], [len(side) for side in sides])
    return float(silhouette_score(np.vstack(sides), labels))


def _correlation(measure: Floats, dangerous: Mask) -> tuple[float, float]:
    if np.ptp(measure) == 0 or not dangerous.any():
        return 0.0, 1.0
    rho, p = spearmanr(measure, dangerous)
    return float(rho), float(p)
