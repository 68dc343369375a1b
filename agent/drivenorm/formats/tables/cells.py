"""Parses the cells of a table: numbers and names, as people and spreadsheets write them."""

import polars as pl

_BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_SPELLINGS = (
    ("−", "-"),
    (r"^\((.*)\)$", "-$1"),
    (r"^(.*\d)-$", "-$1"),
    (r"(\d)[ '](\d{3})", "$1$2"),
)
# A comma or point separates thousands only if it occurs twice, or the other one follows it.
_GROUPED = {
    ",": r"^-?\d{1,3}(,\d{3})+(,\d{3}|\.\d+)$",
    ".": r"^-?\d{1,3}(\.\d{3})+(\.\d{3}|,\d+)$",
}


def is_filled(texts: pl.Series) -> pl.Series:
    return ~texts.fill_null("").str.strip_chars().str.to_lowercase().is_in(_BLANKS)


def parse_numbers(texts: pl.Series) -> pl.Series:
    """Null for a cell that is not a number."""
    numbers = texts.str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False)
    # A cell with a colon is a time of day, so the slower parser need not try it.
    unread = (numbers.is_null() & ~texts.str.contains(":", literal=True)).arg_true()
    return numbers.scatter(unread, _parse_unusual(texts.gather(unread))) if len(unread) else numbers


def _parse_unusual(texts: pl.Series) -> pl.Series:
    text = pl.first().str.normalize("NFKC").str.strip_chars()
    for pattern, plain in (*_SPELLINGS, _SPELLINGS[-1]):  # twice, as its matches overlap
        text = text.str.replace_all(pattern, plain)
    texts = texts.to_frame().select(text).to_series()
    for mark, pattern in _GROUPED.items():
        ungrouped = texts.str.replace_all(mark, "", literal=True)
        texts = ungrouped.zip_with(texts.str.contains(pattern), texts)
    return texts.str.replace(",", ".").cast(pl.Float64, strict=False)


def parse_names(texts: pl.Series) -> pl.Series:
    """Strip spaces and a final ".0": pandas saves vehicle 51 as 51.0 if any cell is empty."""
    name = pl.first().fill_null("").str.strip_chars().str.replace(r"^(-?\d+)[.,]0$", "$1")
    return texts.to_frame().select(name).to_series()
