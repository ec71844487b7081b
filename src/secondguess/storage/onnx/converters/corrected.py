"""Corrected models: the old model, the members that add to its scores, and the limit on changes."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.exposure import LEAST_EXPOSURE
from secondguess.core.scoring.losses import COUNT_FLOOR, Loss
from secondguess.core.scoring.objective import Objective
from secondguess.ensembles.correction import links
from secondguess.ensembles.correction.boosting import BoostedCorrection
from secondguess.ensembles.correction.candidates import (
    MAX_DEVIATIONS,
    AdditiveCorrection,
    Offset,
    RankCorrection,
    Recalibration,
)
from secondguess.ensembles.correction.changes import CLEARANCE, HALVINGS, mistake_costs
from secondguess.ensembles.correction.classifier import DOUBT, CorrectedClassifier
from secondguess.ensembles.correction.dates import DateLimits
from secondguess.ensembles.correction.links import TINY, Link, NumberLink
from secondguess.ensembles.correction.members import EVERYTHING, IS_NEW, RETRAIN
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.ensembles.correction.old_files import _AuditedModel
from secondguess.ensembles.correction.old_model import OldModel
from secondguess.ensembles.correction.regressor import CorrectedRegressor
from secondguess.external.models import MARGIN, GivenClasses, GivenNumbers, OutsideModel
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError
from secondguess.storage.onnx import design, ops
from secondguess.storage.onnx.converters.ensembles import rank_order, to_classes
from secondguess.storage.onnx.converters.trees import sum_of_scores
from secondguess.storage.onnx.dispatch import convert, decide, outputs, predictions
from secondguess.storage.onnx.preparer import for_learner
from secondguess.storage.onnx.table import Rows
from secondguess.storage.onnx.tensor import Tensor, as_tensor
from secondguess.table.schema import Column


def _link_scores(link: Link, old: Tensor) -> Tensor:
    if isinstance(link, NumberLink):
        if link.is_log:
            return ops.log(ops.maximum(old / link.centre, links.LEAST_SHARE)) / link.unit
        return (old - link.centre) / link.unit
    logs = _floored_log(old)
    return ops.rounded(logs - logs.mean(1, keepdims=True), links.SCORE_DECIMALS)


def _link_pooled(link: Link, weights: Floats, of_members: Tensor) -> Tensor:
    """From outputs of shape (rows, members, outputs)."""
    if isinstance(link, NumberLink):
        return (of_members * weights[:, None]).sum(1)
    return ops.softmax((_floored_log(of_members) * weights[:, None]).sum(1))


def _floored_log(probabilities: Tensor) -> Tensor:
    return ops.log(probabilities + links.POOLING_FLOOR)


def _outputs(link: Link, found: Tensor) -> Tensor:
    if not isinstance(link, NumberLink):
        return ops.softmax(found)
    if link.is_log:
        return ops.exp(ops.minimum(found * link.unit, links.MAX_LOG)) * link.centre
    return found * link.unit + link.centre


def _recalibrated(offsets: list[Offset], rows: Rows) -> Tensor:
    """The mean of what these make of the old scores, which are the last columns."""
    shifts = np.mean([each.shifts for each in offsets], axis=0)
    return rows.cells[:, -len(shifts) :] * np.mean([each.scale for each in offsets]) + shifts


@convert.register
def _recalibration(model: Recalibration, rows: Rows) -> Tensor:
    return _outputs(model.link, _recalibrated([model.offset_], rows))


@convert.register
def _additive(model: AdditiveCorrection, rows: Rows) -> Tensor:
    layout, slopes = model.design_, model.offset_.slopes
    numbers, n_numbers = design.numbers(layout, rows), len(layout.numeric)
    bounded, lows = ops.softly_clipped(numbers, MAX_DEVIATIONS), model.knots_[:-1]
    ramps = (numbers[:, None] - lows) / np.maximum(np.diff(model.knots_, axis=0), 1e-9)
    curves = [bounded, ops.clip(ramps, 0, 1).reshape_rows(-1)]
    of_curves = np.vstack([slopes[:n_numbers], slopes[layout.width :]]) / 2
    found = _recalibrated([model.offset_], rows) + ops.concatenate(curves) @ of_curves
    if layout.width > n_numbers:
        of_hot = np.pad(slopes[: layout.width], [(0, 1), (0, 0)])
        found += ops.take(of_hot, design.hot_columns(layout, rows)).sum(1)
    return _outputs(model.link, found)


@convert.register
def _boosted(model: BoostedCorrection, rows: Rows) -> Tensor:
    found = _recalibrated([each.start for each in model.models_], rows)
    added = sum_of_scores([each.trees for each in model.models_], rows.cells)
    # Of two classes, the trees score only the second.
    n_outputs = found.shape[1]
    added = ops.spread_columns(added, np.arange(n_outputs)[-added.shape[1] :], n_outputs)
    return _outputs(model.link, found + added / len(model.models_))


@convert.register
def _ranks(model: RankCorrection, rows: Rows) -> Tensor:
    order = rank_order(rows.cells[:, -len(model.target_.values) :])
    return to_classes(model.labels_, outputs(model.rectifier_, rows), order)


def old_model_not_ours(name: str) -> DataError:
    return DataError(
        f"The model corrects {name}, which is not one of secondguess's models, so it cannot be "
        "exported. Put that model's predictions in columns, and correct those: correct(None, X, y, "
        "probabilities=[...]), or predicted=... for classes or numbers. The file then takes those "
        "columns as inputs too."
    )


@convert.register
def _audited_model(model: _AuditedModel, rows: Rows) -> Tensor:
    if not isinstance(model.estimator_, TableClassifier):
        raise old_model_not_ours(type(model.estimator_).__name__)
    frozen = model.estimator_
    declared = outputs(frozen, rows.matching(frozen))
    ranked = _prediction_first(declared, predictions(frozen, declared))[:, frozen._class_order()]
    return ops.spread_columns(ranked, model.class_codes_, len(model.target_.values))


@convert.register
def _given_numbers(model: GivenNumbers, rows: Rows) -> Tensor:
    return ops.fill_missing(rows.cells[:, [model.predicted]], model.mean_)


@convert.register
def _given_classes(model: GivenClasses, rows: Rows) -> Tensor:
    if model.predicted is None:
        return _or_even(given_probabilities(model, rows))
    codes = _given_codes(model, rows, model.predicted)
    if not model.probabilities:
        return _or_even(ops.one_hot(codes, len(model.target_.values)))
    given = _or_even(given_probabilities(model, rows))
    return _prediction_first(given, ops.where(codes < 0, given.argmax(1), codes))


def given_probabilities(model: GivenClasses, rows: Rows) -> Tensor:
    """With 0 for one that is missing or negative."""
    positions, n_classes = np.array(model.probabilities), len(model.target_.values)
    classes = np.flatnonzero(positions >= 0)
    given = ops.spread_columns(rows.cells[:, positions[classes]], classes, n_classes)
    if model.remainder is not None:
        left = 1 - ops.sum_in_order(given, 1)[:, None]
        given = ops.where(np.arange(n_classes) == model.remainder, left, given)
    return ops.where(given > 0, given, 0)


def _or_even(given: Tensor) -> Tensor:
    return ops.normalized(ops.where(given.max(1, keepdims=True) > 0, given, 1))


def _given_codes(model: GivenClasses, rows: Rows, position: int) -> Tensor:
    """-1 for a missing value, and for a label that is no class."""
    column, target = rows.schema[position], model.target_
    if column.is_nominal:
        return ops.take(np.append(target.codes_of(column.values), -1), rows.codes([position])[:, 0])
    numbers = [0.0, 1.0]  # They may stand for false and true.
    for label in target.values:
        with suppress(TypeError, ValueError):
            numbers.append(float(label))
    codes = target.codes_of([int(x) if x.is_integer() else x for x in numbers])
    is_number = rows.cells[:, [position]].equals(numbers).astype(np.int64)
    return (is_number * (codes + 1)).max(1) - 1


def _prediction_first(probabilities: Tensor, predicted: Tensor) -> Tensor:
    is_predicted = predicted[:, None].equals(np.arange(probabilities.shape[1]))
    highest = probabilities.max(1, keepdims=True)
    raised = ops.normalized(ops.where(is_predicted, highest + MARGIN, probabilities))
    return ops.where(probabilities.argmax(1).equals(predicted)[:, None], probabilities, raised)


@convert.register
def _corrected_classifier(model: CorrectedClassifier, rows: Rows) -> Tensor:
    said, given = _old_predictions(model.old, rows, model.target_)
    n_classes = len(model.target_.values)
    if given is not None and (said is None or not model.own_predictions):
        said = decide(model.old_objective_, given)
    assert said is not None
    old = ops.one_hot(said, n_classes) if given is None else given
    if model.members_:
        softened = old if model.has_probabilities_ else old * (1 - DOUBT) + DOUBT / n_classes
        new = _pooled(model, rows, ops.where(model.unknown_, 1 / n_classes, softened))
        taken, wanted = ops.maximum(old - new, 0) * model.steps_, ops.maximum(new - old, 0)
        shares = wanted / ops.maximum(wanted.sum(1, keepdims=True), TINY)
        old = old - taken + shares * taken.sum(1, keepdims=True)
    return _limit_changes(old, said, model._objective, model.least_saving_)


@convert.register
def _corrected_regressor(model: CorrectedRegressor, rows: Rows) -> Tensor:
    _, old = _old_predictions(model.old, rows, model.target_)
    assert old is not None
    if not model.members_:
        return old
    if model.exposure is None:
        return _corrected_numbers(model, rows, old)
    exposures = rows.cells[:, [model.exposure]] / model.exposure_unit_
    rates = _corrected_numbers(model, rows, old / ops.maximum(exposures, LEAST_EXPOSURE))
    return rates * ops.where(exposures >= 0, exposures, np.nan)


def _corrected_numbers(model: CorrectedRegressor, rows: Rows, old: Tensor) -> Tensor:
    new = old * (1 - model.steps_) + _pooled(model, rows, old) * model.steps_
    if model._loss.power is not None:
        new = ops.maximum(new, 0)
    if model.least_saving_ == -np.inf:
        return new
    return ops.where(_losses(model._loss, new, old) > model.least_saving_, new, old)


def _old_predictions(
    old: OldModel, rows: Rows, target: Column
) -> tuple[Tensor | None, Tensor | None]:
    """The twin of ``old.predict``."""
    model = old.model
    if isinstance(model, OutsideModel):
        raise old_model_not_ours(model._name)
    rows = rows.select(old.columns)
    pairs = zip(rows.schema, old.positions, strict=True)
    named = tuple(replace(column, name=model.schema_[at].name) for column, at in pairs)
    rows = Rows(replace(model.schema_, columns=named), rows.cells)
    rows = rows.among(model.schema_, old.positions)
    given = outputs(model, rows)
    if model._is_numeric:
        return None, given
    codes = target.codes_of(model.target_.values).astype(np.int64)
    own = ops.take(codes, predictions(model, given)) if model._decides else None
    if not model._has_probabilities:
        return own, None
    if isinstance(model, GivenClasses):  # Without its predicted class raised to the top.
        stated = given_probabilities(model, rows)
        given = ops.where(stated.max(1, keepdims=True) > 0, stated, given)
        sums = ops.sum_in_order(given, 1)[:, None]
        given = given / ops.where(abs(sums - 1) < 1e-6, 1, sums)
    known = np.flatnonzero(codes >= 0)
    return own, ops.spread_columns(given[:, known], codes[known], len(target.values))


def _pooled(model: CorrectedModel, rows: Rows, old: Tensor) -> Tensor:
    visible = [at for at in range(len(rows.schema)) if at not in model.hidden]
    features = for_learner(model.preparer_, rows.select(visible))
    if limits := model._limits_for(features.schema):
        features = _within(limits, features)
    scores = _link_scores(model.link_, old)
    if model.exposure is not None:
        scores = ops.rounded(scores, links.SCORE_DECIMALS)
    stacked = features.with_columns([Column("old score")] * scores.shape[1], scores)
    weights, each = [model.weights_[0]], [old]
    for member, weight in zip(model.members_, model.weights_[1:], strict=True):
        if weight:
            weights.append(weight)
            own = features if member.name in (RETRAIN, EVERYTHING) else stacked
            if member.name == EVERYTHING:
                own = own.with_columns([IS_NEW], ops.where(scores[:, :1] > 0, 1.0, 1.0))
            each.append(outputs(member.model, own))
    pooled = _link_pooled(model.link_, np.array(weights), ops.stack(each))
    return pooled if model.shifts_ is None else _shifted(model.link_, pooled, model.shifts_)


def _within(limits: DateLimits, rows: Rows) -> Rows:
    lows, highs = np.full(len(rows.schema), -np.inf), np.full(len(rows.schema), np.inf)
    lows[limits.positions], highs[limits.positions] = limits.lows, limits.highs
    cells = rows.cells  # Compared, since a missing cell must stay so.
    return Rows(rows.schema, ops.where(cells < lows, lows, ops.where(cells > highs, highs, cells)))


def _shifted(link: Link, found: Tensor, shifts: Floats) -> Tensor:
    if not isinstance(link, NumberLink):
        return ops.normalized(found * np.exp(shifts))
    return found * np.exp(link.unit * shifts) if link.is_log else found + link.unit * shifts


def _limit_changes(start: Tensor, old: Tensor, objective: Objective, least: float) -> Tensor:
    if least == -np.inf:
        return start
    n_classes, new = start.shape[1], decide(objective, start)
    costs = mistake_costs(objective, n_classes).T
    saved = (start * (ops.take(costs, old) - ops.take(costs, new))).sum(1)
    is_held = ~new.equals(old) & (saved <= least)
    step, share = ops.one_hot(old, n_classes) - start, as_tensor(1.0)
    for halving in range(1, HALVINGS + 1):
        less = share - 0.5**halving
        is_enough = decide(objective, start + step * less).equals(old)
        share = ops.where(is_enough[:, None], less, share)
    return ops.where(is_held[:, None], start + ops.minimum(share + CLEARANCE, 1) * step, start)


def _losses(loss: Loss, truth: Tensor, predictions: Tensor) -> Tensor:
    """The twin of the regressor's ``_savings``."""
    errors = truth - predictions
    if loss.level is not None:
        return ops.maximum(errors * loss.level, errors * (loss.level - 1))
    if loss.power is not None:
        truth, means = (ops.maximum(x, COUNT_FLOOR) for x in (truth, predictions))
        return _deviance(truth, means, loss.power)
    return abs(errors) if loss.name == "absolute" else errors * errors


def _deviance(truth: Tensor, means: Tensor, power: float) -> Tensor:
    ratios, low, high = truth / means, 1 - power, 2 - power
    if power == 1:
        return (truth * ops.log(ratios) - truth + means) * 2
    if power == 2:
        return (ratios - ops.log(ratios) - 1) * 2
    halves = ops.exp(ops.log(ratios) * high) / (low * high) - ratios / low + 1 / high
    return ops.maximum(halves, 0) * ops.exp(ops.log(means) * high) * 2
