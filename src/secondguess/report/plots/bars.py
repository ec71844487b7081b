"""Named horizontal bars, read from the top down."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.labels import labels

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
