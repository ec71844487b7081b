"""The result of explaining a model, and its report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from secondguess.core.effects.shapley import outputs_in_use
from secondguess.core.estimators.members import member_name, unwrapped
from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.model import TableModel
from secondguess.core.scoring.objective import Objective
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.report.data import json_records
from secondguess.report.document import Document, Listing, Part
from secondguess.report.plots.learning import loss_picture
from secondguess.report.plots.tree import tree_picture
from secondguess.report.result import Result
from secondguess.runtime.errors import DataError, OptionError, counted
from secondguess.runtime.options import whole
from secondguess.workflows.card.document import effects_chapter, model_card
from secondguess.workflows.card.validation import Validation
from secondguess.workflows.evaluate.result import (
    Evaluation,
    subgroup_finding,
    subgroup_grids,
    subgroup_notes,
)
from secondguess.workflows.explain.importances import (
    N_SHUFFLES,
    importance_finding,
    ordering_metric,
    shuffling_parts,
)
from secondguess.workflows.explain.reasons import Reasons, Topic
from secondguess.workflows.explain.row import RowExplanation
from secondguess.workflows.explain.row_document import row_document
from secondguess.workflows.explain.summary import (
    effect_pictures,
    effects_summary,
    word_facts,
    word_grids,
)
from secondguess.workflows.explain.table_effects import TableEffects


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """What ``explain`` found.

    Attributes
    ----------
    importances : DataFrame or None
        With labelled rows, what the model loses when each ``column`` is shuffled:
        ``log_loss_added`` and ``accuracy_lost``, each with its ``_sd``. Under costs, a threshold
        or a rare class, the metric that leads follows, as in ``cost_added``, and sets the order.
        For a numeric target: ``rmse_added``, ``mae_added`` and that of any other loss.
        An exposure is left out.
    effects : DataFrame
        A Shapley value for each row and column. A row's add up to the model's output for its
        ``explained_class``, or to a regressor's prediction, less its ``baseline``. They are
        computed when first read.
    errors : DataFrame
        The 95% margin of each effect: zero where they are exact.
    explained_class, baseline : Series
        By row: the class that the effects are about, and its mean output on the ``background``.
        A regressor has no class.
    scale : {"probability", "log-odds", "prediction"}
        What that output is.
    background : DataFrame
        The usual rows that each row is compared with. A profile's have only outlines of texts.
    words : DataFrame
        For each ``column`` of text, the ``words`` that do most for or against the explained
        ``class``: in how many ``rows`` of up to 1,000, and their mean ``share`` of the score.
    """

    _model: TableModel
    importances: pd.DataFrame | None = None
    # Of the rows on which the importances were measured.
    _n_rows: int = 0
    _trained_share: float = 0.0
    _row: RowExplanation | None = None
    _objective: Objective = field(default_factory=Objective)
    _table_effects: TableEffects | None = None
    _topics: list[Topic] = field(default_factory=list)
    # The class that was asked for, if any.
    _about: int | None = None
    # Without rows, the effects for the card.
    _usual_effects: Callable[[], TableEffects | None] = lambda: None
    # The scores of labelled rows, which only the card and ``by`` want.
    _evaluate: Callable[[], Evaluation] | None = None
    _has_subgroups: bool = False

    @property
    def effects(self) -> pd.DataFrame:
        return self._rows.frame(self._rows.of_all.values)

    @property
    def errors(self) -> pd.DataFrame:
        return self._rows.frame(self._rows.of_all.errors)

    @property
    def baseline(self) -> pd.Series:
        return pd.Series(self._rows.of_all.baseline, self._rows.index, name="baseline", copy=True)

    @property
    def explained_class(self) -> pd.Series:
        if self._model._is_numeric:
            raise OptionError("The model predicts a number, so its effects are about no class.")
        return pd.Series(self._rows.subjects(), self._rows.index, name="class")

    @property
    def scale(self) -> str:
        return self._rows.explainer.scale.name

    @property
    def background(self) -> pd.DataFrame:
        return self._rows.explainer.background.to_frame()

    @property
    def words(self) -> pd.DataFrame:
        return self._rows.words.copy()

    def reasons(self, count: int = 3) -> pd.DataFrame:
        """Each row's reasons, as ``predict`` gives them: for ``positive``, if that was given."""
        whole(1).check("count", count)
        table = self._rows.table
        reasons = Reasons(self._rows.explainer, self._topics, count, self._about)
        columns, _ = reasons.of_rows(table, self._model._predict_encoded(table))
        return pd.DataFrame(columns, self._rows.index)

    @property
    def _rows(self) -> TableEffects:
        if self._table_effects is None:
            raise OptionError("Effects are about rows. Give explain some, after the model.")
        return self._table_effects

    def _page(self, document: Document | None = None) -> Document:
        return super()._page(document) if self._row else explanation_card(self)

    def _document(self) -> Document:
        return explanation_document(self).of_version(self._model.version_)


