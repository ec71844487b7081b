"""The models inside a model: seeded copies of any library's, their votes, stages and threads."""

import copy
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.adapter import Adapter, BaseAdapter, RegressorAdapter
from secondguess.core.estimators.profile import ProfileOption
from secondguess.core.estimators.versions import Versioned
from secondguess.core.model import TableModel
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.options import REGRESSOR, one_of
from secondguess.runtime.parallel import Seed, spawn_seeds
from secondguess.table.estimator import fitted_parts
from secondguess.table.examples import label_table
from secondguess.table.table import Table

Model = TypeVar("Model")


def unwrapped(model: Any) -> Any:
    """The classifier behind any preparers."""
    while (inner := _inner_model(model)) is not None:
        model = inner
    return model


def as_seen_inside(model: Any, table: Table) -> Table:
    """Encoded rows, as ``unwrapped(model)`` is given them."""
    while (inner := _inner_model(model)) is not None:
        model, table = inner, model._for_members(table)
    return table


def column_sources(model: Any, table: Table) -> Indices:
    """For each column of ``as_seen_inside``, the position of the column that it is made from."""
    sources = np.arange(len(table.schema))
    while (inner := _inner_model(model)) is not None:
        sources = sources.repeat(list(map(len, model.preparer_._learned_columns(table))))
        model, table = inner, model.preparer_._for_learner(table)
    return sources


def _inner_model(model: Any) -> Any:
    if not hasattr(model, "preparer_"):
        return None
    return getattr(model, "ensemble_" if hasattr(model, "ensemble_") else "estimator_", None)


def set_threads(model: object, n_jobs: int) -> None:
    """In a model and all its fitted members, which ``set_params`` does not reach."""
    for part in fitted_parts(model):
        if hasattr(part, "n_jobs"):
            part.n_jobs = n_jobs


def with_profile(model: Model, profile: ProfileOption) -> Model:
    """A copy that keeps of its training rows only what this option does, in all its parts."""
    model = copy.deepcopy(model)
    for part in reversed(list(fitted_parts(model, BaseEstimator))):
        if hasattr(part, "schema_"):
            part._keep_of_rows(profile)
        if isinstance(part, Versioned):
            part._restore_version()
    return model


def has_old_rows(model: Any) -> bool:
    """Whether it has the real rows that 0.2.0 and earlier versions kept without being asked."""
    profiles = (vars(part).get("profile_") for part in fitted_parts(model, BaseEstimator))
    return any(profile and profile.origin == "old" for profile in profiles)


VOTING = one_of("soft", "hard")


def new_member(model: Any, seed: int | None = None) -> Any:
    """An unfitted copy that works on Tables. A seed replaces every ``random_state`` within it."""
    member = clone(model)
    if seed is not None and not isinstance(member, FrozenEstimator):
        names = _random_states(member)
        member.set_params(**dict(zip(names, spawn_seeds(seed, len(names)), strict=True)))
    if isinstance(member, TableModel):
        return member
    return RegressorAdapter(member) if REGRESSOR.accepts(member) else Adapter(member)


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
    while isinstance(model, BaseAdapter | FrozenEstimator):
        model = model.estimator
    return type(model).__name__.removesuffix("Classifier").removesuffix("Regressor")


def member_votes(member: TableModel, table: Table, voting: str) -> Floats:
    """Its outputs, or in a hard vote a 1 for the class that it predicts."""
    outputs = member._outputs_encoded(table)
    if voting == "soft":
        return outputs
    predicted = member._own_predictions(table, outputs)
    return (predicted[:, None] == np.arange(outputs.shape[1])).astype(np.float64)


def vote_name(ensemble: Any) -> str:
    if ensemble._is_numeric:
        return "mean prediction"
    return "mean probability" if ensemble.voting == "soft" else "majority vote"


class StagedClassifier(TableClassifier):
    """An ensemble that grew one member at a time. A subclass writes ``_stages``."""

    def _stages(self, table: Table) -> Iterator[Floats]:
        """New probabilities after each member, with none for a class never seen."""
        raise NotImplementedError

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """The probabilities of the first member, of the first two, and so on."""
        return map(self._for_user, self._stages(self._encode(X)))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """The classes that the first member predicts, the first two, and so on."""
        return (self._labels(self._decide(stage)) for stage in self._stages(self._encode(X)))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """The accuracy of the first member, of the first two, and so on."""
        examples = label_table(self._encode(X), y, sample_weight)
        return (
            self._score_predictions(self._decide(x), examples) for x in self._stages(examples.table)
        )
