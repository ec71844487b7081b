"""Scoring a fitted model on labelled rows, which may come in batches of any number."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.metrics import METRICS
from secondguess.core.targets import check_new_classes, positive_class
from secondguess.evaluation.intervals import estimate
from secondguess.evaluation.new_rows import TrainedRows, UnseenValues
from secondguess.evaluation.scorebook import Scorebook
from secondguess.io.datasets import Input, ReadOptions, read_spec
from secondguess.runtime.errors import DataError, counted, notice
from secondguess.table.examples import Examples, encode_target, encode_weights
from secondguess.table.table import Table
from secondguess.workflows.evaluate.result import Evaluation
from secondguess.workflows.options import (
    check_run_options,
    fitted_classifier,
)


def evaluate(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    positive: Any = None,
    sample_weight: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    **reading: Unpack[ReadOptions],
) -> Evaluation:
    """Score a model on rows whose classes are known, with 95% intervals.

    Parameters
    ----------
    model, X, n_jobs, reading
        As for ``predict``.
    y : column name or array, optional
        The true classes. By default, the column named as in training.
    positive, sample_weight, random_state
        As for ``train``. The positive class is by default that of training.
    """
    check_run_options(random_state)
    model = fitted_classifier(model, n_jobs)
    batches = Input(X, y, reading, weights=sample_weight).batches_like(read_spec(model))
    return evaluate_model(model, ((x.X, x.y, x.weights) for x in batches), positive, random_state)


def evaluate_model(
    model: TableClassifier, batches: Iterable[tuple[Any, Any, Any]], positive: Any, seed: int
) -> Evaluation:
    """``batches`` gives columns, classes and weights, or None for those."""
    unseen, trained, book = UnseenValues(model), TrainedRows(model), Scorebook(model.target_, seed)
    n_unlabelled, name = 0, model.target_.name
    for X, y, weights in batches:
        table, (labels, codes) = model._encode(X), encode_target(y)
        name = labels.name
        if len(codes) != len(table):
            raise DataError(f"X has {counted(len(table), 'row')}, but y has {len(codes):,}.")
        is_weightless = weights is not None and not np.any(weights)
        weights = np.zeros(len(codes)) if is_weightless else encode_weights(weights, len(codes))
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
    decision = model.objective_
    if positive is None and decision is not None and decision.positive is not None:
        code = decision.positive
    elif positive is not None and (known := int(model.target_.codes_of([positive])[0])) >= 0:
        code = known  # These rows need not have it.
    else:
        code = positive_class(scored.target, scored.class_totals, positive)
    exact, curves = replace(exact, positive=code), replace(curves, positive=code)

    metrics = list(METRICS.values())
    if decision is not None and decision.costs is not None:
        metrics.append(decision.metric("cost"))
    scores = estimate(metrics, exact, curves, book.n_rows, seed)
    threshold = decision and decision.threshold
    return Evaluation(book.target, book.n_rows, exact, curves, scores, threshold, trained.share)
