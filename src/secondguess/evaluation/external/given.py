"""Reading answers that were made elsewhere: the options ``predicted`` and ``probabilities``."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from secondguess.core.given_numbers import GivenNumbers
from secondguess.core.targets import as_numbers, check_target, decide_kind, read_target
from secondguess.ensembles.rectifier.assorters import GivenAnswers, column_labels
from secondguess.evaluation.external.prediction_columns import (
    answer_column,
    with_prediction_columns,
)
from secondguess.runtime.arrays import Floats, Indices, Targets
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice, suggestion
from secondguess.table.columns import factorize
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples, encode_target, label_table, target_array

# Each probability may have been rounded to two decimals.
_ROUNDING = 0.0051


@dataclass(frozen=True, eq=False)
class Given:
    """The rows that have both a target and an answer, and their positions in the user's input.

    ``examples`` has the answers' columns beside the others. ``model`` answers from those columns,
    on these rows or on later ones, labelled or not.
    """

    examples: Examples
    rows: Indices
    model: GivenAnswers | GivenNumbers

    @property
    def has_probabilities(self) -> bool:
        return isinstance(self.model, GivenAnswers) and bool(self.model.probabilities)

    @property
    def answers(self) -> Targets:
        return self.model._predict_encoded(self.examples.table)

    @property
    def probabilities(self) -> Floats:
        """As given, unlike the model's, in which the answer ranks first. Else 1 for the answer.

        For a numeric target, the one column of answers.
        """
        if isinstance(self.model, GivenNumbers):
            return self.answers[:, None]
        if not self.has_probabilities:
            return np.eye(self.examples.n_classes)[self.answers]
        given = self.model.given_probabilities(self.examples.table, self.examples.target)
        sums = given.sum(axis=1, keepdims=True)
        # Dividing by a sum that is 1 but for its last bit would break ties between rows.
        return given / np.where(np.abs(sums - 1) < 1e-6, 1, sums)


def read_given(
    X: Any,
    y: Any,
    predicted: Any,
    probabilities: Any,
    sample_weight: Any = None,
    numeric: bool | None = False,
) -> Given:
    """From labelled rows, and either or both options as ``audit`` describes them.

    ``numeric`` says whether the target is a number. With None, its values and the answers decide.
    """
    if numeric is None and probabilities is None and _answers_between_classes(X, y, predicted):
        numeric = True
    if decide_kind(y, numeric):
        return _read_numbers(X, y, predicted, probabilities, sample_weight)
    target, codes = encode_target(y)
    table, at, positions = with_prediction_columns(encode(X), target, predicted, probabilities)
    examples, rows = label_table(table, y, sample_weight), np.flatnonzero(codes >= 0)
    check_target(examples)
    if at is not None:
        examples = _with_predicted_classes(
            examples, column_labels(examples.table, at)[0], table.schema[at].name
        )
    model = GivenAnswers(at)
    if positions:
        examples = _with_predicted_classes(examples, list(positions), "probabilities")
        model = _model_of_probabilities(examples, at, positions)
    examples, rows = _answered(examples, rows, model.positions)
    if positions:
        _check_probabilities(model.given_probabilities(examples.table, examples.target))
    return Given(examples, rows, model._fit_encoded(examples))


def _answers_between_classes(X: Any, y: Any, predicted: Any) -> bool:
    """As 5.3 is for ratings. Beside two classes, fractions are more likely probabilities."""
    _, raw = target_array(y)
    if raw.dtype.kind not in "iuf" or len(factorize(raw)[1]) <= 2:
        return False
    table, at = answer_column(encode(X), predicted)
    return not table.schema[at].is_nominal and bool((table.cells[:, at] % 1 > 0).any())


def _read_numbers(X: Any, y: Any, predicted: Any, probabilities: Any, sample_weight: Any) -> Given:
    y = as_numbers(y)
    target, _, has_target = read_target(y, numeric=True)
    if probabilities is not None:
        raise OptionError(
            f"--probabilities is for classes, but the target {target.name!r} is a number. "
            "Name the column of answers with --predicted."
        )
    table, at, _ = with_prediction_columns(encode(X), target, predicted, None)
    assert at is not None
    examples = label_table(table, y, sample_weight, numeric=True)
    examples, rows = _answered(examples, np.flatnonzero(has_target), [at])
    return Given(examples, rows, GivenNumbers(at)._fit_encoded(examples))


def _answered(examples: Examples, rows: Indices, positions: list[int]) -> tuple[Examples, Indices]:
    complete: Any = ~np.isnan(examples.table.cells[:, positions]).any(axis=1)
    if not complete.any():
        noun = "target" if examples.is_numeric else "class"
        raise DataError(f"No row has both a {noun} and a prediction. Check the columns.")
    if complete.all():
        return examples, rows
    notice(f"Left out {counted((~complete).sum(), 'row')} with no prediction.")
    return examples.take(complete), rows[complete]


def _with_predicted_classes(examples: Examples, labels: list[Any], source: str) -> Examples:
    """With the classes that are predicted but never true."""
    target = examples.target
    new = [label for label, code in zip(labels, target.codes_of(labels), strict=True) if code < 0]
    if any(isinstance(label, float) for label in new):
        raise DataError(
            f"{source!r} holds numbers such as {new[0]:g}, which are no classes. "
            "If they are probabilities, give them as probabilities (--probabilities)."
        )
    if len(new) > len(target.values) or (new and len(new) == len(labels)):
        raise DataError(
            f"The classes in {source!r} are {listing(labels)}, but those of {target.name!r} are "
            f"{listing(target.values)}. Spell them alike, or check the columns."
        )
    if new:
        notice(
            f"{source!r} has the class {listing(new)}, which no row truly has."
            + suggestion(new[0], target.values)
        )
    return replace(examples, target=replace(target, values=(*target.values, *new)))


def _model_of_probabilities(
    examples: Examples, predicted: int | None, positions: dict[Any, int]
) -> GivenAnswers:
    target = examples.target
    of_class = np.full(examples.n_classes, -1)
    of_class[target.codes_of(list(positions))] = list(positions.values())
    if len(set(of_class[of_class >= 0])) < len(positions):
        raise DataError("probabilities names a class or a column twice. Give each class its own.")
    lacking = np.flatnonzero((of_class < 0) & (examples.class_totals > 0))
    remainder = int(lacking[0]) if len(lacking) == 1 else None
    return GivenAnswers(predicted, tuple(of_class.tolist()), remainder)


def _check_probabilities(given: Floats) -> None:
    if given.min() < 0 or given.max() > 1 + _ROUNDING:
        raise DataError(
            f"Probabilities lie from 0 to 1, but these run from {given.min():g} to "
            f"{given.max():g}. Convert them, or give the predicted classes instead."
        )
    sums = given.sum(axis=1)
    worst = sums[np.abs(sums - 1).argmax()]
    if abs(worst - 1) > _ROUNDING * given.shape[1]:
        raise DataError(
            f"One row's probabilities add up to {worst:.3g}, not 1. Give a column for each class."
        )
