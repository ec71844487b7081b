"""Members of an ensemble or an experiment: seeded copies of any library's models, and votes."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from secondguess.core.adapter import Adapter
from secondguess.core.classifier import TableClassifier
from secondguess.runtime.arrays import Floats
from secondguess.runtime.options import one_of
from secondguess.runtime.parallel import Seed, spawn_seeds
from secondguess.table.table import Table

VOTING = one_of("soft", "hard")


def new_member(model: Any, seed: int | None = None) -> TableClassifier:
    """An unfitted copy that works on Tables. A seed replaces every ``random_state`` within it."""
    member = clone(model)
    if seed is not None and not isinstance(member, FrozenEstimator):
        names = _random_states(member)
        member.set_params(**dict(zip(names, spawn_seeds(seed, len(names)), strict=True)))
    return member if isinstance(member, TableClassifier) else Adapter(member)


def seeded(model: Any, random_state: Seed) -> Any:
    """A copy in which each ``random_state`` that was None follows from this one."""
    copy = clone(model)
    if random_state is None or isinstance(copy, FrozenEstimator):
        return copy
    unset = [name for name, value in _random_states(copy).items() if value is None]
    return copy.set_params(**dict(zip(unset, spawn_seeds(random_state, len(unset)), strict=True)))


def _random_states(model: Any) -> dict[str, Any]:
    options = model.get_params().items()
    return {name: value for name, value in options if name.split("__")[-1] == "random_state"}


def member_name(model: Any) -> str:
    """A short name for descriptions."""
    while isinstance(model, Adapter | FrozenEstimator):
        model = model.estimator
    return type(model).__name__.removesuffix("Classifier")


def member_votes(member: TableClassifier, table: Table, voting: str) -> Floats:
    """Its probabilities, or in a hard vote a 1 for its answer. Of shape (rows, classes)."""
    probabilities = member._proba_encoded(table)
    if voting == "soft":
        return probabilities
    answers = member._own_answers(table, probabilities)
    return (answers[:, None] == np.arange(probabilities.shape[1])).astype(np.float64)
