"""The name that each model goes by in model text."""

from pkgutil import resolve_name
from typing import Any

CLASS_NAMES = {
    "auto": "ensembles.auto.classifier:AutoClassifier",
    "nb": "learners.bayes.naive:NaiveBayesClassifier",
    "tan": "learners.bayes.tan:TANClassifier",
    "aode": "learners.bayes.aode:AODEClassifier",
    "logistic": "learners.logistic:LogisticClassifier",
    "knn": "learners.neighbors.knn:KNNClassifier",
    "c45": "learners.trees.c45:C45Classifier",
    "svm": "learners.svm.classifier:SVMClassifier",
    "perceptron": "learners.neural.perceptron:PerceptronClassifier",
    "mlp": "learners.neural.mlp:MLPClassifier",
    "forest": "learners.forest.classifier:RandomForestClassifier",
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
    "knn": "learners.neighbors.knn:KNNRegressor",
    "mlp": "learners.neural.mlp_regressor:MLPRegressor",
    "forest": "learners.forest.regressor:RandomForestRegressor",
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
