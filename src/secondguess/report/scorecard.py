"""The words, tables and pictures for a Scorecard, which follow its objective."""

from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.scoring.metrics import GINI, METRICS, Metric, Predictions
from secondguess.core.scoring.objective import Objective, loss_of
from secondguess.core.scoring.regression_metrics import (
    COVERED,
    always,
    best_guess,
    constant_guess,
    quantity_text,
)
from secondguess.evaluation.scores.intervals import Estimate
from secondguess.evaluation.scores.scorecard import TOP_TENTH, Scorecard, selection_rate
from secondguess.report.data import json_records
from secondguess.report.document import Cell, Grid, Part, Picture
from secondguess.report.numbers import UNDEFINED, amount_text, score_text, share_text
from secondguess.report.plots.curves import lift_picture, threshold_picture
from secondguess.report.plots.errors import predicted_picture, residuals_picture
from secondguess.report.result import Result
from secondguess.report.totals import lorenz_picture, tenths_parts


def guess_name(objective: Objective, has_exposure: bool = False) -> str:
    """What the best constant guess is."""
    if has_exposure:
        return "mean rate"
    quantile = loss_of(objective).quantile
    return {None: "mean", 0.5: "median"}.get(quantile) or f"{quantile:g} quantile"


def constant_scores(card: Scorecard) -> dict[Metric, float]:
    guessed = constant_guess(loss_of(card.objective), card.rows)
    return {metric: metric.compute(guessed) for metric in card.scores}


def regression_headline(card: Scorecard, opening: str, where: str) -> str:
    """As in "{opening} an RMSE of 4.21 (3.90 to 4.55) {where}", beside a constant guess."""
    lead, guess = card.lead, best_guess(loss_of(card.objective), card.rows)
    name = guess_name(card.objective, card.rows.exposures is not None)
    finding = (
        f"{opening} {with_article(lead)} of {estimate_text(lead, card.estimates[lead])} {where}, "
        f"where always predicting the {name}, "
        f"{quantity_text(guess)}, gives {score_text(lead, lead.compute(always(guess, card.rows)))}."
    )
    if GINI in card.scores:
        (whole,) = card.totals().itertuples()
        finding += (
            f" Its Gini coefficient is {estimate_text(GINI, card.estimates[GINI])}, and the actual "
            f"total is {share_text(whole.ratio)} of the expected."
        )
    if COVERED in card.scores:
        finding += (
            f" The target is at or under the prediction in "
            f"{estimate_text(COVERED, card.estimates[COVERED], ' of rows')}."
        )
    return finding


def regression_evidence(card: Scorecard, title: str, grids: list[Part]) -> list[Part]:
    """The scores, then any other grids, then the pictures."""
    pictures = regression_pictures(card.rows, card.target.name)
    is_ranked = GINI in card.scores
    pictures += [lorenz_picture(card.rows, card.target.name)] * is_ranked
    totals = tenths_parts(card, is_brief=is_ranked)
    return [scores_grid(card, title, constant_scores(card)), *grids, *totals, *pictures]


def regression_pictures(rows: Predictions, target: str) -> list[Picture]:
    return [predicted_picture(rows, target), residuals_picture(rows, target)]


def regression_note(card: Scorecard) -> str:
    note = f"The target {card.target.name!r} is a number, and RMSE and MAE are in its units."
    if (loss := loss_of(card.objective)).name == "tweedie":
        note += f" The Tweedie deviance has the power {loss.power:g}."
    if any(np.isinf([found.low, found.high]).any() for found in card.estimates.values()):
        note += (
            " A few errors are far larger than the rest, and more rows may bring larger ones, "
            "so these rows cannot bound the RMSE. The MAE is steadier."
        )
    return note


_VOWEL_SOUNDS = ("a", "A", "F", "R", "MAE")


