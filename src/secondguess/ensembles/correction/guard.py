"""Whether held-out rows show a correction to be better than the old model."""

from secondguess.core.objective import Objective
from secondguess.ensembles.correction.changes import mistake_costs
from secondguess.ensembles.correction.evidence import Evidence, Gain, paired_gain
from secondguess.ensembles.correction.links import LogOdds

# In standard errors. Needless corrections are drawn close to the old model and cost little, so a
# stricter guard would lose more in missed gains than it saved.
_LIKELY, _CLEAR, _CERTAIN = 1.0, 2.0, 3.0


def is_gain_real(evidence: Evidence, objective: Objective, has_probabilities: bool) -> bool:
    """Log loss shows a gain on far fewer rows than the answers do, so it leads.

    Where the answers are what matters, they can confirm the gain alone, or veto it.
    """
    sharper = _log_loss_gain(evidence, has_probabilities)
    if has_probabilities and not objective.sets_answers:
        return sharper.exceeds(_LIKELY)
    examples, before, after = evidence.examples, evidence.before, evidence.after
    costs = mistake_costs(objective, examples.n_classes)
    falls = costs[examples.y, before.answers] - costs[examples.y, after.answers]
    saved = paired_gain(falls, examples)
    if saved.exceeds(_CLEAR) or (saved.mean > 0 and sharper.exceeds(_LIKELY)):
        return True
    # A few more mistakes may be chance. A user who has priced them needs more proof of that.
    proof = _CERTAIN if objective.sets_answers else _CLEAR
    return saved.exceeds(-_LIKELY) and sharper.exceeds(proof)


def is_loss_lower(evidence: Evidence, objective: Objective) -> bool:
    """For a numeric target."""
    falls = objective.row_costs(evidence.before) - objective.row_costs(evidence.after)
    return paired_gain(falls, evidence.examples).exceeds(_LIKELY)


def _log_loss_gain(evidence: Evidence, has_probabilities: bool) -> Gain:
    examples, before = evidence.examples, evidence.before
    old = before.probabilities
    if not has_probabilities:
        # Classes alone have no log loss, so the shares of the truth under each answer stand in.
        counts = before.confusion.T + 0.5
        old = (counts / counts.sum(axis=1, keepdims=True))[before.answers]
    old, new = (LogOdds().row_losses(x, examples.y) for x in (old, evidence.after.probabilities))
    return paired_gain(old - new, examples)
