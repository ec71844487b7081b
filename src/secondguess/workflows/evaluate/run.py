"""Scoring a fitted model on labelled rows, which may come in batches of any number."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.decision import cost_metric
from secondguess.core.metrics import METRICS, Metric, Predictions
from secondguess.core.targets import check_new_classes, positive_class
from secondguess.evaluation.intervals import Estimate, estimate
from secondguess.evaluation.new_rows import TrainedRows, UnseenValues
from secondguess.evaluation.scorebook import Scorebook
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, counted, notice
from secondguess.table.examples import Examples, encode_target
from secondguess.table.schema import Column
from secondguess.table.table import Table


@dataclass(frozen=True, eq=False)
class Evaluation:
    """``exact`` gives every score but AUC. ``curves`` are the rows, or a sample of a long file's.

    ``target`` has the model's classes, and then any that only these rows have.
    """

    target: Column
    n_rows: int
    exact: Predictions
    curves: Predictions
    scores: dict[Metric, Estimate]
    threshold: float | None
    trained_share: float

    @property
    def class_totals(self) -> Floats:
        return self.exact.confusion.sum(axis=1)


def evaluate_model(
    model: TableClassifier, batches: Iterable[tuple[Any, Any, Any]], positive: Any, seed: int
) -> Evaluation:
    """``batches`` gives columns, classes and weights, or None for those."""
    unseen, trained, book = UnseenValues(model), TrainedRows(model), Scorebook(model.target_, seed)
    n_unlabelled, name = 0, model.target_.name
    for X, y, weights in batches:
        table, (labels, codes) = model._encode(X), encode_target(y)
        name = labels.name
        weights = np.ones(len(codes)) if weights is None else weights
        n_unlabelled += int((codes < 0).sum())
        examples = Examples(table, labels, codes, weights).take((codes >= 0) & (weights > 0))
        if len(examples):
            unseen.add(examples.table)
            trained.add(examples.table)
            probabilities = model._proba_encoded(examples.table)
            book.add(examples, probabilities, model._decide(probabilities))
    if not book.n_rows:
        raise DataError(f"No row has a value for {name!r}, so none can be scored.")
    if n_unlabelled:
        notice(f"Left out {counted(n_unlabelled, 'row')} with no value for {name!r}.")
    unseen.tell()

    n_known = len(model.target_.values)
    n_new_rows = int(book.class_sizes[n_known:].sum())
    check_new_classes(book.target.values[n_known:], n_new_rows, book.n_rows, model.target_)

    exact, curves = book.predictions()
    no_columns = Table(replace(model.schema_, columns=()), np.empty((len(exact.truth), 0)))
    scored = Examples(no_columns, book.target, exact.truth, exact.weights)
    decision = getattr(model, "decision_", None)
    if positive is None and decision is not None:
        code = decision.positive
    elif positive is not None and (known := int(model.target_.codes_of([positive])[0])) >= 0:
        code = known  # These rows need not have it.
    else:
        code = positive_class(scored, positive)
    exact, curves = replace(exact, positive=code), replace(curves, positive=code)

    metrics = list(METRICS.values())
    if decision is not None and decision.costs is not None:
        metrics.append(cost_metric(decision.positive, *decision.costs))
    scores = estimate(metrics, exact, curves, book.n_rows, seed)
    threshold = decision and decision.threshold
    return Evaluation(book.target, book.n_rows, exact, curves, scores, threshold, trained.share)
