"""Classify a table as it comes: words, numbers and gaps.

The names exported here are the public interface; the modules behind them are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Loaded on first use, so that the command line starts without Numba or scikit-learn.
_EXPORTS = {
    "DataError": "errors",
    "OptionError": "errors",
    "read_table": "table.readers.reading",
    "EqualWidthDiscretizer": "table.discretizers",
    "MDLDiscretizer": "table.discretizers",
    "MeanModeImputer": "table.imputer",
    "TablePreparer": "table.preparing.preparer",
    "WekaKFold": "core.weka_folds",
    "NaiveBayesClassifier": "learners.bayes.naive",
    "TANClassifier": "learners.bayes.tan",
    "AODEClassifier": "learners.bayes.aode",
    "LogisticClassifier": "learners.logistic",
    "KNNClassifier": "learners.neighbors.knn",
    "SVMClassifier": "learners.svm.classifier",
    "C45Classifier": "learners.trees.c45",
    "PerceptronClassifier": "learners.neural.perceptron",
    "MLPClassifier": "learners.neural.mlp",
    "RecurrentClassifier": "learners.neural.recurrent",
    "RecurrentRegressor": "learners.neural.recurrent",
    "SelfOrganizingMap": "learners.som.estimator",
    "AssorterRectifierClassifier": "ensembles.rectifier.classifier",
    "AutoClassifier": "ensembles.auto.classifier",
    "BaggingClassifier": "ensembles.bagging",
    "AdaBoostClassifier": "ensembles.boosting",
    "RandomForestClassifier": "ensembles.forest.classifier",
    "VotingClassifier": "ensembles.voting",
    "StackingClassifier": "ensembles.stacking",
    "CostSensitiveClassifier": "ensembles.costs",
    "make_model": "models.making",
    "save": "models.files",
    "load": "models.files",
    "compare": "experiments.comparing",
    "Comparison": "experiments.comparison",
    "Ranking": "experiments.ranking",
    "on_cluster": "core.cluster",
    "tune": "experiments.searching",
    "Tuning": "experiments.tuning",
    "audit": "experiments.audit.auditing",
    "Audit": "experiments.audit.result",
}
__all__ = sorted(_EXPORTS)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "plots":
            return import_module(f"{__name__}.plots")
        if name not in _EXPORTS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
