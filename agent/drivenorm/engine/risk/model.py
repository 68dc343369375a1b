"""A trained classifier with its feature set and scaling, stored as a JSON file."""

import functools
import hashlib
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from drivenorm.documents import read_document
from drivenorm.engine.risk.features import FEATURES, MIN_FRAMES, FeatureName, Scaling
from drivenorm.engine.risk.trees import Trees
from drivenorm.errors import UserError
from drivenorm.kernels.structs import Floats

MAX_FILE_SIZE = 64 * 2**20
MAX_FRAMES = 6000
DANGEROUS_ABOVE = 0.5


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1]
    classifier: str
    labelled_by: str
    features: FeatureName
    window_frames: int | None = Field(ge=MIN_FRAMES, le=MAX_FRAMES)  # none for whole tracks
    scaling: Scaling
    trees: Trees

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        count = FEATURES[self.features].size
        fits = len(self.scaling.low) == len(self.scaling.high) == count
        if not fits or any(node.feature >= count for node in self.trees.nodes):
            raise ValueError(f"it was not made for the {count} features of {self.features!r}")
        return self

    @functools.cached_property
    def name(self) -> str:
        """A short hash of the model, which each risk event carries to say which model made it."""
        return hashlib.blake2b(self.model_dump_json().encode(), digest_size=4).hexdigest()

    def scores(self, features: Floats) -> Floats:
        return self.trees.scores(self.scaling.apply(features)).round(6)


def read_model(path: Path) -> Model:
    return read_document(path, Model, max_size=MAX_FILE_SIZE, noun="model", verb="use")


def read_live_model(path: Path | None) -> Model | None:
    model = read_model(path) if path else None
    if model and not model.window_frames:
        raise UserError(
            f"{path} was trained on whole tracks, which a stream does not have: "
            "train it again without --whole-tracks"
        )
    return model
