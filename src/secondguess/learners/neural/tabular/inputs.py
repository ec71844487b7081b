"""A table's cells as the tabular network's inputs."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from secondguess.learners.neural.coding import MAX_VALUES, scaled_numbers, softly_clipped
from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.design import Design, fit_design
from secondguess.table.scaling import Scaling
from secondguess.table.table import Table

SOFT_BOUND = 3.0
# A rare flag is not blown up to a deviation of one.
_LEAST_SPREAD = 0.5
# The variances of the principal components that count as minor. Less is an exact dependence.
_MINOR_VARIANCE = (1e-7, 0.05)
_MAX_COMPONENTS = 8


class Inputs(NamedTuple):
    """``codes`` are rows of the embedding table, for categories and missing-value indicators."""

    numbers: np.ndarray
    codes: Indices

    def take(self, rows: Indices | slice) -> "Inputs":
        return Inputs(self.numbers[rows], self.codes[rows])


@dataclass(frozen=True, eq=False)
class InputEncoder:
    """Numbers are scaled robustly, clipped smoothly and standardised.

    ``components`` adds their minor principal components, whitened. Gradient descent is slow to
    find the small difference between two columns that nearly agree.
    """

    design: Design
    scaling: Scaling
    components: Floats

    @property
    def n_codes(self) -> int:
        design = self.design
        return design.width - len(design.numeric) + len(design.nominal) + len(design.marked)

    def apply(self, table: Table) -> Inputs:
        numbers = self.scaling.apply(_clipped(self.design, table))
        numbers = np.hstack([numbers, bounded(numbers @ self.components)])
        hot = self.design.hot_columns(table)
        return Inputs(numbers.astype(np.float32), self.codes(hot, np.arange(hot.shape[1])))

    def codes(self, hot: np.ndarray, columns: Indices | int) -> Indices:
        """Rows of the embedding table, for the design's slots of these coded columns."""
        design = self.design
        # The table's first rows stand for each column's values that have no slot.
        shift = len(design.nominal) + len(design.marked) - len(design.numeric)
        return np.where(hot < 0, columns, hot.astype(np.intp) + shift)


def fit_encoder(table: Table, weights: Floats, *, with_components: bool) -> InputEncoder:
    design = fit_design(table, weights, "robust", max_values=MAX_VALUES)
    numbers, shares = _clipped(design, table), weights / weights.sum()
    centre = shares @ numbers
    spread = np.sqrt(shares @ np.square(numbers - centre))
    scaling = Scaling(centre, np.maximum(spread, _LEAST_SPREAD))
    encoder = InputEncoder(design, scaling, np.empty((len(centre), 0)))
    if not with_components or len(centre) < 2:
        return encoder
    standard = scaling.apply(numbers)
    variances, directions = np.linalg.eigh(standard.T * shares @ standard)
    least, most = _MINOR_VARIANCE
    minor = np.flatnonzero((variances > least) & (variances < most))[:_MAX_COMPONENTS]
    return replace(encoder, components=directions[:, minor] / np.sqrt(variances[minor] + 1e-4))


def bounded(numbers: Floats) -> np.ndarray:
    return softly_clipped(numbers, SOFT_BOUND)


def _clipped(design: Design, table: Table) -> np.ndarray:
    return bounded(scaled_numbers(design, table))