class ScoredResult(Result):
    """A result that holds one model's scores."""

    _scorecard: Scorecard

    @property
    def scores(self) -> dict[str, float]:
        """By metric. Shares are fractions."""
        return {metric.name: score for metric, score in self._scorecard.scores.items()}

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The ends of each score's 95% interval."""
        found = self._scorecard.estimates
        return {m.name: (found[m].low, found[m].high) for m in self._scorecard.scores}

    @property
    def thresholds(self) -> pd.DataFrame | None:
        """Each ``threshold``'s share ``flagged``, ``precision``, ``recall`` and any ``cost``.

        None without a positive class and its probabilities.
        """
        return self._scorecard.thresholds

    @property
    def lift(self) -> pd.DataFrame | None:
        """Each ``tenth`` from the likeliest: its ``rows``, its ``positives``, their ``rate`` and
        ``lift``, and the share of the class ``found`` so far. None when ``thresholds`` is.
        """
        return self._scorecard.lift

    @property
    def actual_against_expected(self) -> pd.DataFrame | None:
        """Each ``tenth`` from the highest rate: its ``rows``, any ``exposure``, the ``actual`` and
        ``expected`` totals, and their ``ratio`` with the ``low`` and ``high`` ends of its interval.

        It is of the positive class, or of a number that is never negative. Otherwise it is None.
        """
        return self._scorecard.totals_by_tenth


def interval_text(metric: Metric, found: Estimate) -> str:
    low, high = score_text(metric, found.low), score_text(metric, found.high)
    return _span(low, high, found)


def _span(low: str, high: str, found: Estimate) -> str:
    if UNDEFINED in (low, high):
        return ""
    return f"from {low}, with no upper bound" if found.high == np.inf else f"{low} to {high}"


def estimate_text(metric: Metric, found: Estimate, after: str = "") -> str:
    """As in "81.5% accuracy (79.0% to 83.8%)"."""
    figures = vars(found).values()
    score, low, high = (
        share_text(x) if metric.is_share else score_text(metric, x) for x in figures
    )
    span = _span(low, high, found)
    return f"{score}{after}" + f" ({span})" * bool(span)


def with_article(metric: Metric) -> str:
    return f"{'an' if metric.title.startswith(_VOWEL_SOUNDS) else 'a'} {metric.title}"


def headline(card: Scorecard, opening: str, where: str) -> str:
    """For a lead other than accuracy: "{opening} a cost per row of 0.52 {where}", and the rest."""
    lead, objective = card.lead, card.objective
    score = estimate_text(lead, card.estimates[lead])
    sentences = [f"{opening} {with_article(lead)} of {score} {where}{_against(card)}."]
    if objective.is_rare and card.has_ranking:
        sentences.insert(int(objective.sets_predictions), _top_tenth(card))
    if objective.positive is not None and card.class_totals[objective.positive]:
        sentences.insert(1 if objective.sets_predictions else len(sentences), _flagging(card))
    return " ".join(sentences)


def scores_grid(card: Scorecard, title: str, baseline: dict[Metric, float] | None = None) -> Grid:
    """With the lead first, and then the few others that a terminal gets."""
    of_class = (
        ["balanced_accuracy"] if card.objective.positive is None else ["precision", "recall", "auc"]
    )
    wanted = ["rmse", "mae", "r2", "covered", "accuracy", *of_class, "log_loss"]
    wanted += ["gini"] * card.is_numeric
    named = {metric.name: metric for metric in card.scores}
    brief = dict.fromkeys([card.lead, *(named[name] for name in wanted if name in named)])
    shown = brief | card.scores
    rows = [
        [
            Cell(metric.title),
            Cell(score_text(metric, card.scores[metric]), "strong"),
            Cell(interval_text(metric, card.estimates[metric]), "faint"),
            *([Cell(score_text(metric, baseline[metric]), "faint")] if baseline else []),
        ]
        for metric in shown
    ]
    guess = "constant guess" if card.is_numeric else "majority class"
    return Grid(
        ["", title, "95% interval", *([guess] if baseline else [])], rows, n_brief=len(brief)
    )


def ranking_grids(card: Scorecard) -> list[Part]:
    tables = ranking_tables(card)
    return tables and [*tables, *tenths_parts(card, is_brief=False)]


