"""Boosted trees, learned across all series. A row is one step ahead of one window."""

import numpy as np

from secondguess.learners.boosted_trees.driver import BoostingRun
from secondguess.learners.series.history import History
from secondguess.learners.series.seasons import phases
from secondguess.learners.series.windows import Windows, loss_widths
from secondguess.runtime.arrays import Floats, Indices

MOST_ROWS = 200_000
MOST_ROUNDS = 300
_SETTINGS = {
    # ``gradients`` takes its place, unless no column varies and there is nothing to learn.
    "objective": "l2",
    "boost_from_average": False,
    "learning_rate": 0.08,
    "max_bin": 63,
    "feature_fraction": 0.3,
    "extra_trees": True,
    "lambda_l2": 10.0,
}


class Trees:
    def __init__(
        self, history: History, windows: Windows, futures: Floats, random: np.random.Generator
    ) -> None:
        self._history = history
        pairs = np.flatnonzero(~np.isnan(futures))
        if len(pairs) > MOST_ROWS:
            pairs = np.sort(random.choice(pairs, MOST_ROWS, replace=False))
        rows, ahead = np.divmod(pairs, windows.horizon)
        cells, base = self._features(windows, rows, ahead)
        targets, widths = futures[rows, ahead] - base, loss_widths(windows.is_intermittent[rows])
        # The steps ahead of one window share most of what they can teach.
        settings = _SETTINGS | {
            "num_leaves": int(np.clip(np.sqrt(len(windows)) / 3, 4, 63)),
            "min_data_in_leaf": int(np.clip(10 * len(rows) / len(windows), 10, 200)),
            "seed": int(random.integers(2**31 - 1)),
        }

        def gradients(scores: Floats) -> tuple[Floats, Floats]:
            errors = scores - targets
            # Reweighted least squares, whose steps cannot overshoot.
            weights = np.minimum(widths / np.maximum(np.abs(errors), 1e-12), 1) / widths.clip(max=1)
            return weights * errors, weights

        self._run = BoostingRun(cells, targets, np.zeros(0, bool), settings)
        self._run.grow(int(np.clip(2 * np.sqrt(len(windows)), 20, MOST_ROUNDS)), gradients)

    def forecast(self, windows: Windows) -> Floats:
        rows, ahead = np.divmod(np.arange(len(windows) * windows.horizon), windows.horizon)
        cells, base = self._features(windows, rows, ahead)
        return (base + self._run.scores(cells)[:, 0]).reshape(len(windows), -1)

    def _features(self, windows: Windows, rows: Indices, ahead: Indices) -> tuple[Floats, Floats]:
        """Also the first guesses."""
        panel, period, phase = self._history.panel, windows.period, ahead % windows.period
        targets, guess = windows.origins[rows] + ahead, windows.first_guess[rows, ahead]
        columns = [ahead, windows.summary[rows], windows.slopes[rows] * (ahead[:, None] + 1)]
        if period > 1:
            profile = windows.profile[rows, phase]
            columns += [
                profile,
                windows.departures[rows, -3:, phase] - profile[:, None],
                windows.cycles[rows, -1, phase] - guess,
                windows.profile[rows, phase - 1] + windows.profile[rows, (phase + 1) % period],
                phases(panel.steps[targets], self._history.season),
            ]
        known = panel.known[targets]
        columns += [known, known - panel.known[windows.origins[rows] - 1]]
        columns.append(windows.inputs[rows, -3:].reshape(len(rows), -1))
        return np.column_stack(columns), guess
