"""Encoding one column of a user's input, whatever holds it."""

from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import compress
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.errors import DataError
from secondguess.table import temporal
from secondguess.table.schema import Column, normalize

BLANKS = frozenset(["", "?"])
# Missing values among numbers and dates. In a categorical column they may be real values.
MISSING_MARKERS = ("na", "n/a", "nan", "none", "null", "<na>", "nat", "\\n", "#n/a", "#na")
_MISSING = BLANKS.union(MISSING_MARKERS)
_TRUTHS = {"true": 1, "false": 0}


@dataclass(frozen=True, eq=False)
class Factorized:
    """A column as its distinct labels, and each row's position among them (-1 if missing)."""

    codes: Indices
    labels: list[Any]
    is_new: bool = False  # whether a label was changed

    dtype: ClassVar = np.dtype(object)

    @classmethod
    def of(cls, codes: Indices, labels: list[Any]) -> Self:
        """From labels that may repeat, or be None for missing."""
        distinct = {label: None for label in labels if label is not None}
        positions = dict(zip(distinct, range(len(distinct)), strict=True))
        recoded = np.array([*(positions.get(label, -1) for label in labels), -1])
        return cls(recoded[codes], list(distinct), is_new=True)


def infer_column(name: str, raw: Any, verbatim: bool = False) -> tuple[Column, Floats]:
    """Describe and encode a one-dimensional NumPy or pandas array."""
    if raw.dtype.kind == "c":
        raise DataError(f"Complex data not supported, and column {name!r} holds some.")
    if raw.dtype.kind in "iufm":
        return Column(name), _numbers(name, raw)
    if _holds_moments(raw):
        return Column(name, "date", time_zone=_zone_of(raw)), temporal.epoch_seconds(raw)
    codes, labels = factorize(raw)
    is_declared = isinstance(raw.dtype, pd.CategoricalDtype)
    if not verbatim:
        codes, labels = tidied(codes, labels, is_declared, respell=not is_declared)
    if is_declared:
        column = Column(name, "nominal", tuple(labels), ordered=bool(raw.dtype.ordered))
        return column, by_row(np.arange(len(labels)), codes)
    if _are_numbers(labels, raw.dtype.kind in "US") or _are_all(labels, temporal.SPANS):
        return Column(name), by_row(_parse_numbers(name, labels), codes)
    if _are_all(labels, temporal.MOMENTS):
        column = Column(name, "date", time_zone=temporal.common_zone(temporal.zones_of(labels)))
        return column, by_row(_parse_dates(name, labels), codes)
    # Text may be dates too, which the preparer reads.
    zone = temporal.zones_of(labels[:1]) and temporal.zones_of(labels)
    values = tuple(sorted_labels(labels))
    column = Column(name, "nominal", values, declared=False, time_zone=temporal.common_zone(zone))
    return column, by_row(column.codes_of(labels), codes)


def encode_column(column: Column, raw: Any, verbatim: bool = False) -> tuple[Column, Floats]:
    """Encode an array as a known column. Unseen values are added after the known ones."""
    if column.kind == "numeric" and raw.dtype.kind in "iufm":
        return column, _numbers(column.name, raw)
    if column.kind == "date" and _holds_moments(raw):
        seconds = temporal.epoch_seconds(raw)
        if not np.isnan(seconds).all():
            temporal.check_zones(column.name, column.time_zone, {_zone_of(raw)})
        return column, seconds
    codes, labels = factorize(raw)
    if column.time_zone is not None:
        temporal.check_zones(column.name, column.time_zone, temporal.zones_of(labels))
    if not column.is_nominal:
        parse = _parse_dates if column.kind == "date" else _parse_numbers
        return column, by_row(parse(column.name, labels), codes)
    column, positions = with_labels(column, labels, verbatim)
    return column, by_row(positions, codes)


def with_labels(column: Column, labels: list[Any], verbatim: bool = False) -> tuple[Column, Floats]:
    """The column with any of these distinct labels that it lacks, and the code of each."""
    exact, unseen = column.exact_codes, dict[Any, int]()
    found = [exact.get(label, -1) for label in labels] if verbatim else column.codes_of(labels)
    positions = np.array(found, np.float64)
    for at in np.flatnonzero(positions < 0).tolist():
        label = labels[at]
        if not verbatim and isinstance(label, str) and (label := normalize(label)) in BLANKS:
            positions[at] = np.nan
        else:
            positions[at] = unseen.setdefault(label, len(column.values) + len(unseen))
    return replace(column, values=(*column.values, *unseen)) if unseen else column, positions


