"""The scale on which a model's columns roughly add up."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import random_generator
from secondguess.table.table import Table

# The model's outputs for a table, of shape (rows, outputs).
Respond = Callable[[Table], Floats]

# Keeps the logarithm of a probability of zero finite.
_FLOOR = 1e-4
_SWAPS = 200


class AdditiveScale(NamedTuple):
    """From outputs to scores, and back. Both are on the last axis."""

    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]


def scale_of_numbers(outputs: Respond, background: Table) -> AdditiveScale:
    """A plain scale if the columns add up, or a logarithmic one if they rather multiply.

    When two rows swap some cells, the sum of their outputs stays the same on the right scale.
    """
    random, usual = random_generator(0), outputs(background)
    unit, least = np.ptp(usual) or 1.0, np.quantile(np.abs(usual), 0.05) / 4
    links = [AdditiveScale(lambda x: x / unit, lambda x: x * unit)]
    if least > 1e-12 * unit:  # Like a logarithm, but it takes any number.
        links.append(AdditiveScale(lambda x: np.arcsinh(x / least), lambda x: np.sinh(x) * least))
    pairs = random.integers(len(background), size=(2, _SWAPS))
    cells = background.cells[pairs]
    swapped = np.where(random.random(cells[0].shape) < 0.5, cells, cells[::-1])
    one, other = (outputs(Table(background.schema, x)) for x in swapped)

    def miss(link: AdditiveScale) -> float:
        expected = link.inverse(link.forward(usual[pairs]).sum(axis=0) - link.forward(one))
        return float(np.abs(expected - other).mean())

    return min(links, key=miss)


def _scores(probabilities: Floats) -> Floats:
    logs = np.log(probabilities + _FLOOR)
    return logs - logs.mean(axis=-1, keepdims=True)


def _probabilities(scores: Floats) -> Floats:
    # NumPy is slow to reduce along a short last axis.
    by_class = np.ascontiguousarray(np.moveaxis(scores, -1, 0))
    raised = np.exp(by_class - by_class.max(axis=0))
    return np.moveaxis(raised / raised.sum(axis=0) * (1 + len(raised) * _FLOOR) - _FLOOR, 0, -1)


def _log_odds(probabilities: Floats) -> Floats:
    return np.log((probabilities + _FLOOR) / (1 + _FLOOR - probabilities))


def _of_log_odds(scores: Floats) -> Floats:
    return 0.5 + (0.5 + _FLOOR) * np.tanh(scores / 2)


OF_CLASSES = AdditiveScale(_scores, _probabilities)
OF_ONE_CLASS = AdditiveScale(_log_odds, _of_log_odds)
