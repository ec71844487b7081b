"""Any scikit-learn classifier or regressor as a member of our ensembles and experiments."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from secondguess.core.classifier import TableClassifier
from secondguess.core.model import TableModel
from secondguess.core.other_libraries import (
    encodes_for_itself,
    names_classes,
    names_columns,
    routes,
    scores_pairs,
    split_arguments,
    weighable,
    weight_parameter,
)
from secondguess.core.regressor import TableRegressor
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import DataError, OptionError, listing
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.design import Design, fit_design
from secondguess.table.examples import Examples
from secondguess.table.schema import Column, find_columns
from secondguess.table.table import Table

# Bounds the one-hot matrix that a column of identifiers would make.
MAX_ONE_HOT_VALUES = 1000


class BaseAdapter(TableModel):
    """Wraps a model from another library, or a frozen one from any.

    It gets a one-hot, imputed matrix, or a frame if it is frozen or does its own encoding.
    """

    _keeps_unseen_values = True

    design_: Design | None
    estimator_: Any

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def _fit_copy(self, examples: Examples, y: np.ndarray) -> None:
        weights = self._weight_argument(examples)
        self.estimator_ = weighable(self.estimator) if weights else clone(self.estimator)
        if not (encodes_for_itself(self.estimator) or names_columns(self.estimator)):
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
        names = getattr(self.estimator_, "feature_names_in_", None)
        if isinstance(self.estimator, FrozenEstimator):
            if names is None and not encodes_for_itself(self.estimator_):
                return table.to_frame().to_numpy()
            if names is not None and table.schema.named and set(names) <= set(table.schema.names):
                table = table.select(find_columns(list(names), table.schema.names))
        return table.to_frame()

    def _describe(self) -> str:
        if isinstance(self.estimator_, TableModel):
            return self.estimator_.describe()
        return repr(self.estimator)


class RegressorAdapter(BaseAdapter, TableRegressor):
    def _fit(self, examples: Examples) -> None:
        self.design_ = None
        if isinstance(self.estimator, FrozenEstimator):
            self.estimator_ = self.estimator.estimator
        else:
            self._fit_copy(examples, examples.y)

    def _estimate(self, table: Table) -> Floats:
        return np.asarray(self.estimator_.predict(self._input(table)), np.float64).reshape(
            len(table)
        )


class Adapter(BaseAdapter, TableClassifier):
    """Decision scores, or plain answers, stand in for a classifier's probabilities."""

    # A rectifier in an older file learned from the likeliest classes, so those stay its answers.
    _upgrades: ClassVar = [Upgrade("own_answers", add={"uses_predict_": False})]

    def _fit(self, examples: Examples) -> None:
        self.design_, self.uses_predict_ = None, True
        if isinstance(self.estimator, FrozenEstimator):
            self._use_frozen(self.estimator.estimator)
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
        known = 1.0 if self.estimator_ is None else self._ask(self._input(table))
        probabilities[:, self.class_codes_] = known
        return probabilities

    def _ask(self, X: Any) -> Floats:
        model: Any = self.estimator_
        if hasattr(model, "predict_proba"):
            probabilities = np.asarray(model.predict_proba(X), dtype=np.float64)
            probabilities = probabilities + ~probabilities.any(axis=1, keepdims=True)  # Outliers.
            return probabilities / probabilities.sum(axis=1, keepdims=True)
        if hasattr(model, "decision_function") and not scores_pairs(model):
            scores = np.asarray(model.decision_function(X), dtype=np.float64)
            if scores.ndim == 1:
                scores = np.column_stack([np.zeros_like(scores), scores])
            return softmax(scores, axis=1)
        return (np.reshape(model.predict(X), (-1, 1)) == model.classes_).astype(np.float64)

    @property
    def _has_own_answers(self) -> bool:
        return self.uses_predict_ and self.estimator_ is not None

    def _own_answers(self, table: Table, probabilities: Floats) -> Codes:
        likeliest = self._decide(probabilities)
        model: Any = self.estimator_
        if not self._has_own_answers or not len(table) or self._objective.sets_answers:
            return likeliest
        classes = np.asarray(getattr(model, "classes_", range(len(self.class_codes_))))
        answers = np.ravel(model.predict(self._input(table))).tolist()
        positions = Column("class", "nominal", tuple(classes.tolist())).codes_of(answers)
        # An answer may be no class at all, such as the label that marks an outlier.
        return np.where(positions < 0, likeliest, self.class_codes_[positions]).astype(np.int32)