def explanation_document(explanation: Explanation) -> Document:
    if explanation._row is not None:
        return row_document(explanation._row)
    model, importances = explanation._model, explanation.importances
    description = model.describe()
    itself = [*_pictures(unwrapped(model)), Listing(description, "What it learned")]
    if importances is None and explanation._table_effects is not None:
        summary = effects_summary(explanation._table_effects)
        note = "Add --output FILE for every row's effects, or --row N to explain one prediction."
        return replace(
            summary,
            evidence=[*summary.evidence, *itself],
            notes=[*summary.notes, note],
            facts={"description": description} | summary.facts,
        )
    if importances is None:
        name = model.target_.name
        job = f"predicts {name!r}"
        if not model._is_numeric:
            job = f"tells {outputs_in_use(model).sum()} classes of {name!r} apart"
        chosen = model.estimator_ if isinstance(model, PreparedModel) else model
        finding = (
            f"This {member_name(chosen)} model {job}, from {counted(len(model.schema_), 'column')}."
        )
        note = "Give a file of rows that it has not seen, to learn which columns matter."
        kinds = [column.kind for column in model.schema_]
        records = pd.DataFrame({"column": model.schema_.names, "kind": kinds})
        return Document(finding, itself, [note], records, {"description": description})
    metric = ordering_metric(explanation._objective)
    facts = {"description": description, "rows": explanation._n_rows}
    facts |= word_facts(explanation._table_effects)
    effects = effect_pictures(explanation._table_effects, list(importances["column"]))
    evidence = [*shuffling_parts(model, importances, metric), *effects, *itself]
    evidence[1:1] = word_grids(explanation._table_effects)
    finding, notes = importance_finding(importances, metric), _notes(explanation)
    if explanation._has_subgroups and explanation._evaluate:
        scored = explanation._evaluate()
        finding, notes = finding + subgroup_finding(scored), notes + subgroup_notes(scored)
        evidence[1:1] = subgroup_grids(scored)
        facts |= {"by": json_records(scored.by), "gaps": json_records(scored.gaps)}
    return Document(finding, evidence, notes, importances, facts)


def explanation_card(explanation: Explanation) -> Document:
    model, importances = explanation._model, explanation.importances
    record = model._validation_record() if isinstance(model, PreparedModel) else None
    validations = [] if record is None else [Validation.from_record(record)]
    unscored = []
    if explanation._evaluate is not None:
        try:
            validations.append(Validation.of_given_rows(explanation._evaluate()))
        except DataError as error:  # Their effects are still of use.
            unscored = [f"The rows that were given have no scores. {error}"]
    effects = effects_chapter(explanation._table_effects or explanation._usual_effects())
    if importances is not None:
        metric = ordering_metric(explanation._objective)
        words = " ".join([importance_finding(importances, metric), *_notes(explanation)[:-1]])
        parts = [*effects.parts, *shuffling_parts(model, importances, metric)]
        effects = replace(effects, paragraphs=[*effects.paragraphs, words], parts=parts)
    itself = _pictures(unwrapped(model))
    return model_card(model, explanation._topics, validations, effects, itself, unscored)


def _pictures(model: Any) -> list[Part]:
    if isinstance(model, C45Classifier):
        return [tree_picture(model)]
    return [loss_picture(model)] if hasattr(model, "loss_curve_") else []


def _notes(explanation: Explanation) -> list[str]:
    notes = [
        f"Each column was shuffled {N_SHUFFLES} times among {counted(explanation._n_rows, 'row')}; "
        "sd is the spread over the shuffles. Columns that say the same thing cover for each "
        "other, so each may seem to matter less than it does.",
        "Add --row N to explain one row's prediction, or --output FILE for every row's effects.",
    ]
    if name := explanation._model._exposure_column:
        notes[0] += f" The exposure, {name!r}, only scales the predictions, so it is left out."
    if explanation._trained_share:
        share = explanation._trained_share
        notes.insert(0, f"The model was trained on about {share:.0%} of these rows.")
    return notes
