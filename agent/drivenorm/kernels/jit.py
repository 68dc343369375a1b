"""Compiles kernels with numba, and caches them on disk.

This is the only file that uses private parts of numba: the `_nrt` option, and a dispatcher's
`_cache`. docs/architecture.md says what each saves, and tests/kernels fails if numba changes them.
"""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
# Parsing the sources with `ast` would slow every start.
_IMPORT = re.compile(r"\nfrom (drivenorm[\w.]*) import (\([^)]*\)|.*)")
# Kernels allocate nothing, so `_nrt` turns off numba's memory runtime. Code that uses the runtime
# would crash when `_Cache` loads it without the compiler.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def helper(function: F) -> F:
    """Compile a function that only kernels call. It becomes part of their cached code."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def rare_helper(function: F) -> F:
    """A large helper that seldom runs. Inlining it would only make compiling slower."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def kernel(function: F) -> F:
    """Compile a function that Python calls, and cache it if the cache can be written."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    # The setting is global, so it is put back for the other users of numba in this process.
    usual_locators = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{CacheLocator.__name__}"
    try:
        dispatcher._cache = _Cache(function)
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = usual_locators
    return cast(F, dispatcher)


def sources(file: Path) -> set[Path]:
    """A module's file, and those of the drivenorm modules that it imports, directly or not."""
    found, unread = {file}, [file]
    while unread:
        imported = _imported_by(unread.pop()) - found
        found |= imported
        unread += imported
    return found


@functools.cache
def _imported_by(file: Path) -> set[Path]:
    """Only top-level imports count, since a kernel sees nothing but its module's globals."""
    files = set()
    for module, names in _IMPORT.findall("\n" + file.read_text("utf-8")):
        path = _ROOT.joinpath(*module.split("."))
        submodules = [path / name for name in re.findall(r"\w+", names)] if path.is_dir() else []
        for each in (path, *submodules):
            files.add(each / "__init__.py" if each.is_dir() else each.with_suffix(".py"))
    return set(filter(Path.is_file, files))


@functools.cache
def _checksum_of_sources(file: Path) -> str:
    contents = sorted(path.read_bytes() for path in sources(file))
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


class CacheLocator:
    """Names a kernel's cache folder after a checksum of all its sources.

    numba's own locators watch only the kernel's file, so they miss a change to a helper in
    another. They also pass over a read-only folder, such as the one in our container image.
    """

    def __init__(self, function: Any, file: str) -> None:
        root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("drivenorm")
        self._folder = Path(root, _checksum_of_sources(Path(file)))
        self._line = function.__code__.co_firstlineno

    @classmethod
    def from_function(cls, function: Any, file: str) -> Self:
        return cls(function, file)

    def ensure_cache_path(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)

    def get_cache_path(self) -> str:
        return str(self._folder)

    def get_disambiguator(self) -> str:
        return str(self._line)

    def get_source_stamp(self) -> int:
        return 0  # changed sources get another folder, so an entry is never stale


class _Cache(FunctionCache):  # type: ignore[misc]
    """Compiles again if a power cut has truncated a file, and carries on if the disk is full."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            # The inherited method first loads numba's whole compiler, which cached code never uses.
            return self._load_overload(*arguments)
        except Exception:  # a damaged pickle can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(Exception):  # saving also reads the index, which may be damaged
            super().save_overload(*arguments)
