"""Compares classifiers by stratified cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_fscore_support
from sklearn.utils.parallel import Parallel, delayed

from drivenorm.engine.risk.features import Scaling
from drivenorm.engine.risk.model import DANGEROUS_ABOVE
from drivenorm.kernels.structs import Floats, Mask
from drivenorm.study.classifiers import fit
from drivenorm.study.folds import Groups, held_out_folds, require_cases

FOLDS = 5


class MeanAndStd(NamedTuple):
    """Of one metric, over the folds."""

    mean: float
    std: float


@dataclass(frozen=True)
class CrossValidation:
    key: str
    precision: MeanAndStd
    recall: MeanAndStd
    f1: MeanAndStd
    auprc: MeanAndStd
    scores: Floats  # for each case, from the model that did not see it


def compare(
    features: Floats,
    dangerous: Mask,
    keys: Sequence[str],
    seed: int,
    groups: Groups | None = None,
    on_progress: Callable[[float], None] = lambda share_done: None,
) -> list[CrossValidation]:
    """Every classifier gets the same folds. `features` are unscaled."""
    require_cases(dangerous, groups, FOLDS, "cross-validation")
    folds = held_out_folds(dangerous, groups, FOLDS, seed)

    def score(key: str, fold: Mask) -> Floats:
        scaling = Scaling.of(features[~fold])
        known_groups = None if groups is None else groups[~fold]
        trees = fit(key, scaling.apply(features[~fold]), dangerous[~fold], seed, known_groups)
        return trees.scores(scaling.apply(features[fold]))

    jobs = [(key, fold) for key in keys for fold in folds]
    # Threads are enough, because scikit-learn and XGBoost release the GIL to grow trees.
    threads = Parallel(n_jobs=-1, prefer="threads", return_as="generator")
    scores = {key: np.empty(len(dangerous)) for key in keys}
    for done, fold_scores in enumerate(threads(delayed(score)(*job) for job in jobs)):
        key, fold = jobs[done]
        scores[key][fold] = fold_scores
        on_progress((done + 1) / len(jobs))
    return [_result(key, scores[key], dangerous, folds) for key in keys]


def _result(key: str, scores: Floats, dangerous: Mask, folds: list[Mask]) -> CrossValidation:
    by_fold = np.array([_metrics(scores[fold], dangerous[fold]) for fold in folds])
    precision, recall, f1, auprc = (
        MeanAndStd(float(metric.mean()), float(metric.std())) for metric in by_fold.T
    )
    return CrossValidation(key, precision, recall, f1, auprc, scores)


def _metrics(scores: Floats, dangerous: Mask) -> tuple[float, float, float, float]:
    precision, recall, f1, _ = precision_recall_fscore_support(
        dangerous, scores > DANGEROUS_ABOVE, average="binary", zero_division=0
    )
    return precision, recall, f1, average_precision_score(dangerous, scores)
