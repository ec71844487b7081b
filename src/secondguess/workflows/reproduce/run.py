"""Running the paper's experiment on its tables, and reporting it beside the published figures."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from secondguess.evaluation.experiments.problem import Problem
from secondguess.evaluation.experiments.running import StorePath, run_batches
from secondguess.evaluation.experiments.trials import Failure, Outcome, Trial, report_failure
from secondguess.evaluation.significance import corrected_t_test, fold_overlap, verdict
from secondguess.io.datasets import Names, as_names
from secondguess.io.outputs import FilePath
from secondguess.report.document import MARKS, Cell, Document, Grid, Part, Picture
from secondguess.report.numbers import marks_note
from secondguess.report.plots import style
from secondguess.report.plots.bars import name_rows, rows_size
from secondguess.report.result import Result
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import OptionError, counted, suggestion
from secondguess.workflows.options import (
    using,
)
from secondguess.workflows.reproduce.protocol import (
    ASSORTERS,
    BEST_PAIR,
    BY_TABLE,
    MEANS,
    RECTIFIERS,
    Family,
    find_tables,
    paper_problem,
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


def reproduce(
    folder: FilePath,
    models: Names = None,
    *,
    store: StorePath = None,
    scheduler: Any = None,
    n_jobs: int | None = -1,
) -> Reproduction:
    """Run the paper's experiment, and show its published figures beside ours.

    Parameters
    ----------
    folder : path
        Holds some or all of the paper's 33 ARFF files.
    models : str or list of str, optional
        Such as ``"aode+c45+append, 5nn"``. By default, all 40.
    store, scheduler, n_jobs
        As for ``compare``.
    """
    chosen = list(MEANS) if models is None else _find_models(",".join(as_names(models)))
    by_first_learner = defaultdict(list)
    for model in chosen:
        by_first_learner[model.split("+")[0]].append(model)

    paths = find_tables(Path(folder).expanduser())
    problems = {name: paper_problem(name, path) for name, path in paths.items()}
    trials = {
        (name, model): [Trial(problem, model, fold) for fold in problem.folds]
        for name, problem in problems.items()
        for model in chosen
    }
    families = [
        list(family)
        for name in problems
        for related in by_first_learner.values()
        for family in zip(*(trials[name, model] for model in related), strict=True)
    ]
    with using(scheduler):
        outcomes: dict[Trial, Any] = dict(run_batches(_run_family, families, n_jobs, store))
    errors = {
        where: outcomes[trial]
        for where, folds in trials.items()
        for trial in reversed(folds)
        if isinstance(outcomes[trial], Exception)
    }
    # Means are comparable only over tables that every model got through.
    runs = {
        name: TableRun(
            paths[name].stem,
            problem,
            {
                model: [outcomes[trial].predicted for trial in trials[name, model]]
                for model in chosen
            },
        )
        for name, problem in problems.items()
        if not any((name, model) in errors for model in chosen)
    }
    if not runs:
        raise next(iter(errors.values()))
    failures = [
        report_failure(model, paths[name].stem, error) for (name, model), error in errors.items()
    ]
    return Reproduction(chosen, runs, failures)


def _run_family(trials: list[Trial]) -> list[Outcome]:
    """The paper reports neither probabilities nor times."""
    predicted = Family(trials[0].problem, trials[0].fold, [trial.model for trial in trials]).run()
    nothing = np.empty((len(trials[0].fold.test), 0))
    return [Outcome(predicted[trial.model], nothing, 0.0) for trial in trials]


def _find_models(text: str) -> list[str]:
    names = ["".join(name.lower().split()) for name in text.split(",")]
    for name in names:
        if name not in MEANS:
            raise OptionError(
                f"The paper has no model {name!r}.{suggestion(name, MEANS)} Its assorters are "
                f"{', '.join(ASSORTERS)}, and its rectifiers {', '.join(RECTIFIERS)}. "
                "Name one alone, or a pair such as aode+c45 or aode+c45+append."
            )
    return list(dict.fromkeys(names))
