"""Calling another library's estimator, and fitting one as a member of our ensembles."""

from typing import Any, ClassVar, Literal

import numpy as np
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from secondguess.core.classifier import TableClassifier
from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import DataError, OptionError, listing
from secondguess.runtime.options import CLASSIFIER, REGRESSOR
from secondguess.runtime.unfitted import unfitted
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.design import Design, fit_design
from secondguess.table.estimator import TableEstimator
from secondguess.table.examples import Examples
from secondguess.table.schema import Column
from secondguess.table.table import Table, original_of

# Options that refer to columns by name or position, which one-hot coding would change.
_COLUMN_OPTIONS = (
    "categorical_features",
    "monotonic_cst",
    "interaction_cst",
    "monotone_constraints",
)

# Scores of two classes that take the label 1 for the positive one.
_SCORES_OF_ONE = ("f1", "precision", "recall", "jaccard", "average_precision")


def weight_parameter(estimator: Any) -> str | None:
    """The name under which ``weighable(estimator).fit`` takes row weights, if it does."""
    return _weight_parameter(weighable(estimator))


def weighable(estimator: Any) -> Any:
    """A copy. If only metadata routing can bring weights to its parts, they ask for them."""
    copy = clone(estimator)
    if _weight_parameter(copy):
        return copy
    parts = [x for x in _options(copy).values() if isinstance(x, BaseEstimator)]
    leaves = [x for x in parts if _predicts(x) and _routing(x) is None]
    if not all(_takes_weights(x) for x in leaves):
        return copy
    with config_context(enable_metadata_routing=True):
        for part in filter(_takes_weights, parts):
            part.set_fit_request(sample_weight=_predicts(part))
    return copy


def _weight_parameter(estimator: Any) -> str | None:
    if routes(estimator):
        return "sample_weight"
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        name = _weight_parameter(last)
        return f"{step}__{name}" if name else None
    if {"param_grid", "param_distributions"} & _options(estimator).keys():
        return _weight_parameter(estimator.estimator)  # A search passes them on.
    takes = isinstance(estimator, FrozenEstimator) or _takes_weights(estimator)
    return "sample_weight" if takes else None


def _predicts(estimator: Any) -> bool:
    return is_classifier(estimator) or is_regressor(estimator)


def _takes_weights(estimator: Any) -> bool:
    return has_fit_parameter(estimator, "sample_weight")


def split_arguments(estimator: Any, examples: Examples) -> dict[str, Any]:
    """The groups, times and gap, for one of our classifiers at the end of a pipeline."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return {f"{step}__{name}": x for name, x in split_arguments(last, examples).items()}
    given = {"groups": examples.groups, "time": examples.times, "gap": examples.gap or None}
    is_ours = isinstance(estimator, TableModel)
    return {name: values for name, values in given.items() if is_ours and values is not None}


def routes(estimator: Any) -> bool:
    """Whether some part within it was told to ask for row weights through metadata routing."""
    # Since scikit-learn 1.10 parts also ask unbidden, so a scaler would take the weights that its
    # classifier cannot. Only ``set_fit_request`` and its like leave this attribute.
    if not any(hasattr(x, "_metadata_request") for x in [estimator, *_options(estimator).values()]):
        return False
    routing = _routing(estimator)
    return routing is not None and bool(routing.consumes("fit", ["sample_weight"]))


def _routing(estimator: Any) -> MetadataRouter | None:
    """None unless the estimator passes arguments on to parts."""
    with config_context(enable_metadata_routing=True):
        try:
            routing = get_routing_for_object(estimator)
        except NotImplementedError:
            return None
    return routing if isinstance(routing, MetadataRouter) else None


def _options(estimator: Any) -> dict[str, Any]:
    return estimator.get_params(deep=True) if hasattr(estimator, "get_params") else {}


def _set_options(estimator: Any) -> list[tuple[str, Any]]:
    """Its parts' options too, under their own names, without those that are None."""
    options = _options(estimator).items()
    return [(name.split("__")[-1], value) for name, value in options if value is not None]


def names_classes(estimator: Any, classes: list[Any]) -> bool:
    """Whether an option refers to classes by label. Others get 0, 1, ..., which all accept."""
    scorings = [value for name, value in _set_options(estimator) if name == "scoring"]
    is_one_first = classes[0] == 1 and any(x in _SCORES_OF_ONE for x in scorings)
    return is_one_first or _holds_labels(_options(estimator), "")


