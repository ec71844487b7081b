"""A uniform sample of a file of any length, taken in one pass and in bounded memory."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from secondguess.io.datasets import Dataset
from secondguess.io.sampling import reservoir_rows
from secondguess.io.settings import Conventions
from secondguess.runtime.arrays import Indices
from secondguess.runtime.errors import DataError, counted
from secondguess.table.encoding import as_pandas

MAX_ROWS = 50_000
MAX_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of ``n_rows`` rows, in their order. ``frame`` has every column, as it was spelled."""

    X: pd.DataFrame
    y: pd.Series | None
    frame: pd.DataFrame
    positions: Indices
    n_rows: int
    conventions: Conventions


def draw_sample(
    batches: Iterable[Dataset], is_file: bool, rng: np.random.Generator, at_least: int = 1
) -> Sample:
    """The rows that draw the lowest random keys. A file's rows are indexed by their position."""
    held: list[pd.DataFrame] = []
    keys, positions, n_rows = np.empty(0), np.empty(0, np.intp), 0
    for data in batches:
        parts = _parts(data)
        n_batch, width = parts[0].shape
        size = max(min(MAX_ROWS, MAX_CELLS // max(width, 1)), at_least)
        keys = np.append(keys, rng.random(n_batch))
        stays, n_held = reservoir_rows(keys, size), len(keys) - n_batch
        old, new = stays[stays < n_held], stays[stays >= n_held] - n_held
        parts = [part.iloc[new] for part in parts]
        if held:
            parts = [pd.concat([a.iloc[old], b]) for a, b in zip(held, parts, strict=True)]
        positions = np.append(positions, n_rows + np.arange(n_batch))[stays]
        held, keys, n_rows = parts, keys[stays], n_rows + n_batch
    if not n_rows:
        raise DataError("The table has no rows. At least one is needed.")
    frame, X, *y = [part.set_axis(positions) for part in held] if is_file else held
    return Sample(
        X, y[0].iloc[:, 0] if y else None, frame, positions, n_rows, data.signature.conventions
    )


def some_of(rows: Indices, size: int, rng: np.random.Generator) -> Indices:
    """At most ``size`` of these positions, in their order."""
    return rows if len(rows) <= size else np.sort(rng.choice(rows, size, replace=False))


def _parts(data: Dataset) -> list[pd.DataFrame]:
    frame, X = as_pandas(data.frame), as_pandas(data.X)
    if data.kept is not None and len(data.kept.columns):
        frame = frame.assign(**dict(data.kept.items()))
    if data.y is None:
        return [frame, X]
    y = data.y if isinstance(data.y, pd.Series) else pd.Series(list(data.y))
    if len(y) != len(X):
        raise DataError(f"The reference has {counted(len(X), 'row')}, but y has {len(y):,}.")
    return [frame, X, y.to_frame(y.name or "class")]
