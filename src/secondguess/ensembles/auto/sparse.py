"""Reducing a wide sparse matrix to a few hundred columns, without ever making it dense."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import ridge_regression
from sklearn.utils.extmath import randomized_svd

from secondguess.core.splitting.folds import Folds
from secondguess.runtime.arrays import Floats, Indices, within
from secondguess.runtime.deadline import current_deadline
from secondguess.runtime.errors import DataError
from secondguess.table.schema import Column, Schema
from secondguess.table.summaries import FEWEST_ROWS
from secondguess.table.table import Table

MAX_DENSE_COLUMNS = 1000
_KEPT, _COMPONENTS = 100, 32
_RIDGE_STEPS, _MAX_RIDGE_TARGETS = 20, 30
# What ridge regression takes for a stored cell and a target, and its share of a time limit.
_RIDGE_SECONDS, _RIDGE_SHARE = 5e-7, 0.2


@dataclass(frozen=True, eq=False)
class SparseReduction:
    """The ``kept`` columns, and then the products with ``directions``, less ``offsets``."""

    kept: Indices
    directions: Floats
    offsets: Floats

    def apply(self, X: Any) -> Floats:
        matrix, n_columns = _as_rows(X), len(self.directions)
        if matrix.shape[1] != n_columns:
            raise DataError(
                f"X has {matrix.shape[1]} features, but the model is expecting {n_columns} "
                "features as input."
            )
        if np.isinf(matrix.data).any():
            raise DataError("The matrix holds infinity. Replace it with a number, or with NaN.")
        return np.hstack([matrix[:, self.kept].toarray(), matrix @ self.directions - self.offsets])

    def describe(self) -> str:
        return (
            f"Reduced {len(self.directions):,} sparse columns to the {len(self.kept)} fullest, and "
            f"{len(self.offsets)} singular vectors and linear scores of them all."
        )

    def _is_sound(self) -> bool:
        return within(self.kept, 0, len(self.directions))


def is_wide_sparse(X: Any) -> bool:
    return bool(sparse.issparse(X)) and X.ndim == 2 and X.shape[1] > MAX_DENSE_COLUMNS


class SparseReducer:
    """``unsupervised`` is the part of the table that owes nothing to the targets."""

    def __init__(self, X: Any, rows: Indices, seed: int) -> None:
        matrix = _as_rows(X)[rows]
        counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
        kept = np.sort(np.argsort(-counts, kind="stable")[:_KEPT])
        cells = SparseReduction(kept, np.empty((len(counts), 0)), np.empty(0)).apply(matrix)
        # So that no column leads by its unit alone. One of too few rows counts for nothing, since
        # its directions would tell those rows' targets, and which other such columns they have.
        largest = abs(matrix).max(axis=0).toarray().ravel()
        self._units = np.where(counts >= FEWEST_ROWS, largest, np.inf)[:, None]
        self._matrix = sparse.csr_array(matrix.multiply(1 / self._units.T))
        vectors = _singular_vectors(self._matrix, seed)
        self._kept, self._vectors = kept, vectors
        names = [f"x{x}" for x in kept] + [f"vector {x + 1}" for x in range(vectors.shape[1])]
        schema = Schema(tuple(map(Column, names)), named=False)
        self.unsupervised = Table(schema, np.hstack([cells, self._matrix @ vectors]))

    def finish(
        self, targets: Floats, weights: Floats, folds: Folds
    ) -> tuple[SparseReduction, Table]:
        """Add linear scores for targets of shape (rows, any). The table has them out of fold."""
        seconds = _RIDGE_SECONDS * self._matrix.nnz * targets.shape[1]
        in_time = seconds < _RIDGE_SHARE * current_deadline().left
        with_ridge = in_time and 0 < targets.shape[1] <= _MAX_RIDGE_TARGETS

        def fit(rows: Indices) -> tuple[Floats, Floats]:
            return _linear_scores(self._matrix[rows], targets[rows], weights[rows], with_ridge)

        slopes, offsets = fit(np.arange(len(targets)))
        scores = np.full((len(targets), len(offsets)), np.nan)
        for train, test in folds:
            if weights[train].any():
                of_fold, own_offsets = fit(train)
                scores[test] = self._matrix[test] @ of_fold - own_offsets
        directions = np.hstack([self._vectors, slopes]) / self._units
        offsets = np.pad(offsets, (self._vectors.shape[1], 0))
        columns = [Column(f"score {x + 1}") for x in range(scores.shape[1])]
        table = self.unsupervised.with_columns(columns, scores)
        return SparseReduction(self._kept, directions, offsets), table


def _singular_vectors(matrix: Any, seed: int) -> Floats:
    """One that a row leads is nearly that row. So shrink long rows, and drop any such vector."""
    lengths = np.sqrt(matrix.power(2).sum(axis=1)) + 1e-300
    shrunk = sparse.diags_array(np.minimum(np.quantile(lengths, 0.9) / lengths, 1)) @ matrix
    of_rows, sizes, vectors = randomized_svd(shrunk, _COMPONENTS, n_iter=2, random_state=seed)
    return vectors[(FEWEST_ROWS * np.square(of_rows).max(axis=0) < 1) & (sizes > 1e-9)].T


def _linear_scores(
    matrix: Any, targets: Floats, weights: Floats, with_ridge: bool
) -> tuple[Floats, Floats]:
    """Slopes of each column alone, as in naive Bayes, and of all together; and the mean scores."""
    weights = weights / weights.mean()
    centred = targets - np.average(targets, axis=0, weights=weights)
    squares = matrix.power(2).T @ weights
    slopes = matrix.T @ (centred * weights[:, None]) / (squares + squares.mean() + 1e-12)[:, None]
    if with_ridge:
        penalty = squares.sum() / len(targets) + 1e-12
        joint = ridge_regression(
            matrix, centred, penalty, sample_weight=weights, solver="lsqr", max_iter=_RIDGE_STEPS
        )
        slopes = np.column_stack([slopes, joint.T])
    return slopes, np.average(matrix @ slopes, axis=0, weights=weights)


def _as_rows(X: Any) -> Any:
    """A missing value counts as a zero, as all the cells that are not stored do."""
    matrix = sparse.csr_array(X if sparse.issparse(X) else np.atleast_2d(X), dtype=float, copy=True)
    matrix.data[np.isnan(matrix.data)] = 0
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
