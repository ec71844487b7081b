"""The report on a comparison."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from secondguess.core.metrics import Metric, Predictions
from secondguess.core.regression_objective import loss_of
from secondguess.evaluation.scores.lift import TOP_TENTH
from secondguess.evaluation.scores.scorecard import never_answered
from secondguess.evaluation.significance import verdict
from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.report.notes import class_notes, objective_notes, problem_note, top_tenth_sentence
from secondguess.report.numbers import (
    in_words,
    marks_note,
    p_value_text,
    score_text,
    seconds_text,
    spread_text,
)
from secondguess.report.plots.confusion import confusion_picture
from secondguess.report.plots.scores import scores_picture
from secondguess.report.regression import regression_pictures
from secondguess.report.splits import flag_cautions, periods_grid

if TYPE_CHECKING:
    from secondguess.workflows.compare.result import Comparison


def comparison_document(comparison: Comparison) -> Document:
    records = comparison.to_frame()
    summary = records.set_index("model")
    facts: dict[str, Any] = {"best": comparison.best, "baseline": comparison.baseline}
    facts |= {"failures": [failure._asdict() for failure in comparison.failures]}
    evidence = [_grid(comparison, summary), *_periods(comparison), *_pictures(comparison)]
    warnings = comparison._problem.warnings
    facts |= {"lead": comparison._metrics[0].name}
    facts |= {"split_warnings": [warning.facts() for warning in warnings]}
    if guess := _constant_scores(comparison):
        facts["constant_guess"] = {m.name: x for m, x in guess.items()}
    finding = _finding(comparison, summary)
    if TOP_TENTH in comparison._metrics:
        found = summary.at[comparison.best, TOP_TENTH.name]
        finding += top_tenth_sentence(found, comparison._problem, comparison._objective)
    finding += flag_cautions(warnings)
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
    notes += never_answered(
        comparison.best, confusion, problem.tested.target, comparison._objective
    )
    return [*notes, *map(str, comparison.failures)]
