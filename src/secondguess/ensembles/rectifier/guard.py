"""Whether overruling is worth using on unseen rows, and how far."""

from dataclasses import dataclass

import numpy as np

from secondguess.runtime.arrays import Floats, Mask
from secondguess.table.examples import Examples

# Overruling must fix more rows than it breaks by this many standard errors.
REQUIRED_STANDARD_ERRORS = 2.0
# Folds share training rows, so on noise their scores vary more than independent rows' would, and a
# rectifier reads a little of each fold's labels from the probabilities in the others.
_ERRORS_OVER_GUESSING = 4.5


@dataclass(frozen=True)
class Tally:
    """What overruling did to some rows. The gain is in accuracy, and follows the row weights."""

    rows: int
    overruled: int
    fixed: int
    broken: int
    gain: float
    standard_error: float

    @property
    def is_convincing(self) -> bool:
        return self.gain > REQUIRED_STANDARD_ERRORS * self.standard_error


def tally(examples: Examples, before: Floats, after: Floats, among: Mask | None = None) -> Tally:
    """Compare the predictions given before and after rectifying."""
    rows = slice(None) if among is None else among
    y, weights = examples.y[rows], examples.weights[rows]
    old, new = before[rows].argmax(axis=1), after[rows].argmax(axis=1)
    change = (new == y).astype(np.float64) - (old == y)
    weighted = change * weights / weights.sum()
    if examples.groups is not None:  # A group's rows are right or wrong together.
        weighted = np.bincount(examples.groups[rows], weighted)
    return Tally(
        rows=len(y),
        overruled=int((old != new).sum()),
        fixed=int((change > 0).sum()),
        broken=int((change < 0).sum()),
        gain=float(weighted.sum()),
        standard_error=float(np.sqrt((weighted**2).sum())),
    )


def beats_guessing(examples: Examples, probabilities: Floats) -> bool:
    """Whether these predictions are clearly better than always giving the commonest class.

    On noise, an assorter can be unlucky enough that doing the opposite looks like a gain.
    """
    shares = np.broadcast_to(examples.class_totals, probabilities.shape)
    over_guessing = tally(examples, shares, probabilities)
    return over_guessing.gain > _ERRORS_OVER_GUESSING * over_guessing.standard_error


def best_blend(examples: Examples, assorted: Floats, rectified: Floats) -> float:
    """The rectifier's share, from 0 to 1, in the mixture of least squared error."""
    shortfall = -assorted
    shortfall[np.arange(len(examples)), examples.y] += 1
    step = rectified - assorted
    length = examples.weights @ (step * step).sum(axis=1)
    along = examples.weights @ (step * shortfall).sum(axis=1)
    return float(np.clip(along / length, 0, 1)) if length > 0 else 0.0


def mix(assorted: Floats, rectified: Floats, share: float) -> Floats:
    """Blend the two. A trace of the assorter always stays, so that its ranking breaks ties."""
    share = min(share, 1 - 1e-9)
    return (1 - share) * assorted + share * rectified
