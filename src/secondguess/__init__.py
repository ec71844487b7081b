"""Train a model on a table as it comes, ship it, watch it on new rows, and correct it.

The names exported here are the public interface; the modules behind them are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from secondguess.runtime.version import VERSION

__version__ = VERSION

# Loaded on first use, so that the command line starts without Numba or scikit-learn.
_EXPORTS = {
    "DataError": "runtime.errors",
    "OptionError": "runtime.errors",
    "read_table": "io.reading",
    "Related": "related.declaring",
    "EqualWidthDiscretizer": "table.binning",
    "MDLDiscretizer": "table.binning",
    "MeanModeImputer": "table.imputer",
    "TablePreparer": "table.preparing.preparer",
    "WekaKFold": "core.splitting.weka_folds",
    "NaiveBayesClassifier": "learners.bayes.naive",
    "TANClassifier": "learners.bayes.tan",
    "AODEClassifier": "learners.bayes.aode",
    "LogisticClassifier": "learners.logistic",
    "KNNClassifier": "learners.neighbors",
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
    "RandomForestClassifier": "learners.forest.estimators",
    "VotingClassifier": "ensembles.voting",
    "StackingClassifier": "ensembles.stacking",
    "CostSensitiveClassifier": "ensembles.costs",
    "AutoRegressor": "ensembles.auto.regressor",
    "RandomForestRegressor": "learners.forest.estimators",
    "LinearRegressor": "learners.linear",
    "MLPRegressor": "learners.neural.mlp",
    "KNNRegressor": "learners.neighbors",
    "BaggingRegressor": "ensembles.bagging",
    "VotingRegressor": "ensembles.voting",
    "StackingRegressor": "ensembles.stacking",
    "as_is": "core.estimators.adapter",
    "make_model": "model_text.making",
    "save": "storage.files",
    "load": "storage.files",
    "log_to_mlflow": "workflows.mlflow",
    "on_cluster": "runtime.dask_cluster",
    # Each workflow's function is also a command, and help lists them in this order.
    "inspect": "workflows.inspect.run",
    "Inspection": "workflows.inspect.run",
    "train": "workflows.train.run",
    "Training": "workflows.train.result",
    "predict": "workflows.predict.run",
    "features": "workflows.features.run",
    "export": "workflows.export.run",
    "Export": "workflows.export.result",
    "serve": "workflows.serve.run",
    "evaluate": "workflows.evaluate.run",
    "Evaluation": "workflows.evaluate.result",
    "PairedEvaluation": "workflows.evaluate.paired_result",
    "explain": "workflows.explain.run",
    "Explanation": "workflows.explain.result",
    "audit": "workflows.audit.run",
    "Audit": "workflows.audit.result",
    "monitor": "workflows.monitor.run",
    "Monitoring": "workflows.monitor.result",
    "correct": "workflows.correct.run",
    "Correction": "workflows.correct.result",
    "compare": "workflows.compare.run",
    "Comparison": "workflows.compare.result",
    "Ranking": "workflows.compare.ranking",
    "tune": "workflows.tune.run",
    "Tuning": "workflows.tune.result",
    "reproduce": "workflows.reproduce.run",
    "Reproduction": "workflows.reproduce.run",
    "cluster": "workflows.cluster.run",
    "Clustering": "workflows.cluster.run",
    "forecast": "workflows.forecast.run",
    "Forecast": "workflows.forecast.result",
    "compile": "workflows.compile.run",
    "Compilation": "workflows.compile.run",
}
__all__ = sorted(_EXPORTS)

if TYPE_CHECKING:
    # The same names again, for type checkers, editors and the manual, which run no code.
    from secondguess import plots as plots
    from secondguess.core.estimators.adapter import as_is as as_is
    from secondguess.core.splitting.weka_folds import WekaKFold as WekaKFold
    from secondguess.ensembles.auto.classifier import AutoClassifier as AutoClassifier
    from secondguess.ensembles.auto.regressor import AutoRegressor as AutoRegressor
    from secondguess.ensembles.bagging import BaggingClassifier as BaggingClassifier
    from secondguess.ensembles.bagging import BaggingRegressor as BaggingRegressor
    from secondguess.ensembles.boosting import AdaBoostClassifier as AdaBoostClassifier
    from secondguess.ensembles.costs import CostSensitiveClassifier as CostSensitiveClassifier
    from secondguess.ensembles.rectifier.classifier import (
        AssorterRectifierClassifier as AssorterRectifierClassifier,
    )
    from secondguess.ensembles.stacking import StackingClassifier as StackingClassifier
    from secondguess.ensembles.stacking import StackingRegressor as StackingRegressor
    from secondguess.ensembles.voting import VotingClassifier as VotingClassifier
    from secondguess.ensembles.voting import VotingRegressor as VotingRegressor
    from secondguess.io.reading import read_table as read_table
    from secondguess.learners.bayes.aode import AODEClassifier as AODEClassifier
    from secondguess.learners.bayes.naive import NaiveBayesClassifier as NaiveBayesClassifier
    from secondguess.learners.bayes.tan import TANClassifier as TANClassifier
    from secondguess.learners.forest.estimators import (
        RandomForestClassifier as RandomForestClassifier,
    )
    from secondguess.learners.forest.estimators import (
        RandomForestRegressor as RandomForestRegressor,
    )
    from secondguess.learners.linear import LinearRegressor as LinearRegressor
    from secondguess.learners.logistic import LogisticClassifier as LogisticClassifier
    from secondguess.learners.neighbors import KNNClassifier as KNNClassifier
    from secondguess.learners.neighbors import KNNRegressor as KNNRegressor
    from secondguess.learners.neural.mlp import MLPClassifier as MLPClassifier
    from secondguess.learners.neural.mlp import MLPRegressor as MLPRegressor
    from secondguess.learners.neural.perceptron import PerceptronClassifier as PerceptronClassifier
    from secondguess.learners.neural.recurrent import RecurrentClassifier as RecurrentClassifier
    from secondguess.learners.neural.recurrent import RecurrentRegressor as RecurrentRegressor
    from secondguess.learners.som.estimator import SelfOrganizingMap as SelfOrganizingMap
    from secondguess.learners.svm.classifier import SVMClassifier as SVMClassifier
    from secondguess.learners.trees.c45 import C45Classifier as C45Classifier
    from secondguess.model_text.making import make_model as make_model
    from secondguess.related.declaring import Related as Related
    from secondguess.runtime.dask_cluster import on_cluster as on_cluster
    from secondguess.runtime.errors import DataError as DataError
    from secondguess.runtime.errors import OptionError as OptionError
    from secondguess.storage.files import load as load
    from secondguess.storage.files import save as save
    from secondguess.table.binning import EqualWidthDiscretizer as EqualWidthDiscretizer
    from secondguess.table.binning import MDLDiscretizer as MDLDiscretizer
    from secondguess.table.imputer import MeanModeImputer as MeanModeImputer
    from secondguess.table.preparing.preparer import TablePreparer as TablePreparer
    from secondguess.workflows.audit.result import Audit as Audit
    from secondguess.workflows.audit.run import audit as audit
    from secondguess.workflows.cluster.run import Clustering as Clustering
    from secondguess.workflows.cluster.run import cluster as cluster
    from secondguess.workflows.compare.ranking import Ranking as Ranking
    from secondguess.workflows.compare.result import Comparison as Comparison
    from secondguess.workflows.compare.run import compare as compare
    from secondguess.workflows.compile.run import Compilation as Compilation
    from secondguess.workflows.compile.run import compile as compile
    from secondguess.workflows.correct.result import Correction as Correction
    from secondguess.workflows.correct.run import correct as correct
    from secondguess.workflows.evaluate.paired_result import PairedEvaluation as PairedEvaluation
    from secondguess.workflows.evaluate.result import Evaluation as Evaluation
    from secondguess.workflows.evaluate.run import evaluate as evaluate
    from secondguess.workflows.explain.result import Explanation as Explanation
    from secondguess.workflows.explain.run import explain as explain
    from secondguess.workflows.export.result import Export as Export
    from secondguess.workflows.export.run import export as export
    from secondguess.workflows.features.run import features as features
    from secondguess.workflows.forecast.result import Forecast as Forecast
    from secondguess.workflows.forecast.run import forecast as forecast
    from secondguess.workflows.inspect.run import Inspection as Inspection
    from secondguess.workflows.inspect.run import inspect as inspect
    from secondguess.workflows.mlflow import log_to_mlflow as log_to_mlflow
    from secondguess.workflows.monitor.result import Monitoring as Monitoring
    from secondguess.workflows.monitor.run import monitor as monitor
    from secondguess.workflows.predict.run import predict as predict
    from secondguess.workflows.reproduce.run import Reproduction as Reproduction
    from secondguess.workflows.reproduce.run import reproduce as reproduce
    from secondguess.workflows.serve.run import serve as serve
    from secondguess.workflows.train.result import Training as Training
    from secondguess.workflows.train.run import train as train
    from secondguess.workflows.tune.result import Tuning as Tuning
    from secondguess.workflows.tune.run import tune as tune
else:

    def __getattr__(name: str) -> object:
        if name == "plots":
            return import_module(f"{__name__}.plots")
        if name not in _EXPORTS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "plots", "__version__"]
