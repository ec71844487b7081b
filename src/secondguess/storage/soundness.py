"""Whether a loaded model's parts fit together.

Checksums catch accidents, but an edited file can have valid ones, and kernels check no bounds.
What all models share is checked here, and the rest in each class's ``_is_sound``.
"""

import json
from contextlib import suppress
from importlib.resources import files
from typing import Any, get_args

import numpy as np
from sklearn.pipeline import Pipeline

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.outside import PredictionError
from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.io.settings import Conventions
from secondguess.io.signature import Signature
from secondguess.storage.stored_classes import stored_name
from secondguess.table.estimator import TableEstimator, TableTransformer
from secondguess.table.schema import Column, Kind, Schema
from secondguess.table.table import Table

# For each stored estimator, the attributes that every fit sets.
_REQUIRED = json.loads((files(__package__) / "required_attributes.json").read_bytes())


def is_sound(part: Any) -> bool:
    """Check one record or estimator, whose parts are already checked. It may also raise."""
    if isinstance(part, Column):
        has_values = type(part.values) is tuple and (part.is_nominal or not part.values)
        return has_values and type(part.name) is str and part.kind in get_args(Kind)
    if isinstance(part, Schema):
        return type(part.columns) is tuple and all(type(column) is Column for column in part)
    if isinstance(part, TableEstimator):
        return _is_sound_estimator(part)
    return not hasattr(type(part), "_is_sound") or bool(part._is_sound())


def _is_sound_estimator(model: TableEstimator) -> bool:
    if not any(name.endswith("_") for name in vars(model)):
        return True  # Unfitted, as the value of another's option.
    model._check_options()
    if not vars(model).keys() >= set(_REQUIRED.get(stored_name(type(model)), ())):
        return False
    if type(model.schema_) is not Schema:
        return False
    if isinstance(model, TableModel):
        signature = model.signature_
        if type(signature) is not Signature or type(signature.conventions) is not Conventions:
            return False
    if isinstance(model, TableClassifier):
        target, seen = model.target_, model.seen_classes_
        if type(target) is not Column or seen.shape != (len(target.values),):
            return False
        if seen.dtype != bool or not seen.any():
            return False
    if isinstance(model, TableRegressor) and model.target_.kind != "numeric":
        return False
    return bool(model._is_sound())


def try_on_sample_rows(model: Any) -> None:
    """Use the model on made-up rows, so that a wrong type or shape raises while loading."""
    if isinstance(model, Pipeline):
        for _, step in model.steps:
            try_on_sample_rows(step)
    # Other libraries may refuse made-up rows.
    with np.errstate(all="ignore"), suppress(PredictionError):
        if isinstance(model, TableTransformer):
            model._transform(_made_up_rows(model.schema_))
        elif isinstance(model, TableClassifier):
            table = _made_up_rows(model.schema_)
            probabilities = model._outputs_encoded(table)
            if probabilities.shape != (len(table), len(model.seen_classes_)):
                raise ValueError("Its probabilities do not match its classes.")
            model._labels(model._decide(probabilities))
        elif isinstance(model, TableRegressor):
            table = _made_up_rows(model.schema_)
            if model._outputs_encoded(table).shape != (len(table), 1):
                raise ValueError("It does not give one number for each row.")


def _made_up_rows(schema: Schema) -> Table:
    """A row of missing values, one of each column's first value, and one of its last."""
    last = np.where(schema.is_nominal, schema.n_values - 1, 1)
    cells = np.stack([np.full(len(schema), -1), np.minimum(last, 0), last])
    return Table(schema, np.where(cells < 0, np.nan, cells))
