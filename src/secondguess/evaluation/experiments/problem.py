"""A table made ready for an experiment: encoded once, checked, and cut into folds or periods."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.estimators.exposure import exposures_in
from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.metrics import Metric, Predictions
from secondguess.core.scoring.regression_metrics import always, best_guess, numeric_predictions
from secondguess.core.splitting.copies import counted_once, with_copies_grouped
from secondguess.core.splitting.folds import (
    Fold,
    check_gap,
    count_periods,
    grouped_folds,
    stratified_folds,
    time_folds,
)
from secondguess.core.targets import as_numbers, check_target, decide_kind, label_like, read_target
from secondguess.evaluation.split_checks.run import Findings, find_unsaid
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice
from secondguess.runtime.options import NONE, Rule, whole
from secondguess.runtime.parallel import spawn_seeds
from secondguess.table.encoding import encode, encode_like
from secondguess.table.examples import Examples, label_table
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import Column
from secondguess.table.split_keys import SplitKeys, is_among, read_split_keys


def period_spans(times: Floats, folds: Iterable[Fold], clock: Column | None) -> pd.DataFrame:
    """Each fold's ``start``, ``end`` and ``rows``. With no ``clock``, rows are numbered from 1."""

    def spell(time: float) -> str:
        return f"{time + 1:,.0f}" if clock is None else clock.spell(time)

    return pd.DataFrame(
        {"start": spell(times[test].min()), "end": spell(times[test].max()), "rows": len(test)}
        for _, test in folds
    )


MAX_REPEATS = 1000
_ROWS_FOR_R2 = 10
_SAME_IN_EVERY_REPEAT = (
    "Folds in time order, or from a splitter, would be the same in every repeat. "
    "Leave out the repeats."
)

_SPLITTER = Rule(
    "a scikit-learn splitter or a list of (train, test) rows",
    lambda cv: (
        not isinstance(cv, str | type) and (hasattr(cv, "split") or isinstance(cv, Iterable))
    ),
)


