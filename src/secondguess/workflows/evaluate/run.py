"""Scoring a fitted model, or predictions made elsewhere, on labelled rows of any number."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from tempfile import SpooledTemporaryFile
from typing import Any, Unpack

import numpy as np
import pandas as pd

from secondguess.core.model import TableModel
from secondguess.core.scoring.objective import Objective, loss_of
from secondguess.core.scoring.threshold_tuning import choose_and_tell, fold_thresholds
from secondguess.core.scoring.thresholds import predictions_at
from secondguess.core.splitting.crossfit import DEFAULT_FOLDS
from secondguess.core.splitting.folds import Folds
from secondguess.core.targets import check_new_classes
from secondguess.evaluation.scores.scorecard import Scorecard
from secondguess.evaluation.scores.scored_rows import Batch, NumberTotals, ScoredRows, Totals
from secondguess.evaluation.scores.subgroups import subgroup_metrics, subgroups_of
from secondguess.external.fitted import as_fitted, version_of
from secondguess.io.datasets import Dataset, Input, ReadOptions
from secondguess.io.labels import Labels
from secondguess.related.tables import RelatedTables
from secondguess.runtime.arrays import Codes, Targets
from secondguess.runtime.errors import OptionError, notice
from secondguess.workflows.evaluate.batches import (
    BatchPredictor,
    PredictedRows,
)
from secondguess.workflows.evaluate.paired import evaluate_several
from secondguess.workflows.evaluate.paired_result import PairedEvaluation
from secondguess.workflows.evaluate.result import Evaluation
from secondguess.workflows.evaluate.uncertainty import Uncertainty
from secondguess.workflows.label_coverage import tell_of_labels
from secondguess.workflows.losses import judged_by_loss, require_loss
from secondguess.workflows.options import (
    check_run_options,
    check_scoring_options,
    model_or_predictions,
    opened,
    using,
)

# Beyond this, the scored rows wait in a temporary file.
_BYTES_IN_MEMORY = 2**26


def evaluate(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    related: Any = None,
    labels: Any = None,
    on: Any = None,
    predicted: Any = None,
    probabilities: Any = None,
    positive: Any = None,
    threshold: float | str | None = None,
    costs: Any = None,
    loss: str | float | None = None,
    exposure: str | None = None,
    abstain: float | str | None = None,
    coverage: float | str | None = None,
    by: Any = None,
    groups: Any = None,
    time: Any = None,
    metric: str | None = None,
    sample_weight: Any = None,
    scheduler: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    trusted: Collection[str] = (),
    **reading: Unpack[ReadOptions],
) -> Evaluation | PairedEvaluation:
    """Score a model on rows whose targets are known, with 95% intervals; or compare several.

    Parameters
    ----------
    model : fitted model, path, list or None
        As for ``predict``. None for predictions that were made elsewhere. In a list, the first is
        the champion, whose objective judges all, and the result is a `PairedEvaluation`.
    X, scheduler, n_jobs, reading
        As for ``predict``.
    y : column name or array, optional
        The true values. By default, the column named as in training, or else the last.
    related : dict or path, optional
        The related tables of training, as they are now. See ``Related``.
    labels : frame, path or database, optional
        The true values in a table of their own, in which ``y`` then names a column. Rows that
        have no label yet are left out. ``X`` may be a server's log, which needs no ``model``.
    on : column name, list or dict, optional
        The key that joins the labels to the rows. A dict maps the rows' names to the labels'.
    predicted, probabilities
        As for ``audit``.
    positive, threshold, costs
        As for ``train``, and by default as the model was trained. Only ``threshold`` changes a
        model's predictions: ``costs`` price them as they are.
    loss : optional
        As for ``train``: what numeric predictions are judged by first. It changes none of them.
    exposure : column name, optional
        What each row's target and prediction are totals over. Rows are then ranked by their rate.
        By default, the model's own.
    abstain, coverage : float, optional
        Show what these options of ``predict`` would give on these rows.
    by : column name or array, optional
        Give the figures for each value of this too, and the gaps between them.
    groups : column name or array, optional
        Rows that belong together, as those of one patient. The intervals allow for that.
        By default, the group column of training, if these rows have it.
    time : column name, array or True, optional
        With several models, the intervals allow for a difference that moves in time. True takes
        the rows' order. By default, the time column of training, if these rows have it.
    metric : str, optional
        With several models, what decides in place of the objective's own, such as "log_loss".
    sample_weight, random_state
        As for ``train``. By default, the weight column of training, if these rows have it.
    trusted : list of str
        As for ``load``, if ``model`` is a path.
    """
    check_run_options(random_state, n_jobs)
    given = model_or_predictions(
        model, predicted, probabilities, X, reading, loss, exposure, (positive, threshold, costs)
    )
    check_scoring_options(threshold, costs)
    if X is None and model is None and np.ndim(y):
        X = pd.DataFrame({"row": np.arange(len(y))})
    joined = Labels.of(labels, on)
    tables = RelatedTables.of(related, n_jobs)
    table = Input(X, y, reading, weights=sample_weight, labels=joined, related=tables)
    if isinstance(model, list | tuple):
        _refuse("one model, not several", abstain=abstain, coverage=coverage, by=by)
        models = [opened(each, n_jobs, trusted=trusted) for each in model]
        options = {"positive": positive, "threshold": threshold, "costs": costs, "loss": loss}
        keys = {"groups": groups, "time": time, "exposure": exposure}
        with using(scheduler):
            return evaluate_several(
                model, models, table, keys, options | {"metric": metric}, random_state
            )
    _refuse("comparing several models", time=time, metric=metric)
    with using(scheduler), SpooledTemporaryFile(_BYTES_IN_MEMORY) as spill:
        model, table = as_fitted(
            opened(given, n_jobs, trusted=trusted),
            table,
            needs_target=True,
            loss=loss,
            spare=[groups, by, exposure],
        )
        require_loss(model, loss)
        uncertainty = Uncertainty.of(model, abstain, coverage)
        objective = judged_by_loss(model._objective, model.target_, loss)
        keys = {"by": by, "groups": groups, "exposure": exposure}
        predictor = BatchPredictor(model, keys, uncertainty.coverage)
        rows = ScoredRows(model.target_, random_state, spill)
        found = _gathered(predictor, predictor.of_table(table), rows)
        tell_of_labels(joined, model)
        if loss is not None:
            loss_of(objective).check_target(model.target_.name, rows.sample.truth)
        found = replace(found, objective=objective, is_stratified=table.has_sampling_weights)
        name = by if np.isscalar(by) else getattr(by, "name", None) or "by"
        scored = score_rows(found, positive, threshold, costs, str(name), random_state)
        return replace(scored, _uncertainty=uncertainty, _version=version_of(model))


def _refuse(purpose: str, **options: Any) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise OptionError(f"--{given[0]} is for {purpose}. Leave it out.")


@dataclass(frozen=True, eq=False)
class Predicted:
    """The ``rows`` may have classes after those of the ``model``."""

    model: TableModel
    rows: ScoredRows
    objective: Objective
    trained_share: float
    # True for rows that ``monitor`` picked.
    is_stratified: bool = False


def predict_all(
    model: TableModel, batches: Iterable[Dataset], scored: ScoredRows, keys: dict[str, Any]
) -> Predicted:
    """``keys`` are ``by`` and ``groups``: each a name, the values, or None."""
    predictor = BatchPredictor(model, keys)
    return _gathered(predictor, predictor.of_batches(batches), scored)


def _gathered(
    predictor: BatchPredictor, batches: Iterable[PredictedRows], scored: ScoredRows
) -> Predicted:
    for rows in batches:
        keys = map(rows.keys.get, ["by", "groups", "exposure"])
        scored.add(rows.examples, rows.outputs, rows.predictions, *keys)
    model = predictor.model
    return Predicted(model, scored, model._objective, predictor.trained.share)


def score_rows(
    predicted: Predicted, positive: Any, threshold: Any, costs: Any, by_name: str, seed: int
) -> Evaluation:
    rows, target = predicted.rows, predicted.rows.target
    n_known = len(predicted.model.target_.values)
    n_new_rows = int(rows.class_sizes[n_known:].sum())
    check_new_classes(target.values[n_known:], n_new_rows, rows.n_rows, predicted.model.target_)
    if len(rows.group_codes) == 1:
        notice("All these rows are of one group, so there is no interval for other groups.")
    objective, decide = _settle(predicted, positive, threshold, costs)

    def decided(batch: Batch) -> Batch:
        return batch._replace(predicted=decide(batch))

    sample, shape = decided(rows.sample), (len(target.values), objective.positive)
    has_all = predicted.model._has_probabilities or not target.is_nominal
    metrics = [metric for metric in objective.metrics if has_all or metric.basis == "predicted"]
    labels: list[Any] = []
    subgroup_of = np.zeros(1, np.int32)
    if rows.by_codes:
        labels, subgroup_of = subgroups_of(list(rows.by_codes), sample.by)
    kind: Callable[..., Totals | NumberTotals] = Totals if target.is_nominal else NumberTotals
    overall = kind(metrics)
    parts = [kind(subgroup_metrics(objective, predicted.model._has_probabilities)) for _ in labels]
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
        return replace(card, is_stratified=predicted.is_stratified)

    subgroups = {
        label: scorecard(part, sample.take(subgroup_of[sample.by] == code))
        for code, (label, part) in enumerate(zip(labels, parts, strict=True))
    }
    card = scorecard(overall, sample)
    for warning in card.warnings:
        notice(warning)
    own = predicted.objective.threshold if threshold is None else None
    totals = card.totals(subgroup_of[sample.by]) if labels and card.has_totals else None
    return Evaluation(
        card, subgroups, by_name, len(rows.group_codes), own, predicted.trained_share, totals
    )


def _settle(
    predicted: Predicted, positive: Any, threshold: Any, costs: Any
) -> tuple[Objective, Callable[[Batch], Targets]]:
    """The objective with the user's options, and what gives a batch's predictions under it."""
    rows, own = predicted.rows, predicted.objective
    known = np.arange(len(rows.target.values)) < len(predicted.model.target_.values)
    objective = own.with_options(rows.target, rows.class_totals, positive, threshold, costs, known)
    if threshold is None and costs is not None:  # They only price the predictions.
        kept = own.threshold if own.positive == objective.positive else None
        objective = replace(objective, threshold=kept, aim=None)
    if threshold is None and predicted.model._decides:
        return objective, lambda batch: batch.predicted
    if not predicted.model._has_probabilities:
        raise OptionError("--threshold needs probabilities, and these predictions have none.")
    if objective.positive is not None and not known[objective.positive]:
        label = rows.target.values[objective.positive]
        raise OptionError(f"The model gives {label!r} no probability, so it can have no threshold.")
    if objective.needs_threshold:
        return _choose_out_of_fold(objective, rows)
    return objective, lambda batch: objective.decide(batch.probabilities)


def _choose_out_of_fold(
    objective: Objective, rows: ScoredRows
) -> tuple[Objective, Callable[[Batch], Codes]]:
    """Each row is decided by a threshold that other rows chose."""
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
