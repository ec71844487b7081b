"""How far a score on some rows may be from the score on all such rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from secondguess.core.metrics import Metric, Predictions

CONFIDENCE = 0.95
_DRAWS = 400
# More rows than this are not resampled: the spread on a sample is scaled down instead.
_RESAMPLED_CELLS = 20_000
_MIN_RESAMPLED_ROWS = 2000


@dataclass(frozen=True)
class Estimate:
    score: float
    low: float
    high: float


def wilson(share: float, n_rows: float) -> Estimate:
    """Wilson's interval, which stays honest near 0 and 1, where resampling finds no spread."""
    if not n_rows or np.isnan(share):
        return Estimate(share, np.nan, np.nan)
    slack = ndtri((1 + CONFIDENCE) / 2) ** 2 / n_rows
    centre, reach = share + slack / 2, np.sqrt(slack * share * (1 - share) + slack**2 / 4)
    return Estimate(share, (centre - reach) / (1 + slack), (centre + reach) / (1 + slack))


def estimate(
    metrics: list[Metric], exact: Predictions, sample: Predictions, n_rows: int, seed: int
) -> dict[Metric, Estimate]:
    """Wilson's interval for a share of rows, and the bootstrap's percentiles for other scores."""
    weights, confusion = sample.weights, exact.confusion
    # Unequal weights carry the evidence of fewer rows.
    rows_a_weight = n_rows * weights.mean() ** 2 / np.mean(weights**2) / confusion.sum()
    totals = {"accuracy": confusion.sum()}
    if (positive := exact.positive) is not None:
        totals |= {"precision": confusion[:, positive].sum(), "recall": confusion[positive].sum()}

    rng = np.random.default_rng(seed)
    few = _thinned(sample, rng)
    draws = (rng.poisson(1.0, len(few.truth)) for _ in range(_DRAWS))
    others = [metric for metric in metrics if metric.name not in totals]
    redrawn = (replace(few, weights=few.weights * draw) for draw in draws if draw.any())
    spread = np.array([[metric.compute(rows) for metric in others] for rows in redrawn])

    estimates = {}
    for metric in metrics:
        score = metric.compute(sample if metric.name == "auc" else exact)
        if metric.name in totals:
            estimates[metric] = wilson(score, totals[metric.name] * rows_a_weight)
            continue
        scores = spread[:, others.index(metric)]
        scores = scores[~np.isnan(scores)]
        tails = [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]
        ends = np.quantile(scores, tails) if len(scores) else np.full(2, np.nan)
        n_scored = len(sample.truth) if metric.name == "auc" else n_rows
        low, high = score + (ends - metric.compute(few)) * np.sqrt(len(few.truth) / n_scored)
        estimates[metric] = Estimate(score, min(low, score), max(high, score))
    return estimates


def _thinned(sample: Predictions, rng: np.random.Generator) -> Predictions:
    """Few enough rows to resample quickly, but if possible a hundred of the rarest class."""
    sizes = np.bincount(sample.truth)
    wanted = max(_RESAMPLED_CELLS // max(len(sample.scored_classes), 1), _MIN_RESAMPLED_ROWS)
    wanted = max(wanted, min(100 * len(sample.truth) // sizes[sizes > 0].min(), 5 * wanted))
    return sample.take(rng.permutation(len(sample.truth))[:wanted])
