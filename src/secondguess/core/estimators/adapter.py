"""Another library's estimator as a member of our ensembles."""

from typing import Any, ClassVar

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.outside import (
    encodes_for_itself,
    names_classes,
    names_columns,
    outside_predictions,
    routes,
    split_arguments,
    weighable,
    weight_parameter,
)
from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import DataError, OptionError, listing
from secondguess.runtime.options import CLASSIFIER, REGRESSOR
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.design import Design, fit_design
from secondguess.table.examples import Examples
from secondguess.table.table import Table, original_of


def as_is(estimator: Any) -> TableModel:
    """Another library's model as a member that takes the table's own columns, as a frame.

    Text, identifiers, dates and rare values reach it as they are, whatever the preparer does with
    them for other members. Only the columns that you drop are kept from it.

    Parameters
    ----------
    estimator : classifier or regressor
    """
    (CLASSIFIER | REGRESSOR).check("as_is's estimator", estimator)
    return (RegressorAdapter if REGRESSOR.accepts(estimator) else Adapter)(estimator, as_is=True)


# Bounds the one-hot matrix that a column of identifiers would make.
MAX_ONE_HOT_VALUES = 1000


class BaseAdapter(TableModel):
    """Wraps a model from another library, or a frozen one from any.

    It gets a one-hot, imputed matrix, or a frame if it is frozen or does its own encoding.
    """

    _keeps_unseen_values = _reads_every_value = True

    design_: Design | None
    estimator_: Any

    # If frozen or ``as_is``, the columns that held only whole numbers, which it gets as integers.
    whole_: tuple[int, ...] = ()

    _upgrades: ClassVar = [Upgrade("as-is", add={"as_is": False, "whole_": ()})]

    def __init__(self, estimator: Any, *, as_is: bool = False) -> None:
        self.estimator = estimator
        self.as_is = as_is

    @property
    def _wants_own_columns(self) -> bool:
        return self.as_is

    def _fit_copy(self, examples: Examples, y: np.ndarray) -> None:
        weights = self._weight_argument(examples)
        self.estimator_ = weighable(self.estimator) if weights else clone(self.estimator)
        if self.as_is:
            self.whole_ = _whole_columns(original_of(examples.table))
        elif not (encodes_for_itself(self.estimator) or names_columns(self.estimator)):
            self.design_ = fit_design(
                examples.table, examples.weights, "none", max_values=MAX_ONE_HOT_VALUES
            )
        is_routed = bool(weights) and routes(self.estimator_)
        keys = {} if is_routed else split_arguments(self.estimator, examples)
        # The user's own setting would not do, since threads and workers do not inherit it.
        with config_context(enable_metadata_routing=is_routed):
            self.estimator_.fit(self._input(examples.table), y, **weights, **keys)

    def _weight_argument(self, examples: Examples) -> dict[str, Floats]:
        if (examples.weights == 1).all():
            return {}
        if name := weight_parameter(self.estimator):
            return {name: examples.weights}
        if np.ptp(examples.weights) == 0:
            return {}
        raise OptionError(
            f"{type(self.estimator).__name__} takes no row weights. "
            "Fit without weights, or choose a model that takes them."
        )

    def _input(self, table: Table) -> Any:
        if self.design_ is not None:
            return self.design_.dense(table.conform(self.schema_))
        table = original_of(table) if self.as_is else table
        names = getattr(self.estimator_, "feature_names_in_", None)
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        if is_frozen and names is None and not encodes_for_itself(self.estimator_):
            return table.to_frame().to_numpy()
        frame = table.to_frame()
        for position in set(self.whole_).intersection(_whole_columns(table) if self.whole_ else ()):
            frame.isetitem(position, table.cells[:, position].astype(np.int64))
        if is_frozen and names is not None and set(names) <= set(frame):
            return frame[list(names)]
        return frame

    def _describe(self) -> str:
        if isinstance(self.estimator_, TableModel):
            return self.estimator_.describe()
        return repr(self.estimator)


def _whole_columns(table: Table) -> tuple[int, ...]:
    is_whole = ((table.cells % 1 == 0) & (np.abs(table.cells) < 2**53)).all(axis=0)
    return tuple(at for at, x in enumerate(table.schema) if x.kind == "numeric" and is_whole[at])


class RegressorAdapter(BaseAdapter, TableRegressor):
    def _fit(self, examples: Examples) -> None:
        self.design_ = None
        if isinstance(self.estimator, FrozenEstimator):
            self.estimator_, self.whole_ = self.estimator.estimator, _whole_columns(examples.table)
        else:
            self._fit_copy(examples, examples.y)

    def _estimate(self, table: Table) -> Floats:
        return outside_predictions(self.estimator_, self._input(table), len(table), "numbers")


class Adapter(BaseAdapter, TableClassifier):
    """Decision scores, or predicted classes, stand in for a classifier's probabilities."""

    # A rectifier in an older file learned from the likeliest classes, so it predicts those.
    _upgrades: ClassVar = [Upgrade("own_answers", add={"uses_predict_": False})]

    def _fit(self, examples: Examples) -> None:
        self.design_, self.uses_predict_ = None, True
        if isinstance(self.estimator, FrozenEstimator):
            self._use_frozen(self.estimator.estimator)
            self.whole_ = _whole_columns(examples.table)
            return
        # Options such as priors follow the sorted classes.
        order = self._class_order()
        self.class_codes_ = order[np.isin(order, examples.y)].astype(np.int32)
        self.estimator_ = None
        if len(self.class_codes_) == 1:  # Many classifiers refuse a single class.
            return
        by_label = names_classes(self.estimator, self._labels(self.class_codes_).tolist())
        ranks = np.zeros(examples.n_classes, np.intp)
        ranks[self.class_codes_] = np.arange(len(self.class_codes_))
        self._fit_copy(examples, self._labels(examples.y) if by_label else ranks[examples.y])
        if by_label:
            self.class_codes_ = self.target_.codes_of(np.asarray(self.estimator_.classes_).tolist())

    def _use_frozen(self, fitted: Any) -> None:
        if not hasattr(fitted, "classes_"):
            raise OptionError(f"The frozen {type(fitted).__name__} is not fitted. Fit it first.")
        self.estimator_ = fitted
        labels = np.asarray(fitted.classes_).tolist()
        self.class_codes_ = self.target_.codes_of(labels)
        if (self.class_codes_ < 0).any():
            raise DataError(
                f"The frozen model's classes are {listing(labels)}, but the target's are "
                f"{listing(self.target_.values)}. Give rows of each of the model's classes."
            )
        self.seen_classes_[self.class_codes_] = True

    def _proba(self, table: Table) -> Floats:
        probabilities = np.zeros((len(table), len(self.target_.values)))
        known: Any = 1.0
        if self.estimator_ is not None:
            X = self._input(table)
            known = outside_predictions(self.estimator_, X, len(table), "probabilities")
        probabilities[:, self.class_codes_] = known
        return probabilities

    @property
    def _has_own_predictions(self) -> bool:
        return self.uses_predict_ and self.estimator_ is not None

    def _own_predictions(self, table: Table, probabilities: Floats) -> Codes:
        likeliest = self._decide(probabilities)
        if not self._has_own_predictions or not len(table) or self._objective.sets_predictions:
            return likeliest
        own = self._predicted_classes(table)
        return np.where(own < 0, likeliest, own)

    def _predicted_classes(self, table: Table) -> Codes:
        positions = outside_predictions(self.estimator_, self._input(table), len(table), "classes")
        return np.append(self.class_codes_, -1).astype(np.int32)[positions]
