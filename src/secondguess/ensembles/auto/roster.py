"""Which learners the pool tries, by the table's size and shape alone."""

import math
from dataclasses import dataclass

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.ensembles.auto.boosted import BoostedTrees
from secondguess.ensembles.auto.discriminant import MAX_VALUES, Discriminant
from secondguess.ensembles.auto.laplace import LaplaceRidge
from secondguess.ensembles.forest.classifier import RandomForestClassifier
from secondguess.learners.bayes.aode import AODEClassifier
from secondguess.learners.bayes.naive import NaiveBayesClassifier
from secondguess.learners.bayes.tan import TANClassifier
from secondguess.learners.logistic import LogisticClassifier
from secondguess.learners.svm.classifier import SVMClassifier
from secondguess.table.examples import Examples


@dataclass(frozen=True)
class Candidate:
    name: str
    model: TableClassifier
    final: TableClassifier | None = None
    floor: float = 1e-12


def roster(examples: Examples, n_jobs: int | None) -> list[Candidate]:
    n_rows, n_columns = examples.table.cells.shape
    width = np.clip(examples.table.schema.n_values, 1, MAX_VALUES).sum()
    found = [Candidate("forest", RandomForestClassifier(n_estimators=100), floor=0.01)]
    if n_rows > 1000:
        found += [Candidate("boosted trees", BoostedTrees(n_jobs=n_jobs))]
    found += [Candidate("Laplace kernel", LaplaceRidge())]
    if n_rows <= 1000:
        found += [
            Candidate("LDA", Discriminant()),
            Candidate("QDA", Discriminant(quadratic=True)),
            Candidate("SVM", SVMClassifier(C=10, probabilities="margins")),
            Candidate("AODE", AODEClassifier(backoff=5, missing="value")),
        ]
    return found
