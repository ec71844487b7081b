"""The closed set of classes that a model file can name.

A file holds only the names on the left, so a class can move or be renamed without breaking files.
A name that has been released is never removed or given to another class.
"""

from pkgutil import resolve_name
from typing import Any

_PLACES = {
    "EqualWidthDiscretizer": "secondguess.table.discretizers:EqualWidthDiscretizer",
    "MDLDiscretizer": "secondguess.table.discretizers:MDLDiscretizer",
    "MeanModeImputer": "secondguess.table.imputer:MeanModeImputer",
    "TablePreparer": "secondguess.table.preparing.preparer:TablePreparer",
    "NaiveBayesClassifier": "secondguess.learners.bayes.naive:NaiveBayesClassifier",
    "TANClassifier": "secondguess.learners.bayes.tan:TANClassifier",
    "AODEClassifier": "secondguess.learners.bayes.aode:AODEClassifier",
    "LogisticClassifier": "secondguess.learners.logistic:LogisticClassifier",
    "KNNClassifier": "secondguess.learners.neighbors.knn:KNNClassifier",
    "SVMClassifier": "secondguess.learners.svm.classifier:SVMClassifier",
    "C45Classifier": "secondguess.learners.trees.c45:C45Classifier",
    "PerceptronClassifier": "secondguess.learners.neural.perceptron:PerceptronClassifier",
    "MLPClassifier": "secondguess.learners.neural.mlp:MLPClassifier",
    "RecurrentClassifier": "secondguess.learners.neural.recurrent:RecurrentClassifier",
    "RecurrentRegressor": "secondguess.learners.neural.recurrent:RecurrentRegressor",
    "SelfOrganizingMap": "secondguess.learners.som.estimator:SelfOrganizingMap",
    "AssorterRectifierClassifier": "secondguess.ensembles.rectifier.classifier:AssorterRectifierClassifier",
    "AutoClassifier": "secondguess.ensembles.auto.classifier:AutoClassifier",
    "BaggingClassifier": "secondguess.ensembles.bagging:BaggingClassifier",
    "AdaBoostClassifier": "secondguess.ensembles.boosting:AdaBoostClassifier",
    "RandomForestClassifier": "secondguess.learners.forest.classifier:RandomForestClassifier",
    "VotingClassifier": "secondguess.ensembles.voting:VotingClassifier",
    "StackingClassifier": "secondguess.ensembles.stacking:StackingClassifier",
    "CostSensitiveClassifier": "secondguess.ensembles.costs:CostSensitiveClassifier",
    "Column": "secondguess.table.schema:Column",
    "Schema": "secondguess.table.schema:Schema",
    "Binning": "secondguess.table.binning:Binning",
    "Design": "secondguess.table.design:Design",
    "Scaling": "secondguess.table.scaling:Scaling",
    "KeepStep": "secondguess.table.preparing.steps:Step",
    "DropStep": "secondguess.table.preparing.steps:Drop",
    "GroupRareStep": "secondguess.table.preparing.steps:GroupRare",
    "ReadTimesStep": "secondguess.table.preparing.dates:ReadTimes",
    "ReadNumbersStep": "secondguess.table.preparing.steps:ReadNumbers",
    "SplitDateStep": "secondguess.table.preparing.dates:SplitDate",
    "TextFeaturesStep": "secondguess.table.preparing.text:TextFeatures",
    "Conventions": "secondguess.io.settings:Conventions",
    "Decision": "secondguess.core.decision:Decision",
    "Fingerprint": "secondguess.core.fingerprint:Fingerprint",
    "PreparedClassifier": "secondguess.core.prepared:PreparedClassifier",
    "Adapter": "secondguess.core.adapter:Adapter",
    "Gaussians": "secondguess.learners.bayes.gaussian:Gaussians",
    "ValueCounts": "secondguess.learners.bayes.pairs:ValueCounts",
    "PairCounts": "secondguess.learners.bayes.pairs:PairCounts",
    "KNNMemory": "secondguess.learners.neighbors.search:Memory",
    "SVMKernel": "secondguess.learners.svm.machines:Kernel",
    "SVMMachines": "secondguess.learners.svm.machines:Machines",
    "SVMCalibration": "secondguess.learners.svm.calibration:Calibration",
    "C45Tree": "secondguess.learners.trees.tree:Tree",
    "NetworkInputCoding": "secondguess.learners.neural.coding:InputCoding",
    "SeriesFraming": "secondguess.learners.neural.windows:Framing",
    "NetworkOptimizer": "secondguess.learners.neural.optimizers:Optimizer",
    "ForestTrees": "secondguess.learners.forest.trees:Trees",
    "RankLabels": "secondguess.ensembles.rectifier.rank_labels:RankLabels",
    "RectifierTally": "secondguess.ensembles.rectifier.guard:Tally",
    "RectifierAccount": "secondguess.ensembles.rectifier.account:Account",
    "RectifierOverruling": "secondguess.ensembles.rectifier.account:Overruling",
    "AutoPool": "secondguess.ensembles.auto.pool:Pool",
    "AutoMember": "secondguess.ensembles.auto.selection:Member",
    "AutoSharpening": "secondguess.ensembles.auto.pooling:Sharpening",
    "AutoMixture": "secondguess.ensembles.auto.pooling:Mixture",
    "AutoCoordinates": "secondguess.learners.coordinates:Coordinates",
    "LaplaceRidge": "secondguess.learners.laplace:LaplaceRidge",
    "Discriminant": "secondguess.learners.discriminant:Discriminant",
    "DiscriminantEllipsoids": "secondguess.learners.discriminant:Ellipsoids",
    "BoostedTrees": "secondguess.learners.boosted_trees.classifier:BoostedTrees",
    "BoostedFold": "secondguess.learners.boosted_trees.runs:FoldModel",
    "BoostedArrays": "secondguess.learners.boosted_trees.tree_arrays:TreeArrays",
    "BoostedCrossing": "secondguess.learners.boosted_trees.crossings:Crossing",
    "BoostedAxis": "secondguess.learners.boosted_trees.crossings:Axis",
    "BoostedLeanings": "secondguess.learners.boosted_trees.target_encoding:Leanings",
    "AuditedModel": "secondguess.ensembles.rectifier.assorters:AsAnswered",
    "GivenAnswers": "secondguess.ensembles.rectifier.assorters:GivenAnswers",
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
