"""Compiles kernels with numba, into a cache that cannot go stale or stop the program."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator

F = TypeVar("F", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_SHARED = ("bsm.py", "kernels/jit.py", "kernels/structs.py", "prior.py")
_DRAWS_ON = {"study": ("engine", "formats")}  # other packages' helpers and constants
# Kernels allocate nothing, so they need no reference counting, which would triple their time.
_OPTIONS = {"error_model": "numpy", "_nrt": False}


def helper(function: F) -> F:
    """Compile a function that only kernels call. It becomes part of their cached code."""
    return cast(
        F,
        numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(
            function
        ),
    )


def kernel(function: F) -> F:
    """Compile a function that Python calls, and cache it if that can be written."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    dispatcher._cache = _ForgivingCache(function)
    return cast(F, dispatcher)


@functools.cache
def _cache_folder(package: str) -> str:
    """A folder named after every source that a kernel of this package may draw on.

    numba looks only at the kernel's own file, and would miss a change to a helper in another.
    """
    folders = [_PACKAGE / name for name in (package, *_DRAWS_ON.get(package, ()))]
    paths = [_PACKAGE / name for name in _SHARED] + [p for f in folders for p in f.rglob("*.py")]
    sources = b"".join(path.read_bytes() for path in sorted(paths))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("drivenorm")
    return str(Path(root, hashlib.sha256(sources).hexdigest()[:16]))


class _Locator(UserProvidedCacheLocator):  # type: ignore[misc]
    """Reads a cache that it cannot write, as in an image or on a failing card."""

    @classmethod
    def from_function(cls, function: Any, file: str) -> "_Locator":
        locator = cls(function, file)
        locator._cache_path = _cache_folder(
            "/".join(
                function.__module__.split(".")[1 : 3 if ".engine." in function.__module__ else 2]
            )
        )
        return locator

    def get_source_stamp(self) -> int:
        return 0  # the folder's name says it all


class _Entry(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """Compiles afresh after a power cut has truncated a file, and runs on when the disk is full."""

    _impl_class = _Entry

    def load_overload(self, *arguments: Any) -> Any:
        try:
            # The public method first loads numba's whole compiler, which cached code never calls.
            return self._load_overload(*arguments)
        except Exception:  # a damaged pickle can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(*arguments)
