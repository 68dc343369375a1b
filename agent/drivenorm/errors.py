"""The one exception that is meant for users."""

import contextlib
from collections.abc import Iterator


class UserError(Exception):
    """A fault in the user's input or set-up. The message says what is wrong, in one line."""


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of a feature whose libraries are optional."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"this needs {error.name}, from the extra {extra!r}: "
            f"in a clone of drivenorm, run pip install '.[{extra}]'"
        ) from None
