"""Choosing the threads of a model that is already fitted."""

from dataclasses import is_dataclass

from secondguess.table.estimator import TableEstimator
from secondguess.table.schema import Column, Schema


def set_threads(part: object, n_jobs: int) -> None:
    """In a model and all its fitted members, which ``set_params`` does not reach."""
    if isinstance(part, TableEstimator) and hasattr(part, "n_jobs"):
        part.n_jobs = n_jobs
    if isinstance(part, Schema | Column):
        return
    if isinstance(part, TableEstimator) or is_dataclass(part):
        part = list(vars(part).values())
    if isinstance(part, list | tuple):
        for inner in part:
            set_threads(inner, n_jobs)
