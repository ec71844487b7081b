"""The learners that the pool tries, by the table's size and shape. The most reliable come first."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.learners.bayes.aode import AODEClassifier
from secondguess.learners.bayes.naive import NaiveBayesClassifier
from secondguess.learners.bayes.tan import TANClassifier
from secondguess.learners.boosted_trees.classifier import BoostedTrees
from secondguess.learners.discriminant import MAX_VALUES, Discriminant
from secondguess.learners.forest.classifier import RandomForestClassifier
from secondguess.learners.laplace import LaplaceRidge
from secondguess.learners.logistic import LogisticClassifier
from secondguess.learners.neural.mlp import MLPClassifier
from secondguess.learners.svm.classifier import SVMClassifier
from secondguess.table.examples import Examples

# The most rows of a small, a medium and a large table.
SMALL, MEDIUM, LARGE = 1500, 5000, 200_000
_FEW_CLASSES = 10


@dataclass(frozen=True)
class Candidate:
    """``final``, if given, is fitted on all rows in place of ``model``.

    ``floor`` is added to its probabilities before they are calibrated. One that ``is_costly``
    must first prove itself on one fold.
    """

    name: str
    model: TableClassifier
    final: TableClassifier | None = None
    floor: float = 1e-12
    is_costly: bool = False


@dataclass(frozen=True)
class _Shape:
    """``width`` counts the columns after one-hot coding."""

    rows: int
    columns: int
    width: int
    classes: int


def choose_candidates(examples: Examples, n_jobs: int | None) -> list[Candidate]:
    width = int(np.clip(examples.table.schema.n_values, 1, MAX_VALUES).sum())
    shape = _Shape(len(examples), len(examples.table.schema), width, examples.n_classes)
    families = [_forests(shape, n_jobs), _counts(shape), _smooth(shape)]
    # Boosting grows a tree a class in each round, so with many classes it must prove itself.
    place = 0 if shape.classes <= _FEW_CLASSES else len(families)
    families.insert(place, _boosting(shape, n_jobs))
    return [candidate for family in families for candidate in family]


def _boosting(shape: _Shape, n_jobs: int | None) -> Iterator[Candidate]:
    if shape.rows <= max(SMALL, min(50 * shape.classes, LARGE)):
        return
    model = BoostedTrees(n_jobs=n_jobs)
    if shape.rows <= MEDIUM:
        model.set_params(learning_rate=0.15, n_leaves=16, leaf_rows=5, ridge=1.0)
    if shape.rows > LARGE:
        model.set_params(n_leaves=127, ridge=10.0)
    if shape.classes > 2 or shape.rows > 5 * LARGE:
        model.set_params(learning_rate=0.2)
    model.set_params(column_share=min(0.5, 7 / math.sqrt(shape.columns)))
    yield Candidate("boosted trees", model, is_costly=True)


def _forests(shape: _Shape, n_jobs: int | None) -> Iterator[Candidate]:
    def candidate(name: str, n_tries: int, extra_trees: bool) -> Candidate:
        in_folds, in_the_end = (80, 200) if shape.rows <= SMALL else (24, 100)
        model, final = (
            RandomForestClassifier(
                n_estimators=n_trees,
                max_features=n_tries,
                extra_trees=extra_trees,
                # Bounds the trees' size.
                min_samples_split=2 + shape.rows // 20_000,
                n_jobs=threads,
            )
            for n_trees, threads in [(in_folds, None), (in_the_end, n_jobs)]
        )
        return Candidate(name, model, final, 0.01 / shape.classes, shape.rows > MEDIUM)

    usual = math.isqrt(shape.columns)
    if shape.rows <= MEDIUM:
        yield candidate("forest", usual, extra_trees=False)
    if shape.rows <= LARGE:
        more = max(usual, min(round(0.4 * shape.columns), 40))
        yield candidate("extra trees", more, extra_trees=True)


def _counts(shape: _Shape) -> Iterator[Candidate]:
    if shape.rows * shape.columns**2 * shape.classes <= 2e8 and shape.columns <= 200:
        yield Candidate("AODE", AODEClassifier(backoff=5, missing="value"))
        if shape.rows <= SMALL:
            yield Candidate("TAN", TANClassifier())
    if shape.rows <= SMALL:
        yield Candidate("naive Bayes", NaiveBayesClassifier())


def _smooth(shape: _Shape) -> Iterator[Candidate]:
    rows, width, classes = shape.rows, shape.width, shape.classes
    if rows <= 20_000 and rows * min(rows, 1000) * shape.columns <= 5e9:
        yield Candidate("Laplace kernel", LaplaceRidge())
    if (rows + width) * width**2 <= 2e9:
        yield Candidate("linear discriminant", Discriminant())
    if (rows + 6 * width) * width**2 * classes <= 2e9:
        yield Candidate("quadratic discriminant", Discriminant(quadratic=True))
    if rows <= SMALL:
        yield Candidate("logistic", LogisticClassifier(C=0.5))
    if rows <= MEDIUM:
        widths = [("narrow", 1.0, 10.0), ("wide", 0.25, 100.0)]
        for name, factor, cost in widths if rows <= SMALL else widths[:1]:
            model = SVMClassifier(C=cost, gamma_factor=factor, probabilities="margins")
            yield Candidate(f"{name} SVM", model, is_costly=rows > SMALL)
    else:
        epochs = int(np.clip(1_000_000 // rows, 3, 10))
        network = MLPClassifier(n_networks=1, max_iter=epochs)
        yield Candidate("neural network", network, is_costly=True)
