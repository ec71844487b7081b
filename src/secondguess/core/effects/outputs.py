"""A model's background, and the sampled effects of its columns on its outputs."""

import copy
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from secondguess.core.effects.shapley import AdditiveScale, SampledShapley
from secondguess.core.estimators.model import TableModel
from secondguess.core.estimators.profile import Profile
from secondguess.core.estimators.unwrapping import set_threads
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.parallel import random_generator, single_threaded_blas
from secondguess.table.table import Table

BACKGROUND_ROWS = 100
_SAMPLED_CELLS, _FEWEST_ROWS = 20_000, 12
_CANDIDATE_ROWS = 2000
_IMPORTANCE_ROWS, _IMPORTANCE_CELLS = 200, 10_000
# Keeps the logarithm of a probability of zero finite.
_FLOOR = 1e-4
_SWAPS = 200
_importances: WeakKeyDictionary[Profile, Floats] = WeakKeyDictionary()


def outputs_in_use(model: TableModel) -> Mask:
    """Those of the classes that were seen, or a regressor's one."""
    return getattr(model, "seen_classes_", np.ones(1, bool))


def typical_rows(model: TableModel, rows: Table, size: int = BACKGROUND_ROWS) -> Table:
    """Rows at even steps through the model's predictions, whose mean is then that of all."""
    rows = rows.take(random_generator(0).permutation(len(rows))[:_CANDIDATE_ROWS])
    outputs = model._outputs_encoded(rows)
    highest = (outputs.max(axis=1) / (np.abs(outputs).max() or 1)).round(6 + 3 * model._is_numeric)
    order = np.lexsort([highest, outputs.round(6).argmax(axis=1)])
    size = min(size, len(rows))
    return rows.take(order[((np.arange(size) + 0.5) * len(rows) / size).astype(np.intp)])


def sampled_background(model: TableModel, rows: Table) -> Table:
    """A wide table gets fewer rows, as sampling first tries each of their cells."""
    size = _SAMPLED_CELLS // len(model._used_positions())
    return typical_rows(model, rows, int(np.clip(size, _FEWEST_ROWS, BACKGROUND_ROWS)))


def sampled_shapley(
    model: TableModel, background: Table, n_samples: int | None = None
) -> SampledShapley:
    """On the ``outputs_in_use``."""
    # Rows are explained side by side, and each is too little work to share out.
    model = copy.deepcopy(model)
    set_threads(model, 1)

    def outputs(table: Table) -> Floats:
        return model._outputs_encoded(table)[:, outputs_in_use(model)]

    with single_threaded_blas():
        link = _of_numbers(outputs, background) if model._is_numeric else _OF_PROBABILITIES
        return SampledShapley(
            outputs, link, background, np.array(model._used_positions()), n_samples
        )


class EffectImportances:
    """Gives a model ``feature_importances_``, at no cost in fitting."""

    @property
    def feature_importances_(self: Any) -> Floats:
        """Each column's share in the mean size of the effects, on up to 200 rows of the profile.

        They are computed when first read.
        """
        if (profile := self.profile_) is None:
            raise AttributeError(
                "feature_importances_ needs a fitted model with a profile of its training rows. "
                "Without one, use explain with a reference."
            )
        if profile not in _importances:
            method = sampled_shapley(self, sampled_background(self, profile.sample))
            size = max(_FEWEST_ROWS, _IMPORTANCE_CELLS // len(self._used_positions()))
            rows = typical_rows(self, profile.sample, min(size, _IMPORTANCE_ROWS))
            with single_threaded_blas():
                values = method(rows).values
            sizes = np.abs(values / (np.abs(values).max() or 1)).sum(axis=(0, 2)).round(9)
            _importances[profile] = sizes / (sizes.sum() or 1)
        return _importances[profile].copy()


def _of_numbers(outputs: Callable[[Table], Floats], background: Table) -> AdditiveScale:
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


_OF_PROBABILITIES = AdditiveScale(_scores, _probabilities)
