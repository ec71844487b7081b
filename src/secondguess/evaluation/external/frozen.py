"""Another library's fitted classifier or regressor, made to take encoded tables."""

from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator

from secondguess.core.estimators.adapter import Adapter, RegressorAdapter
from secondguess.core.estimators.model import TableModel
from secondguess.evaluation.external.other_models import own_objective
from secondguess.runtime.errors import DataError
from secondguess.runtime.options import REGRESSOR
from secondguess.runtime.unfitted import unfitted
from secondguess.table.examples import Examples
from secondguess.table.schema import Column
from secondguess.table.table import Table

_TRIAL_ROWS = 20


def check_other_model(model: Any) -> None:
    if not (REGRESSOR.accepts(model) or hasattr(model, "classes_")):
        raise unfitted(model)


def frozen(model: Any, table: Table, name: str, adapter: type[Adapter] = Adapter) -> TableModel:
    """For tables like this one, and a target of this name. ``adapter`` wraps a classifier."""
    wrapped: TableModel
    if REGRESSOR.accepts(model):
        wrapped, target = RegressorAdapter(FrozenEstimator(model)), Column(name)
    else:
        wrapped = adapter(FrozenEstimator(model))
        target = Column(name, "nominal", tuple(np.asarray(model.classes_).tolist()))
    with_columns(wrapped, table, target)
    if wrapped._is_numeric:
        wrapped.objective_ = own_objective(model)
    try:
        wrapped._outputs_encoded(table.take(slice(_TRIAL_ROWS)))
    except NotFittedError:
        raise unfitted(model) from None
    except (ValueError, TypeError, KeyError) as error:
        raise DataError(
            f"The {type(model).__name__} cannot answer for these rows: {error}\n"
            "Give frames with the columns, and the types, that it was trained on."
        ) from error
    return wrapped


def with_columns(model: TableModel, table: Table, target: Column) -> TableModel:
    """Fit a model that learns nothing but its columns and its classes, so any targets will do."""
    y = np.arange(len(target.values), dtype=np.int32) if target.is_nominal else np.zeros(1)
    rows = table.take(np.zeros(len(y), np.intp))
    return model._fit_encoded(Examples(rows, target, y, np.ones(len(y))))
