"""A panel with what is learned of it up to some cuts, ready for every method to read."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from secondguess.learners.series.known_inputs import CommonSlopes, fit_known_effects
from secondguess.learners.series.outliers import find_outliers
from secondguess.learners.series.panel import Adjustment, Panel
from secondguess.learners.series.seasons import find_closed, fit_season
from secondguess.runtime.arrays import Floats, Indices, Mask

# The network and the trees read whole cycles, so they are spared any season longer than this.
LONGEST_READ_SEASON = 200


class Lessons(NamedTuple):
    """What series learn from each other: for each season, the share of them that is closed at each
    phase and their mean profile; and the usual effects of the known inputs.
    """

    closed: dict[float, Floats]
    profiles: dict[float, Floats]
    slopes: CommonSlopes | None


@dataclass(frozen=True, eq=False)
class History:
    """A series learns about itself up to ``cuts``. It learns of others only from the ``teacher``,
    whose cuts are earlier, if there is one.

    ``panel`` has gaps in place of any outliers.
    ``outer`` holds the known inputs' effects, any very long season and the steps on which a series
    is closed, which no method sees. ``opened`` is the ``panel`` with gaps at those steps.
    ``inner`` holds the other seasons, of which ``season`` is the longest, or 1 if there is none.
    ``adjusted`` is without both, and has no gaps. ``effects`` says what each known input does.
    New errors are ``optimism`` times those of the steps to which a series' seasons were fitted.
    """

    panel: Panel
    opened: Panel
    seasons: list[float]
    cuts: Indices
    season: float
    outer: Adjustment
    inner: Adjustment
    adjusted: Floats
    is_intermittent: Mask
    effects: Floats
    optimism: Floats
    lessons: Lessons
    teacher: "History | None"

    @property
    def baseline_season(self) -> float:
        """What the seasonal baseline repeats: ``season``, or else a very long one."""
        return self.season if self.season > 1 or not self.seasons else self.seasons[0]

    @cached_property
    def usual_changes(self) -> Floats:
        """MASE's divisor: each series' mean change over a season before its cut. It may be 0."""
        panel, period = self.panel, round(self.baseline_season)
        lags = np.where(self.cuts - panel.starts >= 2 * period, period, 1)[panel.series]
        earlier = np.arange(len(panel.values)) - lags
        changes = np.abs(panel.values - panel.values[earlier.clip(0)])
        changes[earlier < panel.starts[panel.series]] = np.nan
        return np.nan_to_num(panel.means(changes, self.cuts))


def fit_history(
    panel: Panel, seasons: list[float], cuts: Indices, shared_cuts: Indices | None = None
) -> History:
    """``seasons`` are in rising order. Series teach each other only up to any ``shared_cuts``."""
    teacher = None
    if shared_cuts is not None and (shared_cuts != cuts).any():
        teacher = fit_history(panel, seasons, shared_cuts)
    taught = teacher.lessons if teacher else Lessons({}, {}, None)
    is_closed, closed, profiles = np.zeros(len(panel.values), bool), {}, {}
    for length in (x for x in seasons if x <= LONGEST_READ_SEASON):
        rows, closed[length] = find_closed(panel, length, cuts, taught.closed.get(length))
        is_closed |= rows
    opened = panel.without(is_closed)
    outer, effects, slopes = fit_known_effects(opened, seasons, cuts, taught.slopes)
    is_outlier = find_outliers(opened, outer.removed(opened.values), seasons, cuts)
    if is_outlier.any():
        panel, opened = panel.without(is_outlier), opened.without(is_outlier)
        outer, effects, slopes = fit_known_effects(opened, seasons, cuts, taught.slopes)
    inner, season, optimism = Adjustment.none(panel), 1.0, np.ones(len(panel))
    for length in seasons:
        left = inner.removed(outer.removed(opened.values))
        lent = taught.profiles.get(length)
        found, leverages, profiles[length] = fit_season(opened, left, length, cuts, lent)
        optimism *= np.sqrt((1 + leverages) / (1 - leverages))
        if length > LONGEST_READ_SEASON:
            outer = outer.then(found)
        else:
            inner, season = inner.then(found), length
    return History(
        panel=panel,
        opened=opened,
        seasons=seasons,
        cuts=cuts,
        season=season,
        outer=Adjustment(1.0 * ~is_closed, np.zeros(len(is_closed))).then(outer),
        inner=inner,
        adjusted=panel.filled(inner.removed(outer.removed(opened.values))),
        is_intermittent=opened.is_intermittent(cuts),
        effects=effects,
        optimism=optimism,
        lessons=Lessons(closed, profiles, slopes),
        teacher=teacher,
    )
