"""Classes and numbers in the one form that the kernels take."""

from typing import NamedTuple

import numpy as np

from secondguess.runtime.arrays import Codes, Floats


class TreeTargets(NamedTuple):
    """What splits explain, and what leaves hold.

    Splits lower the squared error of the ``numbers`` or, without them, the Gini impurity of the
    ``labels``. A leaf holds each label's share or, if there is only one, the mean of the numbers.
    """

    labels: Codes
    n_labels: int
    numbers: Floats
    has_numbers: bool = True
    centre: float = 0.0  # What out-of-bag figures measure the numbers from.

    def as_vectors(self) -> tuple[Codes, Floats, int]:
        """What splits explain, as a vector a row: its one place, the amount there, and the length.

        A class is a one in its own place, so the Brier loss is a squared error.
        """
        if self.has_numbers:
            return np.zeros_like(self.labels), self.numbers - self.centre, 1
        return self.labels, np.ones(len(self.labels)), self.n_labels


def class_targets(classes: Codes, n_classes: int) -> TreeTargets:
    """Two classes are quicker to search as two numbers, whose variance is their Gini impurity."""
    return TreeTargets(classes, n_classes, (classes - 0.5) * np.sqrt(2), n_classes == 2)
