"""Any scikit-learn classifier as a member of our ensembles and experiments."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from secondguess.core.classifier import TableClassifier
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, OptionError, listing
from secondguess.table.design import fit_design
from secondguess.table.examples import Examples
from secondguess.table.schema import find_columns
from secondguess.table.table import Table

# Bounds the one-hot matrix that a column of identifiers would make.
MAX_ONE_HOT_VALUES = 1000


class Adapter(TableClassifier):
    """Wraps a classifier from another library, or a frozen one from any.

    It gets a one-hot, imputed matrix, or a frame if it is frozen or does its own encoding.
    Decision scores, or plain answers, stand in for probabilities.
    """

    _keeps_unseen_values = True

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def _fit(self, examples: Examples) -> None:
        self.design_ = None
        if isinstance(self.estimator, FrozenEstimator):
            self._use_frozen(self.estimator.estimator)
            return
        self.class_codes_ = np.unique(examples.y)
        self.estimator_ = None
        if len(self.class_codes_) == 1:  # Many classifiers refuse a single class.
            return
        self.estimator_ = clone(self.estimator)
        if not _encodes_for_itself(self.estimator):
            self.design_ = fit_design(
                examples.table, examples.weights, "none", max_values=MAX_ONE_HOT_VALUES
            )
        y = np.searchsorted(self.class_codes_, examples.y)
        if _names_classes(self.estimator):
            y = self._labels(examples.y)
        self.estimator_.fit(self._input(examples.table), y, **self._weight_argument(examples))
        if _names_classes(self.estimator):
            self.class_codes_ = self.target_.codes_of(self.estimator_.classes_.tolist())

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

    def _weight_argument(self, examples: Examples) -> dict[str, Floats]:
        if (examples.weights == 1).all():
            return {}
        if name := weight_parameter(self.estimator):
            return {name: examples.weights}
        if np.ptp(examples.weights) == 0:
            return {}
        raise OptionError(
            f"{type(self.estimator).__name__} takes no row weights. "
            "Fit without weights, or choose a classifier that takes them."
        )

    def _input(self, table: Table) -> Any:
        if self.design_ is not None:
            return self.design_.dense(table.conform(self.schema_))
        names = getattr(self.estimator_, "feature_names_in_", None)
        if isinstance(self.estimator, FrozenEstimator):
            if names is None and not _encodes_for_itself(self.estimator_):
                return table.to_frame().to_numpy()
            if names is not None and table.schema.named and set(names) <= set(table.schema.names):
                table = table.select(find_columns(list(names), table.schema.names))
        return table.to_frame()

    def _proba(self, table: Table) -> Floats:
        probabilities = np.zeros((len(table), len(self.target_.values)))
        known = 1.0 if self.estimator_ is None else self._ask(self._input(table))
        probabilities[:, self.class_codes_] = known
        return probabilities

    def _ask(self, X: Any) -> Floats:
        model: Any = self.estimator_
        if hasattr(model, "predict_proba"):
            probabilities = np.asarray(model.predict_proba(X), dtype=np.float64)
            return probabilities / probabilities.sum(axis=1, keepdims=True)
        if hasattr(model, "decision_function"):
            scores = np.asarray(model.decision_function(X), dtype=np.float64)
            if scores.ndim == 1:
                scores = np.column_stack([np.zeros_like(scores), scores])
            return softmax(scores, axis=1)
        return (np.reshape(model.predict(X), (-1, 1)) == model.classes_).astype(np.float64)

    def _describe(self) -> str:
        if isinstance(self.estimator_, TableClassifier):
            return self.estimator_.describe()
        return repr(self.estimator)


def weight_parameter(estimator: Any) -> str | None:
    """The name under which an estimator's ``fit`` takes row weights, if it does."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        name = weight_parameter(last)
        return f"{step}__{name}" if name else None
    takes = isinstance(estimator, FrozenEstimator) or has_fit_parameter(estimator, "sample_weight")
    return "sample_weight" if takes else None


def _options(estimator: Any) -> dict[str, Any]:
    return estimator.get_params(deep=True) if hasattr(estimator, "get_params") else {}


def _names_classes(estimator: Any) -> bool:
    """Whether an option refers to classes by label. Others get 0, 1, ..., which all accept."""
    return any(
        isinstance(value, dict) and "class_weight" in name
        for name, value in _options(estimator).items()
    )


def _encodes_for_itself(estimator: Any) -> bool:
    for part in [estimator, *_options(estimator).values()]:
        if isinstance(part, ColumnTransformer):
            return True
        if isinstance(part, BaseEstimator) and not isinstance(part, Pipeline):
            tags = get_tags(part)
            if tags.input_tags.string or (tags.input_tags.categorical and tags.transformer_tags):
                return True
    return any(_options(estimator).get(name) for name in ("cat_features", "enable_categorical"))
