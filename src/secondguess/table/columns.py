"""Encoding one column of a user's input, whatever holds it."""

from dataclasses import replace
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.errors import DataError
from secondguess.table.schema import Column

_MISSING_MARKERS = frozenset(["", "?", "na", "n/a", "nan", "none", "null"])


def infer_column(name: str, raw: Any) -> tuple[Column, Floats]:
    """Describe and encode a one-dimensional NumPy or pandas array."""
    if raw.dtype.kind == "c":
        raise DataError(f"Complex data not supported, and column {name!r} holds some.")
    if raw.dtype.kind in "iufm":
        return Column(name), _numbers(name, raw)
    if raw.dtype.kind == "M":
        return Column(name, "date"), epoch_seconds(raw)
    codes, labels = factorize(raw)
    if isinstance(raw.dtype, pd.CategoricalDtype):
        return Column(name, "nominal", tuple(labels)), spread(np.arange(len(labels)), codes)
    if _are_numbers(labels, stringified=raw.dtype.kind in "US"):
        return Column(name), spread(_parse_numbers(name, labels), codes)
    if labels and all(isinstance(label, date | np.datetime64) for label in labels):
        return Column(name, "date"), spread(_parse_dates(name, labels), codes)
    column = Column(name, "nominal", tuple(sorted_labels(labels)), declared=False)
    return column, spread(column.codes_of(labels), codes)


def encode_column(column: Column, raw: Any) -> tuple[Column, Floats]:
    """Encode an array as a known column. Unseen values are added after the known ones."""
    if column.kind == "numeric" and raw.dtype.kind in "iufm":
        return column, _numbers(column.name, raw)
    if column.kind == "date" and raw.dtype.kind == "M":
        return column, epoch_seconds(raw)
    codes, labels = factorize(raw)
    if not column.is_nominal:
        parse = _parse_dates if column.kind == "date" else _parse_numbers
        return column, spread(parse(column.name, labels), codes)
    positions = column.codes_of(labels)
    unseen = np.flatnonzero(positions < 0)
    if len(unseen):
        positions[unseen] = len(column.values) + np.arange(len(unseen))
        column = replace(column, values=(*column.values, *(labels[i] for i in unseen)))
    return column, spread(positions, codes)


def factorize(raw: Any) -> tuple[Indices, list[Any]]:
    """Each cell's position among the distinct labels (-1 if missing), and those labels."""
    if isinstance(raw.dtype, pd.CategoricalDtype):
        codes, labels = raw.codes, raw.categories
    else:
        try:
            codes, labels = pd.factorize(raw)
        except TypeError:  # Lists and dicts cannot be hashed, but their text can.
            codes, labels = pd.factorize(pd.Series(raw).map(str, na_action="ignore"))
    plain = [label.item() if isinstance(label, np.generic) else label for label in labels.tolist()]
    return codes, plain


def sorted_labels(labels: list[Any]) -> list[Any]:
    try:
        return sorted(labels)
    except TypeError:  # Strings mixed with numbers.
        return sorted(labels, key=str)


def check_finite(name: str, numbers: Floats) -> None:
    if np.isinf(numbers).any():
        raise DataError(
            f"Column {name!r} holds an infinite number. Replace it with a finite one or NaN."
        )


def spread(per_label: np.ndarray, codes: Indices | Codes, fill: float = np.nan) -> Floats:
    """Each row's value, from a value for each label. The code -1 gives ``fill``."""
    return np.append(per_label, fill)[codes]


def _numbers(name: str, raw: Any) -> Floats:
    if raw.dtype.kind == "m":
        return np.asarray(pd.to_timedelta(raw).total_seconds(), dtype=np.float64)
    if isinstance(raw, np.ndarray):
        numbers = raw.astype(np.float64, copy=False)
    else:
        numbers = raw.to_numpy(dtype=np.float64, na_value=np.nan)
    check_finite(name, numbers)
    return numbers


def epoch_seconds(raw: Any) -> Floats:
    moments = pd.to_datetime(raw, utc=True).tz_localize(None).to_numpy("datetime64[us]")
    return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _is_missing(label: Any) -> bool:
    return isinstance(label, str) and label.strip().casefold() in _MISSING_MARKERS


def _are_numbers(labels: list[Any], stringified: bool) -> bool:
    """Strings such as "007" stay strings, unless they may be numbers that NumPy made into text."""
    known = (label for label in labels if not _is_missing(label))
    if stringified:
        verdicts = (pd.notna(pd.to_numeric(label, errors="coerce")) for label in known)
    else:
        verdicts = (isinstance(x, Real | Decimal) and not isinstance(x, bool) for x in known)
    return next(verdicts, False) and all(verdicts)


def _parse_numbers(name: str, labels: list[Any]) -> Floats:
    numbers = np.empty(len(labels))
    for position, label in enumerate(labels):
        try:
            numbers[position] = np.nan if _is_missing(label) else float(label)
        except (TypeError, ValueError, OverflowError):
            raise DataError(
                f"Column {name!r} held numbers in training, but here it holds {label!r}. "
                "Replace that with a number or a missing value."
            ) from None
    check_finite(name, numbers)
    return numbers


def _parse_dates(name: str, labels: list[Any]) -> Floats:
    texts = [None if _is_missing(label) else str(label) for label in labels]
    moments = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    for text, failed in zip(texts, moments.isna(), strict=True):
        if failed and text is not None:
            raise DataError(
                f"Column {name!r} held dates in training, but here it holds {text!r}. "
                "Give datetimes, or write them as 2024-12-31."
            )
    return epoch_seconds(moments)
