"""Series on even steps, with the keys and the times that name their rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from secondguess.learners.series.panel import Panel
from secondguess.runtime.arrays import Indices
from secondguess.workflows.forecast.clock import Clock
from secondguess.workflows.forecast.frequency import Frequency


@dataclass(frozen=True, eq=False)
class Timeline:
    """The ``panel``'s series, with a row of ``keys`` for each, and each row's position in time.

    ``known`` and ``past`` name the panel's columns of inputs.
    """

    target: str
    panel: Panel
    keys: pd.DataFrame
    positions: Indices
    frequency: Frequency
    clock: Clock
    known: list[str]
    past: list[str]

    def times(self, rows: Indices | slice) -> np.ndarray:
        return self.frequency.times(self.positions[rows])

    def names(self, series: Indices) -> list[str]:
        return [", ".join(map(str, key)) for key in self.keys.iloc[series].to_numpy(object)]

    def places(self, rows: Indices) -> str:
        """The first few, for a message."""
        words = self.clock.words(self.times(rows[:3]))
        if self.keys.shape[1]:
            names = self.names(self.panel.series[rows[:3]])
            words = [f"{time} of {name!r}" for time, name in zip(words, names, strict=True)]
        return ", ".join(words) + (", …" if len(rows) > 3 else "")
