"""A second opinion on each row, from a forest that saw neither the row nor the model."""

import numpy as np

from secondguess.core.folds import Folds
from secondguess.ensembles.correction.old_models import AnswerColumns
from secondguess.learners.forest.classifier import RandomForestClassifier
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples
from secondguess.workflows.audit.audited import AuditedRows

N_TREES = 60
MAX_TRAINING_ROWS = 8000
# A model that makes under this share of the forest's errors has probably seen the rows.
_TOO_GOOD = 0.25
_ENOUGH_ERRORS = 20


def second_opinion(examples: Examples, folds: Folds, seed: int, n_jobs: int | None) -> Floats:
    """Out-of-fold probabilities. In time order, each period is judged by the others, so that the
    earliest has an opinion too. Only that on the latest helps to confirm a segment.
    """
    fold_of, shuffled = folds.fold_of, random_generator(seed).permutation(len(examples))
    opinion = np.empty((len(examples), examples.n_classes))
    for fold in np.unique(fold_of):
        training = examples.take(shuffled[fold_of[shuffled] != fold][:MAX_TRAINING_ROWS])
        forest = RandomForestClassifier(n_estimators=N_TREES, random_state=seed, n_jobs=n_jobs)
        held = examples.table.take(fold_of == fold)
        opinion[fold_of == fold] = forest._fit_encoded(training)._outputs_encoded(held)
    return opinion


def training_warning(audited: AuditedRows, opinion: Floats | None) -> str | None:
    remedy = "Audit it on rows that it has not seen, or its errors stay hidden."
    if share := audited.trained_share:
        return f"The model was trained on about {share:.0%} of these rows. {remedy}"
    if opinion is None or isinstance(audited.model, AnswerColumns):
        return None
    usual = (opinion.argmax(axis=1) != audited.examples.y).sum()
    if share is None and usual >= _ENOUGH_ERRORS and audited.wrong.sum() < _TOO_GOOD * usual:
        return (
            "The model may have been trained on these rows: it makes far fewer errors than a "
            f"forest does out of fold. {remedy}"
        )
    return None
