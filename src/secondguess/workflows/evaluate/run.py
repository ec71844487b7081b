"""Scoring a fitted model, or answers made elsewhere, on labelled rows of any number."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import Any, Unpack

import numpy as np
import pandas as pd

from secondguess.core.estimators.model import TableModel
from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.regression_objective import RegressionObjective
from secondguess.core.scoring.threshold_tuning import choose_and_tell, fold_thresholds
from secondguess.core.scoring.thresholds import predictions_at
from secondguess.core.splitting.crossfit import DEFAULT_FOLDS
from secondguess.core.splitting.folds import Folds
from secondguess.core.targets import check_new_classes
from secondguess.evaluation.scores.scorecard import Scorecard
from secondguess.evaluation.scores.scored_rows import Batch, ScoredRows
from secondguess.evaluation.scores.subgroups import subgroup_metrics, subgroups_of
from secondguess.evaluation.scores.totals import NumberTotals, Totals
from secondguess.io.datasets import Input, ReadOptions
from secondguess.runtime.arrays import Codes, Targets
from secondguess.runtime.errors import OptionError, notice
from secondguess.workflows.evaluate.answers import Answers, Source
from secondguess.workflows.evaluate.result import Evaluation
from secondguess.workflows.evaluate.uncertainty import Uncertainty
from secondguess.workflows.options import (
    check_model_or_predictions,
    check_run_options,
    check_scoring_options,
    fitted_model,
)
from secondguess.workflows.target_kind import kind_of_answers

# Beyond this, the scored rows wait in a temporary file.
_BYTES_IN_MEMORY = 2**26


def evaluate(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    predicted: Any = None,
    probabilities: Any = None,
    positive: Any = None,
    threshold: float | str | None = None,
    costs: Any = None,
    loss: str | float | None = None,
    abstain: float | str | None = None,
    coverage: float | str | None = None,
    by: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    **reading: Unpack[ReadOptions],
) -> Evaluation:
    """Score a model on rows whose targets are known, with 95% intervals.

    Parameters
    ----------
    model : fitted model, path or None
        Ours or any of scikit-learn's kind. None for answers that were made elsewhere.
    X, n_jobs, reading
        As for ``predict``.
    y : column name or array, optional
        The true values. By default, the column named as in training, or else the last.
    predicted, probabilities
        As for ``audit``.
    positive, threshold, costs
        As for ``train``, and by default as the model was trained. Only ``threshold`` changes a
        model's answers: ``costs`` price them as they are.
    loss : optional
        As for ``train``: what numeric answers are judged by first. It changes none of them.
    abstain, coverage : float, optional
        Show what these options of ``predict`` would give on these rows.
    by : column name or array, optional
        Give the figures for each value of this too, and the gaps between them.
    groups : column name or array, optional
        Rows that belong together, as those of one patient. The intervals allow for that.
        By default, the group column of training, if these rows have it.
    sample_weight, random_state
        As for ``train``.
    """
    check_run_options(random_state, n_jobs)
    check_model_or_predictions(model, predicted, probabilities)
    check_scoring_options(threshold, costs, loss)
    if X is None and model is None and np.ndim(y):
        X = pd.DataFrame({"row": np.arange(len(y))})
    table = Input(X, y, reading, weights=sample_weight)
    if model is not None and (isinstance(model, TableModel) or not hasattr(model, "predict")):
        model = fitted_model(model, n_jobs)
    uncertainty = Uncertainty.of(model, abstain, coverage)
    class_options = (probabilities, positive, threshold, costs)
    kind = partial(kind_of_answers, reading=reading, loss=loss, class_options=class_options)
    with SpooledTemporaryFile(_BYTES_IN_MEMORY) as spill:
        source = Source(table, {"by": by, "groups": groups}, random_state, spill)
        if model is None:
            answers = source.of_columns(predicted, probabilities, kind)
        elif not isinstance(model, TableModel):
            answers = source.of_other_model(model)
        else:
            answers = source.of_our_model(model, uncertainty.coverage)
        answers = _judged_by(loss, replace(answers, is_stratified=table.has_sampling_weights))
        name = by if np.isscalar(by) else getattr(by, "name", None) or "by"
        scored = score_answers(answers, positive, threshold, costs, str(name), random_state)
        return replace(scored, _uncertainty=uncertainty)


def _judged_by(loss: Any, answers: Answers) -> Answers:
    if loss is None:
        return answers
    if answers.known.is_nominal:
        raise OptionError("--loss is for a numeric target, but the model answers with classes.")
    objective = RegressionObjective(loss=Loss.parse(loss))
    objective.loss.check_target(answers.known.name, answers.rows.sample.truth)
    return replace(answers, objective=objective)


def score_answers(
    answers: Answers, positive: Any, threshold: Any, costs: Any, by_name: str, seed: int
) -> Evaluation:
    rows, target, n_known = answers.rows, answers.rows.target, len(answers.known.values)
    n_new_rows = int(rows.class_sizes[n_known:].sum())
    check_new_classes(target.values[n_known:], n_new_rows, rows.n_rows, answers.known)
    if len(rows.group_codes) == 1:
        notice("All these rows are of one group, so there is no interval for other groups.")
    objective, decide = _settle(answers, positive, threshold, costs)

    def decided(batch: Batch) -> Batch:
        return batch._replace(answers=decide(batch))

    sample, shape = decided(rows.sample), (len(target.values), objective.positive)
    has_all = answers.has_probabilities or not target.is_nominal
    metrics = [metric for metric in objective.metrics if has_all or metric.basis == "answers"]
    labels: list[Any] = []
    subgroup_of = np.zeros(1, np.int32)
    if rows.by_codes:
        labels, subgroup_of = subgroups_of(list(rows.by_codes), sample.by)
    kind: Callable[..., Totals | NumberTotals] = Totals if target.is_nominal else NumberTotals
    overall = kind(metrics)
    parts = [kind(subgroup_metrics(objective, answers.has_probabilities)) for _ in labels]
    for batch in map(decided, rows.batches()):
        overall.add(batch.predictions(*shape))
        for code, part in enumerate(parts):
            part.add(batch.take(subgroup_of[batch.by] == code).predictions(*shape))

    def scorecard(totals: Totals | NumberTotals, some: Batch) -> Scorecard:
        found, groups = some.predictions(*shape), some.groups if rows.group_codes else None
        scores = totals.scores(found)
        card = Scorecard(
            objective, target, scores, found, totals.confusion, totals.n_rows, seed, groups
        )
        return replace(card, is_stratified=answers.is_stratified)

    subgroups = {
        label: scorecard(part, sample.take(subgroup_of[sample.by] == code))
        for code, (label, part) in enumerate(zip(labels, parts, strict=True))
    }
    card = scorecard(overall, sample)
    for warning in card.warnings:
        notice(warning)
    own = answers.objective.threshold if threshold is None else None
    return Evaluation(card, subgroups, by_name, len(rows.group_codes), own, answers.trained_share)


def _settle(
    answers: Answers, positive: Any, threshold: Any, costs: Any
) -> tuple[Objective, Callable[[Batch], Targets]]:
    """The objective with the user's options, and what gives a batch's answers under it."""
    rows, own = answers.rows, answers.objective
    known = np.arange(len(rows.target.values)) < len(answers.known.values)
    objective = own.with_options(rows.target, rows.class_totals, positive, threshold, costs, known)
    if threshold is None and costs is not None:  # They price the answers, and choose no threshold.
        kept = own.threshold if own.positive == objective.positive else None
        objective = replace(objective, threshold=kept, aim=None)
    if threshold is None and answers.has_answers:
        return objective, lambda batch: batch.answers
    if not answers.has_probabilities:
        raise OptionError("--threshold needs probabilities, and these answers have none.")
    if objective.positive is not None and not known[objective.positive]:
        label = rows.target.values[objective.positive]
        raise OptionError(f"The model gives {label!r} no probability, so it can have no threshold.")
    if objective.needs_threshold:
        return _choose_out_of_fold(objective, rows)
    return objective, lambda batch: objective.decide(batch.probabilities)


def _choose_out_of_fold(
    objective: Objective, rows: ScoredRows
) -> tuple[Objective, Callable[[Batch], Codes]]:
    """Each row is answered by a threshold that other rows chose."""
    positive = objective.positive
    assert positive is not None

    def fold_of(batch: Batch) -> Codes:
        return (
            (batch.groups if len(rows.group_codes) > 1 else batch.draws) % DEFAULT_FOLDS
        ).astype(np.int32)

    sample = rows.sample.predictions(len(rows.target.values), positive)
    thresholds = fold_thresholds(objective, sample, Folds(fold_of(rows.sample)))
    return choose_and_tell(objective, sample), lambda batch: predictions_at(
        batch.probabilities, positive, thresholds.take(fold_of(batch), mode="wrap")
    )
