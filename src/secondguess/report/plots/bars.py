"""Named rows, read from the top down: bars, columns' importances and models' scores."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from secondguess.core.scoring.metrics import Metric
from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.model_outputs import fitted_attribute, last_stage
from secondguess.report.plots.style import labels
from secondguess.runtime import options
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import OptionError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Longer names stand above their bars, where they have the picture's whole width.
_LONGEST_BESIDE = 20
_LONGEST_ABOVE = 58


def bars_picture(
    title: str,
    names: Sequence[Any],
    values: ArrayLike,
    axis_label: str,
    intervals: ArrayLike | None = None,
    reference: float | None = None,
    shares: bool = False,
    caption: str = "",
) -> Picture:
    """``intervals`` has shape (bars, 2). ``reference`` is marked with an upright line."""
    lengths = np.asarray(values, dtype=np.float64)

    def draw(ax: "Axes") -> None:
        rows = np.arange(len(lengths))
        colours = [style.ORANGE if length < 0 else style.BLUE for length in lengths]
        alpha = 1 if intervals is None else 0.55
        ax.barh(
            rows, lengths, height=0.36 if _are_long(names) else 0.66, color=colours, alpha=alpha
        )
        if intervals is not None:
            ax.hlines(rows, *np.reshape(intervals, (-1, 2)).T, color=style.INK, linewidth=1.3)
        if reference is not None:
            mark_rows(ax, names, reference)
        name_rows(ax, names)
        ax.set_xlabel(axis_label)
        if shares:
            style.percent_ticks(ax.xaxis)

    return Picture(title, draw, rows_size(names), caption)


def rows_size(names: Sequence[Any]) -> tuple[float, float]:
    return style.HALF_WIDTH, 0.8 + len(names) * (0.42 if _are_long(names) else 0.27)


def mark_rows(ax: "Axes", names: Sequence[Any], value: float) -> None:
    """An upright line, which is broken wherever it would run through a name."""
    rows, reach = np.arange(len(names)), 0.24 if _are_long(names) else 0.5
    ax.vlines(np.full(len(rows), value), rows - reach, rows + reach, style.INK, linewidth=0.9)


def name_rows(ax: "Axes", names: Sequence[Any]) -> None:
    """Name the rows at heights 0, 1, 2, ..., the first on top."""
    rows, texts = np.arange(len(names)), labels(names, _LONGEST_ABOVE)
    ax.tick_params(axis="y", length=0)
    if _are_long(names):
        ax.tick_params(axis="y", pad=-1)
        ax.set_yticks(rows - 0.22, texts, ha="left", va="bottom")
        ax.set_ylim(len(names) - 0.55, -0.7)
    else:
        ax.set_yticks(rows, texts)
        ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
        ax.grid(axis="x", color=style.GRID)
    ax.spines["left"].set_visible(False)
    ax.locator_params(axis="x", nbins=5)


def _are_long(names: Sequence[Any]) -> bool:
    return any(len(str(name)) > _LONGEST_BESIDE for name in names)


MOST_COLUMNS = 20


def importances(model: Any, *, max_columns: int = MOST_COLUMNS, ax: "Axes | None" = None) -> "Axes":
    """Bars for the ``max_columns`` columns that matter most.

    ``model`` has ``feature_importances_``, as a forest and ``auto`` do; or it is a dict or
    Series of any importances, by column name.
    """
    options.whole(1).check("max_columns", max_columns)
    if isinstance(model, dict | pd.Series):
        values = pd.to_numeric(pd.Series(model), errors="coerce")
        if values.empty or values.hasnans:
            raise OptionError("Importances must be a number for each of one or more columns.")
    else:
        values = _by_column(model)
    picture = importances_picture(list(values.index), values, None, "importance", max_columns)
    return style.draw(picture, ax)


def _by_column(model: Any) -> pd.Series:
    last = last_stage(model)
    if not hasattr(last, "feature_importances_") and hasattr(model, "feature_importances_"):
        last = model
    found = fitted_attribute(last, "feature_importances_", "a forest")
    names = getattr(last, "feature_names_in_", None)
    if names is None and isinstance(model, Pipeline):
        with suppress(AttributeError):  # Not every step can name its output.
            names = model[:-1].get_feature_names_out()
    if names is None:
        names = [f"column {position}" for position in range(len(found))]
    return pd.Series(found, names)


def importances_picture(
    names: Sequence[Any],
    values: ArrayLike,
    spreads: ArrayLike | None = None,
    measure: str = "accuracy lost when shuffled",
    max_columns: int = MOST_COLUMNS,
    shares: bool = False,
) -> Picture:
    """``spreads`` are standard deviations."""
    sizes = np.asarray(values, dtype=np.float64)
    shown = np.argsort(-sizes, kind="stable")[:max_columns]
    intervals, caption = None, ""
    if spreads is not None:
        intervals = (sizes[:, None] + np.outer(np.asarray(spreads), [-1, 1]))[shown]
        caption = "Lines reach one standard deviation to each side."
    title = "Which columns matter"
    if len(shown) < len(sizes):
        title = f"The {len(shown)} of {len(sizes):,} columns that matter most"
    ranked = [names[position] for position in shown]
    return bars_picture(title, ranked, sizes[shown], measure, intervals, None, shares, caption)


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
