"""What another library's estimator takes and gives, as far as its options and tags tell."""

from typing import Any

from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from secondguess.core.model import TableModel
from secondguess.table.examples import Examples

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
    """The groups or times, for one of our classifiers at the end of a pipeline."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return {f"{step}__{name}": x for name, x in split_arguments(last, examples).items()}
    given = {"groups": examples.groups, "time": examples.times}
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
