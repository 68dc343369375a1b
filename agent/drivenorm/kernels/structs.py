"""Named structures for kernels: declared as classes, laid out as numpy records.

    class Peak(Struct):
        value: float
        recent: Annotated[Array[float], 8]

mypy checks a kernel against the class, and numba compiles it against `Peak.dtype`.
All zeros is the initial state of every structure.
"""

import contextlib
import inspect
import mmap
from collections.abc import Iterator
from operator import itemgetter, setitem
from typing import Annotated, Any, ClassVar, Protocol, Self, TypeVar, cast, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Records = NDArray[Any]
Single = Annotated[float, np.float32]
Short = Annotated[int, np.int16]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Ints = NDArray[np.int32]
Indices = NDArray[np.int64]


class Array(Protocol[T]):
    """An array as a kernel sees it."""

    def __getitem__(self, index: Any, /) -> T: ...
    def __setitem__(self, index: Any, value: T, /) -> None: ...
    def __iter__(self) -> Iterator[T]: ...
    def __len__(self) -> int: ...


class Struct:
    dtype: ClassVar[np.dtype[Any]]
    _record: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        hints = inspect.get_annotations(cls)
        cls.dtype = np.dtype([(name, _layout(hint)) for name, hint in hints.items()], align=True)
        # Python code also reads fields as attributes. np.record does that ten times slower.
        attributes = {name: _attribute(name) for name in hints}
        layout = {
            "names": list(hints),
            "formats": [_layout(hint, "_record") for hint in hints.values()],
            "offsets": [field[1] for field in (cls.dtype.fields or {}).values()],
            "itemsize": cls.dtype.itemsize,
        }
        record = type(cls.__name__, (np.void,), attributes)
        cls._record = np.dtype((record, np.dtype(cast(Any, layout), align=True)))

    @classmethod
    def zeros(cls, shape: int | tuple[int, ...]) -> Records:
        return np.zeros(shape, cls._record)

    @classmethod
    def sparse(cls, count: int) -> Records:
        """Zeros that take memory only where written. numpy would take it in 2 MB huge pages."""
        pages = mmap.mmap(-1, count * cls.dtype.itemsize, mmap.MAP_PRIVATE)
        with contextlib.suppress(AttributeError, OSError):  # where there are no huge pages
            pages.madvise(mmap.MADV_NOHUGEPAGE)
        return np.frombuffer(pages, cls._record)

    @classmethod
    def new(cls, **fields: Any) -> Self:
        record: Self = cls.zeros(1)[0]
        for name, value in fields.items():
            setattr(record, name, value)
        return record


def overwrite(target: Records, source: Records | None = None) -> None:
    """Copy `source`, or zeros. Only differences are written, so a sparse array stays sparse."""
    old = target.reshape(-1).view(np.uint64)
    new = np.uint64(0) if source is None else source.reshape(-1).view(np.uint64)
    np.copyto(old, new, where=old != new)


def _attribute(name: str) -> property:
    return property(itemgetter(name), lambda record, value: setitem(record, name, value))


def _layout(hint: Any, of_struct: str = "dtype") -> np.dtype[Any]:
    if hint in (Single, Short):
        narrow: type[np.generic] = get_args(hint)[1]
        return np.dtype(narrow)
    if get_origin(hint) is Annotated:
        array, *shape = get_args(hint)
        return np.dtype((_layout(get_args(array)[0], of_struct), tuple(shape)))
    layout: np.dtype[Any] = np.dtype(getattr(hint, of_struct) if issubclass(hint, Struct) else hint)
    return layout
