"""Choosing the threads of a model that is already fitted."""

from collections.abc import Iterator
from dataclasses import is_dataclass

from secondguess.table.estimator import TableEstimator
from secondguess.table.schema import Column, Schema


def set_threads(model: object, n_jobs: int) -> None:
    """In a model and all its fitted members, which ``set_params`` does not reach."""
    for part in fitted_parts(model):
        if hasattr(part, "n_jobs"):
            part.n_jobs = n_jobs


def fitted_parts(part: object) -> Iterator[TableEstimator]:
    """A model, and every estimator within it."""
    if isinstance(part, TableEstimator):
        yield part
    if isinstance(part, Schema | Column):
        return
    if isinstance(part, TableEstimator) or is_dataclass(part):
        part = list(vars(part).values())
    if isinstance(part, list | tuple):
        for inner in part:
            yield from fitted_parts(inner)
