"""Corrected models: the old model, the pool of its corrections, and the limit on changes."""

from dataclasses import replace

import numpy as np

from secondguess.core.estimators.classifier import TableClassifier
from secondguess.core.estimators.model import TableModel
from secondguess.core.given_numbers import GivenNumbers
from secondguess.core.scoring.losses import COUNT_FLOOR, Loss
from secondguess.core.scoring.objective import Objective
from secondguess.ensembles.correction.changes import CLEARANCE, HALVINGS, mistake_costs
from secondguess.ensembles.correction.classifier import DOUBT, CorrectedClassifier
from secondguess.ensembles.correction.members import RETRAIN
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.ensembles.correction.old_models import AnswerColumns, FittedModel, OldModel
from secondguess.ensembles.correction.regressor import CorrectedRegressor
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.converters import adjustments, given_answers
from secondguess.storage.onnx.dispatch import convert, decide, outputs
from secondguess.storage.onnx.preparer import prepared
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor, as_tensor
from secondguess.table.schema import Column


@convert.register
def _corrected_classifier(model: CorrectedClassifier, rows: Rows) -> Tensor:
    said, given = _ask(model.old, rows, model.target_)
    n_classes = len(model.target_.values)
    if given is not None and (said is None or not model.own_answers):
        said = decide(model.old_objective_, given)
    assert said is not None
    old = ops.one_hot(said, n_classes) if given is None else given
    if model.members_:
        softened = old if model.has_probabilities_ else old * (1 - DOUBT) + DOUBT / n_classes
        old = _pooled(model, rows, ops.where(model.unknown_, 1 / n_classes, softened))
    return _limit_changes(old, said, model._objective, model.least_saving_)


@convert.register
def _corrected_regressor(model: CorrectedRegressor, rows: Rows) -> Tensor:
    _, old = _ask(model.old, rows, model.target_)
    assert old is not None
    if not model.members_:
        return old
    new = _pooled(model, rows, old)
    if model._loss.name == "poisson":
        new = ops.maximum(new, 0)
    return ops.where(_losses(model._loss, new, old) > model.least_saving_, new, old)


def _ask(old: OldModel, rows: Rows, target: Column) -> tuple[Tensor | None, Tensor | None]:
    """The twin of ``old.ask``."""
    if isinstance(old, AnswerColumns):
        ranked = outputs(old.given, rows)
        if isinstance(old.given, GivenNumbers) or old.given.predicted is None:
            return None, ranked
        if not old.given.probabilities:
            return ranked.argmax(1), None
        given = given_answers.given_probabilities(old.given, rows)
        given = ops.where(given.max(1, keepdims=True) > 0, given, ranked)
        return ranked.argmax(1), ops.normalized(given)
    if not (isinstance(old, FittedModel) and isinstance(old.model, TableModel)):
        raise given_answers.old_model_not_ours(old.name)
    rows = rows.select(old.columns)
    if not old.takes_frame:
        rows = replace(rows, schema=replace(rows.schema, named=False, labelled=False))
    if not isinstance(old.model, TableClassifier):
        return None, outputs(old.model, rows.matching(old.model))
    said, given = given_answers.ask(old.model, rows)
    codes = target.codes_of(old.model.classes_.tolist()).astype(np.int64)
    return ops.take(codes, said), ops.spread_columns(given, codes, len(target.values))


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


def _losses(loss: Loss, truth: Tensor, answers: Tensor) -> Tensor:
    """The twin of ``loss.of_rows``."""
    errors = truth - answers
    if loss.level is not None:
        return ops.maximum(errors * loss.level, errors * (loss.level - 1))
    if loss.name == "poisson":
        means = ops.maximum(answers, COUNT_FLOOR)
        return (ops.where(truth > 0, truth * ops.log(truth / means), 0) - truth + means) * 2
    return abs(errors) if loss.name == "absolute" else errors * errors
