"""Target encoding: the class shares, or the mean target, in each cell of a few crossed columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from secondguess.core.splitting.folds import Folds, inner_folds
from secondguess.runtime.arrays import FEW_ROWS, Floats, Indices
from secondguess.runtime.derived import derived
from secondguess.table.examples import Examples
from secondguess.table.summaries import FEWEST_ROWS

# Each cell is taken to have this many more rows, with the overall shares or mean.
_PRIOR_ROWS = 10.0
_MAX_CLASSES = 8
_FOLDS = 10


@dataclass(frozen=True, eq=False)
class TargetEncoding:
    """For each of the sorted ``keys``, a cell's size and its excess of each target; then zeros."""

    keys: Indices
    statistics: Floats

    def of(self, keys: Indices) -> Floats:
        if len(keys) > FEW_ROWS:
            return self.statistics.take(self._index.get_indexer(keys), axis=0)
        places = self.keys.searchsorted(keys)
        places[self.keys.take(places, mode="clip") != keys] = -1
        return self.statistics.take(places, axis=0)

    @derived()
    def _index(self) -> pd.Index:
        index = pd.Index(self.keys)
        index.get_indexer(self.keys[:1])  # Builds the hash table before threads can share it.
        return index


def encoded_classes(examples: Examples) -> Indices:
    """The commoner classes but the commonest, whose share follows from the others'."""
    return np.argsort(-examples.class_totals, kind="stable")[1 : _MAX_CLASSES + 1]


def encoded_targets(examples: Examples) -> Floats:
    """The columns whose means are taken: a number itself, or indicators of the encoded classes."""
    y = examples.y[:, None]
    return y if examples.is_numeric else (y == encoded_classes(examples)).astype(np.float64)


def class_residuals(examples: Examples, probabilities: Floats) -> Floats:
    """What the probabilities miss, for each of the encoded classes."""
    return encoded_targets(examples) - probabilities[:, encoded_classes(examples)]


def fit_target_encodings(
    keys: list[Indices], examples: Examples, truths: Floats, rng: np.random.Generator
) -> list[tuple[TargetEncoding, Floats]]:
    """``fit_target_encoding`` for each crossing's keys."""
    if keys and (examples.groups is not None or examples.times is not None):
        folds = inner_folds(examples, _FOLDS, int(rng.integers(2**31)))
        return [fit_target_encoding(each, examples, truths, folds) for each in keys]
    # Independent rows need no more than a random draw, and each crossing gets its own.
    drawn = (Folds(rng.integers(_FOLDS, size=len(examples)).astype(np.int32)) for _ in keys)
    return [fit_target_encoding(each, examples, truths, next(drawn)) for each in keys]


def fit_target_encoding(
    keys: Indices, examples: Examples, truths: Floats, folds: Folds
) -> tuple[TargetEncoding, Floats]:
    """The encoding, and each row's out-of-fold statistics, which leave out its own label.

    A cell of too few rows counts as unseen, since it would tell their values and their targets.
    """
    weights = examples.weights / examples.weights.mean()
    excess = truths - np.average(truths, axis=0, weights=weights)
    terms = np.column_stack([np.ones(len(keys)), weights, excess * weights[:, None]])
    distinct, places = np.unique(keys, return_inverse=True)

    def sums(rows: Indices | slice) -> Floats:
        return np.column_stack([np.bincount(places[rows], x, len(distinct)) for x in terms[rows].T])

    total, held_out = sums(slice(None)), np.zeros_like(terms[:, 1:])
    for train, test in folds:
        known = sums(train) if folds.forward else total - sums(test)
        known = known[places[test]]
        held_out[test] = _statistics(known[:, 1:]) * (known[:, :1] >= FEWEST_ROWS)
        if folds.forward:  # Or a cell's size would only tell how late the row is.
            held_out[test, 0] *= (1 - 1 / _FOLDS) * len(keys) / len(train)
    # On the scale of the training rows' statistics, which each lack one fold.
    kept = total[:, 0] >= FEWEST_ROWS
    statistics = _statistics(total[kept, 1:] * (1 - 1 / _FOLDS))
    # No row has the first key, which is there so that there always is one.
    encoding = TargetEncoding(np.append(-1, distinct[kept]), np.pad(statistics, [(1, 1), (0, 0)]))
    return encoding, held_out


def _statistics(sums: Floats) -> Floats:
    return np.column_stack([sums[:, 0], sums[:, 1:] / (sums[:, :1] + _PRIOR_ROWS)])
