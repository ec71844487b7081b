"""The name that each model goes by, and the shortest text that rebuilds a model."""

import inspect
import re
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import numpy as np

from secondguess.model_text.parsing import CONSTANTS

CLASS_NAMES = {
    "auto": "ensembles.auto.classifier:AutoClassifier",
    "nb": "learners.bayes.naive:NaiveBayesClassifier",
    "tan": "learners.bayes.tan:TANClassifier",
    "aode": "learners.bayes.aode:AODEClassifier",
    "logistic": "learners.logistic:LogisticClassifier",
    "knn": "learners.neighbors:KNNClassifier",
    "c45": "learners.trees.c45:C45Classifier",
    "svm": "learners.svm.classifier:SVMClassifier",
    "perceptron": "learners.neural.perceptron:PerceptronClassifier",
    "mlp": "learners.neural.mlp:MLPClassifier",
    "forest": "learners.forest.estimators:RandomForestClassifier",
    "bagging": "ensembles.bagging:BaggingClassifier",
    "adaboost": "ensembles.boosting:AdaBoostClassifier",
    "vote": "ensembles.voting:VotingClassifier",
    "stack": "ensembles.stacking:StackingClassifier",
    "costs": "ensembles.costs:CostSensitiveClassifier",
    "rectify": "ensembles.rectifier.classifier:AssorterRectifierClassifier",
}
# What the names mean where the target is a number.
REGRESSOR_NAMES = {
    "auto": "ensembles.auto.regressor:AutoRegressor",
    "linear": "learners.linear:LinearRegressor",
    "knn": "learners.neighbors:KNNRegressor",
    "mlp": "learners.neural.mlp:MLPRegressor",
    "forest": "learners.forest.estimators:RandomForestRegressor",
    "bagging": "ensembles.bagging:BaggingRegressor",
    "vote": "ensembles.voting:VotingRegressor",
    "stack": "ensembles.stacking:StackingRegressor",
}

# Members come first in a model's brackets, in this order, and need no `name=`.
LEADING_OPTIONS = ("estimator", "estimators", "assorter", "rectifier")
# In these options a bare word is a model. Elsewhere it is a word: `activation=logistic`.
MEMBER_OPTIONS = (*LEADING_OPTIONS, "final_estimator", "members")


def model_class(name: str, regression: bool = False) -> Any:
    """The class behind a name, imported only now."""
    return resolve_name(f"secondguess.{(REGRESSOR_NAMES if regression else CLASS_NAMES)[name]}")


def model_name(model: object) -> str | None:
    """The name of a model's class, if it is one of ours. Other libraries use the same names."""
    kind = type(model)
    for name, place in [*CLASS_NAMES.items(), *REGRESSOR_NAMES.items()]:
        if f"secondguess.{place}" == f"{kind.__module__}:{kind.__name__}":
            return name
    return None


def model_text(model: Any) -> str:
    """Options at their defaults are left out. Another library's model is given by its repr."""
    name = model_name(model)
    if name is None:
        return " ".join(repr(model).split())
    options = _changed_options(model)
    members: list[Any] = []
    for option in (option for option in LEADING_OPTIONS if hasattr(model, option)):
        if option not in options:
            break
        value = options.pop(option)
        is_plain_list = isinstance(value, list) and all(hasattr(item, "fit") for item in value)
        members += value if is_plain_list else [value]
    texts = [value_text(member, among_models=True) for member in members]
    if name == "rectify" and len(members) == 2 and not options:
        return f"{texts[0]}+({texts[1]})" if _is_chain(texts[1]) else "+".join(texts)
    texts += [f"{key}={value_text(value, key in MEMBER_OPTIONS)}" for key, value in options.items()]
    return f"{name}({', '.join(texts)})" if texts else name


def value_text(value: Any, among_models: bool = False) -> str:
    """An option's value as model text. ``among_models``, a bare word would name a model."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        is_bare = re.fullmatch(r"[^\W\d][\w.-]*", value) and value.lower() not in CONSTANTS
        quoted = "'" + re.sub(r"(['\\])", r"\\\1", value) + "'"
        return value if is_bare and not among_models else quoted
    if isinstance(value, Mapping):
        entries = (f"{value_text(k)}: {value_text(v, among_models)}" for k, v in value.items())
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list | tuple):
        items = ", ".join(value_text(item, among_models) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if hasattr(value, "fit"):
        text = model_text(value)
        return f"{text}()" if text.isidentifier() and not among_models else text
    return repr(value)


def _changed_options(model: Any) -> dict[str, Any]:
    # Compared as text, since arrays and estimators have no plain equality.
    return {
        option: getattr(model, option)
        for option, parameter in inspect.signature(type(model)).parameters.items()
        if value_text(getattr(model, option)) != value_text(parameter.default)
    }


def _is_chain(text: str) -> bool:
    return "+" in text
