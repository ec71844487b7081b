"""Several fitted models on the same labelled rows. The first is the champion."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.estimators.exposure import check_rates
from secondguess.core.model import TableModel
from secondguess.core.scoring.metrics import METRICS, Metric, Predictions
from secondguess.core.scoring.objective import Objective, loss_of
from secondguess.core.scoring.threshold_tuning import out_of_fold_predictions
from secondguess.core.splitting.crossfit import DEFAULT_FOLDS
from secondguess.core.splitting.folds import Folds
from secondguess.core.targets import check_new_classes
from secondguess.evaluation.scores.differences import MIN_TIMES, PairedScores
from secondguess.external.fitted import as_fitted
from secondguess.external.inspection import without_wrappers
from secondguess.io.datasets import Input, kept_in_memory
from secondguess.runtime.arrays import Codes, Floats, Indices, Targets
from secondguess.runtime.errors import DataError, OptionError, notice, without_notices
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples
from secondguess.table.schema import Column
from secondguess.table.split_keys import is_name, read_split_keys
from secondguess.workflows.evaluate.batches import BatchPredictor
from secondguess.workflows.evaluate.paired_result import Entrant, PairedEvaluation
from secondguess.workflows.label_coverage import tell_of_labels
from secondguess.workflows.losses import judged_by_loss, require_loss


@dataclass(frozen=True, eq=False)
class _Predicted:
    """One model's predictions of the rows at these ``positions``, in its own order of classes."""

    model: TableModel
    positions: Indices
    truth: np.ndarray
    weights: Floats
    predictions: Targets
    outputs: Floats
    keys: dict[str, np.ndarray]
    trained_share: float | None


def evaluate_several(
    given: Sequence[Any],
    opened: Sequence[Any],
    table: Input,
    keys: dict[str, Any],
    options: dict[str, Any],
    seed: int,
) -> PairedEvaluation:
    """The models as they were ``given``, and once ``opened``. ``keys`` are ``groups``, ``time``
    and ``exposure``, and ``options`` those that say what good means.
    """
    if len(given) < 2:
        raise OptionError("Give two or more models to compare, or one that is not in a list.")
    ours = (x for x in map(without_wrappers, opened) if isinstance(x, TableModel))
    if not table.has_target and (first := next(ours, None)) and hasattr(first, "target_"):
        table = table.changed(y=first.target_.name)
    found: list[_Predicted] = []
    for each in opened:
        # What there is to say of the table is said once.
        with without_notices() if found else nullcontext():
            table = kept_in_memory(table)
            spare = [x for x in keys.values() if is_name(x)]
            model, own = as_fitted(
                each, table, needs_target=True, loss=options["loss"], spare=spare
            )
            if found and model._is_numeric != found[0].model._is_numeric:
                raise DataError("One model predicts classes and another numbers. Give one kind.")
            if model._signature.related is None:  # Another may well take the related tables.
                own = own.changed(related=None)
            found.append(_predict(model, own, keys))
            if len(found) == 1:
                tell_of_labels(table.labels, model)
    rows = reduce(np.intersect1d, (x.positions for x in found))
    at = [np.searchsorted(x.positions, rows) for x in found]
    target = _joint_target(found)
    each_rows = [_as_predictions(x, target).take(own) for x, own in zip(found, at, strict=True)]
    truth, weights = each_rows[0].truth, each_rows[0].weights
    objective = _objective(found[0].model, target, each_rows[0], options)
    known = {
        k: x[own]
        for each, own in zip(found[::-1], at[::-1], strict=True)
        for k, x in each.keys.items()
    }
    groups = pd.factorize(known["groups"], use_na_sentinel=False)[0] if "groups" in known else None
    times = _times(rows, keys["time"], known.get("time"))
    models = [x.model for x in found]
    check_rates(target.name, truth, known.get("exposure"))
    shared: Any = {"truth": truth, "weights": weights, "exposures": known.get("exposure")}
    decided = [
        _decided(
            model,
            replace(own, **shared, positive=objective.positive),
            objective,
            options["threshold"],
            groups,
        )
        for model, own in zip(models, each_rows, strict=True)
    ]
    return PairedEvaluation(
        _entrants(given, found),
        PairedScores(decided, groups, times, seed),
        objective,
        _metrics(objective, models, options["metric"]),
        len(rows),
        0 if groups is None else int(groups.max()) + 1,
        times is not None,
    )


def _predict(model: TableModel, table: Input, keys: dict[str, Any]) -> _Predicted:
    predictor = BatchPredictor(model, keys | {"time": False} if keys["time"] is True else keys)
    batches = list(predictor.of_table(table))
    parts = [
        (x.positions, _truth(x.examples), x.examples.weights, x.predictions, x.outputs)
        for x in batches
    ]
    positions, truth, weights, predictions, outputs = map(np.concatenate, zip(*parts, strict=True))
    values = {name: np.concatenate([x.keys[name] for x in batches]) for name in batches[0].keys}
    # However small the overlap, since a model that remembers rows gains on each of them.
    share = predictor.trained.overlap
    return _Predicted(model, positions, truth, weights, predictions, outputs, values, share)


