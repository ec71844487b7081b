"""Models made of others: voting, bagging, AdaBoost, stacking, costs, and wrappers."""

import numpy as np

from secondguess.core.estimators.adapter import Adapter, BaseAdapter
from secondguess.core.estimators.exposure import RateRegressor
from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.model import TableModel
from secondguess.ensembles.bagging import Bagging
from secondguess.ensembles.boosting import AdaBoostClassifier
from secondguess.ensembles.costs import CostSensitiveClassifier
from secondguess.ensembles.rectifier.classifier import AssorterRectifierClassifier
from secondguess.ensembles.rectifier.guard import mix
from secondguess.ensembles.rectifier.ranks import RankLabels
from secondguess.ensembles.stacking import Stacking
from secondguess.ensembles.voting import Voting
from secondguess.runtime.arrays import Floats
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.dispatch import convert, not_ours, outputs, predictions
from secondguess.storage.onnx.preparer import for_learner
from secondguess.storage.onnx.table import Rows
from secondguess.storage.onnx.tensor import Tensor


@convert.register
def _voting(model: Voting, rows: Rows) -> Tensor:
    weights = model._weights()
    votes = [_votes(member, rows, model.voting) for member in model.estimators_]
    return _total(votes, weights) / weights.sum()


@convert.register
def _bagging(model: Bagging, rows: Rows) -> Tensor:
    members = zip(model.estimators_, model.estimators_features_, strict=True)
    votes = [_votes(member, rows.select(columns), model.voting) for member, columns in members]
    return _total(votes, np.ones(len(votes))) / len(votes)


@convert.register
def _adaboost(model: AdaBoostClassifier, rows: Rows) -> Tensor:
    if len(model.estimators_) == 1:
        return outputs(model.estimators_[0], rows)
    votes = _total([_votes(x, rows, "hard") for x in model.estimators_], model.estimator_weights_)
    votes = votes / max(model.estimator_weights_.sum() / np.log1p(model.n_rows_), 1)
    return ops.softmax_keeping_ties(ops.where(model.seen_classes_, votes, -np.inf))


@convert.register
def _stacking(model: Stacking, rows: Rows) -> Tensor:
    passed, final = list(model._passed_on()), model.final_estimator_
    opinions = ops.concatenate([outputs(member, rows)[:, passed] for member in model.estimators_])
    if not model.passthrough:
        return outputs(final, Rows(final.schema_, opinions))
    return outputs(final, rows.with_columns(final.schema_.columns[len(rows.schema) :], opinions))


@convert.register
def _cost_sensitive(model: CostSensitiveClassifier, rows: Rows) -> Tensor:
    """The costs are in its objective."""
    return outputs(model.estimator_, rows)


def _votes(member: TableModel, rows: Rows, voting: str) -> Tensor:
    found = outputs(member, rows)
    return found if voting == "soft" else ops.one_hot(predictions(member, found), found.shape[1])


def _total(votes: list[Tensor], weights: Floats) -> Tensor:
    return ops.sum_in_order(ops.stack(votes) * weights[:, None], 1)


@convert.register
def _prepared(model: PreparedModel, rows: Rows) -> Tensor:
    return outputs(model.estimator_, for_learner(model.preparer_, rows))


@convert.register
def _rate(model: RateRegressor, rows: Rows) -> Tensor:
    """ONNX can refuse nothing, so an exposure that is missing or negative gives NaN."""
    exposures = rows.cells[:, [model.exposure_position_]]
    return _prepared(model, rows) * ops.where(exposures >= 0, exposures / model.unit_, np.nan)


@convert.register
def _adapter(model: BaseAdapter, rows: Rows) -> Tensor:
    inner = model.estimator_
    if not isinstance(inner, TableModel) or model.design_ is not None:
        raise not_ours(model.estimator if inner is None else inner)
    found = outputs(inner, rows.matching(inner))
    if not isinstance(model, Adapter):
        return found
    known = found[:, model.estimator_._class_order()]
    return ops.spread_columns(known, model.class_codes_, len(model.target_.values))


@convert.register
def _rectified(model: AssorterRectifierClassifier, rows: Rows) -> Tensor:
    assorted = outputs(model.assorter_, rows)
    if model.rectifier_ is None:
        return assorted
    order = rank_order(assorted)
    if added := model.rectifier_.schema_.columns[len(rows.schema) :]:
        cells = [order[:, :1].astype(np.float64)]
        if len(added) > 1:
            rounded = ops.rounded(assorted, 6)
            best_two = ops.take_along_axis(rounded, order[:, :2], axis=1)
            cells += [best_two[:, :1] - best_two[:, 1:], rounded]
        rows = rows.with_columns(added, ops.concatenate(cells))
    rectified = to_classes(model.labels_, outputs(model.rectifier_, rows), order)
    return mix(assorted, rectified, model.blend_)  # type: ignore[arg-type, return-value]


def rank_order(probabilities: Tensor) -> Tensor:
    return ops.top_k(probabilities, probabilities.shape[1])[1]


def to_classes(labels: RankLabels, of_labels: Tensor, order: Tensor) -> Tensor:
    ranks = np.eye(order.shape[1])
    if (labels.classes >= 0).any():
        fits = order[:, labels.ranks].equals(labels.classes) | (labels.classes < 0)
        of_labels = of_labels * fits.astype(np.float64)
    of_ranks = of_labels @ ranks[labels.ranks]
    of_ranks = ops.where(of_ranks.max(1, keepdims=True) > 0, of_ranks, ranks[0])
    return ops.put_along_axis(of_ranks, order, ops.normalized(of_ranks), axis=1)
