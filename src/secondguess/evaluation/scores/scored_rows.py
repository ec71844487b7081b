"""Scores for any number of rows, which come in batches, in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from secondguess.core.scoring.metrics import (
    GINI,
    Metric,
    Predictions,
    calibration_bins,
    error_of_bins,
)
from secondguess.core.scoring.regression_metrics import mae, rmse
from secondguess.io.reservoir import reservoir_rows
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask, Targets
from secondguess.table.examples import Examples
from secondguess.table.schema import Column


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
            "predicted": lambda metric: metric.compute(pairs),
            "mean": lambda metric: float(self._sums[metric] / self.confusion.sum()),
            "bins": lambda _: error_of_bins(self._bins),
            "ranking": lambda metric: metric.compute(sample),
        }
        return {metric: ways[metric.basis](metric) for metric in self._metrics}


class NumberTotals:
    """As ``Totals``, for a numeric target."""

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
            {metric.name: metric.compute(rows) for metric in self._metrics if metric != GINI}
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
        if GINI in self._metrics:
            means[GINI.name] = GINI.compute(sample)
        return {metric: float(means[metric.name]) for metric in self._metrics}


def confusion_rows(confusion: Floats, positive: int | None) -> Predictions:
    """A weighted row for each pair of classes, whose predictions score as all the rows' do."""
    truth, predicted = (codes.astype(np.int32) for codes in np.nonzero(confusion))
    no_probabilities = np.broadcast_to(np.nan, (len(truth), len(confusion)))
    return Predictions(truth, predicted, no_probabilities, confusion[truth, predicted], positive)


# Curves and intervals come from a sample of a file that has more probabilities than this.
_SAMPLE_CELLS = 2_000_000


class Batch(NamedTuple):
    """``by`` and ``groups`` are codes, or all 0. ``draws`` are random whole numbers.
    ``exposures`` has one column, or none.
    """

    truth: Targets
    predicted: Targets
    probabilities: Floats
    weights: Floats
    by: Codes
    groups: Codes
    draws: Indices
    exposures: Floats

    def take(self, rows: Indices | Mask) -> "Batch":
        return Batch._make(array[rows] for array in self)

    def predictions(self, n_classes: int, positive: int | None) -> Predictions:
        n_new = max(n_classes - self.probabilities.shape[1], 0)
        probabilities = np.pad(self.probabilities, [(0, 0), (0, n_new)])
        exposures = self.exposures[:, 0] if self.exposures.shape[1] else None
        return Predictions(
            self.truth, self.predicted, probabilities, self.weights, positive, exposures
        )


class ScoredRows:
    """Keeps a uniform ``sample`` in memory, and all rows in the ``spill`` file.

    The scores need that second pass, since which class is the rare one is known only at the end.
    """

    sample: Batch

    def __init__(self, target: Column, seed: int, spill: IO[bytes]) -> None:
        self.target, self.n_rows = target, 0
        self.class_sizes = self.class_totals = np.zeros(len(target.values))
        # The code of each value, in order of appearance. A missing value is None.
        self.by_codes: dict[Any, int] = {}
        self.group_codes: dict[Any, int] = {}
        self._rng, self._spill, self._n_batches = np.random.default_rng(seed), spill, 0

    def add(
        self,
        examples: Examples,
        probabilities: Floats,
        predicted: Targets,
        by: Any,
        groups: Any,
        exposures: Floats | None = None,
    ) -> None:
        """``by``, ``groups`` and ``exposures`` have a value for each row, or are None."""
        truth, n_rows = examples.y, len(examples)
        if not examples.is_numeric:
            truth = self._recoded(examples)
            self.class_sizes = _added(self.class_sizes, truth, None)
            self.class_totals = _added(self.class_totals, truth, examples.weights)
        keys = _coded(by, self.by_codes, n_rows), _coded(groups, self.group_codes, n_rows)
        draws = self._rng.integers(2**62, size=n_rows)
        exposed = np.empty((n_rows, 0)) if exposures is None else exposures[:, None]
        batch = Batch(truth, predicted, probabilities, examples.weights, *keys, draws, exposed)
        for array in batch:
            np.save(self._spill, array)
        if self.n_rows:
            pairs: Any = zip(self.sample, batch, strict=True)
            batch = Batch._make(map(np.concatenate, pairs))
        self.sample = batch.take(
            reservoir_rows(batch.draws, _SAMPLE_CELLS // probabilities.shape[1])
        )
        self.n_rows, self._n_batches = self.n_rows + n_rows, self._n_batches + 1

    def batches(self) -> Iterator[Batch]:
        self._spill.seek(0)
        for _ in range(self._n_batches):
            yield Batch(*(np.load(self._spill) for _ in Batch._fields))

    def _recoded(self, examples: Examples) -> Codes:
        """As positions in ``target``, which gains the classes that are new to it."""
        labels = examples.target.values
        codes = self.target.codes_of(labels)
        occurs = np.bincount(examples.y, minlength=len(labels)) > 0
        if len(new := np.flatnonzero(occurs & (codes < 0))):
            codes[new] = len(self.target.values) + np.arange(len(new))
            values = (*self.target.values, *(labels[code] for code in new))
            self.target = replace(self.target, values=values)
        return codes[examples.y]


def _added(totals: Floats, codes: Codes, weights: Floats | None) -> Floats:
    more = np.bincount(codes, weights, len(totals))
    return np.pad(totals, (0, len(more) - len(totals))) + more


def _coded(values: Any, known: dict[Any, int], n_rows: int) -> Codes:
    if values is None:
        return np.zeros(n_rows, np.int32)
    positions, distinct = pd.factorize(values, use_na_sentinel=False)
    codes = [known.setdefault(None if pd.isna(x) else x, len(known)) for x in distinct]
    return np.array(codes, np.int32)[positions]
