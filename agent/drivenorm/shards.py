"""Shares a fleet among processes, so that each vehicle is always on the same one."""

import re
import zlib
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class Shard(BaseModel):
    """Written I/N. Count I from 0 or from 1, as you like: N/N is 0/N."""

    model_config = ConfigDict(frozen=True)

    number: int
    of: int

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, given: Any) -> Any:
        match = re.fullmatch(r"(\d{1,6})/([1-9]\d{0,5})", str(given).replace(" ", ""))
        if not match or int(match[1]) > int(match[2]):
            raise ValueError("use I/N, such as 2/4 for the second of four")
        return {"number": match[1], "of": match[2]}

    def holds(self, vehicle: str) -> bool:
        return zlib.crc32(vehicle.encode()) % self.of == self.number % self.of
