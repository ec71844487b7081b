"""Pictures. Each function draws on the Matplotlib axis ``ax``, or on a new one, and returns it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from secondguess.report.plots import style
from secondguess.report.plots.bars import importances
from secondguess.report.plots.curves import (
    calibration_curve,
    lift_curve,
    precision_recall_curve,
    roc_curve,
    threshold_curve,
)
from secondguess.report.plots.errors import confusion_matrix, predicted_against_true, residuals
from secondguess.report.plots.forecast import forecast
from secondguess.report.plots.learning import error_by_size, loss_curve
from secondguess.report.plots.regions import decision_regions
from secondguess.report.plots.som import som_map
from secondguess.report.plots.tree import tree
from secondguess.runtime.errors import OptionError
from secondguess.table.schema import find_columns
from secondguess.workflows.compare.ranking import Ranking, ranks_picture
from secondguess.workflows.explain.plots import effect_picture
from secondguess.workflows.explain.result import Explanation
from secondguess.workflows.tune.result import Tuning, tuning_picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "calibration_curve",
    "column_effect",
    "confusion_matrix",
    "critical_difference",
    "decision_regions",
    "error_by_size",
    "forecast",
    "importances",
    "lift_curve",
    "loss_curve",
    "precision_recall_curve",
    "predicted_against_true",
    "residuals",
    "roc_curve",
    "som_map",
    "threshold_curve",
    "tree",
    "tuning_results",
]


def column_effect(explanation: Explanation, column: str, *, ax: Axes | None = None) -> Axes:
    """A column's effect against its value, for up to 300 of the rows given to ``explain``."""
    _check_result(explanation, Explanation, "explain")
    (position,) = find_columns([column], explanation._model.schema_.names)
    return style.draw(effect_picture(explanation._rows, position), ax)


def critical_difference(ranking: Ranking, *, ax: Axes | None = None) -> Axes:
    """The mean ranks from ``compare`` on many tables. A bar joins models that may be equal."""
    _check_result(ranking, Ranking, "compare on several tables")
    return style.draw(ranks_picture(ranking), ax)


def tuning_results(tuning: Tuning, *, ax: Axes | None = None) -> Axes:
    """The best settings that ``tune`` tried, fold by fold, against the untuned model."""
    _check_result(tuning, Tuning, "tune")
    return style.draw(tuning_picture(tuning), ax)


def _check_result(result: object, kind: type, job: str) -> None:
    if not isinstance(result, kind):
        raise OptionError(f"This picture needs the result of {job}, not {type(result).__name__}.")
