"""Turns a fitted model into `Trees`, which scores without the learning libraries."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from imblearn.pipeline import Pipeline
from sklearn.ensemble import AdaBoostClassifier
from xgboost import XGBClassifier

from drivenorm.engine.risk.trees import LEAF, Node, Trees
from drivenorm.study.boosting import ImbalanceXgboost, SmoteBoost

Estimator: TypeAlias = Pipeline | AdaBoostClassifier | SmoteBoost | XGBClassifier | ImbalanceXgboost
NO_CHILD = -1  # in both libraries


def export(model: Estimator) -> Trees:
    if isinstance(model, Pipeline):
        return export(model[-1])
    if isinstance(model, ImbalanceXgboost):
        return export(model.best_estimator_)
    if isinstance(model, XGBClassifier):
        learner = json.loads(model.get_booster().save_raw("json"))["learner"]
        trees = learner["gradient_booster"]["model"]["trees"]
        return _join(
            map(_xgboost_nodes, trees), math.log(model.base_score / (1 - model.base_score))
        )
    alphas = model.estimator_weights_[: len(model.estimators_)]  # boosting may have stopped early
    voters = zip(model.estimators_, alphas, strict=True)
    return _join(
        (_voting_nodes(voter.tree_, 2 * alpha / sum(alphas)) for voter, alpha in voters), 0.0
    )


def _xgboost_nodes(tree: dict[str, Any]) -> Iterator[Node]:
    # The JSON holds 32-bit floats as short decimals. Read as doubles, they would differ a little.
    values = np.array(tree["split_conditions"], np.float32).tolist()
    for feature, value, left, right in zip(
        tree["split_indices"], values, tree["left_children"], tree["right_children"], strict=True
    ):
        yield Node(LEAF, value) if left == NO_CHILD else Node(feature, value, left, right)


def _voting_nodes(tree: Any, vote: float) -> Iterator[Node]:
    for index, (normal, dangerous) in enumerate(tree.value[:, 0]):
        left, right = int(tree.children_left[index]), int(tree.children_right[index])
        if left == NO_CHILD:
            yield Node(LEAF, float(vote if dangerous > normal else -vote))
        else:
            # scikit-learn goes left on <=, and `Trees` on <.
            above = math.nextafter(tree.threshold[index], math.inf)
            yield Node(int(tree.feature[index]), above, left, right)


def _join(trees: Iterable[Iterable[Node]], base: float) -> Trees:
    roots: list[int] = []
    nodes: list[Node] = []
    for tree in trees:
        root = len(nodes)
        roots.append(root)
        for node in tree:
            moved = node._replace(left=root + node.left, right=root + node.right)
            nodes.append(node if node.feature == LEAF else moved)
    return Trees(base=base, roots=roots, nodes=nodes)
