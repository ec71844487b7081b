"""A panel with what is learned of it up to some cuts, ready for every method to read."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from secondguess.learners.series.known_inputs import fit_known_effects
from secondguess.learners.series.panel import Adjustment, Panel
from secondguess.learners.series.seasons import find_closed, fit_season
from secondguess.runtime.arrays import Floats, Indices, Mask

# The network and the trees read whole cycles, so they are spared any season longer than this.
LONGEST_READ_SEASON = 200


@dataclass(frozen=True, eq=False)
class History:
    """A series learns about itself up to ``cuts``, and teaches others up to ``shared_cuts``.

    ``outer`` holds the known inputs' effects, any very long season and the steps on which a series
    is closed, which no method sees. ``opened`` is the ``panel`` with gaps at those steps.
    ``inner`` holds the other seasons, of which ``season`` is the longest, or 1 if there is none.
    ``adjusted`` is without both, and has no gaps. ``effects`` says what each known input does.
    """

    panel: Panel
    opened: Panel
    seasons: list[float]
    cuts: Indices
    shared_cuts: Indices
    season: float
    outer: Adjustment
    inner: Adjustment
    adjusted: Floats
    is_intermittent: Mask
    effects: Floats

    @property
    def baseline_season(self) -> float:
        """What the seasonal baseline repeats: ``season``, or else a very long one."""
        return self.season if self.season > 1 or not self.seasons else self.seasons[0]

    def as_shared(self) -> "History":
        """With nothing learned past the shared cuts, not even of a series about itself."""
        if (self.cuts == self.shared_cuts).all():
            return self
        return fit_history(self.panel, self.seasons, self.shared_cuts, self.shared_cuts)

    @cached_property
    def usual_changes(self) -> Floats:
        """MASE's divisor: each series' mean change over a season before its cut. It may be 0."""
        panel, period = self.panel, round(self.baseline_season)
        lags = np.where(self.cuts - panel.starts >= 2 * period, period, 1)[panel.series]
        earlier = np.arange(len(panel.values)) - lags
        changes = np.abs(panel.values - panel.values[earlier.clip(0)])
        changes[earlier < panel.starts[panel.series]] = np.nan
        return np.nan_to_num(panel.means(changes, self.cuts))


def fit_history(panel: Panel, seasons: list[float], cuts: Indices, shared_cuts: Indices) -> History:
    """``seasons`` are in rising order."""
    is_closed = np.zeros(len(panel.values), bool)
    for length in (x for x in seasons if x <= LONGEST_READ_SEASON):
        is_closed |= find_closed(panel, length, cuts, shared_cuts)
    opened = replace(panel, values=np.where(is_closed, np.nan, panel.values))
    outer, effects = fit_known_effects(opened, seasons, cuts, shared_cuts)
    inner, season = Adjustment.none(panel), 1.0
    for length in seasons:
        left = inner.removed(outer.removed(opened.values))
        found = fit_season(opened, left, length, cuts, shared_cuts)
        if length > LONGEST_READ_SEASON:
            outer = outer.then(found)
        else:
            inner, season = inner.then(found), length
    adjusted = panel.filled(inner.removed(outer.removed(opened.values)))
    outer = Adjustment(1.0 * ~is_closed, np.zeros(len(is_closed))).then(outer)
    is_sparse = opened.is_intermittent(cuts)
    return History(
        panel,
        opened,
        seasons,
        cuts,
        shared_cuts,
        season,
        outer,
        inner,
        adjusted,
        is_sparse,
        effects,
    )
