"""The result of comparing models on one table, and its report."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from secondguess.core.scoring.metrics import Metric, Predictions
from secondguess.core.scoring.objective import Objective, loss_of
from secondguess.core.splitting.folds import deal_folds
from secondguess.evaluation.experiments.problem import Problem
from secondguess.evaluation.experiments.trials import Failure
from secondguess.evaluation.scores.scorecard import TOP_TENTH, never_predicted
from secondguess.evaluation.significance import corrected_t_test, fold_overlap, verdict
from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.report.numbers import (
    in_words,
    marks_note,
    p_value_text,
    score_text,
    seconds_text,
    spread_text,
)
from secondguess.report.plots.bars import scores_picture
from secondguess.report.plots.errors import confusion_picture
from secondguess.report.result import Result
from secondguess.report.scorecard import regression_pictures
from secondguess.report.validation import (
    class_notes,
    flag_cautions,
    objective_notes,
    periods_grid,
    problem_note,
    top_tenth_sentence,
)
from secondguess.runtime.errors import OptionError, listing
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table

# A single test table is cut into at most this many parts, to see how its scores vary.
TEST_PARTS = 20


class Entry(NamedTuple):
    """One model's results, fold by fold."""

    predictions: list[Predictions]
    fit_seconds: list[float]


class Comparison(Result):
    """What ``compare`` found. Print it, or take its figures as frames.

    Attributes
    ----------
    best : str
        The model with the best mean of the first metric that was named, or else of the objective's.
    baseline : str
        The model that the others are tested against.
    fold_scores : DataFrame
        A row for each model and fold, with the metrics and ``fit_seconds``.
    failures : list
        The ``model`` and ``message`` of each model that could not be scored, and so is left out.
    """

    def __init__(
        self,
        problem: Problem,
        entries: dict[str, Entry],
        metrics: list[Metric],
        baseline: str,
        failures: list[Failure],
        objective: Objective,
        leading: list[Metric],
    ) -> None:
        self.failures = failures
        self._problem = problem
        self._entries = entries
        self._objective = objective
        # Frames have ``metrics`` first. People are shown any that lead, and accuracy.
        self._metrics = list(dict.fromkeys([*leading, metrics[0]])) if leading else metrics
        self._first, self._added = metrics, [x for x in leading if x not in metrics]
        self.baseline = baseline if baseline in entries else next(iter(entries))
        self.fold_scores = pd.DataFrame(
            {"model": name, "fold": fold, **_scores(self._first, predictions)}
            | {"fit_seconds": seconds, **_scores(self._added, predictions)}
            for name, entry in entries.items()
            for fold, (predictions, seconds) in enumerate(zip(*entry, strict=True))
        )

    @property
    def best(self) -> str:
        metric = self._metrics[0]
        means = self.fold_scores.groupby("model", sort=False)[metric.name].mean()
        return str(metric.merit(means).round(12).fillna(-np.inf).idxmax())

    def to_frame(self) -> pd.DataFrame:
        """A row a model: each metric's mean over folds, with its ``_sd`` and its ``_p`` value
        against the baseline; and the median ``fit_seconds``.
        """
        by_model = self.fold_scores.groupby("model", sort=False)

        def figures(metrics: list[Metric]) -> Iterator[tuple[str, pd.Series]]:
            for metric in metrics:
                yield metric.name, by_model[metric.name].mean()
                yield f"{metric.name}_sd", by_model[metric.name].std()
                yield f"{metric.name}_p", self._p_values(metric)

        seconds = "fit_seconds", by_model["fit_seconds"].median()
        columns = dict([*figures(self._first), seconds, *figures(self._added)])
        return pd.DataFrame(columns, index=pd.Index(self._entries, name="model")).reset_index()

    def predictions(self, model: str) -> pd.DataFrame:
        """A model's prediction for each row, from the fold that did not train on it.

        The columns are ``row`` (its position in the input), ``fold``, ``truth``, ``predicted``,
        and a probability ``p(class)`` for any classes. With repeats, a row is there once for each.
        """
        if model not in self._entries:
            raise OptionError(f"The models compared are {listing(self._entries)}, not {model!r}.")
        target = self._problem.tested.target
        columns = (
            *(replace(target, name=name, declared=False) for name in ("truth", "predicted")),
            *(Column(f"p({label})") for label in target.values),
        )
        parts = self._entries[model].predictions
        cells = np.vstack([np.column_stack([p.truth, p.predicted, p.probabilities]) for p in parts])
        frame = Table(Schema(columns), cells[:, : len(columns)]).to_frame()
        tests = [fold.test for fold in self._problem.folds]
        frame.insert(0, "row", self._problem.rows[np.concatenate(tests)])
        frame.insert(1, "fold", np.repeat(np.arange(len(tests)), list(map(len, tests))))
        return frame.sort_values(["row", "fold"], ignore_index=True)

    def _p_values(self, metric: Metric) -> pd.Series:
        folds = self._problem.folds
        # Parts of one test table are independent of each other, so they need no correction.
        overlap = fold_overlap(folds) if len(folds) > 1 else 0
        scores = self._paired_scores
        reference = scores[self.baseline][metric.name]
        unit = (metric.has_units and reference.mean()) or 1
        return pd.Series(
            {
                name: corrected_t_test((scores[name][metric.name] - reference) / unit, overlap)
                for name in self._entries
                if name != self.baseline
            },
            dtype=float,
        )

    @cached_property
    def _paired_scores(self) -> dict[str, pd.DataFrame]:
        """Each model's scores on each fold, or on each part of a single fold."""
        if len(self._problem.folds) > 1:
            by_model = self.fold_scores.groupby("model")
            return {str(name): scores.set_index("fold") for name, scores in by_model}
        (fold,) = self._problem.folds
        part_of = deal_folds(self._problem.tested.take(fold.test).strata, TEST_PARTS, 0)
        return {
            name: pd.DataFrame(
                _scores(self._first + self._added, entry.predictions[0].take(part_of == part))
                for part in np.unique(part_of)
            )
            for name, entry in self._entries.items()
        }

    def _document(self) -> Document:
        return comparison_document(self)


