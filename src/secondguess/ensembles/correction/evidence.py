"""What held-out rows say of a correction, and whether they show it better than the old model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.splitting.crossfit import DEFAULT_FOLDS
from secondguess.ensembles.correction.changes import mistake_costs
from secondguess.ensembles.correction.links import LogOdds
from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.examples import Examples

# Folds share training rows, so their mean varies more than that of independent rows.
_FOLD_INFLATION = DEFAULT_FOLDS / (DEFAULT_FOLDS - 1)
_TIME_SPANS = 20


@dataclass(frozen=True)
class Gain:
    """A mean fall in loss, with its standard error and the ends of its 95% interval."""

    mean: float
    standard_error: float
    low: float
    high: float

    def exceeds(self, standard_errors: float) -> bool:
        return self.mean > standard_errors * self.standard_error


def paired_gain(falls: Floats, examples: Examples) -> Gain:
    """From each row's fall in loss. The rows of a group, or of a span of time, count as one."""
    shares = examples.weights / examples.weights.sum()
    mean = float(shares @ falls)
    parts = shares * (falls - mean)
    clusters = examples.groups
    if examples.times is not None:
        clusters = stats.rankdata(examples.times, "min") * _TIME_SPANS // (len(examples) + 1)
    if clusters is not None and np.ptp(clusters) > 0:
        parts = np.bincount(np.unique(clusters, return_inverse=True)[1], parts)
    freedom = max(len(parts) - 1, 1)
    error = float(np.sqrt(_FOLD_INFLATION * (parts @ parts) * len(parts) / freedom))
    reach = float(stats.t.ppf(0.975, freedom)) * error
    return Gain(mean, error, mean - reach, mean + reach)


@dataclass(frozen=True, eq=False)
class Evidence:
    """Predictions for the ``rows`` that were held out from both the candidates and their weights.

    ``examples`` are those rows, with the prepared columns. ``before`` is the old model, ``after``
    the pool, and ``alternatives`` each candidate alone. ``tripling`` fits again, to measure the
    fall in loss from a third of the rows to all of them.
    """

    rows: Indices
    examples: Examples
    before: Predictions
    after: Predictions
    alternatives: dict[str, Predictions]
    tripling: Callable[[], Gain | None]


# In standard errors. Needless corrections are drawn close to the old model and cost little, so a
# stricter guard would lose more in missed gains than it saved.
_LIKELY, _CLEAR, _CERTAIN = 1.0, 2.0, 3.0


def is_gain_real(evidence: Evidence, objective: Objective, has_probabilities: bool) -> bool:
    """Log loss shows a gain on far fewer rows than the predictions do, so it leads.

    Where the predictions are what matters, they can confirm the gain alone, or veto it.
    """
    sharper = _log_loss_gain(evidence, has_probabilities)
    if has_probabilities and not objective.sets_predictions:
        return sharper.exceeds(_LIKELY)
    examples, before, after = evidence.examples, evidence.before, evidence.after
    costs = mistake_costs(objective, examples.n_classes)
    falls = costs[examples.y, before.answers] - costs[examples.y, after.answers]
    saved = paired_gain(falls, examples)
    if saved.exceeds(_CLEAR) or (saved.mean > 0 and sharper.exceeds(_LIKELY)):
        return True
    # A few more mistakes may be chance. A user who has priced them needs more proof of that.
    proof = _CERTAIN if objective.sets_predictions else _CLEAR
    return saved.exceeds(-_LIKELY) and sharper.exceeds(proof)


def is_loss_lower(evidence: Evidence, objective: Objective) -> bool:
    """For a numeric target."""
    falls = objective.row_costs(evidence.before) - objective.row_costs(evidence.after)
    return paired_gain(falls, evidence.examples).exceeds(_LIKELY)


def _log_loss_gain(evidence: Evidence, has_probabilities: bool) -> Gain:
    examples, before = evidence.examples, evidence.before
    old = before.probabilities
    if not has_probabilities:
        # Classes alone have no log loss, so the shares of the truth under each prediction stand in.
        counts = before.confusion.T + 0.5
        old = (counts / counts.sum(axis=1, keepdims=True))[before.answers]
    old, new = (LogOdds().row_losses(x, examples.y) for x in (old, evidence.after.probabilities))
    return paired_gain(old - new, examples)
