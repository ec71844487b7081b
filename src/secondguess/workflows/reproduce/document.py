"""The paper's two tables, with our figures beside the published ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from secondguess.report.document import MARKS, Cell, Document, Grid, Part
from secondguess.report.numbers import marks_note
from secondguess.runtime.errors import counted
from secondguess.workflows.reproduce.plots import published_picture
from secondguess.workflows.reproduce.published import ASSORTERS, BY_TABLE, MEANS, RECTIFIERS

if TYPE_CHECKING:
    from secondguess.workflows.reproduce.result import Reproduction

CREDIT = (
    'Published figures are from Cheuk Ting Li, "An Ensemble Classifier for Rectifying '
    'Classification Error" (2013).'
)


def reproduction_document(reproduction: Reproduction) -> Document:
    means, published = reproduction.accuracy.mean(), _published_means(reproduction)
    evidence: list[Part] = [
        _table_1(means, published),
        published_picture(means, published),
        _table_2(reproduction, published),
    ]
    notes = [
        "Accuracy in percent, as the mean of Weka's ten folds. As in the paper, missing values "
        "were filled and numbers binned on the whole table first.",
        CREDIT,
    ]
    if len(means) > 1:
        notes.insert(1, marks_note(reproduction._baseline))
    if len(reproduction._runs) < len(BY_TABLE):
        notes.append(
            f"Means are over the {counted(len(reproduction._runs), 'table')} found. Most pairs "
            f"were published only as a mean over all {len(BY_TABLE)}, so they have no figure to "
            "compare."
        )
    if reproduction.failures:
        notes += ["A table on which a model failed is left out.", *map(str, reproduction.failures)]
    finding = _finding(len(reproduction._runs), means, published)
    return Document(finding, evidence, notes, reproduction.to_frame())


def _published_means(reproduction: Reproduction) -> pd.Series:
    """Over the same tables as ours, for the models of which that is known."""
    if len(reproduction._runs) == len(BY_TABLE):
        return pd.Series(MEANS)
    return BY_TABLE.loc[list(reproduction._runs)].mean()


def _finding(n_tables: int, means: pd.Series, published: pd.Series) -> str:
    tables = counted(n_tables, "table")
    lead = f"Over {tables}, {means.idxmax()} has the best mean accuracy, {means.max():.2f}%."
    if len(means) == 1:
        lead = f"Over {tables}, {means.idxmax()} has a mean accuracy of {means.max():.2f}%."
    gaps = (means.round(2) - published.round(2)).abs().dropna()
    if gaps.empty:
        return lead
    if gaps.max() < 0.005:
        return f"{lead} No mean differs from the published one."
    return f"{lead} The furthest from its published mean is {gaps.idxmax()}, by {gaps.max():.2f}."


def _table_1(means: pd.Series, published: pd.Series) -> Grid:
    """Assorters down the side and rectifiers across, each also alone."""

    def beside(model: str) -> Cell:
        if model not in means:
            return Cell("")
        figure = f" ({published[model]:.2f})" if model in published else ""
        is_best = model == means.idxmax()
        return Cell(f"{means[model]:.2f}{figure}", "strong" if is_best else "plain")

    used = [name for name in RECTIFIERS if any(name in m.split("+") for m in means.index)]
    lines = {"alone": ["", *used]}
    for assorter in ASSORTERS:
        pairs = [f"{assorter}+{rectifier}" for rectifier in used]
        lines[assorter] = [assorter, *pairs]
        lines[f"{assorter}, append"] = ["", *(f"{pair}+append" for pair in pairs)]
    rows = [
        [Cell(label), *map(beside, models)]
        for label, models in lines.items()
        if any(model in means for model in models)
    ]
    title = "Table 1: mean accuracy of each assorter and rectifier (published in brackets)"
    return Grid(["assorter", "alone", *used], rows, title)


def _table_2(reproduction: Reproduction, published_means: pd.Series) -> Grid:
    accuracy, baseline = reproduction.accuracy, reproduction._baseline
    models = list(BY_TABLE if accuracy.shape[1] == len(MEANS) else accuracy)

    def two_rows(label: str, cells: list[Cell], published: pd.Series) -> list[list[Cell]]:
        figures = [f"{published[model]:.2f}" if model in published else "" for model in models]
        below = [Cell(text, "faint") for text in ["", "published", *figures]]
        return [[Cell(label), Cell("here"), *cells], *([below] if any(figures) else [])]

    rows = []
    for name, run in reproduction._runs.items():
        cells = [
            Cell(f"{accuracy.at[name, m]:.2f}", verdict=run.verdict(m, baseline)) for m in models
        ]
        rows += two_rows(run.stem, cells, BY_TABLE.loc[name])
    means = [Cell(f"{accuracy[model].mean():.2f}", "strong") for model in models]
    rows += two_rows("mean", means, published_means)
    for mark in (1, -1) if len(models) > 1 else ():
        counts = [
            sum(run.verdict(m, baseline) == mark for run in reproduction._runs.values())
            for m in models
        ]
        rows.append(
            [Cell(f"tables marked {MARKS[mark]}"), Cell("here"), *(Cell(str(n)) for n in counts)]
        )
    return Grid(["table", "", *models], rows, "Table 2: accuracy on each table", n_labels=2)
