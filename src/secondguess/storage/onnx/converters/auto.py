"""``auto``: the preparer, the pool's members, their calibration and their mixture."""

from typing import Any

import numpy as np

from secondguess.ensembles.auto.classifier import AutoClassifier
from secondguess.ensembles.auto.members import FittedPool
from secondguess.ensembles.auto.mixture import (
    MIXTURE_FLOOR,
    Adjustment,
    LogMixture,
    Mixture,
    Temperature,
)
from secondguess.ensembles.auto.pairs import Pair
from secondguess.ensembles.auto.pool import Pool
from secondguess.ensembles.auto.regressor import AutoRegressor
from secondguess.ensembles.auto.second_level import first_output
from secondguess.ensembles.auto.text import TextLinear
from secondguess.learners.neural.tabular.estimator import TabularNetwork
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.converters.networks import exact_probabilities
from secondguess.storage.onnx.dispatch import convert, outputs
from secondguess.storage.onnx.preparer import for_learner
from secondguess.storage.onnx.table import Rows
from secondguess.storage.onnx.tensor import Tensor, apply
from secondguess.table.schema import Column


@convert.register
def _classifier(model: AutoClassifier, rows: Rows) -> Tensor:
    return outputs(model.ensemble_, for_learner(model.preparer_, rows))


@convert.register
def _pool(model: Pool, rows: Rows) -> Tensor:
    if model.members_:
        calibrations: list[Any] = [member.calibration for member in model.members_]
        found = _mixed(model.mixture_, _sharpened(calibrations, _of_members(model, rows)))
    else:
        found = rows.repeat([1.0])
    return ops.spread_columns(found, model.present_, len(model.target_.values))


@convert.register
def _regressor(model: AutoRegressor, rows: Rows) -> Tensor:
    mixture: Any = model.mixture_
    calibrations: list[Any] = [member.calibration for member in model.members_]
    of_members = _adjusted(
        calibrations, _of_members(model, for_learner(model.preparer_, rows))[:, :, 0]
    )
    return _adjusted([mixture.adjustment], of_members @ mixture.weights[:, None])


def _of_members(pool: FittedPool, rows: Rows) -> Tensor:
    """Of shape (rows, members, outputs), before calibration."""
    plain = (
        rows.select(np.delete(np.arange(len(rows.schema)), pool._hidden)) if pool._hidden else rows
    )
    paired = _with_pairs(plain, pool.pairs_)
    read = {name for member in pool.members_ for name in member.reads}
    found: dict[str, Tensor] = {}
    for x in pool.members_:
        given = paired if x.takes_pairs else plain if x.hidden else rows
        if x.reads:
            given = Rows(x.model.schema_, _second_level_cells(pool, x.reads, found))
        # The second level's thresholds would magnify the rounding of single precision.
        is_exact = x.name in read and isinstance(x.model, TabularNetwork)
        found[x.name] = (exact_probabilities if is_exact else outputs)(x.model, given)
    return ops.stack(list(found.values()))


def _second_level_cells(
    pool: FittedPool, names: tuple[str, ...], found: dict[str, Tensor]
) -> Tensor:
    by_name: dict[str, Any] = {member.name: member.calibration for member in pool.members_}
    calibrations, of_members = [by_name[x] for x in names], ops.stack([found[x] for x in names])
    if pool._is_numeric:
        return _adjusted(calibrations, of_members[:, :, 0])
    first = first_output(of_members.shape[2])
    return _sharpened(calibrations, of_members)[:, :, first:].reshape_rows(-1)


@convert.register
def _text_linear(model: TextLinear, rows: Rows) -> Tensor:
    models, classes = np.nonzero(model.columns_ >= 0)
    slopes = model.powers_[1 + models, None] * np.eye(len(model.log_shares_))[classes]
    scores = rows.cells[:, model.columns_[models, classes]] @ slopes
    return ops.softmax(scores + model.powers_[0] * model.log_shares_)


def _with_pairs(rows: Rows, pairs: list[Pair]) -> Rows:
    if not pairs:
        return rows
    first, second = (
        rows.cells[:, [x.first for x in pairs]],
        rows.cells[:, [x.second for x in pairs]],
    )
    if np.isfinite(bounds := np.array([pair.bounds for pair in pairs])).any():
        low, high = bounds.T  # By comparing, which leaves a missing value as it is.
        first, second = (
            ops.where(x < low, low, ops.where(x > high, high, x)) for x in (first, second)
        )
    cells = ops.where(np.array([pair.is_ratio for pair in pairs]), first / second, first - second)
    columns = [Column(pair.name(rows.schema.names)) for pair in pairs]
    return rows.with_columns(columns, ops.where(apply("IsInf", cells), np.nan, cells))


def _sharpened(temperatures: list[Temperature], of_members: Tensor) -> Tensor:
    """Each member's probabilities, by its own temperature."""
    floors, powers = np.array([[[x.floor], [x.power]] for x in temperatures]).transpose(1, 0, 2)
    return ops.softmax(ops.log(of_members + floors) * powers)


def _mixed(mixture: Any, of_members: Tensor) -> Tensor:
    def weighted_sum(weights: np.ndarray, terms: Tensor) -> Tensor:
        return (terms * weights[:, None]).sum(1, keepdims=True)

    if isinstance(mixture, Mixture):
        return _sharpened([mixture.sharpening], weighted_sum(mixture.weights, of_members))[:, 0]
    assert isinstance(mixture, LogMixture)
    terms = ops.concatenate([of_members, weighted_sum(mixture.mean_weights, of_members)])
    logs = ops.log(terms + MIXTURE_FLOOR * min(1, 10 / terms.shape[-1]))
    return ops.softmax(weighted_sum(mixture.powers, logs)[:, 0])


def _adjusted(adjustments: list[Adjustment], predicted: Tensor) -> Tensor:
    """Each column, by its own adjustment."""
    low, high, factor, shift = np.array([(x.low, x.high, x.factor, x.shift) for x in adjustments]).T
    return ops.minimum(ops.maximum(predicted * factor + shift, low), high)
