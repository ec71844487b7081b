"""Calling another library's estimator: which arguments and input it takes, and its predictions."""

from typing import Any, Literal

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

from secondguess.core.model import TableModel
from secondguess.runtime.errors import DataError, OptionError
from secondguess.table.estimator import TableEstimator, unfitted
from secondguess.table.examples import Examples
from secondguess.table.schema import Column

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
