"""Keeping what the scores of any number of rows need, in bounded memory."""

from dataclasses import replace

import numpy as np
import pandas as pd

from secondguess.core.metrics import PROBABILITY_FLOOR, Predictions
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.table.examples import Examples
from secondguess.table.schema import Column

# Curves and intervals come from a sample of a file that has more probabilities than this.
_SAMPLE_CELLS = 2_000_000


class Scorebook:
    """Totals for each pair of true and answered class, and a uniform sample of the rows."""

    def __init__(self, target: Column, seed: int) -> None:
        self.target, self.n_rows = target, 0
        self._rng = np.random.default_rng(seed)
        self._totals: list[pd.DataFrame] = []
        self._sample: list[np.ndarray] = []

    def add(self, examples: Examples, probabilities: Floats, answers: Codes) -> None:
        truth, weights = self._recoded(examples), examples.weights
        of_truth = np.pad(probabilities, [(0, 0), (0, 1)])[
            np.arange(len(truth)), np.minimum(truth, probabilities.shape[1])
        ]
        logs = weights * np.log(np.maximum(of_truth, PROBABILITY_FLOOR))
        rows = pd.DataFrame({"rows": 1, "weight": weights, "logs": logs}, index=[truth, answers])
        self._totals = [pd.concat([*self._totals, rows]).groupby(level=[0, 1]).sum()]
        self.n_rows += len(truth)

        keys = self._rng.random(len(truth))
        sample: list[np.ndarray] = [keys, truth, answers, probabilities, weights]
        if self._sample:
            sample = [np.concatenate(pair) for pair in zip(self._sample, sample, strict=True)]
        if len(sample[0]) > (size := _SAMPLE_CELLS // probabilities.shape[1]):
            lowest = np.argpartition(sample[0], size)[:size]
            sample = [array[lowest] for array in sample]
        self._sample = sample

    @property
    def class_sizes(self) -> Indices:
        totals = self._totals[0]
        truth = totals.index.get_level_values(0)
        return np.bincount(truth, totals["rows"], len(self.target.values)).astype(np.intp)

    def predictions(self) -> tuple[Predictions, Predictions]:
        """A weighted row for each pair of classes, which scores as all rows do; and the sample."""
        totals, n_classes = self._totals[0], len(self.target.values)
        truth, answers = (totals.index.get_level_values(i).to_numpy(np.int32) for i in (0, 1))
        typical = np.zeros((len(totals), n_classes))
        typical[np.arange(len(totals)), truth] = np.exp(totals["logs"] / totals["weight"])
        exact = Predictions(truth, answers, typical, totals["weight"].to_numpy())
        _, truth, answers, probabilities, weights = self._sample
        probabilities = np.pad(probabilities, [(0, 0), (0, n_classes - probabilities.shape[1])])
        return exact, Predictions(truth, answers, probabilities, weights)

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
