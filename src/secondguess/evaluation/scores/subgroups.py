"""The figures for each value of a column, and the gaps between those values."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from secondguess.core.scoring.metrics import METRICS, Metric, Predictions, recall
from secondguess.core.scoring.objective import Objective, RegressionObjective
from secondguess.core.scoring.regression_metrics import BIAS, REGRESSION_METRICS
from secondguess.evaluation.scores.intervals import CONFIDENCE, Estimate
from secondguess.evaluation.scores.scorecard import selection_rate
from secondguess.io.cells.numbers import LARGEST_EXACT
from secondguess.runtime.arrays import Codes
from secondguess.runtime.errors import OptionError

MISSING = "(missing)"
MAX_VALUES = 100
# A numeric column with more values than this is cut into bands of about equal size.
_MAX_NUMBERS = 20
_N_BANDS = 5
# A share of fewer rows than this would set every gap by chance alone.
MIN_ROWS_FOR_GAP = 10


def _false_alarm_rate(rows: Predictions) -> float:
    assert rows.positive is not None
    others = np.delete(rows.confusion, rows.positive, axis=0)
    return float(others[:, rows.positive].sum() / others.sum()) if others.any() else np.nan


RATES = [
    Metric("selection_rate", "selection rate", selection_rate, is_share=True),
    Metric("miss_rate", "miss rate", lambda rows: 1 - recall(rows), is_share=True, sign=-1),
    Metric("false_alarm_rate", "false alarm rate", _false_alarm_rate, is_share=True, sign=-1),
]


# It and its interval are read from the table of actual against expected.
RATIO = Metric("ratio", "ratio of actual to expected", lambda _: np.nan, is_share=True)


def subgroup_metrics(objective: Objective, has_probabilities: bool) -> list[Metric]:
    if isinstance(objective, RegressionObjective):
        return list(
            dict.fromkeys([objective.lead, REGRESSION_METRICS["mae"], BIAS, *objective.metrics])
        )
    names = ["balanced_accuracy"] if objective.positive is None else ["precision", "recall"]
    names += ["auc"] * has_probabilities + ["cost"] * objective.has_costs
    rates = [] if objective.positive is None else RATES
    return [METRICS["accuracy"], *rates, *map(objective.metric, names)]


def gap_metrics(objective: Objective) -> list[Metric]:
    if isinstance(objective, RegressionObjective):
        return [BIAS, REGRESSION_METRICS["mae"]]
    return [*([] if objective.positive is None else RATES), METRICS["accuracy"]]


def subgroups_of(values: list[Any], sampled: Codes) -> tuple[list[Any], Codes]:
    """The subgroups' names in order, and the subgroup of each of a column's distinct values.

    ``sampled`` has some rows' positions among ``values``, to place the bands of a number.
    """
    whole = [
        int(x) if isinstance(x, float) and abs(x) < LARGEST_EXACT and x % 1 == 0 else x
        for x in values
    ]
    series = pd.Series(whole, dtype=object)
    numbers, is_known = pd.to_numeric(series, errors="coerce"), series.notna()
    is_numeric = numbers[is_known].notna().all()
    if is_numeric and is_known.sum() > _MAX_NUMBERS:
        numbers = numbers.astype(float)
        edges = numbers.iloc[sampled].quantile(np.arange(1, _N_BANDS) / _N_BANDS, "lower")
        bands = numbers.groupby(np.searchsorted(edges.to_numpy(), numbers))
        spans = zip(bands.transform("min"), bands.transform("max"), strict=True)
        names = [f"{a:.10g}" if a == b else f"{a:.10g} to {b:.10g}" for a, b in spans]
        series = pd.Series(names, dtype=object).where(is_known)
    order = (numbers if is_numeric else series.map(str))[is_known].sort_values().index
    labels = list(dict.fromkeys(series[order]))
    if len(labels) > MAX_VALUES:
        raise OptionError(
            f"--by takes a number, or a column of at most {MAX_VALUES} values, but this has "
            f"{len(labels):,}. For rows that belong together, use --group."
        )
    place = {label: code for code, label in enumerate(labels)}
    codes = np.array([place.get(label, len(labels)) for label in series], np.int32)
    return labels + [MISSING] * (not is_known.all()), codes


def gap(estimates: dict[Any, Estimate], most: float = 1) -> dict[str, Any] | None:
    """From the lowest score to the highest, with Newcombe's interval for their difference.

    The widest of many gaps flatters itself, so the interval allows for every pair (Bonferroni).
    """
    known = {name: found for name, found in estimates.items() if not np.isnan(found.score)}
    if len(known) < 2:
        return None
    lowest, *_, highest = sorted(known, key=lambda name: known[name].score)
    top, bottom, tail = known[highest], known[lowest], (1 - CONFIDENCE) / 2
    widening = ndtri(tail / (len(known) * (len(known) - 1) / 2)) / ndtri(tail)
    size = top.score - bottom.score
    low = size - widening * np.hypot(top.score - top.low, bottom.high - bottom.score)
    high = size + widening * np.hypot(top.high - top.score, bottom.score - bottom.low)
    return {
        "gap": size,
        "low": max(low, -most),
        "high": min(high, most),
        "highest": highest,
        "lowest": lowest,
    }
