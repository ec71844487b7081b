"""The words, tables and pictures for the Scorecard of a numeric target."""

import numpy as np

from secondguess.core.scoring.metrics import Metric, Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.quantities import quantity_text
from secondguess.core.scoring.regression_metrics import COVERED, constant_guess
from secondguess.core.scoring.regression_objective import loss_of
from secondguess.evaluation.scores.scorecard import Scorecard
from secondguess.report.document import Part, Picture
from secondguess.report.numbers import score_text
from secondguess.report.plots.residuals import predicted_picture, residuals_picture
from secondguess.report.scorecard import estimate_text, scores_grid, with_article


def guess_name(objective: Objective) -> str:
    """What the best constant guess is."""
    quantile = loss_of(objective).quantile
    return {None: "mean", 0.5: "median"}.get(quantile) or f"{quantile:g} quantile"


def constant_scores(card: Scorecard) -> dict[Metric, float]:
    guessed = constant_guess(loss_of(card.objective), card.rows)
    return {metric: metric.compute(guessed) for metric in card.scores}


def regression_headline(card: Scorecard, opening: str, where: str) -> str:
    """As in "{opening} an RMSE of 4.21 (3.90 to 4.55) {where}", beside a constant guess."""
    lead, guessed = card.lead, constant_guess(loss_of(card.objective), card.rows)
    finding = (
        f"{opening} {with_article(lead)} of {estimate_text(lead, card.estimates[lead])} {where}, "
        f"where always predicting the {guess_name(card.objective)}, "
        f"{quantity_text(guessed.answers[0])}, gives {score_text(lead, lead.compute(guessed))}."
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
    return [scores_grid(card, title, constant_scores(card)), *grids, *pictures]


def regression_pictures(rows: Predictions, target: str) -> list[Picture]:
    return [predicted_picture(rows, target), residuals_picture(rows, target)]


def regression_note(card: Scorecard) -> str:
    note = f"The target {card.target.name!r} is a number, and RMSE and MAE are in its units."
    if any(np.isinf([found.low, found.high]).any() for found in card.estimates.values()):
        note += (
            " A few errors are far larger than the rest, and more rows may bring larger ones, "
            "so these rows cannot bound the RMSE. The MAE is steadier."
        )
    return note
