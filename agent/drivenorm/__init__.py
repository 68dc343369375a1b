"""drivenorm flags unusual vehicle motion from Basic Safety Messages. See docs/python.md."""

import importlib
from typing import TYPE_CHECKING, Any

from drivenorm.errors import UserError

if TYPE_CHECKING:
    from drivenorm.api import Scan, Stream, scan

__version__ = "0.2.0"
__all__ = ["Scan", "Stream", "UserError", "scan"]


def __getattr__(name: str) -> Any:
    """The API is loaded on first use, so that the commands and the daemon do not pay for it."""
    if name not in __all__:
        raise AttributeError(f"module 'drivenorm' has no attribute {name!r}")
    return getattr(importlib.import_module("drivenorm.api"), name)