@dataclass(frozen=True, eq=False)
class Validation:
    """How rows are held out. With no ``cv``, there are ``usual_folds`` if the rows allow them."""

    cv: Any = None
    n_repeats: int = 1
    seed: int = 0
    usual_folds: int = 10

    def __post_init__(self) -> None:
        (whole(2) | _SPLITTER | NONE).check("cv", self.cv)
        whole(1, MAX_REPEATS).check("n_repeats", self.n_repeats)
        whole(0).check("random_state", self.seed)
        if self.n_repeats > 1 and self.is_given:
            raise OptionError(_SAME_IN_EVERY_REPEAT)

    def inner(self, usual_folds: int) -> "Validation":
        """A single round of our own folds, for a fold's training rows."""
        return replace(self, cv=None, n_repeats=1, usual_folds=usual_folds)

    def folds(self, examples: Examples) -> list[Fold]:
        """They follow the examples' groups or times."""
        if examples.times is not None and self.is_given:
            raise OptionError("Folds in time order take no splitter. Choose one.")
        if examples.times is not None and self.n_repeats > 1:
            raise OptionError(_SAME_IN_EVERY_REPEAT)
        if self.is_given:
            return self._given_folds(examples)
        n_folds = self.cv or max(2, min(self.usual_folds, self._most_folds(examples)))
        if examples.times is not None:
            return time_folds(examples, n_folds, self.seed)
        folds = []
        for seed in spawn_seeds(self.seed, self.n_repeats):
            if examples.groups is None:
                folds += stratified_folds(examples.strata, n_folds, seed)
            else:
                folds += grouped_folds(examples.strata, examples.groups, n_folds, seed)
        return folds

    def describe(self, folds: list[Fold], examples: Examples, has_copies: bool) -> str:
        n_folds = len(folds) // self.n_repeats
        has_groups = examples.groups is not None and not has_copies
        if self.is_given:
            source = type(self.cv).__name__ if hasattr(self.cv, "split") else "the given list"
            return f"{counted(n_folds, 'fold')} from {source}"
        if examples.times is not None:
            rows = "earlier rows of other groups" if has_groups else "all earlier rows"
            known = " whose labels were known by then" * bool(examples.gap)
            return f"{n_folds} folds in time order, each trained on {rows}{known}"
        kept = "copies together and count them once" if has_copies else "each group whole"
        kind = "stratified folds" if examples.groups is None else f"folds that keep {kept}"
        repeats = f", repeated {self.n_repeats} times" if self.n_repeats > 1 else ""
        return f"{n_folds} {kind}{repeats}, with seed {self.seed}"

    @property
    def is_given(self) -> bool:
        return self.cv is not None and not isinstance(self.cv, Integral)

    def _most_folds(self, examples: Examples) -> int:
        """Beyond this, some fold would be empty or have a single class, or too few rows for R²."""
        limits = [len(examples) // _ROWS_FOR_R2]
        if not examples.is_numeric:
            limits = [np.sort(np.bincount(examples.y, minlength=2))[-2]]
        return int(min(*limits, _most_apart(examples)))

    def _given_folds(self, examples: Examples) -> list[Fold]:
        rows = np.arange(len(examples))
        pairs = self.cv
        try:
            if hasattr(self.cv, "split"):
                pairs = self.cv.split(examples.table.cells, examples.strata, examples.groups)
            folds = [Fold(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in pairs]
        except (IndexError, TypeError, ValueError) as error:
            raise DataError(f"cv cannot split {counted(len(rows), 'row')}: {error}") from error
        if not folds or not all(part.size and part.ndim == 1 for fold in folds for part in fold):
            raise DataError("cv must give at least one fold, each with training and test rows.")
        return folds


def _most_apart(examples: Examples) -> int:
    """How many folds the times or groups allow."""
    if examples.times is not None:
        return count_periods(examples)
    return len(examples if examples.groups is None else np.unique(examples.groups))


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
    findings: Findings = field(default_factory=Findings)
    exposure: str | None = None

    def periods(self) -> pd.DataFrame | None:
        """Each fold's span, if they go in time order."""
        times = self.examples.times
        return None if times is None else period_spans(times, self.folds, self.keys.clock)

    def constant_scores(self, loss: Loss, metrics: list[Metric]) -> dict[Metric, float]:
        """The mean over folds, for the one number that suits each fold's training rows best."""
        examples, tested, scores = self._targets(self.examples), self._targets(self.tested), []
        for train, test in self.folds:
            rows = always(best_guess(loss, examples.take(train)), tested.take(test))
            scores.append([metric.compute(rows) for metric in metrics])
        return dict(zip(metrics, pd.DataFrame(scores).mean(), strict=True))

    def _targets(self, examples: Examples) -> Predictions:
        rows = numeric_predictions(examples.y, examples.y, examples.weights)
        return replace(rows, exposures=exposures_in(examples.table, self.exposure))


@dataclass(frozen=True, eq=False)
class UsableRows:
    """The rows of a user's input that have a target and a weight, and where they were in it."""

    examples: Examples
    rows: Indices
    keys: SplitKeys = field(default_factory=SplitKeys)
    # Whether the examples' groups are sets of copies, and not the user's.
    has_copies: bool = False

    def with_copies_grouped(self, preparer: TablePreparer | None) -> "UsableRows":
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
    gap: Any = None,
) -> UsableRows:
    """The keys are as for ``fit``. A time column in ``drop`` only orders rows.

    ``numeric`` says whether the target is a number. With None, its values decide.
    """
    table = encode(X)
    for key in (groups, time):
        if is_among(key, [getattr(y, "name", None)]) and not is_among(key, table.schema.names):
            raise OptionError(
                f"{key!r} is the target, so it cannot split the rows. Choose another."
            )
    keys = read_split_keys(table, groups, time, gap)
    numeric = decide_kind(y, numeric)
    y = as_numbers(y) if numeric else y
    features = keys.features(table, drop)
    examples = label_table(features, y, sample_weight, **keys.of_rows(), numeric=numeric)
    sample = _weighted(examples, y, keys)
    check_target(sample.examples)
    check_gap(sample.examples)
    return sample


def cross_validated(
    sample: UsableRows, validation: Validation, preparer: TablePreparer | None
) -> Problem:
    """Unless the folds are the user's own, copies stay together and count once in the scores, and
    the folds follow any groups, time order or gap that seem to have been left unsaid.
    """
    findings = Findings()
    if not validation.is_given:
        sample = sample.with_copies_grouped(preparer)
        findings = find_unsaid(sample.examples, sample.keys, preparer)
    found = findings.applied(sample.examples, sample.keys)[0]
    if found.times is not None and (validation.n_repeats > 1 or count_periods(found) < 2):
        findings = Findings(findings.warnings)  # Such folds cannot be made in time order.
    findings.tell()
    examples, keys = findings.applied(sample.examples, sample.keys)
    if findings.gap:
        findings.tell_of_gap(keys)
    tested = examples
    if sample.has_copies:
        tested = examples.with_weights(examples.weights * counted_once(sample.examples))
    if validation.cv and (sample.has_copies or findings.followed or findings.gap):
        # The user counted rows, as for leave-one-out, and not what has been found since.
        validation = replace(validation, cv=max(2, min(validation.cv, _most_apart(examples))))
    folds = validation.folds(examples)
    if not examples.is_numeric:
        _tell_of_rare_classes(examples, len(folds) // validation.n_repeats)
    description = validation.describe(folds, examples, sample.has_copies and keys.groups is None)
    return Problem(examples, tested, sample.rows, folds, description, keys, findings)


def tested_apart(sample: UsableRows, test: Any) -> Problem:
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


def _weighted(examples: Examples, y: Any, keys: SplitKeys) -> UsableRows:
    """``y`` is the user's target, whose missing values ``examples`` have left out."""
    rows = np.arange(len(examples))
    if len(examples) < len(y):
        rows = np.flatnonzero(read_target(y, examples.is_numeric)[2])
    # A fold of weightless rows would have no score.
    counts = examples.weights > 0
    return UsableRows(examples if counts.all() else examples.take(counts), rows[counts], keys)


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
