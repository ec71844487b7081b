"""Whether a model's probabilities are off everywhere, which no segment should be blamed for."""

from dataclasses import dataclass

from scipy import stats

from secondguess.core.splitting.design_effect import design_effect
from secondguess.runtime.arrays import Mask
from secondguess.workflows.audit.audited import AuditedRows

_LEVEL = 0.01
# Mistakes must be this many times more, or fewer, than expected.
_MARKED = 1.25
# The chance of a mistake below which an answer counts as sure.
SURE = 0.1


@dataclass(frozen=True)
class Miscalibration:
    """The clearest case of it: on all the answers, or on the sure ones only."""

    mistake: str
    expected: float
    made: int
    only_sure: bool


def find_miscalibration(audited: AuditedRows, among: Mask) -> Miscalibration | None:
    if not audited.has_probabilities:
        return None
    n_looks = 2 * len(audited.mistakes)
    clear = stats.chi2.isf(_LEVEL / n_looks, 1) / 2
    for only_sure in (False, True):
        evidence = {}
        for name, own in audited.mistakes.items():
            here = among & (own.expected < SURE) if only_sure else among
            rows, made, expected = own.tally(here)
            if max(made, expected) > _MARKED * min(made, expected):
                either = max(
                    own.surprise(rows, made, expected),
                    own.surprise(rows, rows - made, rows - expected),
                )
                effect = design_effect(
                    (own.observed - own.expected) * here, audited.examples.groups
                )
                evidence[Miscalibration(name, expected, int(made), only_sure)] = either / effect
        if max(evidence.values(), default=0) > clear:
            return max(evidence, key=evidence.__getitem__)
    return None