def _holds_labels(value: Any, name: str) -> bool:
    if isinstance(value, list | tuple):  # The settings that a search tries.
        return any(_holds_labels(item, name) for item in value)
    if isinstance(value, dict):
        return "class_weight" in name or any(_holds_labels(x, str(k)) for k, x in value.items())
    if "scoring" in name:  # A scorer shows its arguments only in its repr.
        return "pos_label=" in repr(value) or "labels=" in repr(value)
    return value is not None and name.split("__")[-1] in ("pos_label", "constant", "class_names")


def names_columns(estimator: Any) -> bool:
    options = _set_options(estimator)
    return any(name in _COLUMN_OPTIONS and not isinstance(x, str) for name, x in options)


def scores_pairs(model: Any) -> bool:
    """Whether its decision scores are for each pair of classes, and not for each class."""
    shapes = [value for name, value in _set_options(model) if name == "decision_function_shape"]
    return "ovo" in shapes and len(model.classes_) > 2


def encodes_for_itself(estimator: Any) -> bool:
    for part in [estimator, *_options(estimator).values()]:
        if isinstance(part, ColumnTransformer):
            return True
        if isinstance(part, BaseEstimator) and not isinstance(part, Pipeline):
            tags = get_tags(part)
            if tags.input_tags.string or (tags.input_tags.categorical and tags.transformer_tags):
                return True
    return any(_options(estimator).get(name) for name in ("cat_features", "enable_categorical"))


def is_made_for_frames(estimator: Any) -> bool:
    """Whether another library's model is sure to be meant for the user's own columns."""
    parts = [estimator, *_options(estimator).values()]
    outside = [
        x for x in parts if isinstance(x, BaseEstimator) and not isinstance(x, TableEstimator)
    ]
    return not isinstance(estimator, TableModel) and (
        any(isinstance(x, ColumnTransformer | FrozenEstimator) for x in outside)
        or any(get_tags(x).input_tags.string for x in outside if not isinstance(x, Pipeline))
        or any(name in ("cat_features", "text_features") for name, _ in _set_options(estimator))
    )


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


class PredictionError(DataError):
    """Another library's model refused some rows."""


def outside_predictions(
    model: Any,
    X: Any,
    n_rows: int,
    kind: Literal["numbers", "classes", "probabilities"],
    output: int | None = None,
) -> np.ndarray:
    """The one place where another library's model predicts. ``output`` picks one of its numbers.

    Classes are positions in its ``classes_``, or -1 for a label such as that of an outlier.
    Decision scores, or else its classes, stand in for probabilities that it does not give.
    """
    try:
        if kind == "numbers":
            numbers = np.asarray(model.predict(X), np.float64).reshape(n_rows, -1)
            numbers = numbers if output is None else numbers[:, [output]]
            if numbers.size != n_rows or not np.isfinite(numbers).all():
                raise DataError(f"The {type(model).__name__} must give each row one finite number.")
            return numbers[:, 0]
        if kind == "classes":
            classes = Column("class", "nominal", tuple(np.asarray(model.classes_).tolist()))
            return classes.codes_of(np.reshape(model.predict(X), n_rows).tolist())
        if hasattr(model, "predict_proba"):
            given = np.asarray(model.predict_proba(X), np.float64).reshape(n_rows, -1)
        elif hasattr(model, "decision_function") and not scores_pairs(model):
            scores = np.asarray(model.decision_function(X), np.float64).reshape(n_rows, -1)
            given = softmax(np.pad(scores, [(0, 0), (int(scores.shape[1] == 1), 0)]), axis=1)
        else:
            codes = outside_predictions(model, X, n_rows, "classes")
            given = 1.0 * (codes[:, None] == np.arange(len(model.classes_)))
        given = given + ~given.any(axis=1, keepdims=True)  # Outliers.
        sums = given.sum(axis=1, keepdims=True)
        # Dividing by a sum that is 1 but for its last bit would break ties between rows.
        return np.asarray(given / np.where(np.abs(sums - 1) < 1e-12, 1, sums))
    except (DataError, OptionError, MemoryError):
        raise
    except NotFittedError:
        raise unfitted(model) from None
    except Exception as error:  # Each library has its own.
        raise PredictionError(
            f"The {type(model).__name__} cannot predict for these rows: {str(error).strip():.400}\n"
            "Give the columns, and the types, that it was trained on."
        ) from error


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