def ranking_tables(card: Scorecard) -> list[Part]:
    """Those of lift and of thresholds."""
    if card.lift is None or card.thresholds is None:
        return []
    label = _positive_label(card)
    tenths = [
        [
            str(tenth),
            amount_text(size),
            amount_text(n),
            f"{rate:.1%}",
            f"{lift:.2f}",
            f"{found:.1%}",
        ]
        for tenth, size, n, rate, lift, found in card.lift.itertuples(index=False)
    ]
    levels = [
        [
            Cell(text, "strong" if threshold == card.objective.threshold else "plain")
            for text in (
                f"{threshold:g}",
                *map(share_text, rest[:3]),
                *map("{:.3f}".format, rest[3:]),
            )
        ]
        for threshold, *rest in card.thresholds.itertuples(index=False)
    ]
    header = ["tenth", "rows", str(label), "rate", "lift", "found so far"]
    return [
        Grid(
            header,
            [list(map(Cell, row)) for row in tenths],
            f"From the likeliest to be {label!r}",
            n_brief=0,
        ),
        Grid(
            list(card.thresholds), levels, f"Predicting {label!r} from each probability", n_brief=0
        ),
    ]


def ranking_pictures(card: Scorecard) -> list[Part]:
    if not card.has_ranking:
        return []
    classes, threshold = card.target.values, card.objective.threshold
    return [lift_picture(card.ranked, classes), threshold_picture(card.rows, classes, threshold)]


def ranking_facts(card: Scorecard) -> dict[str, Any]:
    tables = {"lift": card.lift, "thresholds": card.thresholds}
    tables["actual_against_expected"] = card.totals_by_tenth
    positive = None if card.objective.positive is None else str(_positive_label(card))
    return {"lead": card.lead.name, "positive": positive} | {
        name: None if table is None else json_records(table) for name, table in tables.items()
    }


def class_note(card: Scorecard) -> str:
    if card.objective.positive is None:
        return "Scores of a class, such as recall, are means over the classes, counted equally."
    return f"Scores of a class, such as recall, are those of {_positive_label(card)!r}."


def choice_text(card: Scorecard) -> str:
    """What chose the threshold, as a clause."""
    objective = card.objective
    if objective.aim is None:
        return ""
    return f", {'which gave' if objective.level is None else 'chosen for'} {objective.aim_text}"


def _positive_label(card: Scorecard) -> Any:
    assert card.objective.positive is not None
    return card.target.values[card.objective.positive]


def _against(card: Scorecard) -> str:
    """What the lead would be without a model."""
    totals = card.class_totals
    if card.objective.has_costs:
        costs = totals @ card.objective.cost_matrix(len(totals)) / totals.sum()
        cheapest = card.target.values[costs.argmin()]
        return f", where always predicting {cheapest!r} costs {costs.min():.3f}"
    if card.lead.name == "average_precision":
        return f", where chance gives {totals[card.objective.positive] / totals.sum():.3f}"
    return ""


def _top_tenth(card: Scorecard) -> str:
    found, total = card.estimates[TOP_TENTH], float(card.class_totals[card.objective.positive])
    count, digits = found.score * total, int(total < 10)
    return (
        f"The top tenth by probability holds {np.round(count, digits):,.{digits}f} of the "
        f"{amount_text(total)} {_positive_label(card)!r} rows: {estimate_text(TOP_TENTH, found)}, "
        f"or {10 * found.score:.1f} times as many as chance."
    )


def _flagging(card: Scorecard) -> str:
    flagged, label = selection_rate(card.predicted), _positive_label(card)
    if not flagged:
        return f"It never predicts {label!r}."
    precision, recall = (card.scores[METRICS[name]] for name in ("precision", "recall"))
    return (
        f"It predicts {label!r} for {flagged:.{1 if flagged >= 0.001 else 3}%} of the rows, is "
        f"right on {precision:.1%} of those, and finds {recall:.1%} of the class."
    )
