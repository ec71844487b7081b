"""The result of training a model, and its report."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.estimators.validation_record import ValidationRecord
from secondguess.core.scoring.metrics import Metric, Predictions
from secondguess.core.scoring.objective import Objective, objective_of
from secondguess.core.scoring.regression_metrics import quantity_text
from secondguess.ensembles.auto.classifier import AutoClassifier
from secondguess.ensembles.auto.regressor import AutoRegressor
from secondguess.evaluation.leaks import Leak
from secondguess.evaluation.scores.scorecard import Scorecard
from secondguess.evaluation.scores.subgroups import MIN_ROWS_FOR_GAP
from secondguess.evaluation.split_checks.run import Findings
from secondguess.report.constraints import (
    constraints_facts,
    constraints_finding,
    constraints_grids,
    constraints_notes,
)
from secondguess.report.data import json_records
from secondguess.report.document import Document, Listing, Part
from secondguess.report.numbers import in_words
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
from secondguess.workflows.card.document import effects_chapter, model_card, usual_effects
from secondguess.workflows.card.validation import Validation
from secondguess.workflows.evaluate.result import (
    Evaluation,
    subgroup_finding,
    subgroup_grids,
    subgroup_notes,
)
from secondguess.workflows.explain.reasons import reason_topics
from secondguess.workflows.train.splits import Splits
from secondguess.workflows.train.subgroups import Subgroups, by_subgroup

# Of more classes, a card gives the shares of the commonest.
_CLASSES = 6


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
    the ``low`` and ``high`` ends of the interval. ``to_html`` writes the model's card.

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
    by, gaps : DataFrame or None
        With ``by``, the figures for each value, and the gaps between the values.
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
    # Of the rows that give the headline.
    _subgroups: Subgroups | None = None

    @property
    def by(self) -> pd.DataFrame | None:
        return self._by_subgroup.by

    @property
    def gaps(self) -> pd.DataFrame | None:
        return self._by_subgroup.gaps

    @cached_property
    def _by_subgroup(self) -> Evaluation:
        return by_subgroup(self._scorecard, self._subgroups)

    @property
    def periods(self) -> pd.DataFrame | None:
        return self._splits.periods(self._held_out, self._scorecard.lead)

    def _document(self) -> Document:
        return training_document(self).of_version(self.model.version_)

    def _page(self, document: Document | None = None) -> Document:
        model, seed = self.model, self._scorecard.seed
        rows = self._splits.examples.table if model.profile_ is None else None
        effects = effects_chapter(usual_effects(model, rows, None, None, seed, model.n_jobs))
        validation = _validation(self, self._by_subgroup)
        return model_card(model, reason_topics(model), [validation], effects)

    def _recorder(self) -> Callable[[], ValidationRecord]:
        """The model holds this, so it holds neither the table nor the model itself."""
        examples = self._splits.examples
        splits = replace(self._splits, examples=examples.with_table(examples.table.select([])))
        slim = replace(self, model=copy.copy(self.model), _splits=splits)

        def record() -> ValidationRecord:
            # The figures of fewer rows would tell those rows' targets.
            scored = by_subgroup(slim._scorecard, slim._subgroups, MIN_ROWS_FOR_GAP)
            return _validation(slim, scored, MIN_ROWS_FOR_GAP).record()

        return record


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
    scored = training._by_subgroup
    finding += subgroup_finding(scored)
    evidence[1:1] = subgroup_grids(scored)
    finding += "" if training._path is None else f" The model is in {training._path}."
    evidence += related_parts(plan := training.model.signature_.related)
    facts = {
        "model": training._name,
        "path": training._path,
        "rows": max(len(splits.examples), training.model.n_training_rows_ or 0),
        "threshold": card.objective.threshold,
        "leaks": [leak.column for leak in training._leaks],
        **splits.facts(held_out, card.lead),
        "split_warnings": [warning.facts() for warning in training._findings.warnings],
        "other_condition": hopeful and hopeful.facts(),
        **ranking_facts(card),
        **related_facts(plan),
        **constraints_facts(constraints),
    }
    if (by := scored.by) is not None:
        facts |= {"by": json_records(by), "gaps": json_records(scored.gaps)}
    notes = [*_notes(training), *constraints_notes(constraints), *subgroup_notes(scored)]
    if training._leaks:
        notes.append("The scores will not hold if a column gives the target away: see the warning.")
    return Document(finding, evidence, notes + training._remarks, records, facts)


def _validation(training: Training, scored: Evaluation, fewest: int = 1) -> Validation:
    """With no table of periods if one has under ``fewest`` rows."""
    card, splits, hopeful = training._scorecard, training._splits, training._hopeful
    finding, evidence, _ = (_of_numbers if card.is_numeric else _of_classes)(training)
    decay, cautions = splits.decay(training._held_out), unfollowed_cautions(training._findings)
    finding += (hopeful.sentence() if hopeful else "") + cautions
    periods = training.periods
    has_periods = periods is not None and periods["rows"].min() >= fewest
    grids = [evidence[0], *splits.grids(training._held_out, card.lead) * bool(has_periods)]
    method = [" ".join([_data_sentence(training), *training._remarks]), " ".join(_notes(training))]
    limits = [decay, *map(str, training._leaks)]
    limits.append(cautions.strip().replace("That may be", "The scores may be"))
    if periods is None:
        limits.append(
            "Rows were not held out in time order, so nothing here shows how fast the scores will "
            "age. --time COLUMN does, period by period."
        )
    finding = f"{decay} {finding}".lstrip()
    return Validation.of(scored, finding, method, grids, list(filter(None, limits)))


def _data_sentence(training: Training) -> str:
    splits = training._splits
    examples, target, clock = splits.examples, splits.examples.target, splits.keys.clock
    is_sample = (training.model.n_training_rows_ or 0) > len(examples)
    words = f"The {'sample' if is_sample else 'training set'} has {counted(len(examples), 'row')}"
    if clock is not None and examples.times is not None:
        first, last = map(clock.spell, (examples.times.min(), examples.times.max()))
        words += f", whose {clock.name!r} runs from {first} to {last}"
    if examples.is_numeric:
        mean = np.average(examples.y, weights=examples.weights)
        words += f". The mean of {target.name!r} is {quantity_text(float(mean))}"
    else:
        shares = examples.class_totals / examples.class_totals.sum()
        commonest = np.argsort(-shares, kind="stable")[: min(np.count_nonzero(shares), _CLASSES)]
        texts = [f"{target.values[code]!r} in {shares[code]:.1%}" for code in commonest]
        words += f". Of them, {target.name!r} is {in_words(texts)}"
    return f"{words}. Rows were held out in {counted(len(splits.folds), 'fold')}."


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
    return notes
