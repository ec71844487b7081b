"""Corrected models: the old model, the pool of its corrections, and the limit on changes."""

from dataclasses import replace

import numpy as np

from secondguess.core.scoring.losses import COUNT_FLOOR, Loss
from secondguess.core.scoring.objective import Objective
from secondguess.ensembles.correction.changes import CLEARANCE, HALVINGS, mistake_costs
from secondguess.ensembles.correction.classifier import DOUBT, CorrectedClassifier
from secondguess.ensembles.correction.members import RETRAIN
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.ensembles.correction.old_model import OldModel
from secondguess.ensembles.correction.regressor import CorrectedRegressor
from secondguess.external.models import GivenClasses, OutsideModel
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.converters import adjustments, given_answers
from secondguess.storage.onnx.dispatch import convert, decide, outputs, predictions
from secondguess.storage.onnx.preparer import prepared
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor, as_tensor
from secondguess.table.schema import Column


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
        old = _pooled(model, rows, ops.where(model.unknown_, 1 / n_classes, softened))
    return _limit_changes(old, said, model._objective, model.least_saving_)


@convert.register
def _corrected_regressor(model: CorrectedRegressor, rows: Rows) -> Tensor:
    _, old = _old_predictions(model.old, rows, model.target_)
    assert old is not None
    if not model.members_:
        return old
    new = _pooled(model, rows, old)
    if model._loss.name == "poisson":
        new = ops.maximum(new, 0)
    return ops.where(_losses(model._loss, new, old) > model.least_saving_, new, old)


def _old_predictions(
    old: OldModel, rows: Rows, target: Column
) -> tuple[Tensor | None, Tensor | None]:
    """The twin of ``old.predict``."""
    model = old.model
    if isinstance(model, OutsideModel):
        raise given_answers.old_model_not_ours(model._name)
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
        stated = given_answers.given_probabilities(model, rows)
        given = ops.normalized(ops.where(stated.max(1, keepdims=True) > 0, stated, given))
    known = np.flatnonzero(codes >= 0)
    return own, ops.spread_columns(given[:, known], codes[known], len(target.values))


def _pooled(model: CorrectedModel, rows: Rows, old: Tensor) -> Tensor:
    visible = [at for at in range(len(rows.schema)) if at not in model.hidden]
    features = prepared(model.preparer_, rows.select(visible))
    scores = adjustments.scores(model.link_, old)
    stacked = features.with_columns([Column("old score")] * scores.shape[1], scores)
    weights, each = [model.weights_[0]], [old]
    for member, weight in zip(model.members_, model.weights_[1:], strict=True):
        if weight:
            weights.append(weight)
            each.append(outputs(member.model, features if member.name == RETRAIN else stacked))
    return adjustments.pooled(model.link_, np.array(weights), ops.stack(each))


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
    """The twin of ``loss.of_rows``."""
    errors = truth - predictions
    if loss.level is not None:
        return ops.maximum(errors * loss.level, errors * (loss.level - 1))
    if loss.name == "poisson":
        means = ops.maximum(predictions, COUNT_FLOOR)
        return (ops.where(truth > 0, truth * ops.log(truth / means), 0) - truth + means) * 2
    return abs(errors) if loss.name == "absolute" else errors * errors
