"""Panels of series, for the tests of the forecasting methods and their pool."""

import numpy as np

from secondguess.learners.series.panel import Panel


def panel_of(series, horizon, known=None, past=None):
    """The series end together. ``known`` and ``past`` have a row for each of the panel's."""
    lengths = np.array([len(values) for values in series])
    starts = np.cumsum(lengths + horizon) - lengths - horizon
    values = np.concatenate([np.append(x, np.full(horizon, np.nan)) for x in series])
    steps = np.concatenate([np.arange(-length, horizon) for length in lengths])
    inputs = (np.empty((len(values), 0)) if x is None else x for x in (known, past))
    return Panel(values, starts, starts + lengths, horizon, steps, *inputs)