def _truth(examples: Examples) -> np.ndarray:
    """Classes as labels, since each batch has its own codes."""
    if examples.is_numeric:
        return examples.y
    return np.fromiter(examples.target.values, object)[examples.y]


def _joint_target(found: list[_Predicted]) -> Column:
    """The champion's classes, and then those that only another model or the rows have."""
    target = found[0].model.target_
    if not target.is_nominal:
        return target
    for each in found:
        codes, labels = pd.factorize(each.truth)
        own = each.model.target_
        is_new = own.codes_of(list(labels)) < 0
        check_new_classes(tuple(labels[is_new]), int(is_new[codes].sum()), len(codes), own)
        for values in (own.values, tuple(labels)):
            new = (x for x, code in zip(values, target.codes_of(values), strict=True) if code < 0)
            target = replace(target, values=(*target.values, *new))
    return target


def _as_predictions(found: _Predicted, target: Column) -> Predictions:
    if not target.is_nominal:
        return Predictions(found.truth, found.predictions, found.outputs, found.weights)
    (rows, labels), codes = pd.factorize(found.truth), target.codes_of(found.model.target_.values)
    probabilities = np.zeros((len(rows), len(target.values)))
    probabilities[:, codes] = found.outputs
    truth = target.codes_of(list(labels))[rows]
    return Predictions(truth, codes[found.predictions], probabilities, found.weights)


def _objective(
    champion: TableModel, target: Column, rows: Predictions, options: dict[str, Any]
) -> Objective:
    """The champion's, since that is what the predictions in use are for."""
    require_loss(champion, options["loss"])
    own = judged_by_loss(champion._objective, target, options["loss"])
    totals = rows.confusion.sum(axis=1) if target.is_nominal else np.zeros(0)
    if not target.is_nominal:
        loss_of(own).check_scored(target.name, rows.truth)
    known = np.arange(len(target.values)) < len(champion.target_.values)
    positive, threshold, costs = (options[name] for name in ("positive", "threshold", "costs"))
    return own.with_options(target, totals, positive, threshold, costs, known)


def _decided(
    model: TableModel, rows: Predictions, objective: Objective, threshold: Any, groups: Codes | None
) -> Predictions:
    """Each model predicts as it would in use, unless a threshold is given for all."""
    if threshold is None and model._decides:
        return rows
    if not model._has_probabilities:
        raise OptionError(f"--threshold needs probabilities, and {model._name} gives none.")
    if threshold is None or not objective.needs_threshold:
        return replace(rows, predicted=objective.decide(rows.probabilities))
    units = groups if groups is not None and groups.any() else np.arange(len(rows.truth))
    folds = Folds((units % DEFAULT_FOLDS).astype(np.int32))
    return replace(rows, predicted=out_of_fold_predictions(objective, rows, folds))


def _times(rows: Indices, option: Any, values: np.ndarray | None) -> Floats | None:
    if values is None:
        return rows.astype(np.float64) if option is True else None
    cells = pd.Series(values).infer_objects()
    times = read_split_keys(encode(rows[:, None]), None, cells).times
    if times is not None and len(np.unique(times)) < MIN_TIMES:
        notice("These rows have too few distinct times to show how the difference moves in time.")
        return None
    return None if times is None else np.asarray(times, np.float64)


def _metrics(objective: Objective, models: list[TableModel], name: Any) -> list[Metric]:
    """The one that decides, and then a few that help to read it."""
    lacking = [x for x in models if not x._has_probabilities]
    usable = [x for x in objective.metrics if not lacking or x.basis == "predicted"]
    lead = _steady_lead(objective, models[0]._objective) if name is None else objective.metric(name)
    usable += [lead] * models[0]._is_numeric
    if lead not in usable:
        if name is not None:
            raise OptionError(f"{name} needs probabilities, and {lacking[0]._name} gives none.")
        lead = METRICS["balanced_accuracy"]
    others = ["rmse", "mae"] if models[0]._is_numeric else ["accuracy", "log_loss", "auc"]
    others = ["precision", "recall", "log_loss"] if objective.sets_predictions else others
    return list(dict.fromkeys([lead, *(x for x in usable if x.name in others)]))


def _steady_lead(objective: Objective, own: Objective) -> Metric:
    """The same every month, so not by these rows' base rate. A champion that knows none of its
    own is judged by the log loss, which suits any.
    """
    if objective.sets_predictions or objective.positive == own.positive:
        return replace(objective, is_rare=own.is_rare).lead
    return METRICS["log_loss"]


def _entrants(given: Sequence[Any], found: list[_Predicted]) -> list[Entrant]:
    versions = [x.model.version_ for x in found]
    shares = {version: x.trained_share or 0 for version, x in zip(versions, found, strict=True)}
    entrants = []
    for position, (source, each) in enumerate(zip(given, found, strict=True)):
        name = str(source) if isinstance(source, str | os.PathLike) else f"model {position}"
        # A correction holds its parent, and so all that its parent learned.
        inherited = shares.get(each.model.parent_ or "", 0)
        share = max(inherited, each.trained_share or 0) or each.trained_share
        entrants.append(Entrant(name, versions[position], share))
    return entrants
