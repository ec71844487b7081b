"""The scores of models, or of settings, fold by fold."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from secondguess.core.scoring.metrics import Metric
from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.bars import mark_rows, name_rows, rows_size
from secondguess.runtime.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def scores_picture(
    title: str, names: Sequence[Any], scores: Floats, metric: Metric, reference: tuple[str, float]
) -> Picture:
    """``scores`` has shape (folds, names). ``reference`` is a named score to mark with a line."""
    means = pd.DataFrame(scores).mean()

    def draw(ax: "Axes") -> None:
        rows = np.arange(len(names))
        folds = np.broadcast_to(rows, scores.shape)
        ax.scatter(scores, folds, 16, style.BLUE, alpha=0.3, linewidths=0)
        is_best = metric.merit(means) >= metric.merit(means).max() - 1e-12
        colours = np.where(is_best, style.ORANGE, style.BLUE)
        ax.scatter(means, rows, 60, colours, edgecolors="white", zorder=3)
        mark_rows(ax, names, reference[1])
        name_rows(ax, names)
        for row in range(len(names)):
            ax.axhline(row, color=style.FAINT, linewidth=0.6, zorder=0)
        ax.set_xlabel(metric.title)
        if metric.is_share:
            style.percent_ticks(ax.xaxis)
        if metric.has_units:
            style.quantity_ticks(ax.xaxis)

    caption = (
        "Large dots are means, and orange is the best. Small dots are single folds. "
        f"The upright line is {reference[0]}."
    )
    return Picture(title, draw, rows_size(names), caption)
