"""SPSS, Stata and SAS files with their value labels, read by pyreadstat."""

import io
import re
import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from secondguess.io.cells.numbers import narrowed
from secondguess.io.cells.text_column import shown
from secondguess.io.column_specs import ColumnSpec, column_specs
from secondguess.io.limits import (
    MAX_CELL_LENGTH,
    allowance,
    check_expansion,
    check_width,
    long_cell,
)
from secondguess.io.settings import ReadSettings
from secondguess.io.signature import Signature
from secondguess.io.sources import File
from secondguess.runtime.errors import DataError, listing, notice
from secondguess.table.schema import LabelIndex, loose_spelling

PROGRAMS = {"sav": "SPSS", "por": "SPSS", "dta": "Stata", "sas7bdat": "SAS", "xport": "SAS"}
_BYTES_A_CELL = 8
_SPLIT = "Split it into smaller files."
# Stata stores a long string once, however many cells hold it. The group is its length.
_LONG_STRING = re.compile(rb"GSO(?:.{8}|.{12})[\x81\x82](.{4})", re.DOTALL)
_SECOND, _DAY = 10**6, 86_400 * 10**6
# Only its display format makes a number a time, and pyreadstat knows few of those. For each: how it
# starts, the date that 0 stands for (none for a duration), and the unit and size of a step.
_CLOCKS: dict[str, list[tuple[str, Any, Any, int]]] = {
    "Stata": [
        ("%-?t?d", "1960", "us", _DAY),
        ("%-?tc", "1960", "us", 1000),
        ("%-?tw", "1960", "W", 1),
        ("%-?tm", "1960", "M", 1),
        ("%-?tq", "1960", "M", 3),
        ("%-?th", "1960", "M", 6),
    ],
    "SPSS": [
        ("[AEJS]?DATE|YMDHMS|(MO|Q|WK)YR", "1582-10-14", "us", _SECOND),
        ("[DM]?TIME", None, "us", _SECOND),
    ],
    "SAS": [
        (r"DATETIME|(DATE|MDY)AMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM|\w+8601(D[NTXZ]|LX)",
         "1960", "us", _SECOND),
        (r"TIME|TOD|HHMM|HOUR|MMSS|NLTIM|\w+8601(T[MXZ]|LZ)", None, "us", _SECOND),
        (r"(NL)?DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?\d*\.?$|(WEEK|WORD)DAT|\w+8601DA"
         r"|(MONYY|YYMON|JULIAN|JULDAY|DAY|(DOW|MON)NAME|MONTH|QTRR?|WEEK(DAY|[UVW])|YEAR)\d*\.?$",
         "1960", "us", _DAY),
    ],
}  # fmt: skip


def read_statistical(file: File, settings: ReadSettings, like: Signature | None) -> pd.DataFrame:
    program = PROGRAMS[file.format]
    try:
        import pyreadstat
    except ImportError:
        raise DataError(
            f"{file.name} is a file from {program}, which needs pyreadstat: "
            "pip install 'secondguess[pyreadstat]'."
        ) from None
    options: dict[str, Any] = (
        {} if settings.encoding == "utf-8" else {"encoding": settings.encoding}
    )
    reader = getattr(pyreadstat, f"read_{file.format}")
    read = partial(reader, disable_datetime_conversion=True, **options)
    try:
        frame, about = _read_within_limits(read, file)
        labels = about.variable_value_labels
        if file.format == "sas7bdat" and (catalog := _catalog(Path(file.name).expanduser())):
            formats = pyreadstat.read_sas7bcat(str(catalog), **options)[1].value_labels
            labels = {name: formats.get(x, {}) for name, x in about.variable_to_label.items()}
    except DataError:
        raise
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        ValueError,
        OverflowError,
        TypeError,
        KeyError,
    ) as error:
        raise DataError(
            f"{file.name} cannot be read as a file from {program} ({error}). "
            f"Save it again from {program}, as Unicode, or export it as CSV."
        ) from None
    expected = column_specs(list(frame), settings, like, file.name)
    columns = {
        name: _labelled(_tidied(frame[name]), labels.get(name), known, file.name)
        for name, known in zip(frame, expected, strict=True)
    }
    return pd.DataFrame(columns, copy=False)


