"""The population prior: how vehicles in general are driven, for those with little history."""

import functools
from importlib import resources
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

Kpi = Literal["ax_pos", "ax_neg", "ay_pos", "ay_neg", "jx_pos", "jx_neg", "jy_pos", "jy_neg"]
_ByBin = Annotated[tuple[Annotated[float, Field(ge=0, le=1000)], ...], Field(min_length=1)]


class Moments(BaseModel):
    """Magnitudes by 1 mph bin, from 0 mph. The last value also serves every faster bin."""

    model_config = ConfigDict(frozen=True)

    mean: _ByBin
    std: _ByBin


class Prior(BaseModel):
    """The driving of a population, which thin bins of a personal table borrow from."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1]
    source: str
    vehicles: int
    hours: float
    mean_square_ax: float = Field(gt=0, le=1000, description="Below 45 mph, in m²/s⁴")
    kpis: dict[Kpi, Moments]

    @model_validator(mode="after")
    def _check_complete(self) -> "Prior":
        if missing := set(get_args(Kpi)) - self.kpis.keys():
            raise ValueError(f"it lacks {', '.join(sorted(missing))}")
        return self


@functools.cache
def shipped_prior() -> Prior:
    return Prior.model_validate_json(
        resources.files("drivenorm").joinpath("prior.json").read_bytes()
    )
