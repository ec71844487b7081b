"""Out-of-fold outputs, the only unbiased input for a second stage.

Leave-one-out and out-of-bag probabilities will not do: leaving a row out shifts the estimate
against its own label, and a flexible learner reads the label from that shift.
"""

from typing import Any

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.class_weights import weigh_classes
from secondguess.core.estimators.members import new_member
from secondguess.core.model import TableModel
from secondguess.core.splitting.folds import Folds, inner_folds
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.parallel import single_threaded_blas, spread
from secondguess.table.examples import Examples

DEFAULT_FOLDS = 5


def cross_fit(
    model: Any,
    examples: Examples,
    folds: Folds,
    n_jobs: int | None = None,
    among: Mask | None = None,
) -> Floats:
    """Each row's outputs from a copy of the model that was fitted without its fold.

    Rows that no fold tests get zeros. With ``among``, only the folds of those rows are done.
    """

    def hold_out(number: int) -> Floats:
        train, test = folds.fold(number)
        # A lone row has no others to be predicted from.
        member = new_member(model)._fit_encoded(examples.take(train) if len(train) else examples)
        return member._outputs_encoded(examples.table.take(test))

    numbers = folds.numbers(among)
    outputs = np.zeros((len(examples), examples.n_outputs))
    for number, of_fold in zip(numbers, spread(hold_out, numbers, n_jobs), strict=True):
        outputs[folds.fold_of == number] = of_fold
    return outputs


class CrossFittingModel(TableModel):
    """A model that learns its own out-of-fold outputs, so a later stage need not refit it."""

    @property
    def _holds_out(self) -> bool:
        """False where an option makes ``_fit_folds`` give outputs of rows that were seen."""
        return True

    @property
    def _splits_rows(self) -> bool:
        return self._holds_out

    def _fit(self, examples: Examples) -> None:
        n_folds = getattr(self, "cv", None) or DEFAULT_FOLDS
        self._fit_folds(examples, inner_folds(examples, n_folds, getattr(self, "random_state", 0)))

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        """Fit the model on these folds, and give the outputs of the rows that they test."""
        raise NotImplementedError


class CrossFittingClassifier(CrossFittingModel, TableClassifier):
    pass


def fits_own_folds(model: Any) -> bool:
    return isinstance(model, CrossFittingModel) and model._holds_out


def fit_with_held_out(
    model: Any, examples: Examples, folds: Folds, n_jobs: int | None = None
) -> tuple[Any, Floats]:
    """A copy of the model fitted on all rows, and out-of-fold outputs.

    Only those of ``folds.tested`` mean anything.
    """
    member = new_member(model)
    if fits_own_folds(member):
        weighed = weigh_classes(examples, getattr(member, "class_weight", None))
        if weighed.weights.all():
            member._remember_examples(examples)
            with single_threaded_blas():
                return member, member._fit_folds(weighed, folds)
    outputs = cross_fit(model, examples, folds, n_jobs)
    return member._fit_encoded(examples), outputs
