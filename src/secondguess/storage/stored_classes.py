"""The closed set of classes that a model file can name.

A file holds only the names on the left, so a class can move or be renamed without breaking files.
A name that has been released is never removed or given to another class.
"""

from pkgutil import resolve_name
from typing import Any

_OURS = {
    "EqualWidthDiscretizer": "table.discretizers:EqualWidthDiscretizer",
    "MDLDiscretizer": "table.discretizers:MDLDiscretizer",
    "MeanModeImputer": "table.imputer:MeanModeImputer",
    "TablePreparer": "table.preparing.preparer:TablePreparer",
    "NaiveBayesClassifier": "learners.bayes.naive:NaiveBayesClassifier",
    "TANClassifier": "learners.bayes.tan:TANClassifier",
    "AODEClassifier": "learners.bayes.aode:AODEClassifier",
    "LogisticClassifier": "learners.logistic:LogisticClassifier",
    "KNNClassifier": "learners.neighbors.knn:KNNClassifier",
    "SVMClassifier": "learners.svm.classifier:SVMClassifier",
    "C45Classifier": "learners.trees.c45:C45Classifier",
    "PerceptronClassifier": "learners.neural.perceptron:PerceptronClassifier",
    "MLPClassifier": "learners.neural.mlp:MLPClassifier",
    "RecurrentClassifier": "learners.neural.recurrent:RecurrentClassifier",
    "RecurrentRegressor": "learners.neural.recurrent:RecurrentRegressor",
    "SelfOrganizingMap": "learners.som.estimator:SelfOrganizingMap",
    "AssorterRectifierClassifier": "ensembles.rectifier.classifier:AssorterRectifierClassifier",
    "AutoClassifier": "ensembles.auto.classifier:AutoClassifier",
    "BaggingClassifier": "ensembles.bagging:BaggingClassifier",
    "AdaBoostClassifier": "ensembles.boosting:AdaBoostClassifier",
    "RandomForestClassifier": "learners.forest.classifier:RandomForestClassifier",
    "VotingClassifier": "ensembles.voting:VotingClassifier",
    "StackingClassifier": "ensembles.stacking:StackingClassifier",
    "CostSensitiveClassifier": "ensembles.costs:CostSensitiveClassifier",
    "RandomForestRegressor": "learners.forest.regressor:RandomForestRegressor",
    "LinearRegressor": "learners.linear:LinearRegressor",
    "KNNRegressor": "learners.neighbors.knn:KNNRegressor",
    "BaggingRegressor": "ensembles.bagging:BaggingRegressor",
    "VotingRegressor": "ensembles.voting:VotingRegressor",
    "StackingRegressor": "ensembles.stacking:StackingRegressor",
    "PreparedRegressor": "core.prepared:PreparedRegressor",
    "RegressorAdapter": "core.adapter:RegressorAdapter",
    "RegressionObjective": "core.regression_objective:RegressionObjective",
    "Loss": "core.losses:Loss",
    "Column": "table.schema:Column",
    "Schema": "table.schema:Schema",
    "Binning": "table.binning:Binning",
    "Design": "table.design:Design",
    "Scaling": "table.scaling:Scaling",
    "KeepStep": "table.preparing.steps:Step",
    "DropStep": "table.preparing.steps:Drop",
    "GroupRareStep": "table.preparing.steps:GroupRare",
    "ReadTimesStep": "table.preparing.dates:ReadTimes",
    "ReadNumbersStep": "table.preparing.steps:ReadNumbers",
    "SplitDateStep": "table.preparing.dates:SplitDate",
    "TextFeaturesStep": "table.preparing.text:TextFeatures",
    "Conventions": "io.settings:Conventions",
    "Decision": "core.objective:Objective",
    "Fingerprint": "core.fingerprint:Fingerprint",
    "Profile": "core.profile:Profile",
    "ColumnSummary": "core.profile:ColumnSummary",
    "Table": "table.table:Table",
    "PreparedClassifier": "core.prepared:PreparedClassifier",
    "Adapter": "core.adapter:Adapter",
    "Gaussians": "learners.bayes.gaussian:Gaussians",
    "ValueCounts": "learners.bayes.pairs:ValueCounts",
    "PairCounts": "learners.bayes.pairs:PairCounts",
    "KNNMemory": "learners.neighbors.search:Memory",
    "SVMKernel": "learners.svm.machines:Kernel",
    "SVMMachines": "learners.svm.machines:Machines",
    "SVMCalibration": "learners.svm.calibration:Calibration",
    "C45Tree": "learners.trees.tree:Tree",
    "NetworkInputCoding": "learners.neural.coding:InputCoding",
    "SeriesFraming": "learners.neural.windows:Framing",
    "NetworkOptimizer": "learners.neural.optimizers:Optimizer",
    "ForestTrees": "learners.forest.trees:Trees",
    "RankLabels": "ensembles.rectifier.rank_labels:RankLabels",
    "RectifierTally": "ensembles.rectifier.guard:Tally",
    "RectifierAccount": "ensembles.rectifier.account:Account",
    "RectifierOverruling": "ensembles.rectifier.account:Overruling",
    "AutoPool": "ensembles.auto.pool:Pool",
    "AutoMember": "ensembles.auto.selection:Member",
    "AutoSharpening": "ensembles.auto.mixture:Temperature",
    "AutoMixture": "ensembles.auto.mixture:Mixture",
    "AutoLogMixture": "ensembles.auto.mixture:LogMixture",
    "AutoSparseReduction": "ensembles.auto.sparse:SparseReduction",
    "AutoPair": "ensembles.auto.pairs:Pair",
    "AutoRectifier": "ensembles.auto.screening:ScreenedRectifier",
    "MatrixNaiveBayes": "learners.bayes.matrix:MatrixNaiveBayes",
    "AutoCoordinates": "learners.coordinates:Coordinates",
    "LaplaceRidge": "learners.laplace:LaplaceRidge",
    "TabularNetwork": "learners.neural.tabular.classifier:TabularNetwork",
    "TabularFoldNetwork": "learners.neural.tabular.fitting:FoldNetwork",
    "TabularInputEncoder": "learners.neural.tabular.inputs:InputEncoder",
    "Discriminant": "learners.discriminant:Discriminant",
    "DiscriminantEllipsoids": "learners.discriminant:Ellipsoids",
    "BoostedTrees": "learners.boosted_trees.classifier:BoostedTrees",
    "BoostedFold": "learners.boosted_trees.fold_booster:FoldModel",
    "BoostedArrays": "learners.boosted_trees.tree_arrays:TreeArrays",
    "BoostedCrossing": "learners.boosted_trees.crossings:Crossing",
    "BoostedAxis": "learners.boosted_trees.crossings:Axis",
    "BoostedLeanings": "learners.boosted_trees.target_encoding:TargetEncoding",
    "CorrectedClassifier": "ensembles.correction.classifier:CorrectedClassifier",
    "CorrectionMember": "ensembles.correction.members:Member",
    "CorrectionOffset": "ensembles.correction.offsets:Offset",
    "Recalibration": "ensembles.correction.candidates:Recalibration",
    "AdditiveCorrection": "ensembles.correction.candidates:AdditiveCorrection",
    "RankCorrection": "ensembles.correction.candidates:RankCorrection",
    "BoostedCorrection": "ensembles.correction.boosting:BoostedCorrection",
    "OffsetTrees": "ensembles.correction.boosting:OffsetTrees",
    "OldAnswerColumns": "ensembles.correction.old_models:AnswerColumns",
    "OldFittedModel": "ensembles.correction.old_models:FittedModel",
    "OldBooster": "ensembles.correction.old_models:Booster",
    "AuditedModel": "ensembles.rectifier.assorters:AsAnswered",
    "GivenAnswers": "ensembles.rectifier.assorters:GivenAnswers",
}
_PLACES = {name: f"secondguess.{place}" for name, place in _OURS.items()} | {
    # These only hold other estimators, so ours stay plain data inside them.
    "Pipeline": "sklearn.pipeline:Pipeline",
    "FrozenEstimator": "sklearn.frozen:FrozenEstimator",
}
_NAMES = {place: name for name, place in _PLACES.items()}


def stored_class(name: str) -> Any:
    """The class behind a stored name, imported only now; None if there is no such name."""
    return resolve_name(_PLACES[name]) if name in _PLACES else None


def stored_name(kind: type) -> str | None:
    """The name under which exactly this class is stored, if it is."""
    name = _NAMES.get(f"{kind.__module__}:{kind.__qualname__}", kind.__name__)
    return name if stored_class(name) is kind else None
