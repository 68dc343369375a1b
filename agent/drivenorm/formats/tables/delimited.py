"""Parses a text table into data frames, a block at a time, setting broken lines aside."""

import contextlib
import itertools
import re
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from drivenorm.errors import UserError
from drivenorm.formats.faults import Faults
from drivenorm.formats.prefetch import map_ahead
from drivenorm.formats.tables.dialect import BSM_COLUMNS, Layout, Matcher, NoBsmsError, find_layout
from drivenorm.formats.tables.numeric import parse_numeric
from drivenorm.kernels.jit import kernel

MAX_LINE = 2**20
_MAX_BLOCK_LINES = 2**18  # parsing takes memory by the line, however short it is
_BROKEN = b'?"'  # replaces an overlong line; the stray quote makes sure that it is rejected


def blocks_of_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, cut at the ends of lines. An overlong line is replaced by _BROKEN."""
    rest, has_lines = b"", False
    for block in blocks:
        if b"\n" not in block and b"\r" in block[:-1]:  # as old Macs end their lines
            block = block.replace(b"\r", b"\n")
        if end := block.rfind(b"\n") + 1:
            yield rest + block[:end]
            rest, has_lines = b"", True
        rest += block[end:]
        if len(rest) > MAX_LINE:
            if not has_lines:
                raise NoBsmsError(f"a line is longer than the limit of {MAX_LINE:,} bytes")
            rest = _BROKEN
    if rest:
        yield rest


def open_text_table(
    blocks: Iterable[bytes], match: Matcher, needs: str = BSM_COLUMNS
) -> tuple[Layout, Iterator[bytes]]:
    """The table's layout, and its rows in blocks of whole lines."""
    lines = blocks_of_lines(blocks)
    start = next(lines, b"")
    layout = find_layout(start, match, needs)
    return layout, itertools.chain([start[layout.skipped_bytes :]], lines)


def parse_table(
    blocks: Iterator[bytes],
    layout: Layout,
    fields: Collection[str],
    faults: Faults,
    name: str,
    *,
    numbered: bool = False,
) -> Iterator[pl.DataFrame]:
    """Frames with a column for each field, as numbers or as text, and the `line` number.

    If `numbered`, names that are all whole numbers may come as integers, which is faster.
    """
    positions = dict(sorted((c.index, f) for f, c in layout.columns.items() if f in fields))

    def parse(counted: tuple[bytes, int]) -> tuple[bytes, pl.DataFrame | None]:
        block, lines = counted
        frame = parse_numeric(block, lines, layout, positions) if numbered else None
        return block, _parse_at_once(block, layout, positions) if frame is None else frame

    line = layout.skipped_lines + 1
    for block, frame in map_ahead(
        parse, itertools.chain.from_iterable(map(_with_few_lines, blocks))
    ):
        if frame is None:
            yield _parse_by_line(block, layout, positions, line, faults, name)
            line += block.count(b"\n")
        else:
            yield frame.with_row_index("line", line)
            line += frame.height


