"""The errors of a forecast on the end of the known series."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Floats, Indices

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
