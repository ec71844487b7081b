"""Classes and numbers in the one form that the kernels take."""

from typing import NamedTuple

import numpy as np

from secondguess.runtime.arrays import Codes, Floats


class TreeTargets(NamedTuple):
    """What splits explain, and what leaves hold.

    Splits explain the ``numbers``, or without them the ``labels``. A leaf holds the share of each
    label or, where there is only one label, the mean of the numbers.
    """

    labels: Codes
    n_labels: int
    numbers: Floats | None = None

    def as_vectors(self) -> tuple[Codes, Floats, int]:
        """What splits explain, as a vector a row: its one place, the amount there, and the length.

        A class is a one in its own place. So Gini impurity is a variance, and the Brier loss is a
        squared error.
        """
        if self.numbers is None:
            return self.labels, np.ones(len(self.labels)), self.n_labels
        return np.zeros_like(self.labels), self.numbers - self.numbers.mean(), 1
