"""Exact scores for rows that come in batches, from sums over those."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.scoring.metrics import Metric, Predictions, calibration_bins, error_of_bins
from secondguess.core.scoring.regression_metrics import mae, rmse
from secondguess.runtime.arrays import Floats


class Totals:
    """Sums over batches, which give every score exactly but those of the ranking."""

    def __init__(self, metrics: list[Metric]) -> None:
        self.n_rows = 0
        self.confusion: Any = 0
        self._bins: Any = 0
        self._metrics = metrics
        self._sums = {metric: 0.0 for metric in metrics if metric.basis == "mean"}

    def add(self, rows: Predictions) -> None:
        self.n_rows += len(rows.truth)
        self.confusion = self.confusion + rows.confusion
        self._bins = self._bins + calibration_bins(rows)
        for metric in self._sums:
            self._sums[metric] += metric.compute(rows) * rows.weights.sum()

    def scores(self, sample: Predictions) -> dict[Metric, float]:
        pairs = confusion_rows(self.confusion, sample.positive)
        ways: dict[str, Callable[[Metric], float]] = {
            "answers": lambda metric: metric.compute(pairs),
            "mean": lambda metric: float(self._sums[metric] / self.confusion.sum()),
            "bins": lambda _: error_of_bins(self._bins),
            "ranking": lambda metric: metric.compute(sample),
        }
        return {metric: ways[metric.basis](metric) for metric in self._metrics}


class NumberTotals:
    """As ``Totals``, for a numeric target. Every score is exact."""

    def __init__(self, metrics: list[Metric]) -> None:
        self.n_rows, self.confusion = 0, np.zeros((0, 0))
        self._metrics = metrics
        self._batches: list[dict[str, float]] = []

    def add(self, rows: Predictions) -> None:
        if not len(rows.truth):
            return
        self.n_rows += len(rows.truth)
        mean_of = partial(np.average, weights=rows.weights)
        mean = mean_of(rows.truth)
        self._batches.append(
            {metric.name: metric.compute(rows) for metric in self._metrics}
            | {"weight": rows.weights.sum(), "mse": rmse(rows) ** 2, "mae": mae(rows)}
            | {"mean": mean, "variance": mean_of((rows.truth - mean) ** 2)}
            | {
                "size": mean_of(abs(rows.truth)),
                "least": rows.truth.min(),
                "most": rows.truth.max(),
            }
        )

    def scores(self, sample: Predictions) -> dict[Metric, float]:
        batches = pd.DataFrame(self._batches)
        shares = batches["weight"] / batches["weight"].sum()
        means = batches.mul(shares, axis=0).sum(skipna=False)
        variance = means["variance"] + shares @ (batches["mean"] - means["mean"]) ** 2
        varies = batches["least"].min() < batches["most"].max()
        means["rmse"] = np.sqrt(means["mse"])
        means["r2"] = 1 - means["mse"] / variance if varies else np.nan
        means["wape"] = means["mae"] / means["size"] if means["size"] else np.nan
        return {metric: float(means[metric.name]) for metric in self._metrics}


def confusion_rows(confusion: Floats, positive: int | None) -> Predictions:
    """A weighted row for each pair of classes, whose answers score as all the rows' do."""
    truth, answers = (codes.astype(np.int32) for codes in np.nonzero(confusion))
    no_probabilities = np.broadcast_to(np.nan, (len(truth), len(confusion)))
    return Predictions(truth, answers, no_probabilities, confusion[truth, answers], positive)
