"""The result of scoring a model, and its report."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.scoring.metrics import GINI, METRICS, Metric
from secondguess.evaluation.scores.intervals import Estimate, share_counts
from secondguess.evaluation.scores.scorecard import Scorecard
from secondguess.evaluation.scores.subgroups import MIN_ROWS_FOR_GAP, RATES, RATIO, gap, gap_metrics
from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.report.numbers import UNDEFINED, amount_text, score_text
from secondguess.report.plots.curves import (
    calibration_picture,
    precision_recall_picture,
    roc_picture,
)
from secondguess.report.plots.errors import confusion_picture
from secondguess.report.scorecard import (
    ScoredResult,
    choice_text,
    class_note,
    constant_scores,
    estimate_text,
    headline,
    ranking_facts,
    ranking_grids,
    ranking_pictures,
    regression_evidence,
    regression_headline,
    regression_note,
    scores_grid,
)
from secondguess.report.totals import amount_name, totals_grid
from secondguess.runtime.errors import counted
from secondguess.workflows.evaluate.uncertainty import Uncertainty


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(ScoredResult):
    """What ``evaluate`` found. ``to_frame`` has each ``metric``'s ``score``, ``low`` and ``high``.

    Attributes
    ----------
    n_rows : int
        How many rows were scored.
    scores, intervals : dict
        By metric: the score, and the ends of its 95% interval. Shares are fractions.
    thresholds, lift : DataFrame or None
        What each threshold would give, and each tenth of the ranking holds.
    actual_against_expected : DataFrame or None
        For each tenth of the predictions, the two totals and their ratio.
    by, gaps : DataFrame or None
        With ``by``, the figures for each value, and the gaps between the values.
    abstention : DataFrame or None
        If rows under each ``confidence`` are ``passed`` to a person, the ``error`` rate of the
        rest. The line that ``abstain`` would choose has its ``target``.
    sets : DataFrame or None
        With ``coverage``: for all rows and then for each ``class``, the ``coverage`` reached and
        the sets' mean ``size``.
    bounds : DataFrame or None
        With ``coverage`` and a regressor: for all rows and then for each fifth of the predictions,
        the ``coverage`` reached and the intervals' mean ``width``.
    """

    _scorecard: Scorecard
    _subgroups: dict[Any, Scorecard]
    _by_name: str
    _n_groups: int
    # The model's own, if that gave the predictions.
    _threshold: float | None
    _trained_share: float
    # Actual against expected, under each subgroup's position.
    _totals: pd.DataFrame | None = None
    _uncertainty: Uncertainty = field(default_factory=Uncertainty)
    _version: str | None = None

    @property
    def abstention(self) -> pd.DataFrame | None:
        return self._uncertainty.abstention(self._scorecard)

    @property
    def sets(self) -> pd.DataFrame | None:
        return self._uncertainty.sets(self._scorecard)

    @property
    def bounds(self) -> pd.DataFrame | None:
        return self._uncertainty.bounds(self._scorecard)

    @property
    def n_rows(self) -> int:
        return self._scorecard.n_rows

    @property
    def by(self) -> pd.DataFrame | None:
        """For each ``value``: its ``rows``, and each figure with its ``_low`` and ``_high``.

        Among them is the ``ratio`` of the ``actual`` total to the ``expected``, if there is one.
        """
        records = [
            {"value": value, "rows": card.n_rows}
            | {
                metric.name + end: figure
                for metric, found in card.estimates.items()
                for end, figure in zip(("", "_low", "_high"), vars(found).values(), strict=True)
            }
            for value, card in self._subgroups.items()
        ]
        if self._totals is None:
            return pd.DataFrame(records) if records else None
        ends = {"low": "ratio_low", "high": "ratio_high"}
        return pd.DataFrame(records).join(self._totals.drop(columns="rows").rename(columns=ends))

    @property
    def gaps(self) -> pd.DataFrame | None:
        """Each ``metric``'s ``gap`` from the ``lowest`` value to the ``highest``, with the ``low``
        and ``high`` ends of its interval.
        """
        if not self._subgroups:
            return None
        records, cards = [], self._subgroups
        counts = {value: share_counts(card.rows) for value, card in cards.items()}
        for metric in _gap_metrics(self).values():
            sizes = {x: counts[x].get(metric.name, card.n_rows) for x, card in cards.items()}
            large = {x: y for x, y in self._each(metric).items() if sizes[x] >= MIN_ROWS_FOR_GAP}
            if found := gap(large, np.inf if self._scorecard.is_numeric else 1):
                records.append({"metric": metric.name} | found)
        return pd.DataFrame(records, columns=["metric", "gap", "low", "high", "highest", "lowest"])

    def _each(self, metric: Metric) -> dict[Any, Estimate]:
        if self._totals is None or metric is not RATIO:
            return {value: card.estimates[metric] for value, card in self._subgroups.items()}
        labels, lines = list(self._subgroups), self._totals[["ratio", "low", "high"]].itertuples()
        return {labels[code]: Estimate(*figures) for code, *figures in lines}

    @property
    def _goes_by_totals(self) -> bool:
        """A subgroup's errors under a deviance are mostly the luck of its few large amounts, and
        one that lacks them looks surer than it is. Only the interval of its total allows for that.
        """
        card = self._scorecard
        return self._totals is not None and card.is_numeric and GINI in card.scores

    @property
    def _shown_gaps(self) -> pd.DataFrame | None:
        if (gaps := self.gaps) is None or not self._goes_by_totals:
            return gaps
        return gaps[gaps["metric"] == RATIO.name]

    def _document(self) -> Document:
        return evaluation_document(self).of_version(self._version)


_OF_A_CLASS = [METRICS[name] for name in ("precision", "recall", "f1", "auc")]
# A wider confusion matrix does not fit a terminal, so its largest entries are listed instead.
_WIDEST_MATRIX = 10
_MISTAKES_SHOWN = 15
# Nor do more characters of names than this, so the columns are then numbered.
_WIDEST_HEADER = 56


def evaluation_document(evaluation: Evaluation) -> Document:
    card = evaluation._scorecard
    evidence, facts = (_about_numbers if card.is_numeric else _about_classes)(evaluation)
    facts = {
        "rows": card.n_rows,
        **facts,
        **ranking_facts(card),
        **evaluation._uncertainty.facts(card),
    }
    records = pd.DataFrame({"metric": m.name} | vars(card.estimates[m]) for m in card.scores)
    if (by := evaluation.by) is not None:
        facts |= {"by": json_records(by), "gaps": json_records(evaluation.gaps)}
        records = pd.concat([records, _subgroup_records(evaluation)], ignore_index=True)
    return Document(_finding(evaluation), evidence, _notes(evaluation), records, facts)


def _about_numbers(evaluation: Evaluation) -> tuple[list[Part], dict[str, Any]]:
    """The evidence, and the facts."""
    card = evaluation._scorecard
    grids = [*subgroup_grids(evaluation), *evaluation._uncertainty.grids(card)]
    guess = {m.name: x for m, x in constant_scores(card).items()}
    return regression_evidence(card, "score", grids), {"constant_guess": guess}


def _about_classes(evaluation: Evaluation) -> tuple[list[Part], dict[str, Any]]:
    card = evaluation._scorecard
    classes, of_classes = card.target.values, _of_classes(card)
    evidence: list[Part] = [
        scores_grid(card, "score"),
        *subgroup_grids(evaluation),
        _classes_grid(of_classes),
        _confusion_grid(card),
        *ranking_grids(card),
        *evaluation._uncertainty.grids(card),
        confusion_picture(card.predicted, classes),
    ]
    if card.has_probabilities and np.count_nonzero(card.class_totals) > 1:
        curves = (roc_picture, precision_recall_picture, calibration_picture)
        evidence += [*(picture(card.rows, classes) for picture in curves), *ranking_pictures(card)]
    confusion = {"classes": list(map(str, classes)), "true_by_answered": card.confusion.tolist()}
    return evidence, {"classes": json_records(of_classes), "confusion": confusion}


def _finding(evaluation: Evaluation) -> str:
    card = evaluation._scorecard
    rows, totals = counted(card.n_rows, "row"), card.class_totals
    if card.is_numeric:
        finding = regression_headline(card, "The model has", f"on {rows}")
    elif card.lead.name == "accuracy":
        right = estimate_text(card.lead, card.estimates[card.lead], f" of {rows}")
        finding = (
            f"The model is right on {right}, "
            f"where always predicting {card.target.values[totals.argmax()]!r} gives "
            f"{totals.max() / totals.sum():.1%}."
        )
    else:
        finding = headline(card, "The model has", f"on {rows}")
    flattered = " The model was trained on these rows, so that flatters it."
    return finding + subgroup_finding(evaluation) + flattered * (evaluation._trained_share > 0.5)


def _subgroup_records(evaluation: Evaluation) -> pd.DataFrame:
    return pd.DataFrame(
        {"metric": metric.name} | vars(card.estimates[metric]) | {"by": value}
        for value, card in evaluation._subgroups.items()
        for metric in card.scores
    ).astype({"by": object})


def _of_classes(card: Scorecard) -> pd.DataFrame:
    def figures(code: int) -> dict[str, float]:
        exact, sample = (replace(rows, positive=code) for rows in (predicted, card.rows))
        shown = (metric for metric in _OF_A_CLASS if metric in card.scores)
        return {m.name: m.compute(sample if m.basis == "ranking" else exact) for m in shown}

    predicted, totals = card.predicted, card.class_totals
    return pd.DataFrame(
        {"class": card.target.spell(code), "rows": totals[code]} | figures(code)
        for code in np.flatnonzero(totals).tolist()
    )


def _classes_grid(of_classes: pd.DataFrame) -> Grid:
    metrics = [metric for metric in _OF_A_CLASS if metric.name in of_classes]
    rows = [
        [Cell(row["class"]), Cell(amount_text(row["rows"]))]
        + [Cell(score_text(metric, row[metric.name])) for metric in metrics]
        for row in of_classes.to_dict("records")
    ]
    return Grid(["class", "rows", *(metric.title for metric in metrics)], rows, "By class")


def _confusion_grid(card: Scorecard) -> Grid:
    confusion, spell = card.confusion, card.target.spell
    shown = np.flatnonzero(confusion.any(axis=0) | confusion.any(axis=1)).tolist()
    if len(shown) > _WIDEST_MATRIX:
        mistakes = confusion - np.diag(confusion.diagonal())
        largest = np.argsort(-mistakes, axis=None, kind="stable")[:_MISTAKES_SHOWN]
        rows = [
            [*(Cell(spell(code)) for code in pair), Cell(amount_text(mistakes[pair]))]
            for pair in (divmod(int(place), len(mistakes)) for place in largest)
            if mistakes[pair]
        ]
        header = ["true class", "prediction", "rows"]
        return Grid(header, rows, "The commonest mistakes", n_labels=2)
    labels = header = list(map(spell, shown))
    if sum(map(len, labels)) > _WIDEST_HEADER:
        header = [f"({number})" for number in range(1, len(shown) + 1)]
        labels = [f"{number} {label}" for number, label in zip(header, labels, strict=True)]
    rows = [
        [Cell(label)]
        + [
            Cell(amount_text(confusion[truth, x]), "strong" if x == truth else "plain")
            for x in shown
        ]
        for truth, label in zip(shown, labels, strict=True)
    ]
    return Grid(["true class", *header], rows, "Predictions for each true class")


def _notes(evaluation: Evaluation) -> list[str]:
    card = evaluation._scorecard
    notes, objective = [], card.objective
    if share := evaluation._trained_share:
        notes.append(
            f"Warning: the model was trained on about {share:.0%} of these rows. "
            "Score it on rows that it has not seen."
        )
    notes.append(regression_note(card) if card.is_numeric else class_note(card))
    if evaluation._threshold is not None:
        notes.append(f"The model's own threshold, {evaluation._threshold:g}, gave the predictions.")
    elif objective.threshold is not None:
        apart = " Each row was decided by a threshold that other rows chose."
        notes.append(
            f"The threshold is {objective.threshold:g}{choice_text(card)}."
            + apart * (objective.aim is not None)
        )
    if card.is_stratified:
        notes.append("The rows are weighted to stand for all those that they were picked from.")
    if evaluation._n_groups:
        notes.append(f"The intervals allow for {counted(evaluation._n_groups, 'group')} of rows.")
    if (n_sampled := len(card.rows.truth)) < card.n_rows:
        sampled = "AUC, average precision, lift, the table of thresholds, the curves"
        sampled = "The constant guess, the plots, any coverage" if card.is_numeric else sampled
        sampled += ", the Gini coefficient and the totals"
        notes.append(f"{sampled} come from a random {counted(n_sampled, 'row')}.")
    return notes + subgroup_notes(evaluation)


# More figures with intervals do not fit a terminal side by side.
_A_GRID = 3


def subgroup_finding(evaluation: Evaluation) -> str:
    gaps, name = evaluation._shown_gaps, evaluation._by_name
    if gaps is None or gaps.empty:
        return ""
    if (clear := gaps[gaps["low"] > 0]).empty:
        return f" No gap by {name!r} is beyond chance."
    widest = clear.loc[clear["gap"].idxmax()]
    metric = _gap_metrics(evaluation)[widest["metric"]]
    size = _gap_text(metric, widest["gap"]) + " points" * metric.is_share
    return (
        f" By {name!r}, the {metric.title} is {size} higher "
        f"for {str(widest['highest'])!r} than for {str(widest['lowest'])!r}."
    )


def _gap_metrics(evaluation: Evaluation) -> dict[str, Metric]:
    metrics = [*[RATIO] * evaluation._goes_by_totals, *gap_metrics(evaluation._scorecard.objective)]
    return {metric.name: metric for metric in metrics}


def _gap_text(metric: Metric, size: float) -> str:
    if metric.is_share:
        return f"{100 * size:z.1f}".replace("nan", UNDEFINED)
    return score_text(metric, size)


def subgroup_grids(evaluation: Evaluation) -> list[Part]:
    if (gaps := evaluation._shown_gaps) is None:
        return []
    name, cards = evaluation._by_name, evaluation._subgroups
    scores = {} if evaluation._goes_by_totals else next(iter(cards.values())).scores
    others = [m for m in scores if m not in RATES and m.name not in ("recall", "precision")]
    grids: list[Part] = []
    for metrics in filter(None, [[m for m in RATES if m in scores], others[:_A_GRID]]):
        rows = [
            [Cell(str(value)), Cell(f"{card.n_rows:,}")]
            + [Cell(estimate_text(metric, card.estimates[metric])) for metric in metrics]
            for value, card in cards.items()
        ]
        title = "" if grids else f"By {name}, with 95% intervals"
        grids.append(Grid([name, "rows", *(metric.title for metric in metrics)], rows, title))
    if (totals := evaluation._totals) is not None:
        card, labels = evaluation._scorecard, list(map(str, cards))
        totals = totals.set_axis([labels[code] for code in totals.index]).reset_index()
        title = f"Actual against expected {amount_name(card)}, by {name}"
        grids.append(totals_grid(totals, title, None if GINI in card.scores else 0, name))
    rows = [
        [
            *map(Cell, (metric.title, str(highest), str(lowest))),
            Cell(_gap_text(metric, size), "strong" if low > 0 else "plain"),
            Cell(f"{_gap_text(metric, low)} to {_gap_text(metric, high)}", "faint"),
        ]
        for key, size, low, high, highest, lowest in gaps.itertuples(index=False)
        for metric in [_gap_metrics(evaluation)[key]]
    ]
    in_points = evaluation._goes_by_totals or not evaluation._scorecard.is_numeric
    size_title = "gap in points" if in_points else "gap"
    header = ["", "highest", "lowest", size_title, "95% interval"]
    return [*grids, Grid(header, rows, f"Gaps by {name}", n_labels=3)] if rows else grids


def subgroup_notes(evaluation: Evaluation) -> list[str]:
    if evaluation._subgroups and evaluation._scorecard.is_numeric:
        sign = "The bias is the mean of prediction minus truth, so above 0 the model is too high."
        if evaluation._goes_by_totals:
            sign = "Where the ratio of actual to expected is above 100%, the model is too low."
        return [f"{sign} A value of under {MIN_ROWS_FOR_GAP} rows counts in no gap."]
    rates = (
        "The selection rate is the share of rows predicted to be positive. The miss rate "
        "is the share of that class not found, and the false alarm rate the share of the rest "
        "that is flagged. "
    ) * (evaluation._scorecard.objective.positive is not None)
    gaps = f"A share of under {MIN_ROWS_FOR_GAP} rows counts in no gap."
    return [rates + gaps] if evaluation._subgroups else []
