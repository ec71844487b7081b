"""The effects of a model's columns on one output for each row: exact if they can be."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.effects.outputs import (
    outputs_in_use,
    sampled_background,
    sampled_shapley,
    typical_rows,
)
from secondguess.core.effects.shapley import Method, Shapley, as_probabilities
from secondguess.core.model import TableModel
from secondguess.core.objective import objective_of
from secondguess.core.targets import positive_class
from secondguess.io.datasets import Input, ReadOptions, is_file
from secondguess.learners.exact_effects.methods import exact_shapley
from secondguess.runtime.arrays import Codes, Floats, Targets, batch_slices
from secondguess.runtime.errors import DataError, OptionError
from secondguess.runtime.options import NONE, whole
from secondguess.runtime.parallel import in_threads, single_threaded_blas
from secondguess.runtime.progress import progress_bar
from secondguess.table.table import Table
from secondguess.workflows.explain.scales import LOG_ODDS, PROBABILITY, Scale, target_scale

SAMPLES = whole(2, 10_000) | NONE
_ROWS_AT_ONCE = 128


class Effects(NamedTuple):
    """``values`` and their 95% ``errors`` are of shape (rows, columns); ``baseline`` is by row."""

    values: Floats
    errors: Floats
    baseline: Floats


class Explainer:
    """The background is drawn from the ``reference`` rows, or else from the model's profile.

    ``scale`` is the method's own, and ``answer_scale`` that of the model's outputs.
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
            reference = model.profile_.sample
        if not len(reference):
            raise DataError("The reference has no rows.")
        self.model, self._n_jobs = model, n_jobs
        self.background = typical_rows(model, reference)
        if (exact := exact_shapley(model, self.background)) is None:
            self.background = sampled_background(model, reference)
        self.method: Method = exact or sampled_shapley(model, self.background, n_samples)
        self.answer_scale: Scale = PROBABILITY
        if model._is_numeric:
            self.answer_scale = target_scale(float(np.ptp(model._outputs_encoded(self.background))))
        self.scale = LOG_ODDS if self.method.is_log_odds else self.answer_scale

    def effects(self, table: Table, codes: Codes, on_answer_scale: bool = False) -> Effects:
        """On the output that ``codes`` gives for each row."""
        shape = table.cells.shape
        effects = Effects(np.empty(shape), np.empty(shape), np.empty(len(table)))
        for rows, found in self._batches(table):
            part = self.of_outputs(found, codes[rows], on_answer_scale)
            effects.values[rows], effects.errors[rows], effects.baseline[rows] = part
        return effects

    def of_answers(self, table: Table, answers: Targets) -> Effects:
        """On each answer's probability, or on the number that was answered."""
        return self.effects(table, answered_outputs(self.model, answers), on_answer_scale=True)

    def shapley(self, table: Table) -> Shapley:
        """For every output at once, to be read by ``of_outputs``."""
        parts = (found for _, found in self._batches(table))
        return Shapley(*map(np.concatenate, zip(*parts, strict=True)))

    def of_outputs(self, found: Shapley, codes: Codes, on_answer_scale: bool = False) -> Effects:
        values, baseline = found.values, self.method.baseline
        if self.method.is_log_odds and on_answer_scale:
            values, baseline = as_probabilities(values, baseline)
        elif self.method.is_log_odds and len(baseline) == 2:
            values, baseline = values - values[..., ::-1], baseline - baseline[::-1]
        rows, outputs = np.arange(len(values)), np.cumsum(outputs_in_use(self.model))[codes] - 1
        return Effects(values[rows, :, outputs], found.errors[rows, :, outputs], baseline[outputs])

    def _batches(self, table: Table) -> Iterator[tuple[slice, Shapley]]:
        batches = batch_slices(len(table), _ROWS_AT_ONCE)
        each = in_threads(lambda rows: self.method(table.take(rows)), batches, self._n_jobs)
        with single_threaded_blas(), progress_bar(len(batches), verb="Explaining") as advance:
            for pair in zip(batches, each, strict=True):
                yield pair
                advance()


def answered_outputs(model: TableModel, answers: Targets) -> Codes:
    """The output behind each answer: that of its class, or a regressor's only one."""
    return np.zeros(len(answers), np.int32) if model._is_numeric else answers.astype(np.int32)


def reference_input(reference: Any, reading: ReadOptions) -> Input | None:
    """A reference file is read with the same options as the rows."""
    if reference is None:
        return None
    return Input(reference, None, reading if is_file(reference) else {})


def class_of_interest(model: TableClassifier, label: Any) -> int | None:
    """The one named, or that of training, or the later of two. Of more, there may be none."""
    code = objective_of(model).positive
    if code is None or label is not None:
        # A plain fit keeps no class sizes. Of two classes, scikit-learn too takes the later.
        classes = model.classes_.tolist()
        label = classes[1] if label is None and len(classes) == 2 else label
        code = positive_class(model.target_, model.seen_classes_.astype(float), label)
    return code