def _with_few_lines(block: bytes) -> Iterator[tuple[bytes, int]]:
    """Its parts, each with the count of its line ends."""
    middle = block.rfind(b"\n", 0, len(block) // 2) + 1 or block.find(b"\n") + 1
    if (lines := _count(np.frombuffer(block, np.uint8), np.uint8(ord("\n")))) <= _MAX_BLOCK_LINES:
        yield block, lines
    else:
        yield from _with_few_lines(block[:middle])
        yield from _with_few_lines(block[middle:])


def _parse_at_once(block: bytes, layout: Layout, positions: dict[int, str]) -> pl.DataFrame | None:
    """The fast path, or None unless every line is a whole row.

    If polars cannot parse some number, all columns are left as text for `clean` to parse.
    """
    if block.isspace():
        return None
    separators = _count(np.frombuffer(block, np.uint8), np.uint8(ord(layout.separator)))
    for numbers in (pl.Float64, pl.String):
        with contextlib.suppress(pl.exceptions.PolarsError):
            frame = _read(block, layout, positions, numbers)
            is_whole = separators == frame.height * (layout.width - 1)
            return (
                frame
                if is_whole and (numbers == pl.Float64 or _is_plain(block, frame, layout))
                else None
            )
    return None


def _is_plain(block: bytes, frame: pl.DataFrame, layout: Layout) -> bool:
    """Whether the block has no quotes, repeated header or empty row, which need the slow path."""
    texts = frame.select(pl.exclude(layout.text_fields))
    if b'"' in block or not texts.width:
        return False
    has_digits = pl.any_horizontal(pl.all().str.contains(r"\d")).fill_null(False)
    return bool(texts.select(has_digits.all()).item()) and b"\xef\xbb\xbf" not in block


@kernel
def _count(content: NDArray[np.uint8], wanted: np.uint8) -> int:
    """Count a byte's occurrences. Subtotals that fit in a byte let the compiler use SIMD."""
    total = 0
    for first in range(0, len(content), 128):
        part, subtotal = content[first : first + 128], np.uint8(0)
        for place in range(len(part)):
            subtotal = np.uint8(subtotal + (part[place] == wanted))
        total += int(subtotal)
    return total


def _parse_by_line(
    block: bytes, layout: Layout, positions: dict[int, str], line: int, faults: Faults, name: str
) -> pl.DataFrame:
    separator = re.escape(layout.separator)
    text = pl.col("text")
    cell = f'(?:[^"{separator}]*|"(?:[^"]|"")*")'
    whole = f"^{cell}(?:{separator}{cell}){{{layout.width - 1}}}[{separator}\\s]*$"
    lines = (
        pl.DataFrame(
            {"text": [""] if block.isspace() else block.decode(errors="replace").split("\n")}
        )
        .with_row_index("line", line)
        .with_columns(text.str.strip_chars("\r\ufeff"))
        .filter(text != layout.header, text.str.contains(f'[^"{separator}\\s]'))
        .with_columns(whole=text.str.contains(whole))
    )
    _refuse_other_header(lines, layout)
    broken = lines.filter(~pl.col("whole"))["line"].to_list()
    faults.add_all(f"not_{layout.width}_columns", broken, lambda number: f"{name}:{number}")
    lines = lines.filter("whole")
    if lines.is_empty():
        return pl.DataFrame(
            schema={"line": pl.UInt32} | dict.fromkeys(positions.values(), pl.String)
        )
    content = lines["text"].str.join("\n").item().encode()
    return _read(content, layout, positions, pl.String).with_columns(lines["line"])


def _refuse_other_header(lines: pl.DataFrame, layout: Layout) -> None:
    """Files that were joined may order their columns differently, and would be misread."""
    names = re.findall(r"[^\W\d]\w*", layout.header.casefold())
    if len(names) < 2:
        return
    wordy = lines.filter(pl.col("text").str.contains_any(names, ascii_case_insensitive=True))
    for line, text in wordy.filter(~pl.col("text").str.contains(r"\d\d"))["line", "text"].rows():
        others = re.findall(r"[^\W\d]\w*", text.casefold())
        if others != names and len(set(others) & set(names)) > len(names) / 2:
            raise UserError(f"line {line} is a header with other columns: keep such files apart")


def _read(
    content: bytes, layout: Layout, positions: dict[int, str], numbers: type[pl.DataType]
) -> pl.DataFrame:
    names = [positions.get(index, f"unused {index}") for index in range(layout.width)]
    schema = {name: pl.String if name in layout.verbatim_fields else numbers for name in names}
    table = pl.scan_csv(
        content,
        has_header=False,
        separator=layout.separator,
        schema=schema,
        quote_char='"' if b'"' in content else None,
        truncate_ragged_lines=True,
        extra_columns="ignore",
    )
    return table.select(positions.values()).collect()
