"""The labelled rows, unseen by a model, from which its sets, cutoff and intervals are learned."""

from typing import Any

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.thresholds import read_share
from secondguess.core.targets import match_classes
from secondguess.core.uncertainty.prediction_intervals import PredictionIntervals
from secondguess.evaluation.new_rows import trained_share
from secondguess.io.datasets import Dataset
from secondguess.runtime.errors import DataError, OptionError
from secondguess.table.examples import Examples, label_table

_EXAMPLES = {"coverage": "0.9 or 90%", "abstain": "0.05 or 5%"}


def share_option(name: str, given: Any) -> float | None:
    """``coverage`` or ``abstain``, as a fraction."""
    share = None if given is None else read_share(str(given).strip())
    if share is None and given is not None:
        raise OptionError(
            f"--{name} must be a share between 0 and 1, such as {_EXAMPLES[name]}, not {given!r}."
        )
    return share


def held_out_rows(model: TableClassifier, reference: Dataset | None = None) -> Predictions:
    """The reference, if it has true classes; or else the out-of-fold rows kept in training.

    A weight is what its row is worth, as a share of an independent one.
    """
    if reference is not None and reference.y is not None:
        return _of_reference(model, reference)
    profile = model.profile_
    if profile is None or profile.held_out is None or not profile.held_out.any():
        raise OptionError(
            "--coverage and --abstain need held-out probabilities, and this model keeps none. Make "
            "it with train, or give predict a --reference: rows that it has not seen, with their "
            f"true classes in {model.target_.name!r}."
        )
    probabilities = profile.held_out
    predicted, truth = model._decide(probabilities), profile.y.astype(np.int32)
    rows = Predictions(truth, predicted, probabilities, np.ones(len(truth)) / profile.design_effect)
    return rows.take(np.flatnonzero(probabilities.any(axis=1)))


def held_out_intervals(model: TableRegressor, reference: Dataset | None) -> PredictionIntervals:
    """From the reference, if it has true values; or else the model's own."""
    if reference is None or reference.y is None:
        return model._intervals()
    examples = _unseen_examples(model, reference)
    return model._fit_intervals(examples, model._predict_encoded(examples.table))


def _of_reference(model: TableClassifier, reference: Dataset) -> Predictions:
    examples = match_classes(_unseen_examples(model, reference), model.target_)
    probabilities = model._outputs_encoded(examples.table)
    return Predictions(examples.y, model._decide(probabilities), probabilities, examples.weights)


def _unseen_examples(model: TableModel, reference: Dataset) -> Examples:
    if reference.weights is not None:
        raise DataError(
            "The reference rows have weights, but --coverage and --abstain need rows that were "
            "drawn at random, all alike."
        )
    examples = label_table(model._encode(reference.X), reference.y, numeric=model._is_numeric)
    if share := trained_share(model, examples.table):
        raise DataError(
            f"The model was trained on about {share:.0%} of the reference rows, so --coverage and "
            "--abstain would not hold on new ones. Give rows that it has not seen."
        )
    return examples
