"""Numeric predictions against the truth, and their errors."""

from typing import TYPE_CHECKING, Any

import numpy as np

from secondguess.core.scoring.metrics import Predictions
from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.labels import label
from secondguess.report.plots.model_outputs import number_predictions
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import random_generator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More dots than this show nothing more, and make a page slow.
_MOST_DOTS = 1500
_BANDS, _ROWS_A_BAND = 10, 20


def predicted_against_true(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """A fitted regressor's predictions against the true values."""
    return style.draw(predicted_picture(*number_predictions(model, X, y, sample_weight)), ax)


def residuals(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """A fitted regressor's residuals (true minus predicted) against its predictions."""
    return style.draw(residuals_picture(*number_predictions(model, X, y, sample_weight)), ax)


def predicted_picture(rows: Predictions, target: str) -> Picture:
    def draw(ax: "Axes") -> None:
        _scatter(ax, rows.truth, rows.predicted)
        ends = [min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])]
        ax.plot(ends, ends, color=style.MUTED, linewidth=1, linestyle="--")
        ax.set(xlim=ends, ylim=ends)
        ax.set(xlabel=f"true {label(target)}", ylabel=f"predicted {label(target)}")

    caption = f"Perfect predictions would lie on the dashed line.{_sample_note(rows)}"
    return Picture("Predicted against true", draw, caption=caption)


def residuals_picture(rows: Predictions, target: str) -> Picture:
    def draw(ax: "Axes") -> None:
        errors = rows.truth - rows.predicted
        _scatter(ax, rows.predicted, errors)
        ax.axhline(0, color=style.MUTED, linewidth=1, linestyle="--")
        order = np.argsort(rows.predicted, kind="stable")
        order = order[rows.weights[order] > 0]
        bands = np.array_split(order, np.clip(len(order) // _ROWS_A_BAND, 1, _BANDS))
        means = [
            [np.average(values[band], weights=rows.weights[band]) for band in bands]
            for values in (rows.predicted, errors)
        ]
        ax.plot(*means, color=style.ORANGE, linewidth=1.6, marker="o", markersize=3)
        ax.set(xlabel=f"predicted {label(target)}", ylabel="true minus predicted")

    caption = (
        "Above the dashed line, the prediction was too low. Orange is the mean of rows with like "
        f"predictions.{_sample_note(rows)}"
    )
    return Picture("Residuals", draw, caption=caption)


def _scatter(ax: "Axes", x: Floats, y: Floats) -> None:
    shown = np.sort(random_generator(0).permutation(len(x))[:_MOST_DOTS])
    alpha = 0.7 if len(x) < 200 else 0.3
    ax.scatter(x[shown], y[shown], 10, style.BLUE, alpha=alpha, linewidths=0)
    style.quantity_ticks(ax.xaxis, ax.yaxis)


def _sample_note(rows: Predictions) -> str:
    return f" The dots are a random {_MOST_DOTS:,} rows." * (len(rows.truth) > _MOST_DOTS)
