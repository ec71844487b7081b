"""The steps before an origin, in a form that is alike for series of any level and scale."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from secondguess.learners.series.history import History
from secondguess.runtime.arrays import Floats, Indices, Mask

# In a window's own units. Further out, one wild step would steer all the learning.
BOUND = 30.0
# In those units too: an error beyond this costs in proportion, not by its square.
HUBER_WIDTH = 0.3
_LEVEL_WEIGHTS = np.array([0.02, 0.08, 0.2, 0.4, 0.7, 1.0])
MOST_WINDOWS = 50_000
MOST_CELLS = 6_000_000


def usual_window(season: float, horizon: int) -> int:
    """Eight short cycles or three long ones, and no less than 32 steps or two short horizons."""
    period = round(season)
    cycles = int(np.clip(np.ceil(96 / period), 3, 8))
    return period * max(cycles, -(-max(32, min(2 * horizon, 120)) // period))


@dataclass(frozen=True, eq=False)
class Windows:
    """A row for each origin. ``values`` are less ``levels``, over ``units``, and oldest first.

    They fill whole cycles, and are NaN before the series' start. ``inputs`` has the other columns'
    values at the same steps, less their mean in the window.
    """

    origins: Indices
    values: Floats
    inputs: Floats
    levels: Floats
    units: Floats
    is_intermittent: Mask
    period: int
    horizon: int

    def __len__(self) -> int:
        return len(self.origins)

    @cached_property
    def cycles(self) -> Floats:
        """Of shape (windows, cycles, period)."""
        return self.values.reshape(len(self), -1, self.period)

    @cached_property
    def departures(self) -> Floats:
        """Of each step from the mean of its cycle, less the slope from cycle to cycle."""
        means = self.cycles.mean(axis=2, keepdims=True)
        slope = known_mean(np.diff(means, axis=1), axis=1)[:, None] / self.period
        return self.cycles - means - slope * (np.arange(self.period) - (self.period - 1) / 2)

    @cached_property
    def mean_cycle(self) -> Floats:
        """The mean departure at each phase, starting from the origin's."""
        return known_mean(self.departures, axis=1)

    @cached_property
    def trust(self) -> Floats:
        """The share of the mean cycle's variance that is more than chance."""
        n_cycles = (~np.isnan(self.departures[..., 0])).sum(axis=1)
        noise = known_mean((self.departures - self.mean_cycle[:, None]) ** 2, (1, 2))
        chance = noise / np.maximum(n_cycles - 1, 1) / ((self.mean_cycle**2).mean(axis=1) + 1e-12)
        return np.where(n_cycles > 1, np.maximum(1 - chance, 0), 0.5)

    @cached_property
    def profile(self) -> Floats:
        return self.trust[:, None] * self.mean_cycle

    @cached_property
    def adjusted(self) -> Floats:
        return (self.cycles - self.profile[:, None]).reshape(self.values.shape)

    @cached_property
    def _smoothed(self) -> tuple[Floats, Floats]:
        """The last level, and the mean error one step ahead, for each of the level weights."""
        weights = _LEVEL_WEIGHTS[:, None]
        levels, errors = np.zeros((2, len(weights), len(self)))
        count = np.zeros(len(self))
        for step in np.ascontiguousarray(self.adjusted.T):
            count += ~np.isnan(step)
            surprise = np.nan_to_num(step - levels)
            errors += np.abs(surprise) * (count > 1)
            levels += np.maximum(weights, 1 / np.maximum(count, 1)) * surprise
        return levels.T, (errors / np.maximum(count - 1, 1)).T

    @cached_property
    def smoothed_level(self) -> Floats:
        levels, errors = self._smoothed
        votes = ((errors.min(axis=1, keepdims=True) + 1e-9) / (errors + 1e-9)) ** 30
        return np.average(levels, axis=1, weights=votes)

    @cached_property
    def slopes(self) -> Floats:
        """Over ever longer stretches, the last of which is the whole window."""
        length = self.values.shape[1]
        spans = [max(length // share, 3) for share in (16, 8, 4, 2, 1)]
        return np.column_stack([_slope(self.adjusted[:, -span:]) for span in spans])

    @cached_property
    def first_guess(self) -> Floats:
        """A smoothed level, half the slope and the profile. The learners correct it."""
        ahead = np.arange(self.horizon)
        drift = self.slopes[:, -1:] * ~self.is_intermittent[:, None] / 2
        line = self.smoothed_level[:, None] + drift * np.minimum(ahead + 1, self.values.shape[1])
        return line + self.profile[:, ahead % self.period]

    @cached_property
    def summary(self) -> Floats:
        """What a window is like, in a few numbers of about the size of 1."""
        (levels, errors), adjusted = self._smoothed, self.adjusted
        least = errors.min(axis=1, keepdims=True) + 1e-9
        changes = np.diff(adjusted, axis=1)
        centred = adjusted - self.smoothed_level[:, None]
        recent = known_mean(np.abs(changes[:, -max(self.period, 6) :]), axis=1)
        columns = [
            levels - self.smoothed_level[:, None],
            np.log((errors[:, ::2] + 1e-9) / least),
            self.slopes * 10,
            least,
            recent / (least[:, 0] + recent),
            known_mean(np.sign(changes), axis=1),
            known_mean(np.sign(centred), axis=1),
            known_mean(np.abs(centred), axis=1),
            np.fmax.reduce(centred, axis=1),
            np.fmin.reduce(centred, axis=1),
            np.nan_to_num(centred[:, -3:]),
            self.trust,
            np.abs(self.profile).mean(axis=1),
            np.arcsinh(self.levels / np.where(self.units > 0, self.units, np.inf)) / 2,
            np.isnan(adjusted).mean(axis=1),
            self.is_intermittent,
        ]
        return np.column_stack(columns)

    def restored(self, futures: Floats) -> Floats:
        return self.levels[:, None] + self.units[:, None] * futures


class WindowReader:
    """Cuts windows from a history. None reads a step from its origin on."""

    def __init__(self, history: History, window: int) -> None:
        self.history, self.window, panel = history, window, history.panel
        shared = history.teacher or history
        self.width = window * (1 + panel.past.shape[1]) + panel.horizon
        self._filled = history.inner.restored(history.adjusted)
        self._is_intermittent = shared.is_intermittent
        past = panel.carried(panel.past) if panel.past.size else panel.past
        spreads = np.ones((len(panel), past.shape[1]))
        for position, cells in enumerate(past.T):
            centred = cells - panel.means(cells, shared.cuts)[panel.series]
            spreads[:, position] = np.sqrt(panel.means(centred**2, shared.cuts))
        self._past = past / np.where(spreads > 0, spreads, np.inf)[panel.series]

    def training_origins(self, random: np.random.Generator) -> Indices:
        """Where there are too many, a sample that leans to the later ones."""
        panel, cuts = self.history.panel, self.history.cuts
        usable = panel.learnable(cuts)
        most = int(np.clip(MOST_CELLS // self.width, 1000, MOST_WINDOWS))
        if len(usable) <= most:
            return usable
        # Each series gets about as many windows as any other, whatever its length.
        lengths = (cuts - panel.starts)[panel.series[usable]]
        chances = (0.5 + (usable - panel.starts[panel.series[usable]]) / lengths) / lengths
        return np.sort(random.choice(usable, most, replace=False, p=chances / chances.sum()))

    def windows(self, origins: Indices) -> Windows:
        panel, period = self.history.panel, round(self.history.season)
        series = panel.series[origins]
        rows = origins[:, None] + np.arange(-period * -(-self.window // period), 0)
        is_there = rows >= np.maximum(panel.starts[series], origins - self.window)[:, None]
        rows = rows.clip(0)
        values = np.where(is_there, self._filled[rows], np.nan)
        is_intermittent = self._is_intermittent[series]
        size = known_mean(np.abs(values), axis=1)
        levels = known_mean(values[:, -max(period, 3) :], axis=1)
        changes = [known_mean(np.abs(values[:, x:] - values[:, :-x]), axis=1) for x in (1, period)]
        # In a young series, a few changes may all be small by chance.
        doubt = size / is_there.sum(axis=1) ** 2
        units = np.where(changes[1] > 0, 0.8 * changes[1] + 0.2 * changes[0], changes[0]) + doubt
        levels = np.where(is_intermittent, size, levels)
        scaled = (values - levels[:, None]) / np.where(units > 0, units, np.inf)[:, None]
        inputs = np.where(is_there[..., None], self._past[rows], np.nan)
        inputs = (inputs - known_mean(inputs, axis=1)[:, None]).clip(-BOUND, BOUND)
        return Windows(
            origins,
            scaled.clip(-BOUND, BOUND),
            inputs,
            levels,
            units,
            is_intermittent,
            period,
            panel.horizon,
        )

    def futures(self, windows: Windows) -> Floats:
        """What follows each window, in its units. NaN in gaps, and from the cut on."""
        panel = self.history.opened
        rows = panel.ahead(windows.origins)
        is_seen = rows < self.history.cuts[panel.series[windows.origins], None]
        values = np.where(is_seen & ~np.isnan(panel.values[rows]), self._filled[rows], np.nan)
        units = np.where(windows.units > 0, windows.units, np.inf)
        return ((values - windows.levels[:, None]) / units[:, None]).clip(-BOUND, BOUND)


def known_mean(values: Floats, axis: int | tuple[int, int]) -> Floats:
    """Of those that are not NaN, or 0 if none is."""
    is_known = ~np.isnan(values)
    return np.where(is_known, values, 0).sum(axis) / np.maximum(is_known.sum(axis), 1)


def loss_widths(is_intermittent: Mask) -> Floats:
    """For Huber's loss. It seeks the median, but for intermittent series, whose median is zero."""
    return np.where(is_intermittent, BOUND, HUBER_WIDTH)


def _slope(values: Floats) -> Floats:
    times = np.where(np.isnan(values), np.nan, np.arange(values.shape[1]))
    times -= known_mean(times, axis=1)[:, None]
    return known_mean(times * values, axis=1) / np.maximum(known_mean(times**2, axis=1), 1e-9)
