"""drivenorm flags unusual vehicle motion from Basic Safety Messages. See docs/python.md."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drivenorm.api import Scan, Stream, scan
    from drivenorm.errors import UserError

__version__ = "0.1.0"
__all__ = ["Scan", "Stream", "UserError", "scan"]
_HOMES = {
    "Scan": "api.scanning",
    "scan": "api.scanning",
    "Stream": "api.streaming",
    "UserError": "errors",
}


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that the command line and the daemon do not pay for them."""
    if name not in _HOMES:
        raise AttributeError(f"module 'drivenorm' has no attribute {name!r}")
    return getattr(importlib.import_module(f"drivenorm.{_HOMES[name]}"), name)