def _scores(metrics: list[Metric], predictions: Predictions) -> dict[str, float]:
    return {metric.name: metric.compute(predictions) for metric in metrics}


def comparison_document(comparison: Comparison) -> Document:
    records = comparison.to_frame()
    summary = records.set_index("model")
    facts: dict[str, Any] = {"best": comparison.best, "baseline": comparison.baseline}
    facts |= {"failures": [failure._asdict() for failure in comparison.failures]}
    evidence = [_grid(comparison, summary), *_periods(comparison), *_pictures(comparison)]
    findings = comparison._problem.findings
    facts |= {"lead": comparison._metrics[0].name}
    facts |= {"split_warnings": [warning.facts() for warning in findings.warnings]}
    if guess := _constant_scores(comparison):
        facts["constant_guess"] = {m.name: x for m, x in guess.items()}
    finding = _finding(comparison, summary)
    if TOP_TENTH in comparison._metrics:
        found = summary.at[comparison.best, TOP_TENTH.name]
        finding += top_tenth_sentence(found, comparison._problem, comparison._objective)
    finding += flag_cautions(findings)
    return Document(finding, evidence, _notes(comparison), records, facts)


def _periods(comparison: Comparison) -> list[Part]:
    if (periods := comparison._problem.periods()) is None:
        return []
    metric = comparison._metrics[0]
    figures = {
        str(model): [score_text(metric, score) for score in scores]
        for model, scores in comparison.fold_scores.groupby("model", sort=False)[metric.name]
    }
    return [periods_grid(periods, comparison._problem.keys.clock, figures, f"The {metric.title}")]


def _pictures(comparison: Comparison) -> list[Part]:
    metric, models = comparison._metrics[0], list(comparison._entries)
    scores = comparison.fold_scores.pivot(index="fold", columns="model", values=metric.name)
    baseline = (f"the mean of {comparison.baseline}", scores[comparison.baseline].mean())
    title = f"The {metric.title}, fold by fold" if len(scores) > 1 else f"The {metric.title}"
    pooled = Predictions.joined(comparison._entries[comparison.best].predictions)
    tested = comparison._problem.tested
    if tested.is_numeric:
        of_best = regression_pictures(pooled, tested.target.name)
    else:
        of_best = [confusion_picture(pooled, tested.target.values)]
    again = " A row counts once for each time that it was tested." * (
        len(pooled.truth) > len(tested)
    )
    return [
        scores_picture(title, models, scores[models].to_numpy(), metric, baseline),
        *(
            replace(x, title=f"{x.title}: {comparison.best}", caption=x.caption + again)
            for x in of_best
        ),
    ]


