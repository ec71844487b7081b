"""Notes on how a table was cross-validated."""

import numpy as np

from secondguess.core.metrics import Metric
from secondguess.evaluation.problem import Problem
from secondguess.runtime.errors import counted


def problem_note(problem: Problem) -> str:
    examples, totals = problem.examples, problem.tested.class_totals
    commonest = examples.class_totals.argmax()
    return (
        f"{counted(len(examples), 'row')}, {counted(len(examples.table.schema), 'column')} and "
        f"{np.count_nonzero(examples.class_totals)} classes of {examples.target.name!r}, "
        f"scored on {problem.description}. Always answering {examples.target.values[commonest]!r} "
        f"would be {totals[commonest] / totals.sum():.2%} accurate."
    )


def class_notes(metrics: list[Metric], problem: Problem, positive: int | None) -> list[str]:
    """Which class the metrics of a class are about, if any are shown."""
    titles = ", ".join(metric.title for metric in metrics if metric.is_per_class)
    if not titles:
        return []
    if positive is None:
        return [f"Averaged over the classes, each counting equally: {titles}."]
    return [f"The positive class is {problem.examples.target.values[positive]!r}, for {titles}."]
