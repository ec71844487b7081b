"""The result of explaining a model, with permutation importances, and its report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.effects.shapley import outputs_in_use
from secondguess.core.estimators.members import member_name, unwrapped
from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.estimators.text_profile import with_scores
from secondguess.core.model import TableModel
from secondguess.core.scoring.metrics import METRICS, Metric, Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.regression_metrics import REGRESSION_METRICS, quantity_text
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Listing, Part
from secondguess.report.numbers import in_words, score_text, share_text, spread_text
from secondguess.report.plots.bars import MOST_COLUMNS, importances_picture
from secondguess.report.plots.learning import loss_picture
from secondguess.report.plots.tree import tree_picture
from secondguess.report.result import Result
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, OptionError, counted
from secondguess.runtime.options import whole
from secondguess.runtime.parallel import in_threads, random_generator
from secondguess.runtime.progress import progress_bar
from secondguess.table.examples import Examples
from secondguess.table.table import Table
from secondguess.workflows.card.document import effects_chapter, model_card
from secondguess.workflows.card.validation import Validation
from secondguess.workflows.evaluate.result import (
    Evaluation,
    subgroup_finding,
    subgroup_grids,
    subgroup_notes,
)
from secondguess.workflows.explain.explainer import TableEffects
from secondguess.workflows.explain.reasons import Reasons, Topic
from secondguess.workflows.explain.row import RowExplanation, row_document
from secondguess.workflows.explain.summary import (
    effect_pictures,
    effects_summary,
    word_facts,
    word_grids,
)

N_SHUFFLES = 5
MAX_ROWS = 2000
MIN_ROWS = 200
# A wide table gets fewer rows, so that there are about this many to predict in all.
_PREDICTIONS = 300_000


def sample_for_importance(model: TableModel, examples: Examples, seed: int) -> Examples:
    allowed = _PREDICTIONS // (N_SHUFFLES * len(model._used_positions()))
    rows = random_generator(seed).permutation(np.flatnonzero(examples.weights))
    return examples.take(rows[: np.clip(allowed, MIN_ROWS, MAX_ROWS)])


def harm_column(metric: Metric) -> str:
    return f"{metric.name}_{'lost' if metric.sign > 0 else 'added'}"


def ordering_metric(objective: Objective) -> Metric:
    """The objective's lead. Log loss stands in for accuracy, as it sees smaller changes."""
    return METRICS["log_loss"] if objective.lead == METRICS["accuracy"] else objective.lead


def usual_metrics(model: TableModel) -> tuple[Metric, Metric]:
    """Those that are measured whatever the objective. The first breaks ties."""
    if model._is_numeric:
        return REGRESSION_METRICS["rmse"], REGRESSION_METRICS["mae"]
    return METRICS["log_loss"], METRICS["accuracy"]


def permutation_importance(
    model: TableModel, examples: Examples, objective: Objective, seed: int, n_jobs: int | None
) -> pd.DataFrame:
    """A row a ``column``: the ``harm_column`` of each metric, with its ``_sd``.

    An exposure has none, since the model has learned nothing from it.
    """
    metrics = list(dict.fromkeys([*usual_metrics(model), objective.lead]))
    table, random = with_scores(examples.table, model._text_readers()), random_generator(seed)
    shuffles = [random.permutation(len(table)) for _ in range(N_SHUFFLES)]

    def losses(cells: Floats) -> list[float]:
        known = model._outputs_encoded(Table(table.schema, cells))
        outputs = np.pad(known, [(0, 0), (0, examples.n_outputs - known.shape[1])])
        found = Predictions(
            examples.y, model._decide(known), outputs, examples.weights, objective.positive
        )
        return [-metric.sign * metric.compute(found) for metric in metrics]

    def when_shuffled(position: int) -> Floats:
        cells, found = table.cells.copy(), []
        for shuffle in shuffles:
            cells[:, position] = table.cells[shuffle, position]
            found.append(losses(cells))
        return np.array(found) - before

    is_feature = [name != model._exposure_column for name in table.schema.names]
    before = np.array(losses(table.cells))
    positions = [at for at in model._used_positions() if is_feature[at]]
    changes = np.zeros((len(table.schema), N_SHUFFLES, len(metrics)))
    with progress_bar(len(positions), verb="Shuffling") as advance:
        each = in_threads(when_shuffled, positions, n_jobs)
        for position, change in zip(positions, each, strict=True):
            changes[position] = change
            advance()
    frame = pd.DataFrame({"column": table.schema.names})
    for measure, name in enumerate(map(harm_column, metrics)):
        frame[name] = changes[..., measure].mean(axis=1)
        frame[f"{name}_sd"] = changes[..., measure].std(axis=1, ddof=1)
    order = [harm_column(ordering_metric(objective)), harm_column(metrics[0])]
    return frame[is_feature].sort_values(
        list(dict.fromkeys(order)), ascending=False, kind="stable", ignore_index=True
    )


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
        table, reasons = (
            self._rows.table,
            Reasons(self._rows.explainer, self._topics, count, self._about),
        )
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


