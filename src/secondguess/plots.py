"""Pictures. Each function draws on the Matplotlib axis ``ax``, or on a new one, and returns it."""

from secondguess.report.plots.confusion import confusion_matrix
from secondguess.report.plots.curves import calibration_curve, precision_recall_curve, roc_curve
from secondguess.report.plots.forecast import forecast
from secondguess.report.plots.importances import importances
from secondguess.report.plots.learning import error_by_size, loss_curve
from secondguess.report.plots.regions import decision_regions
from secondguess.report.plots.som import som_map
from secondguess.report.plots.tree import tree
from secondguess.workflows.compare.plots import critical_difference
from secondguess.workflows.tune.plots import tuning_results

__all__ = [
    "calibration_curve",
    "confusion_matrix",
    "critical_difference",
    "decision_regions",
    "error_by_size",
    "forecast",
    "importances",
    "loss_curve",
    "precision_recall_curve",
    "roc_curve",
    "som_map",
    "tree",
    "tuning_results",
]
