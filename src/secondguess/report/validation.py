"""Words and tables about how rows were held out, and for what."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from secondguess.core.scoring.metrics import Metric
from secondguess.core.scoring.objective import Objective, loss_of
from secondguess.evaluation.experiments.problem import Problem
from secondguess.evaluation.split_checks.run import Findings
from secondguess.report.document import Cell, Grid
from secondguess.report.numbers import score_text
from secondguess.report.scorecard import guess_name, with_article
from secondguess.runtime.errors import counted
from secondguess.table.schema import Column


def problem_note(problem: Problem, objective: Objective, metric: Metric) -> str:
    """The table, its folds, and the score without a model."""
    if problem.examples.is_numeric:
        return _regression_note(problem, objective, metric)
    examples, totals = problem.examples, problem.tested.class_totals
    commonest = examples.class_totals.argmax()
    return (
        f"{counted(len(examples), 'row')}, {counted(len(examples.table.schema), 'column')} and "
        f"{np.count_nonzero(examples.class_totals)} classes of {examples.target.name!r}, "
        f"scored on {problem.description}. Always predicting {examples.target.values[commonest]!r} "
        f"would be {totals[commonest] / totals.sum():.2%} accurate."
    )


def _regression_note(problem: Problem, objective: Objective, metric: Metric) -> str:
    examples, name = problem.examples, guess_name(objective, problem.exposure is not None)
    score = problem.constant_scores(loss_of(objective), [metric])[metric]
    return (
        f"{counted(len(examples), 'row')} and {counted(len(examples.table.schema), 'column')} to "
        f"predict {examples.target.name!r}, scored on {problem.description}. Always predicting the "
        f"{name} of the training rows would give {with_article(metric)} of "
        f"{score_text(metric, score)}."
    )


def objective_notes(objective: Objective, problem: Problem) -> list[str]:
    """How the predictions were given, if not as the likeliest class."""
    if not objective.sets_predictions:
        return []
    if objective.positive is None or (objective.aim is None and objective.threshold is None):
        return ["Each prediction is the class of least expected cost."]
    label = problem.examples.target.values[objective.positive]
    if objective.aim is None:
        return [f"The prediction is {label!r} from a probability of {objective.threshold:g}."]
    gives_up = " Where it could not reach that, it flagged nothing."
    return [
        f"In each fold, a model chose its threshold for {label!r} within the training rows, for "
        f"{objective.aim_text}." + gives_up * (objective.aim == "precision")
    ]


def top_tenth_sentence(found: float, problem: Problem, objective: Objective) -> str:
    """For the end of a headline about a winner."""
    if objective.positive is None or np.isnan(found):
        return ""
    label = problem.examples.target.values[objective.positive]
    return f" The winner's top tenth by probability holds {found:.1%} of the {label!r} rows."


def class_notes(metrics: list[Metric], problem: Problem, positive: int | None) -> list[str]:
    """Which class the metrics of a class are about, if any are shown."""
    titles = ", ".join(metric.title for metric in metrics if metric.is_per_class)
    if not titles:
        return []
    if positive is None:
        return [f"Averaged over the classes, each counting equally: {titles}."]
    return [f"The positive class is {problem.examples.target.values[positive]!r}, for {titles}."]


def periods_grid(
    periods: pd.DataFrame, clock: Column | None, figures: Mapping[str, Iterable[str]], what: str
) -> Grid:
    """``figures`` has a text for each period under each heading. ``what`` starts the title."""
    ends = zip(periods["start"], periods["end"], strict=True)
    spans = [start if start == end else f"{start} to {end}" for start, end in ends]
    columns = [spans, map("{:,}".format, periods["rows"]), *figures.values()]
    return Grid(
        ["in order" if clock is None else clock.name, "rows", *figures],
        [list(map(Cell, row)) for row in zip(*columns, strict=True)],
        f"{what} in each period, by a model of earlier rows",
    )


def flag_cautions(findings: Findings) -> str:
    """For the end of a headline, since a saved report does not hold the notices."""
    return followed_flags(findings) + unfollowed_cautions(findings)


def followed_flags(findings: Findings) -> str:
    flags = " and ".join(warning.flag for warning in findings.followed)
    return f" Rows were held out as with {flags}, since shuffling them flatters." * bool(flags)


def unfollowed_cautions(findings: Findings) -> str:
    return "".join(
        f" That may be too hopeful: with {warning.flag}, a quick model's "
        f"{warning.fall.metric.title} {'falls' if warning.fall.metric.sign > 0 else 'rises'} "
        f"from {' to '.join(warning.figures)}."
        for warning in findings.warnings
        if warning not in findings.followed
    )
