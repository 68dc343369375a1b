"""Writes tables that are safe to open in a spreadsheet."""

import polars as pl


def defused(texts: pl.Expr) -> pl.Expr:
    """A spreadsheet would run a text that starts like a formula."""
    return texts.str.replace(r"^(\s*[=+\-@]|[\t\r])", "'$1")


def restored(texts: pl.Expr) -> pl.Expr:
    return texts.str.replace(r"^'([=+\-@])", "$1")


def to_csv(frame: pl.DataFrame, *, header: bool = True) -> bytes:
    safe = frame.with_columns(defused(pl.col(pl.String)))
    return safe.write_csv(include_header=header, float_scientific=False).encode()
