"""How far the difference between two models on some rows may be from that on all such rows.

The jackknife gives what each row, group or period adds to the difference, for any metric. Those
parts are then averaged under random weights, with one more part that goes as far against the end
in question as any part goes either way (Gaffke, 2005). For rows that are only right or wrong that
is the exact sign test, and for skewed errors it stands in for the large one that a sample lacks.
"""

from collections.abc import Sequence

import numpy as np

from secondguess.core.scoring.metrics import Metric, Predictions
from secondguess.evaluation.scores.intervals import CONFIDENCE, Estimate, widest, without_each
from secondguess.evaluation.scores.tails import error_tail
from secondguess.runtime.arrays import Codes, Floats, Indices

# More rows or groups than this are bundled at random, since each costs a pass over the rows.
_MOST_UNITS = 100
# Rows in time order are cut into this many periods. Fewer distinct times show no spread.
N_PERIODS, MIN_TIMES = 20, 8
_DRAWS = 4000
# How much further the added part goes against a model whose errors have the heavier tail, for each
# unit of Hill's index. Set so that the intervals hold: see benchmarks/challengers.py.
_TAIL_SLOPE = 14


class PairedScores:
    """Several models' predictions of the same rows.

    Intervals hold for all the differences from one model at once. With both ``groups`` and
    ``times``, each is as wide as either makes it.
    """

    def __init__(
        self, models: Sequence[Predictions], groups: Codes | None, times: Floats | None, seed: int
    ) -> None:
        self._models, rng = models, np.random.default_rng(seed)
        self._tail = (1 - CONFIDENCE) / 2 / (len(models) - 1)
        units = np.arange(len(models[0].truth)) if groups is None else np.unique_inverse(groups)[1]
        self._splits = [(rng.permutation(units.max() + 1) % _MOST_UNITS)[units]]
        self._splits += [] if times is None else [_periods(times)]
        self._weights = [rng.dirichlet(np.ones(x.max() + 2), _DRAWS) for x in self._splits]
        self._tails = list(map(error_tail, models))
        self._left_out: dict[Metric, list[Floats]] = {}

    @property
    def distinct(self) -> list[int]:
        """The models that do not predict just as an earlier one does."""
        first: dict[tuple[bytes, bytes], int] = {}
        for at, rows in enumerate(self._models):
            first.setdefault((rows.predicted.tobytes(), rows.probabilities.tobytes()), at)
        return list(first.values())

    def score(self, metric: Metric, model: int) -> float:
        return metric.compute(self._models[model])

    def difference(self, metric: Metric, model: int, other: int) -> Estimate:
        """The ``model``'s score less the ``other``'s."""
        gap = self.score(metric, model) - self.score(metric, other)
        found = Estimate(gap, np.nan, np.nan)
        heavier = _TAIL_SLOPE * metric.sign * (self._tails[model] - self._tails[other])
        down, up = 1 + max(heavier, 0), 1 + max(-heavier, 0)
        for scores, weights in zip(self._without_each(metric), self._weights, strict=True):
            without = scores[model] - scores[other]
            if not np.isfinite(without).all():  # As when one unit has all the rows of a class.
                return Estimate(gap, np.nan, np.nan)
            parts = gap - (len(without) - 1) * (without - without.mean())
            means, reach = np.einsum("du,u->d", weights[:, 1:], parts), np.abs(parts).max()
            low = np.quantile(means - weights[:, 0] * reach * down, self._tail)
            high = np.quantile(means + weights[:, 0] * reach * up, 1 - self._tail)
            found = widest(found, Estimate(gap, min(low, gap), max(high, gap)))
        return found

    def verdict(self, metric: Metric, model: int, other: int) -> int:
        """1 if the ``model`` is clearly better, -1 if it is clearly worse, and otherwise 0."""
        found = self.difference(metric, model, other)
        # Differences of rounding alone, as between a model and its export, are none.
        noise = 1e-9 * abs(self.score(metric, other))
        return metric.sign * (int(found.low > noise) - int(found.high < -noise))

    def _without_each(self, metric: Metric) -> list[Floats]:
        """For each way of splitting the rows, scores of shape (models, units)."""
        if metric not in self._left_out:
            self._left_out[metric] = [
                np.array([_jackknife(metric, rows, unit_of) for rows in self._models])
                for unit_of in self._splits
            ]
        return self._left_out[metric]


def _jackknife(metric: Metric, rows: Predictions, unit_of: Indices) -> Floats:
    return without_each([metric], rows, unit_of)[:, 0] if unit_of.any() else np.full(1, np.nan)


def _periods(times: Floats) -> Indices:
    """Of about equal size, with the rows of one time together."""
    n_before = np.searchsorted(np.sort(times), times)
    return np.unique_inverse(n_before * N_PERIODS // len(times))[1]
