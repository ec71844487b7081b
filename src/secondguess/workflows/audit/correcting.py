"""A rectifier on top of what was audited."""

from typing import Any

from secondguess.core.crossfit import CrossFittingClassifier
from secondguess.core.folds import Folds
from secondguess.ensembles.rectifier.assorters import AsAnswered
from secondguess.ensembles.rectifier.classifier import AssorterRectifierClassifier
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.runtime.arrays import Floats
from secondguess.table.examples import Examples
from secondguess.workflows.audit.subject import Subject

# From this many rows on, fewer folds tell as much.
MANY_ROWS = 20_000


def usual_rectifier(n_rows: int) -> C45Classifier:
    """Its rules are short enough to read, and cover enough rows to matter."""
    return C45Classifier(min_samples_leaf=max(2, n_rows // 1000), max_depth=8, smoothing=4.0)


def correct(
    subject: Subject, rectifier: Any, seed: int, n_jobs: int | None
) -> AssorterRectifierClassifier:
    examples = subject.examples
    ensemble = AssorterRectifierClassifier(
        _Remembered(subject.probabilities),
        rectifier,
        cv=5 if len(examples) < MANY_ROWS else 3,
        append="probabilities" if subject.has_probabilities else "class",
        n_jobs=n_jobs,
        random_state=seed,
    )._fit_encoded(examples)
    real = subject.assorter
    ensemble.assorter = real.estimator if isinstance(real, AsAnswered) else real
    ensemble.assorter_ = real._fit_encoded(examples)
    return ensemble._remember_rows(examples)


class _Remembered(CrossFittingClassifier):
    """Stands in for the assorter in training, which thus learns from the very answers audited."""

    def __init__(self, probabilities: Floats) -> None:
        self.probabilities = probabilities

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        self.seen_classes_ |= self.probabilities.any(axis=0)
        return self.probabilities