def _constant_scores(comparison: Comparison) -> dict[Metric, float]:
    if not comparison._problem.examples.is_numeric:
        return {}
    return comparison._problem.constant_scores(loss_of(comparison._objective), comparison._metrics)


def _finding(comparison: Comparison, summary: pd.DataFrame) -> str:
    metric, best, baseline = comparison._metrics[0], comparison.best, comparison.baseline
    scores = summary[metric.name]
    score = score_text(metric, scores[best])
    if scores.isna().all() and comparison._problem.examples.is_numeric:
        return (
            f"The targets leave the {metric.title} undefined in every fold. Choose another metric."
        )
    if scores.isna().all():
        return f"No fold has the classes that {metric.title} needs. Use fewer folds."
    if len(summary) == 1:
        return f"The {metric.title} of {best} is {score}."
    leaders = scores.index[
        np.isclose(metric.merit(scores), metric.merit(scores[best]), rtol=0, atol=1e-12)
    ]
    lead = f"{leaders_have(list(leaders))} the best {metric.title}, {score}"
    if baseline in leaders:
        return f"{lead}."
    if _verdict(summary, best, baseline, metric):
        return f"{lead}, significantly better than {baseline}."
    return f"{lead}, but the lead over {baseline} may be chance."


def leaders_have(leaders: list[str]) -> str:
    return f"{in_words(leaders)} {'share' if len(leaders) > 1 else 'has'}"


def score_cells(summary: pd.DataFrame, metric: Metric, baseline: str) -> dict[str, Cell]:
    """Each model's score: strong if it is the best, and marked against the baseline if that ran."""
    scores, cells = summary[metric.name], {}
    best = score_text(metric, metric.sign * (metric.sign * scores).max())
    for model in summary.index:
        text = score_text(metric, scores[model])
        mark = _verdict(summary, model, baseline, metric) if baseline in scores else 0
        cells[model] = Cell(text, "strong" if text == best else "plain", mark)
    return cells


def _verdict(summary: pd.DataFrame, model: str, baseline: str, metric: Metric) -> int:
    gain = metric.sign * (summary.at[model, metric.name] - summary.at[baseline, metric.name])
    return verdict(gain, summary.at[model, f"{metric.name}_p"])


def _grid(comparison: Comparison, summary: pd.DataFrame) -> Grid:
    def scores(metric: Metric) -> tuple[str, list[Cell]]:
        return metric.title, list(score_cells(summary, metric, comparison.baseline).values())

    first, *others = comparison._metrics
    columns = [("model", [Cell(model) for model in summary.index]), scores(first)]
    if len(comparison._problem.folds) > 1:
        spreads = summary[f"{first.name}_sd"]
        columns.append(("sd", [Cell(spread_text(first, sd), "faint") for sd in spreads]))
    if len(summary) > 1:
        columns.append(("p", [Cell(p_value_text(p), "faint") for p in summary[f"{first.name}_p"]]))
    columns += map(scores, others)
    columns.append(("fit time", [Cell(seconds_text(time)) for time in summary["fit_seconds"]]))
    header, cells = zip(*columns, strict=True)
    rows = [list(row) for row in zip(*cells, strict=True)]
    if guess := {m.title: score_text(m, x) for m, x in _constant_scores(comparison).items()}:
        texts = ["constant guess", *(guess.get(title, "") for title in header[1:])]
        rows.append([Cell(text, "faint") for text in texts])
    return Grid(list(header), rows)


def _notes(comparison: Comparison) -> list[str]:
    problem, baseline = comparison._problem, comparison.baseline
    positive = comparison._entries[baseline].predictions[0].positive
    notes = [
        problem_note(problem, comparison._objective, comparison._metrics[0]),
        *class_notes(comparison._metrics, problem, positive),
    ]
    if len(problem.folds) > 1:
        notes.append("Scores are means over the folds, and sd is their standard deviation.")
    if len(comparison._entries) > 1:
        on_parts = marks_note(baseline, "a paired t-test on parts of the test rows")
        notes.append(marks_note(baseline) if len(problem.folds) > 1 else on_parts)
    notes += objective_notes(comparison._objective, problem)
    confusion = np.sum([p.confusion for p in comparison._entries[comparison.best].predictions], 0)
    notes += never_predicted(
        comparison.best, confusion, problem.tested.target, comparison._objective
    )
    return [*notes, *map(str, comparison.failures)]
