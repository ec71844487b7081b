"""The result of training a model, and its report."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.scoring.metrics import Metric, Predictions
from secondguess.core.scoring.objective import Objective, objective_of
from secondguess.ensembles.auto.classifier import AutoClassifier
from secondguess.ensembles.auto.regressor import AutoRegressor
from secondguess.evaluation.leaks import Leak
from secondguess.evaluation.scores.scorecard import Scorecard
from secondguess.evaluation.split_checks.run import Findings
from secondguess.report.constraints import (
    constraints_facts,
    constraints_finding,
    constraints_grids,
    constraints_notes,
)
from secondguess.report.document import Document, Listing, Part
from secondguess.report.related import related_facts, related_parts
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
    with_article,
)
from secondguess.report.validation import followed_flags, unfollowed_cautions
from secondguess.runtime.errors import counted
from secondguess.workflows.train.splits import Splits


@dataclass(frozen=True, eq=False)
class Condition:
    """The model's scores on rows that are easier than those of the headline."""

    where: str
    card: Scorecard

    @classmethod
    def of(cls, where: str, splits: Splits, model: PreparedModel, seed: int) -> Condition:
        held_out = splits.predictions(model)
        leading = splits.leading(held_out, objective_of(model).lead)
        return cls(where, splits.scorecard(model, held_out, leading, seed))

    def sentence(self) -> str:
        lead = self.card.lead
        found = self.card.estimates[lead]
        return f" {self.where}, it has {with_article(lead)} of {estimate_text(lead, found)}."

    def facts(self) -> dict[str, Any]:
        scores = {metric.name: score for metric, score in self.card.scores.items()}
        return {"condition": self.where, "scores": scores}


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
    _scorecard: Scorecard
    # By a model, and a threshold, that did not see the row.
    _held_out: Predictions
    _leaks: list[Leak]
    _remarks: list[str]
    _splits: Splits
    _findings: Findings
    _hopeful: Condition | None

    @property
    def periods(self) -> pd.DataFrame | None:
        return self._splits.periods(self._held_out, self._scorecard.lead)

    def _document(self) -> Document:
        return training_document(self).of_version(self.model.version_)


def training_document(training: Training) -> Document:
    card, held_out, splits = training._scorecard, training._held_out, training._splits
    hopeful = training._hopeful
    describe = _of_numbers if card.is_numeric else _of_classes
    finding, evidence, baseline = describe(training)
    records = pd.DataFrame(
        {"metric": m.name, "expected": card.scores[m], "baseline": score}
        | {"low": card.estimates[m].low, "high": card.estimates[m].high}
        for m, score in baseline.items()
    )
    finding = f"{splits.decay(held_out)} {finding}".lstrip()
    finding += (hopeful.sentence() if hopeful else "") + unfollowed_cautions(training._findings)
    constraints = training.model.constraints_
    finding += constraints_finding(constraints)
    evidence[1:1] = constraints_grids(constraints, card.target.name)
    finding += "" if training._path is None else f" The model is in {training._path}."
    evidence += related_parts(plan := training.model.signature_.related)
    facts = {
        "model": training._name,
        "path": training._path,
        "rows": len(splits.examples),
        "threshold": card.objective.threshold,
        "leaks": [leak.column for leak in training._leaks],
        **splits.facts(held_out, card.lead),
        "split_warnings": [warning.facts() for warning in training._findings.warnings],
        "other_condition": hopeful and hopeful.facts(),
        **ranking_facts(card),
        **related_facts(plan),
        **constraints_facts(constraints),
    }
    return Document(finding, evidence, _notes(training) + training._remarks, records, facts)


def _where(training: Training) -> str:
    is_latest = training._scorecard.n_rows < len(training._held_out.truth)
    return training._splits.where + ", going by the latest period" * is_latest


def _of_numbers(training: Training) -> tuple[str, list[Part], dict[Metric, float]]:
    """The finding, its evidence, and the scores of a constant guess."""
    card = training._scorecard
    periods: list[Part] = [*training._splits.grids(training._held_out, card.lead)]
    evidence = regression_evidence(card, training._name, periods)
    if isinstance(auto := training.model.estimator_, AutoRegressor):
        evidence.append(Listing(auto._describe_pool(), is_detail=True))
    return regression_headline(card, "Expect", _where(training)), evidence, constant_scores(card)


def _of_classes(training: Training) -> tuple[str, list[Part], dict[Metric, float]]:
    card, guessed = training._scorecard, _always_commonest(training)
    baseline = {metric: metric.compute(guessed) for metric in _in_order(card.objective)}
    evidence: list[Part] = [scores_grid(card, training._name, baseline)]
    evidence += training._splits.grids(training._held_out, card.lead)
    if card.lead.name == "accuracy":
        expected = estimate_text(card.lead, card.estimates[card.lead], " accuracy")
        finding = (
            f"Expect {expected} {_where(training)}, where always predicting "
            f"{card.target.values[guessed.predicted[0]]!r} gives {baseline[card.lead]:.1%}."
        )
    else:
        finding = headline(card, "Expect", _where(training))
        evidence += ranking_grids(card)
    evidence += ranking_pictures(card)
    if isinstance(auto := training.model.estimator_, AutoClassifier):
        evidence.append(Listing(auto.ensemble_.assorter_.describe(), is_detail=True))
    return finding, evidence, baseline


def _in_order(objective: Objective) -> list[Metric]:
    """Programs may read the first records by position."""
    first = ["accuracy", "balanced_accuracy", "log_loss"]
    first += ["f1"] if objective.positive is None else ["precision", "recall", "f1", "auc"]
    first += [objective.lead.name] if objective.sets_predictions else []
    return list(dict.fromkeys([*map(objective.metric, first), *objective.metrics]))


def _always_commonest(training: Training) -> Predictions:
    totals, n_rows = training._splits.examples.class_totals, training._scorecard.n_rows
    return replace(
        training._scorecard.rows,
        predicted=np.full(n_rows, totals.argmax(), np.int32),
        probabilities=np.broadcast_to(totals / totals.sum(), (n_rows, len(totals))),
    )


def _notes(training: Training) -> list[str]:
    card, objective = training._scorecard, training._scorecard.objective
    notes = [f"Scores are out of fold, on {counted(card.n_rows, 'row')}."]
    notes += training._splits.notes()
    notes = [" ".join(notes) + followed_flags(training._findings)]
    notes.append(regression_note(card) if card.is_numeric else class_note(card))
    if objective.positive is not None and objective.threshold is not None:
        notes.append(
            f"The model predicts {card.target.values[objective.positive]!r} from a probability of "
            f"{objective.threshold:g}{choice_text(card)}."
        )
    notes += constraints_notes(training.model.constraints_)
    if training._leaks:
        notes.append("The scores will not hold if a column gives the target away: see the warning.")
    return notes
