"""Writes tables that are safe to open in a spreadsheet."""

import polars as pl

from drivenorm.bsm import BOOLEAN_FIELDS, FIELDS, Batch, Categorical


def to_frame(batch: Batch) -> pl.DataFrame:
    """The rows as native BSMs, with their sender, and their driver if they have one."""
    texts = {
        label: pl.Series(column.names, dtype=pl.String).replace("", None).gather(column.codes)
        for label, column in ({"id": Categorical.repeat("", len(batch))} | batch.labels()).items()
    }
    numbers = {field: batch.column(field) for field in FIELDS}
    return pl.DataFrame({**texts, **numbers}, nan_to_null=True).cast(
        dict.fromkeys(BOOLEAN_FIELDS, pl.Boolean)
    )


def escape_formulas(texts: pl.Expr) -> pl.Expr:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    return texts.str.replace(r"^(\s*[=+\-@]|[\t\r])", "'$1")


def unescape_formulas(texts: pl.Expr) -> pl.Expr:
    """Undo `escape_formulas`."""
    return texts.str.replace(r"^'([=+\-@])", "$1")


def to_csv(frame: pl.DataFrame, *, header: bool = True) -> bytes:
    safe = frame.with_columns(escape_formulas(pl.col(pl.String)))
    return safe.write_csv(include_header=header, float_scientific=False).encode()
