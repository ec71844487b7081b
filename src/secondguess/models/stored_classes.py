"""The closed set of classes that a model file can name.

A file holds only the names on the left, so a class can move or be renamed without breaking files.
A name that has been released is never removed or given to another class.
"""

from pkgutil import resolve_name
from typing import Any

import secondguess
from secondguess.table.estimator import TableEstimator

# Public estimators need no line: they are stored under their public names.
_PLACES = {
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
    "Conventions": "secondguess.table.readers.settings:Conventions",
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
    "ForestTrees": "secondguess.ensembles.forest.trees:Trees",
    "RankLabels": "secondguess.ensembles.rectifier.ranking:RankLabels",
    "RectifierTally": "secondguess.ensembles.rectifier.guard:Tally",
    "RectifierAccount": "secondguess.ensembles.rectifier.account:Account",
    "RectifierOverruling": "secondguess.ensembles.rectifier.account:Overruling",
    "AutoPool": "secondguess.ensembles.auto.pool:Pool",
    "AutoMember": "secondguess.ensembles.auto.auditions:Member",
    "AutoSharpening": "secondguess.ensembles.auto.pooling:Sharpening",
    "AutoMixture": "secondguess.ensembles.auto.pooling:Mixture",
    "AutoCoordinates": "secondguess.ensembles.auto.coordinates:Coordinates",
    "LaplaceRidge": "secondguess.ensembles.auto.laplace:LaplaceRidge",
    "Discriminant": "secondguess.ensembles.auto.discriminant:Discriminant",
    "DiscriminantEllipsoids": "secondguess.ensembles.auto.discriminant:Ellipsoids",
    "BoostedTrees": "secondguess.ensembles.auto.boosting.classifier:BoostedTrees",
    "BoostedFold": "secondguess.ensembles.auto.boosting.runs:FoldModel",
    "BoostedArrays": "secondguess.ensembles.auto.boosting.tree_arrays:TreeArrays",
    "BoostedCrossing": "secondguess.ensembles.auto.boosting.crossings:Crossing",
    "BoostedAxis": "secondguess.ensembles.auto.boosting.crossings:Axis",
    "BoostedLeanings": "secondguess.ensembles.auto.boosting.target_statistics:Leanings",
    "AuditedModel": "secondguess.experiments.audit.assorters:AsAnswered",
    "GivenAnswers": "secondguess.experiments.audit.assorters:GivenAnswers",
    # These only hold other estimators, so ours stay plain data inside them.
    "Pipeline": "sklearn.pipeline:Pipeline",
    "FrozenEstimator": "sklearn.frozen:FrozenEstimator",
}
_NAMES = {place: name for name, place in _PLACES.items()}


def stored_class(name: str) -> Any:
    """The class behind a stored name, imported only now; None if there is no such name."""
    if name in _PLACES:
        return resolve_name(_PLACES[name])
    public = getattr(secondguess, name) if name in secondguess.__all__ else None
    return public if isinstance(public, type) and issubclass(public, TableEstimator) else None


def stored_name(kind: type) -> str | None:
    """The name under which exactly this class is stored, if it is."""
    name = _NAMES.get(f"{kind.__module__}:{kind.__qualname__}", kind.__name__)
    return name if stored_class(name) is kind else None
