"""A changed column's old and new cells, side by side."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.bars import name_rows, rows_size
from secondguess.runtime.arrays import Floats
from secondguess.table.schema import Column
from secondguess.workflows.monitor.columns import Change, range_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 8


def column_picture(column: Column, old: Floats, new: Floats) -> Picture:
    names, codes = (_by_value if column.is_nominal else _by_range)(column, old, new)
    names = [*names, "(missing)"]
    is_missing = np.isnan(np.append(old, new))
    sides = np.split(np.where(is_missing, len(names) - 1, codes), [len(old)])
    shares = np.array([np.bincount(side, minlength=len(names)) / len(side) for side in sides])
    shown = np.flatnonzero(shares.any(axis=0))
    return _shares_picture(column.name, [names[at] for at in shown], shares[:, shown], "rows")


def words_picture(change: Change) -> Picture:
    words, *shares = zip(*change.words, strict=True)
    return _shares_picture(change.column, list(words), np.array(shares), "texts with the word")


def _shares_picture(title: str, names: list[str], shares: Floats, of: str) -> Picture:
    """``shares`` has a row for the reference, and one for the new rows."""

    def draw(ax: Axes) -> None:
        bars = [
            ax.barh(np.arange(len(names)) + offset, side, height=0.2, color=colour)
            for side, offset, colour in zip(
                shares, (-0.1, 0.1), (style.MUTED, style.ORANGE), strict=True
            )
        ]
        name_rows(ax, names)
        ax.set_xlabel(f"share of {of}")
        style.percent_ticks(ax.xaxis)
        placing = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 2}
        style.legend(ax, bars, ["reference", "new"], **placing)

    width, height = rows_size(names)
    return Picture(title, draw, (width, height + 0.3))


def _by_value(column: Column, old: Floats, new: Floats) -> tuple[list[str], np.ndarray]:
    """The values whose shares moved most, and then all others."""
    sides = [np.nan_to_num(x, nan=len(column.values)).astype(np.intp) for x in (old, new)]
    was, now = (np.bincount(x, minlength=len(column.values) + 1) / len(x) for x in sides)
    most = np.argsort(-np.abs(now - was)[:-1], kind="stable")[:_MOST_BARS]
    bar_of = np.full(len(was), len(most))
    bar_of[most] = np.arange(len(most))
    return [*map(column.spell, most), "(others)"], bar_of[np.concatenate(sides)]


def _by_range(column: Column, old: Floats, new: Floats) -> tuple[list[str], np.ndarray]:
    """Ranges cut at the quartiles of each side, so that both show whatever their scales."""
    present = [x[~np.isnan(x)] for x in (old, new)]
    cuts = [np.quantile(x, [0, 0.25, 0.5, 0.75], method="lower") for x in present if len(x)]
    edges, cells = np.unique(np.concatenate(cuts)), np.append(old, new)
    codes = np.searchsorted(edges, cells, "right") - 1
    return [range_text(column, cells[codes == x]) for x in range(len(edges))], codes
