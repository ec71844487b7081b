"""A long table on standard output, written as its batches come."""

from collections.abc import Iterable
from typing import TextIO

import pandas as pd

from secondguess.io.writing import spell, write_delimited
from secondguess.report.text import printable


def write_csv(frames: Iterable[pd.DataFrame], file: TextIO) -> None:
    for position, frame in enumerate(frames):
        write_delimited(frame, file, header=position == 0)


def write_json(frames: Iterable[pd.DataFrame], file: TextIO) -> None:
    """One list, with an object a row."""
    for position, frame in enumerate(frames):
        exact = pd.DataFrame({name: _for_json(column) for name, column in frame.items()})
        lines = exact.to_json(orient="records", lines=True, date_format="iso").rstrip("\n")
        file.write((",\n" if position else "[\n") + lines.replace("\n", ",\n"))
    file.write("\n]\n")


def _for_json(column: pd.Series) -> pd.Series:
    """pandas would round whole numbers among missing values, and cannot write some other types."""
    if column.dtype.kind in "iu":
        return column.astype(object)
    is_plain = column.dtype.kind in "bfmM" or column.dtype in ("object", "string", "category")
    return column if is_plain else column.astype("string")


def write_text(frames: Iterable[pd.DataFrame], file: TextIO) -> None:
    """In columns as wide as the first batch needs."""
    widths: list[int] = []
    for frame in frames:
        names = [] if widths else [list(frame)]
        cells = zip(*(spell(x).fill_null("").to_pylist() for _, x in frame.items()), strict=True)
        rows = [list(map(printable, row)) for row in [*names, *cells]]
        widths = widths or [max(map(len, column)) for column in zip(*rows, strict=True)]
        file.writelines("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)
