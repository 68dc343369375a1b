"""Compares classifiers by stratified cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_fscore_support
from sklearn.utils.parallel import Parallel, delayed

from drivenorm.engine.risk.model import DANGEROUS_ABOVE
from drivenorm.engine.risk.scaling import Scaling
from drivenorm.kernels.structs import Floats, Mask
from drivenorm.study.classifiers import fit
from drivenorm.study.folds import Groups, held_out_folds, require_cases

FOLDS = 5


class Spread(NamedTuple):
    """Over the folds."""

    mean: float
    std: float


@dataclass(frozen=True)
class Result:
    key: str
    precision: Spread
    recall: Spread
    f1: Spread
    auprc: Spread
    scores: Floats  # for each case, from the model that did not see it


def compare(
    features: Floats,
    dangerous: Mask,
    keys: Sequence[str],
    seed: int,
    groups: Groups | None = None,
    on_progress: Callable[[float], None] = lambda share_done: None,
) -> list[Result]:
    """Every classifier gets the same folds. `features` are unscaled."""
    require_cases(dangerous, groups, FOLDS, "cross-validation")
    folds = held_out_folds(dangerous, groups, FOLDS, seed)

    def score(key: str, fold: Mask) -> Floats:
        scaling = Scaling.of(features[~fold])
        known_groups = None if groups is None else groups[~fold]
        trees = fit(key, scaling.apply(features[~fold]), dangerous[~fold], seed, known_groups)
        return trees.scores(scaling.apply(features[fold]))

    jobs = [(key, fold) for key in keys for fold in folds]
    # Both libraries grow trees without the GIL.
    threads = Parallel(n_jobs=-1, prefer="threads", return_as="generator")
    scores = {key: np.empty(len(dangerous)) for key in keys}
    for place, fold_scores in enumerate(threads(delayed(score)(*job) for job in jobs)):
        key, fold = jobs[place]
        scores[key][fold] = fold_scores
        on_progress((place + 1) / len(jobs))
    return [_result(key, scores[key], dangerous, folds) for key in keys]


def _result(key: str, scores: Floats, dangerous: Mask, folds: list[Mask]) -> Result:
    by_fold = np.array([_metrics(scores[fold], dangerous[fold]) for fold in folds])
    precision, recall, f1, auprc = (
        Spread(float(metric.mean()), float(metric.std())) for metric in by_fold.T
    )
    return Result(key, precision, recall, f1, auprc, scores)


def _metrics(scores: Floats, dangerous: Mask) -> tuple[float, float, float, float]:
    precision, recall, f1, _ = precision_recall_fscore_support(
        dangerous, scores > DANGEROUS_ABOVE, average="binary", zero_division=0
    )
    return precision, recall, f1, average_precision_score(dangerous, scores)
