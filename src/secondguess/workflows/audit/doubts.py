"""A second opinion on each row, from a forest that saw neither the row nor the model."""

import numpy as np

from secondguess.core.folds import deal_folds
from secondguess.learners.forest.classifier import RandomForestClassifier
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples
from secondguess.workflows.audit.subject import Subject

N_FOLDS = 3
N_TREES = 60
MAX_TRAINING_ROWS = 8000
# A model that makes under this share of the forest's errors has probably seen the rows.
_TOO_GOOD = 0.25
_ENOUGH_ERRORS = 20
_NEARLY = 0.9


def second_opinion(examples: Examples, seed: int, n_jobs: int | None) -> Floats:
    """Out-of-fold probabilities."""
    folds = deal_folds(examples.y, N_FOLDS, seed)
    shuffled = random_generator(seed).permutation(len(examples))
    opinion = np.empty((len(examples), examples.n_classes))
    for fold in np.unique(folds):
        training = examples.take(shuffled[folds[shuffled] != fold][:MAX_TRAINING_ROWS])
        forest = RandomForestClassifier(n_estimators=N_TREES, random_state=seed, n_jobs=n_jobs)
        held = examples.table.take(folds == fold)
        opinion[folds == fold] = forest._fit_encoded(training)._proba_encoded(held)
    return opinion


def doubted_rows(subject: Subject, opinion: Floats) -> tuple[Indices, Floats]:
    """The rows where both name the same other class, the surest first, and how sure they are.

    They must be nearly as sure as they usually are of that class when it is right.
    Alone, a model's confident mistakes would be mostly its own blind spots.
    """
    answers, y = subject.answers, subject.examples.y
    both = (opinion + subject.probabilities) / 2 if subject.has_probabilities else opinion
    sureness = both[np.arange(len(y)), answers]
    is_agreed = opinion.argmax(axis=1) == answers
    right = is_agreed & (answers == y)
    counts = np.bincount(y[right], minlength=both.shape[1])
    usual = np.bincount(y[right], sureness[right], both.shape[1]) / np.maximum(counts, 1)
    is_sure = (counts[answers] > 0) & (sureness >= _NEARLY * usual[answers])
    rows = np.flatnonzero(is_agreed & is_sure & (answers != y))
    rows = rows[np.argsort(-sureness[rows], kind="stable")]
    return rows, sureness[rows]


def is_too_good(subject: Subject, opinion: Floats) -> bool:
    y = subject.examples.y
    usual = (opinion.argmax(axis=1) != y).sum()
    return bool(usual >= _ENOUGH_ERRORS and (subject.answers != y).sum() < _TOO_GOOD * usual)
