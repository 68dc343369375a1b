"""Stratified folds that each hold both dangerous and normal cases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from drivenorm.errors import UserError
from drivenorm.kernels.structs import Mask

Groups = NDArray[Any]


def require_cases(dangerous: Mask, groups: Groups | None, needed: int, purpose: str) -> None:
    for kind, members in (("dangerous", dangerous), ("normal", ~dangerous)):
        if (cases := np.count_nonzero(members)) < needed:
            raise UserError(f"{purpose} needs at least {needed} {kind} cases, but got {cases}")
        if groups is not None and (drivers := len(np.unique(groups[members]))) < needed:
            raise UserError(
                f"{purpose} needs {kind} cases from at least {needed} drivers, "
                f"but they come from {drivers}"
            )


def held_out_folds(dangerous: Mask, groups: Groups | None, count: int, seed: int) -> list[Mask]:
    """The cases that each fold holds out. A group is never split."""
    kind = StratifiedKFold if groups is None else StratifiedGroupKFold
    cases = np.arange(len(dangerous))
    splits = kind(count, shuffle=True, random_state=seed).split(cases, dangerous, groups)
    folds = [np.isin(cases, held_out) for _, held_out in splits]
    if groups is None or all(dangerous[fold].any() and not dangerous[fold].all() for fold in folds):
        return folds
    return _round_robin_folds(dangerous, groups, count)


def _round_robin_folds(dangerous: Mask, groups: Groups, count: int) -> list[Mask]:
    """StratifiedGroupKFold can leave a fold without a class when few groups hold it.

    Sorted by their dangerous share, the groups that hold a class are consecutive, so assigning
    them to the folds in turn gives every fold both classes.
    """
    _, group_of = np.unique(groups, return_inverse=True)
    shares = np.bincount(group_of, weights=dangerous) / np.bincount(group_of)
    turns = shares.argsort(kind="stable").argsort()
    return [turns[group_of] % count == fold for fold in range(count)]
