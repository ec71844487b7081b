"""Columns that give the target away, as one recorded after the outcome does."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import hypergeom, rankdata

from secondguess.core.splitting.folds import inner_folds
from secondguess.runtime.arrays import Codes, Floats, Mask
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples

# One column must remove this much of the errors that guessing makes.
_SUSPICIOUS = 0.95
# Or, for a numeric target, explain this much of the variance of its ranks.
_SUSPICIOUS_R2 = 0.97
_ROWS_A_BIN = 8
# A column filled almost only for one class: that class has this share of the filled rows, is
# filled this many times as often as the others, and is filled in at least this share of its rows.
_PRESENCE_SHARE, _PRESENCE_RATIO, _PRESENCE_COVERAGE = 0.9, 20, 0.1
_PRESENCE_P_VALUE = 1e-6
_FOLDS = 5
_MIN_ROWS = 30
_MAX_ROWS = 20_000
_MAX_CELLS = 2_000_000


@dataclass(frozen=True)
class Leak:
    """``accuracy`` is the mean over the classes on held-out rows, or the R² of a number's ranks.

    ``filled_for`` is the class that the column is filled for, if that is what gives it away.
    """

    column: str
    accuracy: float
    filled_for: str | None = None
    is_numeric: bool = False

    def __str__(self) -> str:
        finding = f"alone gives the class of {self.accuracy:.1%} of rows"
        if self.is_numeric:
            finding = f"alone explains {self.accuracy:.1%} of the order of the target's values"
        elif self.filled_for is not None:
            finding = (
                f"has a value almost only for class {self.filled_for!r}, which gives that away"
            )
        return (
            f"{self.column!r} {finding}. If it is known only after the outcome, leave it out "
            "with --drop."
        )


def find_leaks(examples: Examples) -> list[Leak]:
    """The most telling first."""
    n_rows = min(_MAX_ROWS, max(_MAX_CELLS // len(examples.table.schema), 500))
    examples = examples.take(random_generator(0).permutation(len(examples))[:n_rows])
    leaks = _of_numbers(examples) if examples.is_numeric else _of_classes(examples)
    return sorted(leaks, key=lambda leak: -leak.accuracy)


def _of_numbers(examples: Examples) -> list[Leak]:
    """By the target's ranks, so that a few extreme rows neither hide a leak nor make one."""
    ranks, folds = rankdata(examples.y), inner_folds(examples, _FOLDS, 0)
    splits, tested = list(folds), folds.tested
    if len(examples) < _MIN_ROWS or not np.ptp(ranks[tested]):
        return []
    leaks = []
    for column, cells in zip(examples.table.schema, examples.table.cells.T, strict=True):
        predicted = np.zeros_like(ranks)
        for train, test in splits:
            predicted[test] = _mean_for(
                cells[train], ranks[train], cells[test], not column.is_nominal
            )
        r2 = float(1 - np.square(predicted - ranks)[tested].mean() / ranks[tested].var())
        if r2 >= _SUSPICIOUS_R2:
            leaks.append(Leak(column.name, r2, is_numeric=True))
    return leaks


def _mean_for(cells: Floats, y: Floats, asked: Floats, ordered: bool) -> Floats:
    """The mean target of each asked value or, for a number, of its neighbours."""
    by_value = pd.Series(y).groupby(cells, dropna=False).mean()
    predicted = by_value.reindex(asked).fillna(y.mean()).to_numpy()
    if not ordered or not (known := ~np.isnan(cells)).any():
        return predicted
    size = min(_ROWS_A_BIN, len(y) // _MIN_ROWS + 1)
    bins = rankdata(cells[known], "min") // size
    means = pd.DataFrame({"x": cells[known], "y": y[known]}).groupby(bins).mean()
    return np.where(np.isnan(asked), predicted, np.interp(asked, means["x"], means["y"]))


def _of_classes(examples: Examples) -> list[Leak]:
    """Classes count equally, so that a rare one is not found by always predicting the other."""
    sizes = np.bincount(examples.y)
    examples = examples.take(sizes[examples.y] >= _FOLDS)
    n_classes = np.count_nonzero(sizes >= _FOLDS)
    if n_classes < 2 or len(examples) < _MIN_ROWS:
        return []
    y, folds = examples.y, inner_folds(examples, _FOLDS, 0)
    splits, tested, weights = list(folds), folds.tested, 1 / (n_classes * sizes[y])
    if len(np.unique(y[tested])) < 2:
        return []
    leaks = []
    for column, cells in zip(examples.table.schema, examples.table.cells.T, strict=True):
        predicted = np.empty_like(y)
        for train, test in splits:
            rule = (cells[train], y[train], weights[train])
            predicted[test] = _look_up(*rule, cells[test], ordered=not column.is_nominal)
        accuracy = float(np.average((predicted == y)[tested], weights=weights[tested]))
        if 1 - accuracy <= (1 - _SUSPICIOUS) * (1 - 1 / n_classes):
            leaks.append(Leak(column.name, accuracy))
        elif (code := _class_filled_for(~np.isnan(cells), y)) is not None:
            leaks.append(Leak(column.name, accuracy, str(examples.target.values[code])))
    return leaks


def _class_filled_for(filled: Mask, y: Codes) -> int | None:
    """The class that has nearly all the filled rows, far beyond what its size would explain."""
    counts = np.bincount(y[filled], minlength=1)
    code, n_filled = int(counts.argmax()), counts.sum()
    inside, size = counts[code], np.count_nonzero(y == code)
    is_telling = (
        inside >= max(_PRESENCE_SHARE * n_filled, _PRESENCE_COVERAGE * size)
        and inside * (len(y) - size) >= _PRESENCE_RATIO * (n_filled - inside) * size
        and hypergeom.sf(inside - 1, len(y), size, n_filled) < _PRESENCE_P_VALUE
    )
    return code if is_telling else None


def _look_up(cells: Floats, y: Codes, weights: Floats, asked: Floats, ordered: bool) -> Codes:
    """The heaviest class of each asked value. For a new number, that of the next known one."""
    values, places = np.unique(cells, return_inverse=True)
    totals = np.zeros((len(values), y.max() + 1))
    np.add.at(totals, (places, y), weights)
    found = np.minimum(np.searchsorted(values, asked), len(values) - 1)
    predicted = totals.argmax(axis=1).astype(np.int32)[found]
    if not ordered:
        is_known = (values[found] == asked) | (np.isnan(values[found]) & np.isnan(asked))
        # A value too rare to recur most likely goes with the other rare ones.
        predicted[~is_known] = totals[np.argsort(np.bincount(places))[:20]].sum(axis=0).argmax()
    return predicted
