"""The plot of our figures beside the published ones."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.bars import name_rows, rows_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
