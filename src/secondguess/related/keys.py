"""Matching the keys of two tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.related.cells import Cells
from secondguess.runtime.arrays import Codes
from secondguess.runtime.errors import DataError, listing

_DECORATED_NUMBER = r"^\+?(-?(?:0|[1-9]\d*))(?:(\.\d*[1-9])0*)?$"


def shared_codes(
    parent: Cells, on: Sequence[str], child: Cells, keys: Sequence[str]
) -> tuple[Codes, Codes]:
    """A code for the key of each row of the two tables, or -1 if any part of it is missing."""
    codes = np.zeros(0, np.int32)
    for ours, theirs in zip(on, keys, strict=True):
        left, right = parent.labels(ours), child.labels(theirs)
        known = pc.index_in(
            _comparable(parent, ours, child, theirs), _comparable(child, theirs, parent, ours)
        )
        # Keys that only the parent has come after the child's.
        known, n_values = known.fill_null(-1).to_numpy(), len(right.values) + len(known)
        known = np.where(known < 0, np.arange(len(right.values), n_values), known)
        part = np.concatenate([np.append(known, -1).astype(np.int32)[left.codes], right.codes])
        if len(codes):
            is_whole = (codes >= 0) & (part >= 0)
            part[is_whole] = pd.factorize((codes.astype(np.int64) * n_values + part)[is_whole])[0]
            part[~is_whole] = -1
        codes = part
    return codes[: len(parent)], codes[len(parent) :]


def _comparable(cells: Cells, name: str, other: Cells, other_name: str) -> pa.Array:
    """A key's distinct values. Beside typed numbers, the texts +44 and 4.10 are 44 and 4.1."""
    values = cells.labels(name).values
    if cells.kind(name) != "nominal" or not other.has_typed_numbers(other_name):
        return values
    numbers = pc.replace_substring_regex(values, _DECORATED_NUMBER, r"\1\2")
    counts = pc.value_counts(numbers.filter(pc.is_in(numbers, other.labels(other_name).values)))
    if len(merged := counts.field("values").filter(pc.greater(counts.field("counts"), 1))):
        alike = values.filter(pc.equal(numbers, merged[0])).to_pylist()
        raise DataError(
            f"{cells.name} has the keys {listing(alike)}, but {other.name} holds {other_name!r} as "
            "numbers, which cannot tell them apart. Keep that column as text."
        )
    return numbers