def _read_within_limits(read: Callable[..., Any], file: File) -> tuple[pd.DataFrame, Any]:
    """The rows and pyreadstat's description, read in parts that cannot pass the limit."""
    data = file.data()
    size = file.size or len(data)
    about = read(io.BytesIO(data), metadataonly=True)[1]
    widths = list(about.variable_storage_width.values())
    check_width(len(widths), file.name)
    check_expansion((about.number_rows or 0) * len(widths) * _BYTES_A_CELL, size, file.name, _SPLIT)
    order = ">I" if b"<byteorder>MSF" in data[:80] else "<I"
    strings = data[data.find(b"<strls>") :] if file.format == "dta" else b""
    lengths = (struct.unpack(order, x)[0] for x in _LONG_STRING.findall(strings))
    longest = max((length for length in lengths if length < len(data)), default=0)
    if longest > 4 * MAX_CELL_LENGTH:  # A character takes up to four bytes.
        raise long_cell(file.name)
    row_size = sum(max(width or longest, _BYTES_A_CELL) for width in widths)
    n_rows = max(allowance(size) // max(row_size, 1) // 4, 1)
    parts: list[pd.DataFrame] = []
    expanded = 0
    while not parts or len(parts[-1]) == n_rows:
        parts.append(read(io.BytesIO(data), row_offset=len(parts) * n_rows, row_limit=n_rows)[0])
        expanded += parts[-1].memory_usage(deep=True).sum()
        check_expansion(expanded, size, file.name, _SPLIT)
    filled = [part for part in parts if len(part)] or parts
    frame = pd.concat(filled, ignore_index=True).infer_objects()
    for name, shown_as in about.original_variable_types.items():
        if shown_as and infer_dtype(frame[name]) != "string":
            frame[name] = _as_displayed(frame[name], shown_as, PROGRAMS[file.format])
    return frame, about


def _as_displayed(column: pd.Series, shown_as: str, program: str) -> pd.Series:
    for pattern, origin, unit, size in _CLOCKS[program]:
        if re.match(pattern, shown_as, re.IGNORECASE):
            counts = column.to_numpy(np.float64, na_value=np.nan)
            if unit == "W":  # Stata's year has 52 weeks, of which the last is longer.
                years = np.datetime64(origin) + (counts // 52).astype("timedelta64[Y]")
                times = years + (counts % 52 * 7).astype("timedelta64[D]")
            elif unit == "M":
                times = np.datetime64(origin) + (np.floor(counts) * size).astype("timedelta64[M]")
            else:
                whole = np.floor(counts)  # Apart, as a float cannot count so many microseconds.
                times = whole.astype("timedelta64[us]") * size
                times += np.rint((counts - whole) * size).astype("timedelta64[us]")
                times = np.datetime64(origin) + times if origin else times
            return pd.Series(times.astype(f"{times.dtype.kind}8[us]"))
    return column


def _catalog(path: Path) -> Path | None:
    """SAS keeps value labels in a file of their own."""
    beside = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next((catalog for catalog in beside if path.is_file() and catalog.is_file()), None)


def _tidied(column: pd.Series) -> pd.Series:
    """These programs write whole numbers as floats, and missing text as blanks."""
    kind = infer_dtype(column)
    if kind == "string":
        if column.str.len().max() > MAX_CELL_LENGTH:
            raise long_cell(f"Column {shown(str(column.name))}")
        return column.mask(column.str.strip() == "")
    if kind in ("floating", "integer", "integer-na", "mixed-integer-float", "empty"):
        return pd.Series(narrowed(column.to_numpy(np.float64, na_value=np.nan)))
    return column


def _labelled(
    codes: pd.Series, labels: dict[Any, str] | None, known: ColumnSpec, file: str
) -> pd.Series:
    """Categories in the order of their codes, if all have labels or the column must be such."""
    if not labels or known.kind == "numeric":
        return codes
    present = codes.dropna().unique().tolist()
    if known.values:
        index = LabelIndex(known.values)
        if all(index.find(label) < 0 for label in labels.values()):  # Training had the codes.
            return codes
    elif known.kind != "nominal" and codes.dtype.kind in "if" and set(present) - labels.keys():
        if known.kind is None and (used := [labels[x] for x in sorted(present) if x in labels]):
            notice(
                f"{file}: column {shown(known.name)} has labels for only some values "
                f"({listing(used, 3)}), so it is read as numbers. For categories, give --nominal."
            )
        return codes
    spell = loose_spelling if codes.dtype.kind == "f" else str  # 7, not 7.0
    names = {code: labels.get(code) or spell(code) for code in sorted(present)}
    return codes.map(names).astype(pd.CategoricalDtype(list(dict.fromkeys(names.values()))))
