"""Which rows of a large table a fit must not see: those of the sample that are held out for its
scores, and all that would give them away.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.estimators.profile import Hashes, row_hashes
from secondguess.core.splitting.folds import Folds, is_known_by
from secondguess.io.sampling import group_hashes
from secondguess.learners.boosted_trees.encodings import ENCODING_FOLDS
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples
from secondguess.table.preparing.dates import seconds_of
from secondguess.table.schema import find_columns
from secondguess.table.table import Table
from secondguess.workflows.train.splits import Splits

# With more of its rows repeated, and not as copies, a table's repeats are natural.
_NATURAL_REPEATS = 0.02
# Each takes a fit. One alone would not show how much depends on when a model was trained.
_PERIODS = 3


@dataclass(frozen=True, eq=False)
class Barring:
    """For each fit, the latest first: the ``groups`` that it holds out, and where its period
    ``starts``. With neither, one fit holds out the keys up to the last, and any ``copies``.

    Groups and times come with a part, or else are in the columns that are named here.
    """

    last_key: float = -1.0
    copies: Hashes | None = None
    groups: tuple[Indices, ...] = ()
    group_column: str | None = None
    starts: tuple[float, ...] = ()
    gap: float = 0.0
    time_column: str | None = None
    # Between the folds of the target encodings.
    edges: tuple[float, ...] = ()

    @property
    def encodes_forward(self) -> bool:
        return bool(self.starts) and not self.groups

    def of(self, rows: Examples, X: Any, keys: Floats, hashes: Hashes) -> tuple[Mask, Codes]:
        """Of shape (rows, fits); and each row's fold for the target encodings."""
        barred = (keys <= self.last_key)[:, None]
        fold_of: Any = (keys * 2**40).astype(np.int64)
        if self.copies is not None:
            barred[:, 0] |= (
                self.copies.take(self.copies.searchsorted(hashes), mode="clip") == hashes
            )
            fold_of = hashes
        if self.starts:
            if (times := rows.times) is None:
                key = _column(X, self.time_column)
                times = seconds_of(key.schema[0], key.cells[:, 0])
            barred = barred | ~is_known_by(times[:, None], self.gap, np.array(self.starts))
            fold_of = np.searchsorted(self.edges, times)
        if self.groups:
            own = rows.groups
            fold_of = group_hashes(_column(X, self.group_column)) if own is None else own
            barred = barred | np.column_stack([np.isin(fold_of, held) for held in self.groups])
        return barred, (fold_of % ENCODING_FOLDS).astype(np.int32)


def _column(X: Any, name: Any) -> Table:
    return encode(X.iloc[:, find_columns([name], list(X))])


class HeldOut(NamedTuple):
    """``splits`` test only the rows that are held out."""

    splits: Splits
    barring: Barring

    @property
    def sets(self) -> list[Mask]:
        """The rows of each fit, the latest first."""
        folds = self.splits.folds
        return (
            [folds.fold_of == x for x in folds.numbers()[::-1]] if folds.forward else [folds.tested]
        )


def hold_out(
    model: PreparedModel, splits: Splits, last_key: float, groups: np.ndarray | None
) -> HeldOut:
    """All the sample's rows; or with groups, those of one fold; or with time, the last periods'.

    ``groups`` are the sample's, as the parts have them, unless ``train`` found them itself.
    """
    folds, barring = _held_folds(model, splits, last_key, groups)
    return HeldOut(replace(splits, folds=folds, scored=splits.scored & folds.tested), barring)


def _held_folds(
    model: PreparedModel, splits: Splits, last_key: float, groups: np.ndarray | None
) -> tuple[Folds, Barring]:
    examples, keys, folds = splits.examples, splits.keys, splits.folds
    if keys.groups is None and not folds.forward:
        distinct = np.unique(row_hashes(model._prepared(examples.table)))
        repeats = examples.groups is None and len(distinct) < (1 - _NATURAL_REPEATS) * len(examples)
        return folds, Barring(last_key, None if repeats else distinct)
    numbers = folds.numbers()[::-1][: _PERIODS if folds.forward else 1]
    held = [folds.fold_of == number for number in numbers]
    fields: dict[str, Any] = {}
    if keys.groups is not None:
        if groups is None:
            at = find_columns([keys.group_column], examples.table.schema.names)
            groups = group_hashes(examples.table.select(at))
        # Rows that are all of one group cannot be kept apart.
        apart = tuple(np.unique(groups[rows]) for rows in held) if np.ptp(groups) else ()
        fields = {"groups": apart, "group_column": keys.group_column}
    if folds.forward and (times := examples.times) is not None:
        fields |= {
            "starts": tuple(times[rows].min() for rows in held),
            "gap": examples.gap,
            "time_column": keys.time_column,
            "edges": tuple(np.quantile(times, np.arange(1, ENCODING_FOLDS) / ENCODING_FOLDS)),
        }
    if not (fields.get("groups") or folds.forward):
        return folds, Barring(last_key)
    fold_of = np.maximum(folds.fold_of - numbers[-1], -1)
    return Folds(fold_of, folds.forward), Barring(**fields)
