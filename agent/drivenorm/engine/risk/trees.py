"""A sum of decision trees, the form to which all nine classifiers are exported."""

import functools
from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from drivenorm.kernels.jit import kernel
from drivenorm.kernels.structs import Array, Floats, Indices, Records, Struct

LEAF = -1
MAX_NODES = 1_000_000
_Index = Annotated[int, Field(ge=0, lt=MAX_NODES)]


class Node(NamedTuple):
    """A case goes `left` if its feature, as a 32-bit float, is below `value`."""

    feature: Annotated[int, Field(ge=LEAF, lt=MAX_NODES)]
    value: Annotated[float, Field(ge=-1e30, le=1e30)]  # for a leaf, what it adds to the margin
    left: _Index = 0
    right: _Index = 0


class Trees(BaseModel):
    """The score is the logistic function of `base` plus one leaf of each tree."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")

    base: float
    roots: list[_Index] = Field(max_length=MAX_NODES)
    nodes: list[Node] = Field(max_length=MAX_NODES)

    @model_validator(mode="after")
    def _check_paths(self) -> Self:
        """The kernel does no bounds checks, so each child must exist and follow its parent."""
        steps = [(-1, root) for root in self.roots] + [
            (index, child)
            for index, node in enumerate(self.nodes)
            if node.feature != LEAF
            for child in (node.left, node.right)
        ]
        if not all(index < child < len(self.nodes) for index, child in steps):
            raise ValueError("a tree refers to a missing or earlier node")
        return self

    def scores(self, features: Floats) -> Floats:
        margins = np.full(len(features), self.base)
        _add_leaves(*self._arrays, np.ascontiguousarray(features, np.float32), margins)
        scores: Floats = 0.5 + 0.5 * np.tanh(margins / 2)
        return scores

    @functools.cached_property
    def _arrays(self) -> tuple[Indices, Records]:
        return np.array(self.roots, np.int64), np.array(list(map(tuple, self.nodes)), _Node.dtype)


class _Node(Struct):
    feature: int
    value: float
    left: int
    right: int


@kernel
def _add_leaves(
    roots: Array[int], nodes: Array[_Node], features: NDArray[np.float32], margins: Floats
) -> None:
    for case in range(len(features)):
        for root in roots:
            node = nodes[root]
            while node.feature != LEAF:
                node = nodes[node.left if features[case, node.feature] < node.value else node.right]
            margins[case] += node.value
