"""The result of the paper's experiment, reported beside the published figures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from secondguess.evaluation.experiments.problem import Problem
from secondguess.evaluation.experiments.trials import Failure
from secondguess.evaluation.significance import corrected_t_test, fold_overlap, verdict
from secondguess.report.document import MARKS, Cell, Document, Grid, Part, Picture
from secondguess.report.numbers import marks_note
from secondguess.report.plots import style
from secondguess.report.plots.bars import name_rows, rows_size
from secondguess.report.result import Result
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import counted
from secondguess.workflows.reproduce.protocol import (
    ASSORTERS,
    BEST_PAIR,
    BY_TABLE,
    MEANS,
    RECTIFIERS,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class TableRun:
    """Each model's predictions on one table, fold by fold. ``stem`` is the name of its file."""

    stem: str
    problem: Problem
    predicted: dict[str, list[Codes]]

    def accuracies(self, model: str) -> Floats:
        """In percent, a figure a fold."""
        y, folds = self.problem.examples.y, self.problem.folds
        pairs = zip(folds, self.predicted[model], strict=True)
        return np.array([100 * np.mean(predicted == y[fold.test]) for fold, predicted in pairs])

    def verdict(self, model: str, baseline: str) -> int:
        gains = self.accuracies(model) - self.accuracies(baseline)
        return verdict(gains.mean(), corrected_t_test(gains, fold_overlap(self.problem.folds)))

    def predictions(self, model: str) -> Codes:
        """Each row's prediction, in the file's order."""
        rows = np.concatenate([fold.test for fold in self.problem.folds])
        return np.concatenate(self.predicted[model])[np.argsort(rows)]


class Reproduction(Result):
    """What ``reproduce`` found.

    Attributes
    ----------
    accuracy : DataFrame
        In percent, with a row for each table, under the paper's name, and a column for each model.
    failures : list
        The ``model``, ``table`` and ``message`` of each failure.
    """

    def __init__(
        self, models: list[str], runs: dict[str, TableRun], failures: list[Failure]
    ) -> None:
        self._runs, self.failures = runs, failures
        self._baseline = BEST_PAIR if BEST_PAIR in models else models[0]
        self.accuracy = pd.DataFrame(
            [[run.accuracies(model).mean() for model in models] for run in runs.values()],
            index=list(runs),
            columns=models,
        )

    def to_frame(self) -> pd.DataFrame:
        """A row a result: ``dataset``, ``model`` and ``accuracy`` in percent."""
        by_stem = self.accuracy.rename(index=lambda name: self._runs[name].stem)
        return by_stem.stack().rename_axis(["dataset", "model"]).reset_index(name="accuracy")

    def _document(self) -> Document:
        return reproduction_document(self)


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


def published_picture(means: pd.Series, published: pd.Series) -> Picture:
    """Each model's mean accuracy in percent, beside any figure that was published for it."""
    ours = means.sort_values(ascending=False, kind="stable")
    names, rows = list(ours.index), np.arange(len(ours))

    def draw(ax: Axes) -> None:
        here = ax.scatter(ours, rows, 22, style.BLUE, zorder=3)
        there = ax.scatter(published.reindex(names), rows, 80, "none", edgecolors=style.ORANGE)
        name_rows(ax, names)
        ax.grid(axis="y", color=style.GRID)
        ax.set_xlabel("mean accuracy (%)")
        style.legend(
            ax,
            [here, there],
            ["here", "published"],
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=2,
        )

    width, height = rows_size(names)
    return Picture("Here and as published", draw, (width, height + 0.4))
