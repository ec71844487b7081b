"""Where a model errs: which classes it takes for which, and its residuals."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from secondguess.core.scoring.metrics import Predictions
from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.model_outputs import class_predictions, number_predictions
from secondguess.report.plots.style import label, labels
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import random_generator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CLASSES = 30
_CELL_INCHES = 0.27
_LETTER_INCHES = 0.07
_NAME_LENGTH = 22


def confusion_matrix(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """Count a fitted model's predictions for each true class. Give rows that it has not seen."""
    return style.draw(confusion_picture(*class_predictions(model, X, y, sample_weight)), ax)


def confusion_picture(predictions: Predictions, classes: Sequence[Any]) -> Picture:
    counts = predictions.confusion
    involved = counts.sum(axis=0) + counts.sum(axis=1)
    mistakes = involved - 2 * counts.diagonal()
    present = np.flatnonzero(involved)
    shown = np.sort(present[np.argsort(-mistakes[present], kind="stable")[:MOST_CLASSES]])
    totals = counts.sum(axis=1)[shown, None]
    counts = counts[np.ix_(shown, shown)]
    names = labels((classes[code] for code in shown), _NAME_LENGTH)

    margin = 0.5 + _LETTER_INCHES * max(map(len, names))
    widest = max(len(_count_text(count)) for count in counts.flat)
    cell = max(_CELL_INCHES, 0.06 + _LETTER_INCHES * widest)
    width = max(style.HALF_WIDTH, margin + cell * len(shown))
    is_slanted = (margin - 0.5) * len(shown) > width - margin
    rows_height = max(_CELL_INCHES * len(shown), min(width - margin, 3.0))
    height = rows_height + (0.25 + 0.7 * margin if is_slanted else 0.6)

    def draw(ax: "Axes") -> None:
        _draw_cells(ax, counts, counts / np.where(totals > 0, totals, 1))
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(names)), names, **(slant if is_slanted else {}))
        ax.set_yticks(range(len(names)), names)
        ax.set(xlabel="predicted class", ylabel="true class", ylim=(len(names) - 0.5, -0.5))
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)

    title = "Confusion matrix"
    if len(shown) < len(present):
        title = f"The {len(shown)} most confused of {len(present):,} classes"
    caption = "Blue is right and orange wrong. Darker cells hold more of their true class's rows."
    return Picture(title, draw, (width, height), caption)


def _draw_cells(ax: "Axes", counts: Floats, shares: Floats) -> None:
    is_right = np.eye(len(counts), dtype=bool)
    # The root keeps rare mistakes visible.
    depth = np.sqrt(shares)
    right, wrong = style.shades(style.BLUE)(depth), style.shades(style.ORANGE)(depth)
    colours = np.where(is_right[..., None], right, wrong)
    colours[counts == 0] = (0.97, 0.975, 0.98, 1)
    edges = np.arange(len(counts) + 1) - 0.5
    ax.pcolormesh(edges, edges, colours, edgecolors="white", linewidth=0.8)
    size = style.FONT_SIZE + 1 if len(counts) <= 4 else style.SMALL_FONT_SIZE - 0.5
    for row, column in np.argwhere((counts > 0) | (len(counts) <= 4)):
        ink = "white" if row == column and depth[row, column] > 0.7 else style.INK
        text = _count_text(counts[row, column])
        ax.text(column, row, text, ha="center", va="center", color=ink, size=size, in_layout=False)


def _count_text(count: float) -> str:
    """Row weights may give fractions."""
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}"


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
