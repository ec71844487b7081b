"""Looking inside a fitted model: for the one that predicts, and for the threads of its parts."""

import copy
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from secondguess.core.estimators.profile import ProfileOption
from secondguess.runtime.arrays import Indices
from secondguess.table.estimator import TableEstimator
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table

Model = TypeVar("Model")


def unwrapped(model: Any) -> Any:
    """The classifier behind any preparers."""
    while (inner := _behind_preparer(model)) is not None:
        model = inner
    return model


def as_seen_inside(model: Any, table: Table) -> Table:
    """Encoded rows, as ``unwrapped(model)`` is given them."""
    while (inner := _behind_preparer(model)) is not None:
        model, table = inner, model._for_members(table)
    return table


def column_sources(model: Any, table: Table) -> Indices:
    """For each column of ``as_seen_inside``, the position of the column that it is made from."""
    sources = np.arange(len(table.schema))
    while (inner := _behind_preparer(model)) is not None:
        steps = zip(model.preparer_.steps_, table.schema, table.cells.T, strict=True)
        sources = sources.repeat([len(step.apply(column, cells)) for step, column, cells in steps])
        model, table = inner, model.preparer_._transform(table)
    return sources


def _behind_preparer(model: Any) -> Any:
    if not hasattr(model, "preparer_"):
        return None
    return getattr(model, "ensemble_" if hasattr(model, "ensemble_") else "estimator_", None)


def set_threads(model: object, n_jobs: int) -> None:
    """In a model and all its fitted members, which ``set_params`` does not reach."""
    for part in fitted_parts(model):
        if hasattr(part, "n_jobs"):
            part.n_jobs = n_jobs


def fitted_parts(part: object, within: type = TableEstimator) -> Iterator[TableEstimator]:
    """A model, and every estimator of ours ``within`` estimators of this kind."""
    if isinstance(part, TableEstimator):
        yield part
    if isinstance(part, Schema | Column):
        return
    if isinstance(part, within) or (is_dataclass(part) and not isinstance(part, type)):
        part = list(vars(part).values())
    if isinstance(part, list | tuple):
        for inner in part:
            yield from fitted_parts(inner, within)


def with_profile(model: Model, profile: ProfileOption) -> Model:
    """A copy that keeps of its training rows only what this option does, in all its parts."""
    model = copy.deepcopy(model)
    for part in reversed(list(fitted_parts(model, BaseEstimator))):
        if hasattr(part, "schema_"):
            part._keep_of_rows(profile)
    return model


def has_old_rows(model: Any) -> bool:
    """Whether it has the real rows that 0.2.0 and earlier versions kept without being asked."""
    profiles = (vars(part).get("profile_") for part in fitted_parts(model, BaseEstimator))
    return any(profile and profile.origin == "old" for profile in profiles)
