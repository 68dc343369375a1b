"""Labels cases as dangerous or normal from their risk measures alone, and rates the labels."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from scipy.stats import spearmanr
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.metrics import silhouette_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.svm import OneClassSVM

from drivenorm.errors import UserError
from drivenorm.kernels.structs import Floats, Mask

LABELLER_TITLES = {
    "kmeans": "K-means",
    "lof": "Local outlier factor",
    "isolation_forest": "Isolation Forest",
    "one_class_svm": "One-class SVM",
}
LABELLERS = tuple(LABELLER_TITLES)
MIN_CASES = 20
MIN_DANGEROUS = 5
FINE_SHARES = tuple(thousandths / 1000 for thousandths in range(10, 101))
COARSE_SHARES = FINE_SHARES[::5]
LOF_NEIGHBOURS = 20
# The SVM and the silhouette take quadratic time, so they run on a sample.
SVM_SAMPLE = 10_000
SILHOUETTE_SAMPLE = 5_000

_Labeller = Callable[[float], Mask]  # takes the dangerous share, and marks the dangerous cases
HIGH = 0.5  # the detection effect calls a scaled measure high from here up
LOW_BIN_EDGES = np.arange(1, 6) / 10


@dataclass(frozen=True)
class Labelling:
    labeller: str
    share: float  # the share asked for, or the one K-means found
    dangerous: Mask
    effect: float
    silhouette: float
    correlations: list[tuple[float, float]]  # Spearman's rho and p for each measure
    sweep: list[tuple[float, float]]  # each share tried and its effect; empty for K-means


def label(scaled: Floats, labeller: str, fixed_share: float | None, seed: int) -> Labelling:
    """Without `fixed_share`, use the dangerous share with the best detection effect."""
    _check(scaled, fixed_share)
    sweep: list[tuple[float, float]] = []
    if labeller == "kmeans":
        dangerous = _higher_cluster(scaled, seed)
        share = float(dangerous.mean())
    else:
        prepare, shares = _OUTLIER_LABELLERS[labeller]
        detect = prepare(scaled, seed)
        found = {tried: detect(tried) for tried in ([fixed_share] if fixed_share else shares)}
        sweep = [(tried, detection_effect(scaled, mask)) for tried, mask in found.items()]
        share, _ = max(sweep, key=lambda point: (_has_enough_dangerous(found[point[0]]), point[1]))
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
    return max(labellings, key=lambda each: (_has_enough_dangerous(each.dangerous), each.effect))


def _has_enough_dangerous(dangerous: Mask) -> bool:
    """On small inputs the index favours one or two dangerous cases, too few to train on."""
    return bool(dangerous.sum() >= MIN_DANGEROUS)


def _check(scaled: Floats, share: float | None) -> None:
    if share is not None and not 0 < share <= 0.5:
        raise UserError("the dangerous share must be above 0 and at most 0.5")
    if len(scaled) < MIN_CASES:
        raise UserError(f"labelling needs at least {MIN_CASES} cases, but got {len(scaled)}")
    if (scaled == scaled[0]).all():
        raise UserError(f"all {len(scaled)} cases have the same measures, so none stands out")


def _higher_cluster(scaled: Floats, seed: int) -> Mask:
    clusters = KMeans(n_clusters=2, n_init=10, random_state=seed).fit(scaled)
    dangerous: Mask = clusters.labels_ == clusters.cluster_centers_.mean(axis=1).argmax()
    return dangerous


def _local_outlier_factor(scaled: Floats, seed: int) -> _Labeller:
    # Coinciding cases have infinite density, which makes outliers of all their neighbours.
    distinct, inverse = np.unique(scaled.round(9), axis=0, return_inverse=True)
    neighbours = min(LOF_NEIGHBOURS, len(distinct) - 1)
    model = LocalOutlierFactor(neighbours, algorithm="kd_tree").fit(distinct)
    return _highest(-model.negative_outlier_factor_[inverse.ravel()])


def _isolation_forest(scaled: Floats, seed: int) -> _Labeller:
    return _highest(-IsolationForest(random_state=seed).fit(scaled).score_samples(scaled))


def _one_class_svm(scaled: Floats, seed: int) -> _Labeller:
    sample = _sample(scaled, SVM_SAMPLE, seed)

    def detect(share: float) -> Mask:
        model = OneClassSVM(kernel="rbf", nu=share).fit(sample)
        # Many cases lie on the boundary. Count those within the solver's tolerance as normal.
        outside: Mask = model.decision_function(scaled) < -model.tol
        return outside

    return detect


_OUTLIER_LABELLERS = {
    "lof": (_local_outlier_factor, FINE_SHARES),
    "isolation_forest": (_isolation_forest, FINE_SHARES),
    "one_class_svm": (_one_class_svm, COARSE_SHARES),
}


def _highest(anomaly_scores: Floats) -> _Labeller:
    """Cases that tie across the cut all stay normal, so equal cases get equal labels."""
    descending = np.sort(anomaly_scores)[::-1]
    return lambda share: anomaly_scores > descending[max(1, round(share * len(anomaly_scores)))]


def _sample(cases: Floats, size: int, seed: int) -> Floats:
    if len(cases) <= size:
        return cases
    return np.random.default_rng(seed).choice(cases, size, replace=False)


def _silhouette(scaled: Floats, dangerous: Mask, seed: int) -> float:
    if not dangerous.any():
        return 0.0
    # Each class is sampled separately, so that the rare one is never left out.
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


def detection_effect(scaled: Floats, dangerous: Mask) -> float:
    """How well the labels separate the cases (Eqs. 6 to 12). At most 3 for each measure."""
    return sum(_effect(measure[~dangerous], measure[dangerous]) for measure in scaled.T)


def _effect(normal: Floats, dangerous: Floats) -> float:
    highest = float(normal.max(initial=0))
    ceiling = expit(1 / highest) if highest else 0.0
    return float(ceiling + expit(_occupied_low_bins(normal)) + expit(_high_to_low(dangerous)))


def _occupied_low_bins(values: Floats) -> int:
    return len(np.unique(np.digitize(values[values < HIGH], LOW_BIN_EDGES)))


def _high_to_low(values: Floats) -> float:
    high = int(np.count_nonzero(values >= HIGH))
    if not high:
        return 0.0
    low = len(values) - high
    return high / low if low else math.inf
