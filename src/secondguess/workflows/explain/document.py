"""The report on an explanation of a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from secondguess.core.effects.outputs import outputs_in_use
from secondguess.core.members import member_name
from secondguess.core.metrics import Metric
from secondguess.core.quantities import quantity_text
from secondguess.core.unwrapping import unwrapped
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.report.document import Cell, Document, Grid, Listing, Part
from secondguess.report.numbers import in_words, score_text, share_text, spread_text
from secondguess.report.plots.importances import MOST_COLUMNS, importances_picture
from secondguess.report.plots.learning import loss_picture
from secondguess.report.plots.tree import tree_picture
from secondguess.runtime.errors import counted
from secondguess.workflows.explain.effects_document import effect_pictures, effects_document
from secondguess.workflows.explain.importance import (
    N_SHUFFLES,
    harm_column,
    ordering_metric,
    usual_metrics,
)
from secondguess.workflows.explain.row_document import row_document

if TYPE_CHECKING:
    from secondguess.workflows.explain.result import Explanation

_NAMED_IN_FINDING = 3


def explanation_document(explanation: Explanation) -> Document:
    if explanation._row is not None:
        return row_document(explanation._row)
    model, importances = explanation._model, explanation.importances
    description = model.describe()
    itself = [*_pictures(unwrapped(model)), Listing(description, "What it learned")]
    if importances is None and explanation._table_effects is not None:
        return effects_document(explanation._table_effects, description, itself)
    if importances is None:
        name = model.target_.name
        job = f"predicts {name!r}"
        if not model._is_numeric:
            job = f"tells {outputs_in_use(model).sum()} classes of {name!r} apart"
        finding = (
            f"This {member_name(unwrapped(model))} model {job}, "
            f"from {counted(len(model.schema_), 'column')}."
        )
        note = "Give a file of rows that it has not seen, to learn which columns matter."
        kinds = [column.kind for column in model.schema_]
        records = pd.DataFrame({"column": model.schema_.names, "kind": kinds})
        return Document(finding, itself, [note], records, {"description": description})
    metric = ordering_metric(explanation._objective)
    harm = harm_column(metric)
    picture = importances_picture(
        list(importances["column"]),
        importances[harm],
        importances[f"{harm}_sd"],
        f"{_harm_title(metric)} when shuffled",
    )
    facts = {"description": description, "rows": explanation._n_rows}
    effects = effect_pictures(explanation._table_effects, list(importances["column"]))
    beside = next(x for x in reversed(usual_metrics(model)) if x != metric)
    evidence = [_grid(importances, metric, beside), picture, *effects, *itself]
    finding = _finding(importances, metric)
    return Document(finding, evidence, _notes(explanation), importances, facts)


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
        "Add --row N to see why one row got its answer, or --output FILE for every row's effects.",
    ]
    if explanation._trained_share:
        share = explanation._trained_share
        notes.insert(0, f"The model was trained on about {share:.0%} of these rows.")
    return notes
