"""Reads a JSON file that drivenorm wrote, such as a model or a profile, against its schema."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from drivenorm.errors import UserError

Document = TypeVar("Document", bound=BaseModel)


def read_document(
    path: Path, schema: type[Document], *, max_size: int, noun: str, verb: str
) -> Document:
    if path.stat().st_size > max_size:
        raise UserError(f"{path} is larger than the limit of {max_size >> 20} MB for a {noun}")
    try:
        return schema.model_validate_json(path.read_text("utf-8-sig", "replace"))
    except ValidationError as error:
        # Report a wrong format number first, because it would cause the other errors.
        first = min(error.errors(), key=lambda fault: fault["loc"] != ("format",))
        where = ".".join(map(str, first["loc"])) or "the file"
        raise UserError(
            f"{path} is not a {noun} that this release can {verb} ({where}: {first['msg']})"
        ) from None
