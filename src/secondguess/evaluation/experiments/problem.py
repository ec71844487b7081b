"""A table made ready for an experiment: encoded once, checked, and cut into folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.amounts import as_numbers
from secondguess.core.copies import counted_once, with_copies_grouped
from secondguess.core.folds import Fold
from secondguess.core.losses import Loss
from secondguess.core.metrics import Metric
from secondguess.core.regression_metrics import always
from secondguess.core.targets import check_target, decide_kind, label_like, read_target
from secondguess.evaluation.experiments.periods import period_spans
from secondguess.evaluation.experiments.validation import Validation
from secondguess.evaluation.split_checks.run import SplitWarning, warn_of_splits
from secondguess.runtime.arrays import Indices
from secondguess.runtime.errors import OptionError, counted, listing, notice
from secondguess.table.encoding import encode, encode_like
from secondguess.table.examples import Examples, label_table
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.split_keys import SplitKeys, is_among, read_split_keys


@dataclass(frozen=True, eq=False)
class Problem:
    """Each fold trains on rows of ``examples``, and is tested on rows of ``tested``.

    Those are the same rows, unless there is a separate test table. ``rows`` holds the position
    that each tested row had in the user's input.
    """

    examples: Examples
    tested: Examples
    rows: Indices
    folds: list[Fold]
    description: str
    keys: SplitKeys = field(default_factory=SplitKeys)
    warnings: Sequence[SplitWarning] = ()

    def periods(self) -> pd.DataFrame | None:
        """Each fold's span, if they go in time order."""
        times = self.examples.times
        return None if times is None else period_spans(times, self.folds, self.keys.clock)

    def constant_scores(self, loss: Loss, metrics: list[Metric]) -> dict[Metric, float]:
        """The mean over folds, for the one number that suits each fold's training rows best."""
        examples, tested, scores = self.examples, self.tested, []
        for train, test in self.folds:
            guess = loss.best_constant(examples.y[train], examples.weights[train])
            rows = always(guess, tested.y[test], tested.weights[test])
            scores.append([metric.compute(rows) for metric in metrics])
        return dict(zip(metrics, pd.DataFrame(scores).mean(), strict=True))


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of a user's input that have a target and a weight, and where they were in it."""

    examples: Examples
    rows: Indices
    keys: SplitKeys = field(default_factory=SplitKeys)
    # Whether the examples' groups are sets of copies, and not the user's.
    has_copies: bool = False

    def with_copies_grouped(self, preparer: TablePreparer | None) -> "Sample":
        grouped = with_copies_grouped(self.examples, preparer or TablePreparer())
        return replace(self, examples=grouped, has_copies=grouped is not self.examples)


def encode_sample(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    drop: Sequence[Any] = (),
    numeric: bool | None = False,
) -> Sample:
    """``groups`` and ``time`` are as for ``fit``. A time column in ``drop`` only orders rows.

    ``numeric`` says whether the target is a number. With None, its values decide.
    """
    table = encode(X)
    for key in (groups, time):
        if is_among(key, [getattr(y, "name", None)]) and not is_among(key, table.schema.names):
            raise OptionError(
                f"{key!r} is the target, so it cannot split the rows. Choose another."
            )
    keys = read_split_keys(table, groups, time)
    numeric = decide_kind(y, numeric)
    y = as_numbers(y) if numeric else y
    features = keys.features(table, drop)
    examples = label_table(features, y, sample_weight, keys.groups, keys.times, numeric=numeric)
    sample = _weighted(examples, y, keys)
    check_target(sample.examples)
    return sample


def cross_validated(
    sample: Sample, validation: Validation, preparer: TablePreparer | None
) -> Problem:
    """Unless the folds are the user's own, copies stay together and count once in the scores, and
    groups or time order that seem to have been left unsaid get a warning.
    """
    warnings = []
    if not validation.is_given:
        sample = sample.with_copies_grouped(preparer)
        warnings = warn_of_splits(sample.examples, sample.keys, preparer)
    examples = tested = sample.examples
    if sample.has_copies and examples.groups is not None:
        tested = examples.with_weights(examples.weights * counted_once(examples))
        if validation.cv:  # The user counted rows, as for leave-one-out.
            validation = replace(validation, cv=min(validation.cv, int(examples.groups.max()) + 1))
    folds = validation.folds(examples)
    if not examples.is_numeric:
        _tell_of_rare_classes(examples, len(folds) // validation.n_repeats)
    description = validation.describe(folds, examples, sample.has_copies)
    return Problem(examples, tested, sample.rows, folds, description, sample.keys, warnings)


def tested_apart(sample: Sample, test: Any) -> Problem:
    """One fold: every row of the sample for training, and ``(X, y[, weights])`` for testing."""
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise OptionError("test must be (X_test, y_test) or (X_test, y_test, sample_weight).")
    examples = sample.examples
    table = encode_like(test[0], examples.table.schema, "the comparison")
    held = _weighted(label_like(examples.target, table, *test[1:]), test[1], SplitKeys())
    tested = held.examples
    fold = Fold(np.arange(len(examples)), np.arange(len(tested)))
    description = f"a separate test table of {counted(len(tested), 'row')}"
    return Problem(examples, tested, held.rows, [fold], description)


def _weighted(examples: Examples, y: Any, keys: SplitKeys) -> Sample:
    """``y`` is the user's target, whose missing values ``examples`` have left out."""
    rows = np.arange(len(examples))
    if len(examples) < len(y):
        rows = np.flatnonzero(read_target(y, examples.is_numeric)[2])
    # A fold of weightless rows would have no score.
    counts = examples.weights > 0
    return Sample(examples if counts.all() else examples.take(counts), rows[counts], keys)


def _tell_of_rare_classes(examples: Examples, n_folds: int) -> None:
    counts = np.bincount(examples.y)
    rare = [
        examples.target.values[code] for code in np.flatnonzero((counts > 0) & (counts < n_folds))
    ]
    if rare:
        notice(
            f"With fewer rows than the {n_folds} folds, {counted(len(rare), 'class', 'classes')} "
            f"cannot be tested in every fold: {listing(rare, limit=6)}."
        )
