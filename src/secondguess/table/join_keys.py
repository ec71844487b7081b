"""The keys that join two tables, which are the same whatever type each table gave them."""

from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.runtime.errors import DataError
from secondguess.table.schema import normalize

_TEXT = pa.large_string()
_DAY = r"\d{4}-\d\d-\d\d"
# Patterns, and what replaces them in turn. Codes such as 007 and 4.10 keep their zeros.
_RESPELLINGS = (
    (r"^(-?(?:0|[1-9]\d*))\.0*$", r"\1"),
    (rf"^({_DAY})[T ](\d\d:\d\d:\d\d)(?:\.0*|(\.\d*[1-9])0*)?(?:Z|\+00:00)?$", r"\1 \2\3"),
    (rf"^({_DAY}) 00:00:00$", r"\1"),
)


def spell_keys(cells: pd.Series) -> pa.Array:
    """One text for each key, so that 7, 7.0 and " 7" are equal. A missing or blank one is null.

    No cell's text depends on another's. Times with a zone are spelled in UTC.
    """
    if cells.dtype.kind in "iu":
        return pa.array(cells).cast(_TEXT) if len(cells) else pa.array([], _TEXT)
    codes, distinct = pd.factorize(cells)
    values = np.asarray(distinct) if cells.dtype.kind == "f" else distinct.tolist()
    texts = pa.array([_spell(value, cells.name) or None for value in values], _TEXT)
    for pattern, replacement in _RESPELLINGS:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts.take(pa.array(codes, mask=codes < 0))


def _spell(value: Any, column: Any) -> str:
    if isinstance(value, str):
        return normalize(value)
    if isinstance(value, Integral):
        return str(value)
    if isinstance(value, Decimal):
        return f"{value:f}".rstrip("0") if value.is_finite() and value % 1 else f"{value:f}"
    if isinstance(value, Real):
        number: Any = value
        if np.spacing(abs(number)) > 1:
            raise DataError(
                f"The key {column!r} holds {number:g} as a floating-point number, which has lost "
                "its last digits. Keep that column as text or as whole numbers."
            )
        return np.format_float_positional(number + 0, trim="-")
    if isinstance(value, datetime) and value.tzinfo:
        value = pd.Timestamp(value).tz_convert(None)
    return value.isoformat() if isinstance(value, date) else normalize(str(value))


def with_index(frame: pd.DataFrame, keys: Iterable[Any]) -> pd.DataFrame:
    """With any level of the index that is a key as a column too."""
    levels = [x for x in keys if x in frame.index.names and x not in frame]
    return frame.assign(**{name: frame.index.get_level_values(name) for name in levels})


def key_text(keys: pd.DataFrame, row: int) -> str:
    """A row's key, for a message."""
    parts = [spell_keys(keys.iloc[[row], at])[0].as_py() for at in range(keys.shape[1])]
    return repr(parts[0] if len(parts) == 1 else tuple(parts))
