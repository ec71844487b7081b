"""The simple forecasts that a network has to beat, and their errors on the end of a series."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Floats, Indices

LONGEST_FOUND_SEASON = 400


def repeating(values: Floats, origins: Indices, horizon: int, season: int) -> Floats:
    """From each origin, the last ``season`` values over again. A season of 1 is the last value."""
    carried = pd.Series(values).ffill().to_numpy()
    return carried[origins[:, None] - season + np.arange(horizon) % season]


def choose_season(values: Floats, calendar: list[int]) -> int:
    """Of the calendar's seasons, the one that repeats best; failing those, the series' own."""
    values = pd.Series(values).ffill().to_numpy()
    values = values / (np.abs(values).max() or 1)
    if seen := [season for season in calendar if season < len(values)]:
        return min(seen, key=lambda lag: float(np.mean((values[lag:] - values[:-lag]) ** 2)))
    # Changes, since a trend makes the shortest lag look the best.
    changes = np.diff(values) - np.diff(values).mean()
    lags = range(2, max(min(len(values) // 3, LONGEST_FOUND_SEASON), 2) + 1)
    likeness = np.array([changes[lag:] @ changes[:-lag] for lag in lags])
    # A smooth series is like itself a moment later. A season comes after that has worn off.
    likeness[: np.argmax(likeness < 0)] = -np.inf
    return lags[likeness.argmax()]


NETWORK, LAST_VALUE, SEASONAL = "network", "last value", "seasonal"
COVERAGE = 0.8
# The normal distribution's central 80% reaches this many deviations to each side.
REACH = 1.2816


@dataclass(frozen=True, eq=False)
class Backtest:
    """Arrays have a row for each origin and a column for each step ahead. ``truth`` may be NaN."""

    origins: Indices
    truth: Floats
    forecasts: dict[str, Floats]

    def rmse_by_step(self, method: str) -> Floats:
        errors = np.ma.masked_invalid(self.forecasts[method] - self.truth)
        return np.sqrt((errors**2).mean(axis=0).filled(np.nan))

    def scores(self) -> pd.DataFrame:
        """For each method: the errors over all steps ahead, and one step ahead."""
        errors = {name: found - self.truth for name, found in self.forecasts.items()}
        return pd.DataFrame(
            {
                "rmse": {name: np.sqrt(np.nanmean(error**2)) for name, error in errors.items()},
                "mae": {name: np.nanmean(np.abs(error)) for name, error in errors.items()},
                "rmse_one_step": {name: self.rmse_by_step(name)[0] for name in errors},
            }
        )
