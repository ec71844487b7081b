"""Each member's weight in a correction, from rows that it did not see."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from secondguess.ensembles.correction.evidence import paired_gain
from secondguess.ensembles.correction.links import TINY, Link
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.table.examples import Examples

# A retrained member is not worth its size for a smaller fall in nats a row, or a smaller weight.
_NEGLIGIBLE, _LEAST_WEIGHT = 5e-4, 0.1
# The next turn of events differs from the last by more than their rows' errors suggest.
_DOUBT = 2.0


class Mix(NamedTuple):
    """The old model's weight comes first. The level's shifts count for a ``share`` of the pool."""

    weights: Floats
    share: float = 1.0


@dataclass(frozen=True, eq=False)
class Weighing:
    """``each`` has the held-out outputs for the ``rows``, of shape (members, rows, outputs).

    Members learn from ``steadied`` rows and need the ``shifts``, but for those that are ``plain``.
    Those learned from all rows alike, and so hold that the columns explain the drift.
    """

    link: Link
    each: Floats
    prior: Floats
    plain: Mask
    rows: Examples
    steadied: Examples
    shifts: Floats
    hedge: float

    def fit(self, among: Indices | slice = slice(None)) -> Mix:
        """A few turns of events cannot show who is right about the drift, however many the rows.

        So a plain member's weight is the chance that it predicts better than the pool without it.
        """
        link, others, rows = self.link, ~self.plain, self.rows.take(among)
        prior, weights = self.prior[others] / self.prior[others].sum(), np.zeros(len(others))
        found = link.fit_weights(self.each[others][:, among], self.steadied.take(among), prior)
        weights[others] = self.hedge * found
        mix = Mix(weights)
        for at in np.flatnonzero(self.plain):
            pool, own = (
                link.row_losses(x[among], rows.y) for x in (self.pooled(mix), self.each[at])
            )
            gain = paired_gain(pool - own, rows)
            chance = float(ndtr(gain.mean / (_DOUBT * gain.standard_error + TINY)))
            weights = np.where(np.arange(len(weights)) == at, chance, (1 - chance) * weights)
            mix = Mix(weights, (1 - chance) * mix.share)
        return mix

    def pooled(self, mix: Mix) -> Floats:
        outputs = self.link.pooled(mix.weights, self.each)
        return self.link.shifted(outputs, mix.share * self.shifts) if self.shifts.any() else outputs

    def alone(self, at: int) -> Floats:
        if self.plain[at] or not self.shifts.any():
            return np.asarray(self.each[at])
        return self.link.shifted(self.each[at], self.shifts)

    def without(self, at: int) -> "Weighing":
        rest = np.arange(len(self.each)) != at
        return replace(self, each=self.each[rest], prior=self.prior[rest], plain=self.plain[rest])

    def can_spare(self, at: int) -> bool:
        if self.plain[at]:
            return bool(self.fit().weights[at] < _LEAST_WEIGHT)
        return self.without(at)._loss() - self._loss() < _NEGLIGIBLE

    def _loss(self) -> float:
        return self.link.mean_loss(
            self.pooled(self.fit()), self.rows, np.ones(len(self.rows), bool)
        )
