"""The name that each model goes by in model text."""

from typing import Any

import secondguess

CLASS_NAMES = {
    "auto": "AutoClassifier",
    "nb": "NaiveBayesClassifier",
    "tan": "TANClassifier",
    "aode": "AODEClassifier",
    "logistic": "LogisticClassifier",
    "knn": "KNNClassifier",
    "c45": "C45Classifier",
    "svm": "SVMClassifier",
    "perceptron": "PerceptronClassifier",
    "mlp": "MLPClassifier",
    "forest": "RandomForestClassifier",
    "bagging": "BaggingClassifier",
    "adaboost": "AdaBoostClassifier",
    "vote": "VotingClassifier",
    "stack": "StackingClassifier",
    "costs": "CostSensitiveClassifier",
    "rectify": "AssorterRectifierClassifier",
}

# Members come first in a model's brackets, in this order, and need no `name=`.
LEADING_OPTIONS = ("estimator", "estimators", "assorter", "rectifier")
# In these options a bare word is a model. Elsewhere it is a word: `activation=logistic`.
MEMBER_OPTIONS = (*LEADING_OPTIONS, "final_estimator")


def model_class(name: str) -> Any:
    """The class behind a name, imported only now."""
    return getattr(secondguess, CLASS_NAMES[name])


def model_name(model: object) -> str | None:
    """The name of a model's class, if it is one of ours. Other libraries use the same names."""
    kind = type(model)
    for name, class_name in CLASS_NAMES.items():
        if class_name == kind.__name__ and model_class(name) is kind:
            return name
    return None
