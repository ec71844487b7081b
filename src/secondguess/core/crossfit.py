"""Out-of-fold probabilities, the only honest input for a second stage.

Leave-one-out and out-of-bag probabilities will not do: leaving a row out shifts the estimate
against its own label, and a flexible learner reads the label from that shift.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from secondguess.arrays import Codes, Floats
from secondguess.core.classifier import TableClassifier
from secondguess.core.members import new_member
from secondguess.core.parallel import Seed, in_threads, random_generator, single_threaded_blas
from secondguess.table.examples import Examples


@dataclass(frozen=True, eq=False)
class CrossFit:
    """Each row's probabilities from the model that did not see it, and those models."""

    probabilities: Floats
    models: list[TableClassifier]


def deal_folds(y: Codes, n_folds: int, random_state: Seed) -> Codes:
    """Each row's fold, stratified. Unlike scikit-learn's, it takes classes of a single row."""
    shuffled = random_generator(random_state).permutation(len(y))
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    folds = np.empty(len(y), dtype=np.int32)
    folds[by_class] = np.arange(len(y)) % n_folds
    return folds


def cross_fit(model: Any, examples: Examples, folds: Codes, n_jobs: int | None = None) -> CrossFit:
    """Fit a copy of the model without each fold, and predict that fold with it."""

    def hold_out(fold: int) -> tuple[TableClassifier, Floats]:
        held = folds == fold
        # A lone row has no others to be predicted from.
        member = new_member(model)._fit_encoded(examples if held.all() else examples.take(~held))
        return member, member._proba_encoded(examples.table.take(held))

    numbers = np.unique(folds).tolist()
    probabilities, models = np.empty((len(examples), examples.n_classes)), []
    for fold, (member, of_fold) in zip(numbers, in_threads(hold_out, numbers, n_jobs), strict=True):
        probabilities[folds == fold] = of_fold
        models.append(member)
    return CrossFit(probabilities, models)


class CrossFittingClassifier(TableClassifier):
    """A model that learns its own out-of-fold probabilities, so a later stage need not refit it."""

    def _fit_folds(self, examples: Examples, folds: Codes) -> Floats:
        """Learn as ``_fit`` does, on these folds, and give the out-of-fold probabilities."""
        raise NotImplementedError


def fit_with_held_out(
    model: Any, examples: Examples, folds: Codes, n_jobs: int | None = None
) -> tuple[TableClassifier, Floats]:
    """A copy of the model fitted on all rows, and each row's out-of-fold probabilities."""
    member = new_member(model)
    if isinstance(member, CrossFittingClassifier) and not getattr(member, "class_weight", None):
        member._remember_examples(examples)
        with single_threaded_blas():
            return member, member._fit_folds(examples, folds)
    probabilities = cross_fit(model, examples, folds, n_jobs).probabilities
    return member._fit_encoded(examples), probabilities
