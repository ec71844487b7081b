"""One model's scores with their intervals, and its tables of lift and of thresholds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from secondguess.core.estimators.exposure import check_rates
from secondguess.core.scoring.metrics import METRICS, Metric, Predictions, precision, recall
from secondguess.core.scoring.objective import Objective, loss_of
from secondguess.core.scoring.thresholds import predictions_at
from secondguess.evaluation.scores.intervals import Estimate, estimate, for_next_period
from secondguess.evaluation.scores.scored_rows import confusion_rows
from secondguess.evaluation.scores.totals import actual_against_expected, tenth_of
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import listing
from secondguess.table.schema import Column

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
    """The share of the rows that are predicted as the positive class."""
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
        at = replace(rows, predicted=predictions_at(rows.probabilities, rows.positive, threshold))
        flagged = selection_rate(at)
        return {
            "threshold": threshold,
            "flagged": flagged,
            "precision": precision(at) if flagged else np.nan,
            "recall": recall(at),
        } | ({"cost": objective.metric("cost").compute(at)} if objective.has_costs else {})

    return pd.DataFrame(map(figures, sorted(thresholds, reverse=True)))


@dataclass(frozen=True, eq=False)
class Scorecard:
    """``rows`` are all ``n_rows``, or a sample of them; ``confusion`` is always of them all, and
    is empty for a numeric target.

    ``groups``, ``inflation`` and ``is_stratified`` are for the intervals: see ``estimate``.
    ``ranks`` stands in for ``rows`` in whatever is about their order, if it is given. ``periods``
    are rows in time order, and the period of each. The intervals then cover one more period.
    """

    objective: Objective
    target: Column
    scores: dict[Metric, float]
    rows: Predictions
    confusion: Floats
    n_rows: int
    seed: int
    groups: Codes | None = None
    inflation: float = 1.0
    is_stratified: bool = False
    ranks: Predictions | None = None
    periods: tuple[Predictions, Codes] | None = None

    def __post_init__(self) -> None:
        if self.is_numeric:
            loss_of(self.objective).check_scored(self.target.name, self.rows.truth)
            check_rates(self.target.name, self.rows.truth, self.rows.exposures)

    @property
    def is_numeric(self) -> bool:
        return not self.target.is_nominal

    @property
    def ranked(self) -> Predictions:
        return self.ranks or self.rows

    @property
    def class_totals(self) -> Floats:
        return self.confusion.sum(axis=1)

    @property
    def predicted(self) -> Predictions:
        """For the metrics that need no probabilities."""
        return confusion_rows(self.confusion, self.objective.positive)

    @property
    def has_probabilities(self) -> bool:
        return METRICS["log_loss"] in self.scores

    @property
    def has_ranking(self) -> bool:
        """Whether rows of the positive class, and others, can be ranked by its probability."""
        positive, totals = self.objective.positive, self.class_totals
        return (
            self.has_probabilities and positive is not None and 0 < totals[positive] < sum(totals)
        )

    @property
    def lead(self) -> Metric:
        """The objective's, if these rows can give it."""
        others = ["rmse"] if self.is_numeric else ["f1", "accuracy"]
        wanted = [self.objective.lead, *map(self.objective.metric, others)]
        return next(metric for metric in wanted if not np.isnan(self.scores.get(metric, np.nan)))

    @cached_property
    def estimates(self) -> dict[Metric, Estimate]:
        """Those of ``scores``, and of the top tenth if there is a ranking."""
        top = {TOP_TENTH: TOP_TENTH.compute(self.ranked)} if self.has_ranking else {}
        scores = self.scores | top
        of_order = {m: x for m, x in scores.items() if self.ranks and m.basis == "ranking"}
        found = self._estimate({m: x for m, x in scores.items() if m not in of_order}, False)
        found |= self._estimate(of_order, True) if of_order else {}
        return {metric: found[metric] for metric in scores}

    def _estimate(self, scores: dict[Metric, float], by_rank: bool) -> dict[Metric, Estimate]:
        found = estimate(
            scores,
            self.ranked if by_rank else self.rows,
            self.seed,
            groups=self.groups,
            n_rows=self.n_rows,
            inflation=self.inflation,
            is_stratified=self.is_stratified,
        )
        if self.periods is None:
            return found
        rows, period_of = self.periods
        rows = ranked_within(rows, period_of) if by_rank else rows
        return for_next_period(found, self.n_rows / self.inflation, rows, period_of)

    @cached_property
    def lift(self) -> pd.DataFrame | None:
        return lift_table(self.ranked, self.class_totals) if self.has_ranking else None

    @cached_property
    def thresholds(self) -> pd.DataFrame | None:
        return threshold_table(self.rows, self.objective) if self.has_ranking else None

    @property
    def has_totals(self) -> bool:
        """Whether the predictions are means of what is never negative, as a ratio needs."""
        if not self.is_numeric:
            return self.has_probabilities and self.objective.positive is not None
        return loss_of(self.objective).quantile is None and bool((self.rows.truth >= 0).all())

    @cached_property
    def totals_by_tenth(self) -> pd.DataFrame | None:
        if not self.has_totals:
            return None
        table = self.totals(tenth_of(self.rows))
        return table.set_axis(table.index + 1).reset_index(names="tenth")

    def totals(self, part_of: Codes | None = None) -> pd.DataFrame:
        """Actual against expected, for each part of the ``rows``, or in one line for them all."""
        n_sampled = len(self.rows.truth)
        part_of = np.zeros(n_sampled, np.int32) if part_of is None else part_of
        scale = self.n_rows / max(n_sampled, 1)
        return actual_against_expected(self.rows, part_of, self.groups, self.inflation, scale)

    @property
    def warnings(self) -> list[str]:
        return never_predicted("the model", self.confusion, self.target, self.objective)


def ranked_within(rows: Predictions, period_of: Codes) -> Predictions:
    """With each probability replaced by its percentile in its period.

    Each period has its own model, so ranking their rows together would mostly rank the models.
    """
    by_period = pd.DataFrame(rows.probabilities).groupby(period_of)
    percentiles = (by_period.rank() - 0.5) / by_period.transform("size").to_numpy()[:, None]
    return replace(rows, probabilities=percentiles.to_numpy())


def leading_metrics(objective: Objective) -> list[Metric]:
    """What an experiment puts before accuracy if the user names no metric. The first decides."""
    if objective.lead == objective.usual_metrics[0]:
        return []
    of_class = [] if objective.positive is None else [METRICS["precision"], METRICS["recall"]]
    return list(dict.fromkeys([objective.lead, *[TOP_TENTH] * objective.is_rare, *of_class]))


def never_predicted(who: str, confusion: Floats, target: Column, objective: Objective) -> list[str]:
    """A warning, if some class has rows but is never predicted."""
    codes = np.flatnonzero(confusion.any(axis=1) & ~confusion.any(axis=0))
    # In a handful of rows, that is no surprise.
    if not len(codes) or confusion[codes].sum() < min(5, confusion.sum() / 2):
        return []
    remedy = "" if objective.sets_predictions else " To find them, give --threshold or --costs."
    labels = listing([target.values[code] for code in codes])
    return [f"Warning: {who} never predicts {labels}, and misses all such rows.{remedy}"]