def as_quantities(name: str, raw: Any) -> Floats:
    """Encode a numeric target, which may hold its numbers as text."""
    if raw.dtype.kind in "iufm":
        return _numbers(name, raw)
    codes, labels = factorize(raw)
    if raw.dtype.kind in "cM":
        kind = "dates" if raw.dtype.kind == "M" else "complex numbers"
        raise DataError(f"The target {name!r} holds {kind}. Give a real number, or a duration.")
    numbers = np.asarray(pd.to_numeric(np.fromiter(labels, object), errors="coerce"), np.float64)
    for position in np.flatnonzero(np.isnan(numbers)):
        if not _is_missing(labels[position]):
            raise DataError(
                f"The target {name!r} must be a number, but it holds {labels[position]!r}. "
                "Replace that with a number or a missing value. For amounts such as '$1,200', "
                "read the table with read_table."
            )
    check_finite(name, numbers)
    return by_row(numbers, codes)


def factorize(raw: Any) -> tuple[Indices, list[Any]]:
    """Each cell's position among the distinct labels (-1 if missing), and those labels."""
    if isinstance(raw, Factorized):
        return raw.codes, raw.labels
    if isinstance(raw.dtype, pd.CategoricalDtype):
        codes, labels = raw.codes, raw.categories
    else:
        try:
            codes, labels = pd.factorize(raw)
        except TypeError:  # Lists and dicts cannot be hashed, but their text can.
            codes, labels = pd.factorize(pd.Series(raw).map(str, na_action="ignore"))
        labels = labels[: codes.max(initial=-1) + 1]  # pandas 2 gives a label to Arrow's null type.
    if isinstance(labels, np.ndarray) and labels.dtype in ("datetime64[ns]", "timedelta64[ns]"):
        labels = pd.Index(labels)  # NumPy would give bare counts of nanoseconds.
    return codes, [_plain(label) for label in labels.tolist()]


def tidied(
    codes: Indices, labels: list[Any], declared: bool, *, respell: bool
) -> tuple[Indices, list[Any]]:
    """As a file's cells are read: a blank is missing, and text that is the same in Unicode is one.

    So is ``?`` missing, unless it is declared. Unless to ``respell``, a label keeps a spelling that
    it was given.
    """
    normal = [normalize(x) if isinstance(x, str) else x for x in labels]
    absent = {""} if declared else BLANKS
    if normal == labels and absent.isdisjoint(normal):
        return codes, labels
    spelled = {} if respell else dict(zip(normal[::-1], labels[::-1], strict=True))
    return factorize(
        Factorized.of(codes, [None if x in absent else spelled.get(x, x) for x in normal])
    )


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


def by_row(per_label: np.ndarray, codes: Indices | Codes, fill: float = np.nan) -> Floats:
    """Each row's value, from a value for each label. The code -1 gives ``fill``."""
    return np.concatenate([per_label, [fill]])[codes]


def _numbers(name: str, raw: Any) -> Floats:
    if raw.dtype.kind == "m":
        return temporal.span_seconds(raw)
    if isinstance(raw, np.ndarray):
        numbers = raw.astype(np.float64, copy=False)
    else:
        numbers = raw.to_numpy(dtype=np.float64, na_value=np.nan)
    check_finite(name, numbers)
    return numbers


def _plain(label: Any) -> Any:
    if not isinstance(label, np.generic):
        return label
    plain = label.item()
    return label if label.dtype.kind in "mM" and isinstance(plain, int) else plain


def _holds_moments(raw: Any) -> bool:
    return raw.dtype.kind == "M" or isinstance(raw.dtype, pd.PeriodDtype)


def _zone_of(raw: Any) -> str:
    return temporal.zone_name(getattr(raw.dtype, "tz", None))


def _are_all(labels: list[Any], kind: Any) -> bool:
    """Whether those that are not missing are all of a kind, and there are some."""
    verdicts = (isinstance(label, kind) for label in labels if not _is_missing(label))
    return next(verdicts, False) and all(verdicts)


def _is_missing(label: Any) -> bool:
    return isinstance(label, str) and label.strip().casefold() in _MISSING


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
            numbers[position] = _as_number(label)
        except (TypeError, ValueError, OverflowError):
            raise DataError(
                f"Column {name!r} held numbers in training, but here it holds {label!r}. "
                "Replace that with a number or a missing value."
            ) from None
    check_finite(name, numbers)
    return numbers


def _as_number(label: Any) -> float:
    if isinstance(label, str):
        return np.nan if _is_missing(label) else float(_TRUTHS.get(label.casefold(), label))
    if isinstance(label, temporal.MOMENTS):
        raise TypeError
    return temporal.seconds_in(label) if isinstance(label, temporal.SPANS) else float(label)


def _parse_dates(name: str, labels: list[Any]) -> Floats:
    typed = [isinstance(label, temporal.MOMENTS) for label in labels]
    texts = [None if _is_missing(x) or isinstance(x, temporal.MOMENTS) else str(x) for x in labels]
    seconds = temporal.iso_seconds(texts)
    for text, failed in zip(texts, np.isnan(seconds), strict=True):
        if failed and text is not None:
            raise DataError(
                f"Column {name!r} held dates in training, but here it holds {text!r}. "
                "Give datetimes, or write them as 2024-12-31."
            )
    seconds[typed] = [temporal.seconds_in(label) for label in compress(labels, typed)]
    return seconds
