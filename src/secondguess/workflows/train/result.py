"""The result of training a model, and its report."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.scoring.metrics import Metric, Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.ensembles.auto.classifier import AutoClassifier
from secondguess.ensembles.auto.regressor import AutoRegressor
from secondguess.evaluation.leaks import Leak
from secondguess.evaluation.scores.scorecard import Scorecard
from secondguess.report.document import Document, Listing, Part
from secondguess.report.regression import (
    constant_scores,
    regression_evidence,
    regression_headline,
    regression_note,
)
from secondguess.report.scorecard import (
    ScoredResult,
    choice_text,
    class_note,
    estimate_text,
    headline,
    ranking_facts,
    ranking_grids,
    ranking_pictures,
    scores_grid,
)
from secondguess.runtime.errors import counted
from secondguess.table.examples import Examples
from secondguess.workflows.train.splits import Splits


@dataclass(frozen=True, eq=False, repr=False)
class Training(ScoredResult):
    """What ``train`` made. ``to_frame`` has each ``metric``, ``expected`` and ``baseline``, and
    the ``low`` and ``high`` ends of the interval.

    Attributes
    ----------
    model : classifier or regressor
        Fitted on all rows. It remembers its objective, and how the training file was read.
    scores, intervals : dict
        What to expect on new rows, by metric, and the ends of its 95% interval. Shares are
        fractions.
    thresholds, lift : DataFrame or None
        Out of fold, what each threshold would give, and each tenth of the ranking holds.
    periods : DataFrame or None
        With ``time``, each period's ``start``, ``end`` and ``rows``, and its scores.
    """

    model: PreparedModel
    _name: str
    _path: str | None
    _examples: Examples
    _scorecard: Scorecard
    _leaks: list[Leak]
    _remarks: list[str]
    _splits: Splits

    @property
    def _held_out(self) -> Predictions:
        """Each row's answer from a model, and a threshold, that did not see it."""
        return self._scorecard.rows

    @property
    def periods(self) -> pd.DataFrame | None:
        return self._splits.periods(self._held_out, self._scorecard.lead)

    def _document(self) -> Document:
        return training_document(self)


def training_document(training: Training) -> Document:
    card, held_out, splits = training._scorecard, training._held_out, training._splits
    describe = _of_numbers if card.is_numeric else _of_classes
    finding, evidence, baseline = describe(training)
    records = pd.DataFrame(
        {"metric": m.name, "expected": card.scores[m], "baseline": score}
        | {"low": card.estimates[m].low, "high": card.estimates[m].high}
        for m, score in baseline.items()
    )
    finding = f"{splits.decay(held_out)} {finding}{splits.caution()}".lstrip()
    finding += "" if training._path is None else f" The model is in {training._path}."
    facts = {
        "model": training._name,
        "path": training._path,
        "rows": len(training._examples),
        "threshold": card.objective.threshold,
        "leaks": [leak.column for leak in training._leaks],
        **splits.facts(held_out, card.lead),
        **ranking_facts(card),
    }
    return Document(finding, evidence, _notes(training) + training._remarks, records, facts)


def _of_numbers(training: Training) -> tuple[str, list[Part], dict[Metric, float]]:
    """The finding, its evidence, and the scores of a constant guess."""
    card = training._scorecard
    periods: list[Part] = [*training._splits.grids(training._held_out, card.lead)]
    evidence = regression_evidence(card, training._name, periods)
    if isinstance(auto := training.model.estimator_, AutoRegressor):
        evidence.append(Listing(auto._describe_pool()))
    return regression_headline(card, "Expect", "on new rows"), evidence, constant_scores(card)


def _of_classes(training: Training) -> tuple[str, list[Part], dict[Metric, float]]:
    card, guessed = training._scorecard, _always_commonest(training)
    baseline = {metric: metric.compute(guessed) for metric in _in_order(card.objective)}
    evidence: list[Part] = [scores_grid(card, training._name, baseline)]
    evidence += training._splits.grids(training._held_out, card.lead)
    if card.lead.name == "accuracy":
        expected = estimate_text(card.lead, card.estimates[card.lead], " accuracy")
        finding = (
            f"Expect {expected} on new rows, where always answering "
            f"{card.target.values[guessed.answers[0]]!r} gives {baseline[card.lead]:.1%}."
        )
    else:
        finding = headline(card, "Expect", "on new rows")
        evidence += ranking_grids(card)
    evidence += ranking_pictures(card)
    if isinstance(auto := training.model.estimator_, AutoClassifier):
        evidence.append(Listing(auto.ensemble_.assorter_.describe()))
    return finding, evidence, baseline


def _in_order(objective: Objective) -> list[Metric]:
    """Programs may read the first records by position."""
    first = ["accuracy", "balanced_accuracy", "log_loss"]
    first += ["f1"] if objective.positive is None else ["precision", "recall", "f1", "auc"]
    first += [objective.lead.name] if objective.sets_predictions else []
    return list(dict.fromkeys([*map(objective.metric, first), *objective.metrics]))


def _always_commonest(training: Training) -> Predictions:
    totals, n_rows = training._examples.class_totals, len(training._held_out.truth)
    return replace(
        training._held_out,
        answers=np.full(n_rows, totals.argmax(), np.int32),
        probabilities=np.broadcast_to(totals / totals.sum(), (n_rows, len(totals))),
    )


def _notes(training: Training) -> list[str]:
    card, objective = training._scorecard, training._scorecard.objective
    notes = [f"Scores are out of fold, on {counted(len(training._held_out.truth), 'row')}."]
    notes += training._splits.notes()
    notes.append(regression_note(card) if card.is_numeric else class_note(card))
    if objective.positive is not None and objective.threshold is not None:
        notes.append(
            f"The model answers {card.target.values[objective.positive]!r} from a probability of "
            f"{objective.threshold:g}{choice_text(card)}."
        )
    if training._leaks:
        notes.append("The scores will not hold if a column gives the target away: see the warning.")
    return notes