_NAMED_IN_FINDING = 3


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
    evidence = [*_shuffling_parts(model, importances, metric), *effects, *itself]
    evidence[1:1] = word_grids(explanation._table_effects)
    finding, notes = _finding(importances, metric), _notes(explanation)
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
        words = " ".join([_finding(importances, metric), *_notes(explanation)[:-1]])
        parts = [*effects.parts, *_shuffling_parts(model, importances, metric)]
        effects = replace(effects, paragraphs=[*effects.paragraphs, words], parts=parts)
    itself = _pictures(unwrapped(model))
    return model_card(model, explanation._topics, validations, effects, itself, unscored)


def _shuffling_parts(model: TableModel, importances: pd.DataFrame, metric: Metric) -> list[Part]:
    harm, measure = harm_column(metric), f"{_harm_title(metric)} when shuffled"
    names, spreads = list(importances["column"]), importances[f"{harm}_sd"]
    beside = next(x for x in reversed(usual_metrics(model)) if x != metric)
    picture = importances_picture(names, importances[harm], spreads, measure)
    return [_grid(importances, metric, beside), picture]


def _pictures(model: Any) -> list[Part]:
    if isinstance(model, C45Classifier):
        return [tree_picture(model)]
    return [loss_picture(model)] if hasattr(model, "loss_curve_") else []


def _harm_title(metric: Metric) -> str:
    return f"{metric.title} {'lost' if metric.sign > 0 else 'added'}"


def _finding(importances: pd.DataFrame, metric: Metric) -> str:
    harm = harm_column(metric)
    error = importances[f"{harm}_sd"] / np.sqrt(N_SHUFFLES)
    least = 1e-9 * (importances[harm].abs().max() if metric.has_units else 1)
    clear = importances[importances[harm] > 2 * error + least][:_NAMED_IN_FINDING]
    if clear.empty:
        return "On these rows, shuffling any one column does the model no clear harm."
    first, *others = clear["column"]
    if metric.name == "log_loss":
        lost = 100 * clear["accuracy_lost"].iloc[0]
        cost = f": shuffling it costs {lost:.1f} points of accuracy" if lost >= 0.05 else ""
    else:
        change = "lowers" if metric.sign > 0 else "raises"
        amount = spread_text(metric, clear[harm].iloc[0]) + " points" * metric.is_share
        cost = f": shuffling it {change} the {metric.title} by {amount}"
    following = f" Next {'are' if others[1:] else 'is'} {in_words(others)}." if others else ""
    return f"The model relies most on {first}{cost}.{following}"


def _grid(importances: pd.DataFrame, metric: Metric, beside: Metric) -> Grid:
    beside_text = share_text if beside.is_share else quantity_text
    harm = harm_column(metric)
    rows = [
        [
            Cell(found.column),
            Cell(score_text(metric, getattr(found, harm))),
            Cell(spread_text(metric, getattr(found, f"{harm}_sd")), "faint"),
            Cell(beside_text(getattr(found, harm_column(beside)))),
        ]
        for found in importances[:MOST_COLUMNS].itertuples()
    ]
    some = f" (the first {len(rows)} of {len(importances):,})" * (len(rows) < len(importances))
    header = ["column", _harm_title(metric), "sd", _harm_title(beside)]
    return Grid(header, rows, f"When a column is shuffled{some}")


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
