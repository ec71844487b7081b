"""What acting on the top of a ranking gives: lift by tenths, and the trade at each threshold."""

from dataclasses import replace

import numpy as np
import pandas as pd

from secondguess.core.scoring.metrics import Metric, Predictions, precision, recall
from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.thresholds import predictions_at
from secondguess.runtime.arrays import Floats

_TENTHS = np.arange(11) / 10
# Round thresholds say little where probabilities crowd near 0 or 1, so these shares add more.
_FLAGGED_SHARES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5)


def found_in_top(rows: Predictions, shares: Floats) -> Floats:
    """What part of the positive class each top share of the rows holds. Ties count pro rata."""
    assert rows.positive is not None
    _, hits, alarms = rows.counts_above(rows.positive)
    if not hits[-1]:
        return np.full(len(shares), np.nan)
    flagged = np.append(0, hits + alarms)
    return np.interp(shares, flagged / flagged[-1], np.append(0, hits / hits[-1]))


def _top_tenth(rows: Predictions) -> float:
    return float(found_in_top(rows, _TENTHS[1:2])[0])


def selection_rate(rows: Predictions) -> float:
    """The share of the rows that are answered with the positive class."""
    return float(rows.confusion[:, rows.positive].sum() / rows.confusion.sum())


TOP_TENTH = Metric("top_tenth", "found in top tenth", _top_tenth, is_share=True, basis="ranking")


def lift_table(rows: Predictions, class_totals: Floats) -> pd.DataFrame:
    """A row for each tenth, from the likeliest. ``rows`` may be a sample of ``class_totals``."""
    found = found_in_top(rows, _TENTHS)
    size, positives = class_totals.sum() / 10, np.diff(found) * class_totals[rows.positive]
    return pd.DataFrame(
        {
            "tenth": np.arange(1, 11),
            "rows": size,
            "positives": positives,
            "rate": positives / size,
            "lift": 10 * np.diff(found),
            "found": found[1:],
        }
    )


def threshold_table(rows: Predictions, objective: Objective) -> pd.DataFrame:
    """What some round thresholds would give, and the objective's own."""
    assert rows.positive is not None
    chances = rows.probabilities[:, rows.positive]
    quantiles = np.quantile(chances, 1 - np.array(_FLAGGED_SHARES))
    rounded = (float(f"{quantile:.2g}") for quantile in quantiles)
    thresholds = {x for x in rounded if 0 < x < 0.1 or 0.9 < x < 1}
    thresholds |= {x for x in _TENTHS[1:-1].tolist() if x <= max(chances.max(), 0.1)}
    thresholds |= {objective.threshold} if objective.threshold is not None else set()

    def figures(threshold: float) -> dict[str, float]:
        assert rows.positive is not None
        at = replace(rows, answers=predictions_at(rows.probabilities, rows.positive, threshold))
        flagged = selection_rate(at)
        return {
            "threshold": threshold,
            "flagged": flagged,
            "precision": precision(at) if flagged else np.nan,
            "recall": recall(at),
        } | ({"cost": objective.metric("cost").compute(at)} if objective.has_costs else {})

    return pd.DataFrame(map(figures, sorted(thresholds, reverse=True)))
