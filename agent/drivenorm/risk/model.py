"""A trained classifier with all that it needs to be used again, as a JSON file."""

import functools
import hashlib
from pathlib import Path
from typing import Literal, Self

import pydantic
from pydantic import BaseModel, ConfigDict, Field, model_validator

from drivenorm.errors import UserError
from drivenorm.risk.features import FEATURES, LEAST_FRAMES, FeatureName
from drivenorm.risk.scaling import Scaling
from drivenorm.risk.trees import Trees
from drivenorm.structs import Floats

MAX_FILE_SIZE = 64 * 2**20
MAX_FRAMES = 6000
DANGEROUS_ABOVE = 0.5


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1]
    classifier: str
    labelled_by: str
    features: FeatureName
    window_frames: int | None = Field(ge=LEAST_FRAMES, le=MAX_FRAMES)  # none for whole tracks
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
        """Tells one model's verdicts from another's."""
        return hashlib.blake2b(self.model_dump_json().encode(), digest_size=4).hexdigest()

    def scores(self, features: Floats) -> Floats:
        return self.trees.scores(self.scaling.apply(features)).round(6)


def read_model(path: Path) -> Model:
    if path.stat().st_size > MAX_FILE_SIZE:
        raise UserError(f"{path} is larger than the limit of {MAX_FILE_SIZE >> 20} MB for a model")
    try:
        return Model.model_validate_json(path.read_text("utf-8-sig", "replace"))
    except pydantic.ValidationError as error:
        first = min(error.errors(), key=lambda fault: fault["loc"] != ("format",))
        where = ".".join(map(str, first["loc"])) or "the file"
        raise UserError(
            f"{path} is not a model that this release can use ({where}: {first['msg']})"
        ) from None


def read_live_model(path: Path | None) -> Model | None:
    model = read_model(path) if path else None
    if model and not model.window_frames:
        raise UserError(
            f"{path} was trained on whole tracks, which a stream does not have: "
            "train it again without --whole-tracks"
        )
    return model
