"""What held-out rows say of a correction, and whether they show it better than the old model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import expit

from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.splitting.crossfit import DEFAULT_FOLDS
from secondguess.core.splitting.folds import Folds, effective_rows
from secondguess.core.uncertainty.means import Mean
from secondguess.ensembles.correction.changes import mistake_costs
from secondguess.ensembles.correction.links import Link, LogOdds
from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.examples import Examples

# Folds share training rows, so their mean varies more than that of independent rows.
_FOLD_INFLATION = DEFAULT_FOLDS / (DEFAULT_FOLDS - 1)
_TIME_SPANS = 20
# With less, about 1 in 100 needless corrections from 20 rows would raise the loss by a tenth.
_EVEN_ODDS_NATS = 3000.0
_LEAST_LOG_RATIO, _LEAST_STEP = 2.0, 0.1


def paired_gain(falls: Floats, examples: Examples) -> Mean:
    """From each row's fall in loss. The rows of a group, or of a span of time, count as one."""
    clusters = examples.groups
    if examples.times is not None:
        clusters = stats.rankdata(examples.times, "min") * _TIME_SPANS // (len(examples) + 1)
    is_clustered = clusters is not None and np.ptp(clusters) > 0
    gain = Mean.of(falls, examples.weights, clusters if is_clustered else None)
    return gain._replace(standard_error=gain.standard_error * _FOLD_INFLATION**0.5)


def log_likelihood_ratio(falls: Floats, examples: Examples, nats: float | None = None) -> float:
    """From each row's fall in loss. ``nats`` is their mean in log likelihood, if that differs.

    A true ratio is about twice the square of its z-score. One that rests on a few outliers or
    groups varies more than that, and counts for no more than its z-score implies.
    """
    gain = paired_gain(falls, examples)
    if gain.mean <= 0:
        return 0.0
    total = effective_rows(examples.weights) * (gain.mean if nats is None else nats)
    return min(total, 2 * (gain.mean / gain.standard_error) ** 2) if gain.standard_error else total


def step_length(log_ratio: float, loss: float, weights: Floats) -> float:
    """How far to go towards the pool: the posterior probability that it is the better.

    A needless correction costs a few nats over as many rows as it learned from. So the prior odds
    against it are in inverse proportion to the old model's whole ``loss`` on those rows.
    """
    whole = max(loss * effective_rows(weights), 1)
    step = float(expit(log_ratio - np.log(_EVEN_ODDS_NATS / whole)))
    return step if log_ratio > _LEAST_LOG_RATIO and step > _LEAST_STEP else 0.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """Predictions for the ``rows`` that were held out from both the candidates and their weights.

    ``examples`` are those rows, with the prepared columns. ``before`` is the old model, ``after``
    the pool, and ``alternatives`` each candidate alone. ``tripling`` fits again, to measure the
    fall in loss from a third of the rows to all of them. ``folds`` are of all the rows, and so is
    ``recency``, by which each one's weight was multiplied.
    """

    rows: Indices
    examples: Examples
    before: Predictions
    after: Predictions
    alternatives: dict[str, Predictions]
    tripling: Callable[[], Mean | None]
    folds: Folds
    recency: Floats


# In standard errors. A correction on little evidence is drawn close to the old model, so a stricter
# guard would lose more in missed gains than it saved.
_LIKELY, _CLEAR, _CERTAIN = 1.0, 2.0, 3.0


def is_gain_real(evidence: Evidence, objective: Objective, has_probabilities: bool) -> bool:
    """Log loss shows a gain on far fewer rows than the predictions do, so it leads.

    Where the predictions are what matters, they can confirm the gain alone, or veto it.
    """
    sharper = paired_gain(log_loss_falls(evidence, has_probabilities), evidence.examples)
    if has_probabilities and not objective.sets_predictions:
        return sharper.exceeds(_LIKELY)
    saved = paired_gain(cost_falls(evidence, objective), evidence.examples)
    if saved.exceeds(_CLEAR) or (saved.mean > 0 and sharper.exceeds(_LIKELY)):
        return True
    # A few more mistakes may be chance. A user who has priced them needs more proof of that.
    proof = _CERTAIN if objective.sets_predictions else _CLEAR
    return saved.exceeds(-_LIKELY) and sharper.exceeds(proof)


def link_gain(link: Link, evidence: Evidence) -> Mean:
    """In the loss that the candidates are judged by."""
    sides = (evidence.before, evidence.after)
    before, after = (link.row_losses(x.probabilities, x.truth) for x in sides)
    return paired_gain(before - after, evidence.examples)


def is_clearly_worse(link: Link, evidence: Evidence, is_ageing: bool = False) -> bool:
    """For a correction that is presumed better, since no fold had all the rows that it has.

    A rival that ``is_ageing`` will not do as well again as it did on these rows.
    """
    return not link_gain(link, evidence).exceeds(-_CERTAIN if is_ageing else -_CLEAR)


def is_loss_lower(evidence: Evidence, objective: Objective) -> bool:
    """For a numeric target."""
    falls = objective.row_costs(evidence.before) - objective.row_costs(evidence.after)
    return paired_gain(falls, evidence.examples).exceeds(_LIKELY)


def cost_falls(evidence: Evidence, objective: Objective) -> Floats:
    """In units of the mean cost of a mistake."""
    y, n_classes = evidence.examples.y, evidence.examples.n_classes
    costs = mistake_costs(objective, n_classes)
    falls = costs[y, evidence.before.predicted] - costs[y, evidence.after.predicted]
    return falls * n_classes * (n_classes - 1) / (np.abs(costs).sum() or 1)


def log_loss_falls(evidence: Evidence, has_probabilities: bool) -> Floats:
    examples, before = evidence.examples, evidence.before
    old = before.probabilities
    if not has_probabilities:
        # Classes alone have no log loss, so the shares of the truth under each prediction stand in.
        counts = before.confusion.T + 0.5
        old = (counts / counts.sum(axis=1, keepdims=True))[before.predicted]
    old, new = (LogOdds().row_losses(x, examples.y) for x in (old, evidence.after.probabilities))
    return old - new
