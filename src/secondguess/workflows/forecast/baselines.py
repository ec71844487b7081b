"""The simple forecasts that a network has to beat."""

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
