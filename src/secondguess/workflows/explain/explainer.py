"""The effects of a model's columns, and the scale on which they are shown."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.effects.sampling import SampledShapley
from secondguess.core.effects.shapley import (
    Method,
    Shapley,
    as_probabilities,
    outputs_in_use,
    typical_rows,
)
from secondguess.core.estimators.text_profile import with_scores
from secondguess.core.model import TableModel
from secondguess.core.scoring.objective import objective_of
from secondguess.core.scoring.regression_metrics import quantity_text
from secondguess.core.targets import positive_class
from secondguess.io.datasets import Input, Joiner, ReadOptions, is_file, reading_beside
from secondguess.learners.exact_effects import exact_shapley
from secondguess.runtime.arrays import Codes, Floats, Targets, batch_slices
from secondguess.runtime.errors import DataError, OptionError
from secondguess.runtime.options import NONE, whole
from secondguess.runtime.parallel import in_threads, single_threaded_blas
from secondguess.runtime.progress import progress_bar
from secondguess.table.table import Table
from secondguess.workflows.explain.words import WordFinder

# A smaller effect on a probability would be written as 0.0 points.
LEAST_EFFECT = 0.0005


@dataclass(frozen=True)
class Scale:
    """An effect is shown ``factor`` times as large, in ``unit``. Under ``least``, it is no reason.

    With no ``decimals``, it is written as a quantity of any size.
    """

    name: str
    unit: str = ""
    factor: int = 1
    decimals: int | None = None
    least: float = LEAST_EFFECT

    def size_text(self, size: float) -> str:
        if self.decimals is None:
            return quantity_text(size) if size >= self.least / 100 else "0"
        return f"{self.factor * size:.{self.decimals}f}"

    def effect_text(self, effect: float) -> str:
        size = self.size_text(abs(effect))
        return ("-" if effect < 0 and size.strip("0.") else "+") + size

    def with_unit(self, size: float) -> str:
        return f"{self.size_text(size)} {self.unit}".rstrip()

    def method_note(self, mean_error: float) -> str:
        if not mean_error:
            return "The effects are exact."
        margin = f"{float(f'{self.factor * mean_error:.2g}'):,.10g} {self.unit}".rstrip()
        return (
            f"The effects are sampled, with a 95% margin of {margin} on average. "
            "More --samples narrow it."
        )


PROBABILITY = Scale("probability", "points", 100, 1)
LOG_ODDS = Scale("log-odds", decimals=2)


def target_scale(usual_range: float) -> Scale:
    """The target's own units. The range of the usual predictions takes the place of 0 to 1."""
    return Scale("prediction", least=LEAST_EFFECT * (usual_range or 1))


SAMPLES = whole(2, 10_000) | NONE
_ROWS_AT_ONCE = 128


class Effects(NamedTuple):
    """``values`` and their 95% ``errors`` are of shape (rows, columns); ``baseline`` is by row."""

    values: Floats
    errors: Floats
    baseline: Floats


class Explainer:
    """The background is drawn from the ``reference`` rows, or else from the model's profile.

    ``scale`` is the method's own, and ``prediction_scale`` that of the model's outputs.
    """

    def __init__(
        self,
        model: TableModel,
        reference: Table | None = None,
        n_samples: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        if reference is None:
            if model.profile_ is None:
                raise OptionError(
                    "Effects and reasons compare a row with usual rows, and this model keeps none. "
                    "Give some, such as the training file, as --reference."
                )
            reference = model.profile_.scored_sample
        if not len(reference):
            raise DataError("The reference has no rows.")
        self.model, self._n_jobs = model, n_jobs
        self.background = typical_rows(model, reference)
        exact = exact_shapley(model, self.background)
        self.method: Method = exact or SampledShapley(model, self.background, n_samples)
        self.words, self._readers = WordFinder(model, self.background), model._text_readers()
        self.prediction_scale: Scale = PROBABILITY
        if model._is_numeric:
            self.prediction_scale = target_scale(
                float(np.ptp(model._outputs_encoded(self.background)))
            )
        self.scale = LOG_ODDS if self.method.is_log_odds else self.prediction_scale

    def effects(self, table: Table, codes: Codes, on_prediction_scale: bool = False) -> Effects:
        """On the output that ``codes`` gives for each row."""
        shape = table.cells.shape
        effects = Effects(np.empty(shape), np.empty(shape), np.empty(len(table)))
        for rows, found in self._batches(table):
            part = self.of_outputs(found, codes[rows], on_prediction_scale)
            effects.values[rows], effects.errors[rows], effects.baseline[rows] = part
        return effects

    def of_predictions(self, table: Table, predictions: Targets) -> Effects:
        """On each prediction's probability, or on the number that was predicted."""
        return self.effects(
            table, predicted_outputs(self.model, predictions), on_prediction_scale=True
        )

    def shapley(self, table: Table) -> Shapley:
        """For every output at once, to be read by ``of_outputs``."""
        parts = (found for _, found in self._batches(table))
        return Shapley(*map(np.concatenate, zip(*parts, strict=True)))

    def of_outputs(
        self, found: Shapley, codes: Codes, on_prediction_scale: bool = False
    ) -> Effects:
        values, baseline = found.values, self.method.baseline
        if self.method.is_log_odds and on_prediction_scale:
            values, baseline = as_probabilities(values, baseline)
        elif self.method.is_log_odds and len(baseline) == 2:
            values, baseline = values - values[..., ::-1], baseline - baseline[::-1]
        rows, outputs = np.arange(len(values)), np.cumsum(outputs_in_use(self.model))[codes] - 1
        return Effects(values[rows, :, outputs], found.errors[rows, :, outputs], baseline[outputs])

    def _batches(self, table: Table) -> Iterator[tuple[slice, Shapley]]:
        batches, table = batch_slices(len(table), _ROWS_AT_ONCE), with_scores(table, self._readers)
        each = in_threads(lambda rows: self.method(table.take(rows)), batches, self._n_jobs)
        with single_threaded_blas(), progress_bar(len(batches), verb="Explaining") as advance:
            for pair in zip(batches, each, strict=True):
                yield pair
                advance()


def predicted_outputs(model: TableModel, predictions: Targets) -> Codes:
    """The output behind each prediction: that of its class, or a regressor's only one."""
    return (
        np.zeros(len(predictions), np.int32) if model._is_numeric else predictions.astype(np.int32)
    )


def reference_input(
    reference: Any, reading: ReadOptions, X: Any = None, related: Joiner | None = None
) -> Input | None:
    """A reference file is read with the same options as the rows of ``X``."""
    if reference is None:
        return None
    options = reading_beside(X, reference, reading) if is_file(reference) else {}
    return Input(reference, None, options, related=related)


def class_of_interest(model: TableClassifier, label: Any) -> int | None:
    """The one named, or that of training, or the later of two. Of more, there may be none."""
    code = objective_of(model).positive
    if code is None or label is not None:
        # A plain fit keeps no class sizes. Of two classes, scikit-learn too takes the later.
        classes = model.classes_.tolist()
        label = classes[1] if label is None and len(classes) == 2 else label
        code = positive_class(model.target_, model.seen_classes_.astype(float), label)
    return code
