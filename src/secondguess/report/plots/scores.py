"""The scores of models, or of settings, fold by fold."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from secondguess.arrays import Floats
from secondguess.core.metrics import Metric
from secondguess.errors import OptionError
from secondguess.experiments.tuning import Tuning
from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.bars import mark_rows, name_rows, rows_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_SETTINGS = 10


def tuning_results(tuning: Tuning, *, ax: "Axes | None" = None) -> "Axes":
    """The best settings that ``tune`` tried, fold by fold, against the untuned model."""
    if not isinstance(tuning, Tuning):
        raise OptionError(f"This picture needs the result of tune, not {type(tuning).__name__}.")
    return style.draw(tuning_picture(tuning), ax)


def tuning_picture(tuning: Tuning) -> Picture:
    search, best = tuning._search, tuning.to_frame().iloc[:MOST_SETTINGS, :-2]
    names = [
        ", ".join(f"{path.split('__')[-1]}={value}" for path, value in setting.dropna().items())
        for _, setting in best.iterrows()
    ]
    scores = search.scores[:, best.index]
    title = f"The {'best ' * (len(best) < len(search.settings))}settings, fold by fold"
    return scores_picture(
        title, names, scores, search.metric, ("the untuned model", tuning.untuned_score)
    )


def published_picture(means: pd.Series, published: pd.Series) -> Picture:
    """Each model's mean accuracy in percent, beside any figure that was published for it."""
    ours = means.sort_values(ascending=False, kind="stable")
    names, rows = list(ours.index), np.arange(len(ours))

    def draw(ax: "Axes") -> None:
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


def scores_picture(
    title: str, names: Sequence[Any], scores: Floats, metric: Metric, reference: tuple[str, float]
) -> Picture:
    """``scores`` has shape (folds, names). ``reference`` is a named score to mark with a line."""
    means = pd.DataFrame(scores).mean()

    def draw(ax: "Axes") -> None:
        rows = np.arange(len(names))
        folds = np.broadcast_to(rows, scores.shape)
        ax.scatter(scores, folds, 16, style.BLUE, alpha=0.3, linewidths=0)
        is_best = metric.sign * means >= (metric.sign * means).max() - 1e-12
        colours = np.where(is_best, style.ORANGE, style.BLUE)
        ax.scatter(means, rows, 60, colours, edgecolors="white", zorder=3)
        mark_rows(ax, names, reference[1])
        name_rows(ax, names)
        for row in range(len(names)):
            ax.axhline(row, color=style.FAINT, linewidth=0.6, zorder=0)
        ax.set_xlabel(metric.title)
        if metric.is_share:
            style.percent_ticks(ax.xaxis)

    caption = (
        "Large dots are means, and orange is the best. Small dots are single folds. "
        f"The upright line is {reference[0]}."
    )
    return Picture(title, draw, rows_size(names), caption)
