"""A model's predictions over two columns, and where its rectifier overrules its assorter."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.members import as_seen_inside, unwrapped
from secondguess.core.targets import match_classes
from secondguess.ensembles.correction.classifier import CorrectedClassifier
from secondguess.ensembles.rectifier.classifier import AssorterRectifierClassifier
from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.model_outputs import fitted_on
from secondguess.report.plots.style import label, labels
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, OptionError, counted
from secondguess.table.examples import Examples, label_table
from secondguess.table.imputer import typical_cells
from secondguess.table.schema import find_columns
from secondguess.table.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STEPS = 240
_MOST_DOTS = 1500
_MOST_NAMED = 12
_CELLS_AT_ONCE = 2**22


def decision_regions(
    model: Any, X: Any, y: Any, *, columns: Sequence[str] | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Colour the plane of two numeric ``columns`` by the predicted class, under the rows as dots.

    By default they are the first two. The others are held at their mean or commonest value.
    With a rectifier, a dashed line is the assorter's boundary, and overruled parts are darker.
    """
    model, table, y = fitted_on(model, X, y, numeric=False)
    rows = match_classes(label_table(table, y), model.target_)
    pair = _two_columns(rows.table, columns)
    across, up = (_steps(rows.table.cells[:, position]) for position in pair)
    final, assorted = _over_the_plane(model, rows.table, pair, across, up)

    def draw(ax: "Axes") -> None:
        colours = style.colours(rows.n_classes)
        predicted = model._decide(final.reshape(STEPS**2, -1)).reshape(STEPS, STEPS)
        overruled = np.zeros_like(predicted, bool)
        key = _draw_rows(ax, rows, pair, colours)
        if assorted is not None:
            overruled = final.argmax(axis=2) != assorted.argmax(axis=2)
            key += _draw_overruling(ax, across, up, assorted, overruled)
        from matplotlib.colors import to_rgba_array

        pixels = to_rgba_array(colours)[predicted]
        pixels[..., 3] = np.where(overruled, 0.45, 0.13)
        extent = (across[0], across[-1], up[0], up[-1])
        ax.imshow(pixels, origin="lower", extent=extent, aspect="auto", interpolation="nearest")
        ax.set_xlabel(label(rows.table.schema[pair[0]].name, 50))
        ax.set_ylabel(label(rows.table.schema[pair[1]].name, 40))
        style.legend(ax, *zip(*key, strict=True), loc="upper left", bbox_to_anchor=(1, 1))

    title = "Decision regions" if assorted is None else "Where the rectifier overrules"
    return style.draw(Picture(title, draw, (7.2, 4.6)), ax)


def _two_columns(table: Table, names: Sequence[str] | None) -> list[int]:
    varying = [
        position
        for position, column in enumerate(table.schema)
        if column.kind == "numeric" and np.isfinite(np.unique(table.cells[:, position])).sum() > 1
    ]
    if names is None:
        if len(varying) < 2:
            found = counted(len(varying), "numeric column that varies", "numeric columns that vary")
            raise DataError(f"Decision regions need two, but the table has {found}.")
        return varying[:2]
    if isinstance(names, str) or len(set(names)) != 2 or len(names) != 2:
        raise OptionError(f"columns must be the names of two columns, not {names!r}.")
    pair = find_columns(list(names), table.schema.names)
    for name, position in zip(names, pair, strict=True):
        if position not in varying:
            raise DataError(f"{name!r} does not hold numbers that vary. Choose another column.")
    return pair


def _steps(cells: Floats) -> Floats:
    low, high = np.nanmin(cells), np.nanmax(cells)
    margin = 0.03 * (high - low)
    return np.linspace(low - margin, high + margin, STEPS)


def _over_the_plane(
    model: TableClassifier, table: Table, pair: list[int], across: Floats, up: Floats
) -> tuple[Floats, Floats | None]:
    """The model's probabilities, and any assorter's, of shape (up, across, classes)."""
    typical = typical_cells(table, np.ones(len(table)))
    points = np.dstack(np.meshgrid(across, up)).reshape(-1, 2)
    first = inner = unwrapped(model)
    while isinstance(first, AssorterRectifierClassifier):
        first = first.assorter_
    if isinstance(first, CorrectedClassifier):
        first = first._uncorrected()
    final, assorted = [], []
    for some in np.array_split(points, 1 + len(points) * len(typical) // _CELLS_AT_ONCE):
        cells = np.tile(typical, (len(some), 1))
        cells[:, pair] = some
        part = Table(table.schema, cells)
        final.append(model._outputs_encoded(part))
        if first is not inner:
            assorted.append(first._outputs_encoded(as_seen_inside(model, part)))
    shape = (STEPS, STEPS, -1)
    return np.vstack(final).reshape(shape), np.vstack(assorted).reshape(shape) if assorted else None


def _draw_rows(
    ax: "Axes", rows: Examples, pair: list[int], colours: list[str]
) -> list[tuple[Any, str]]:
    """Gives the legend's entries: the commonest classes."""
    from matplotlib.lines import Line2D

    shown = rows.take(np.random.default_rng(0).permutation(len(rows))[:_MOST_DOTS])
    area = 16 if len(shown) < 400 else 8
    dots = np.array(colours)[shown.y]
    across, up = shown.table.cells[:, pair].T
    ax.scatter(across, up, area, dots, edgecolors="white", linewidths=0.3)
    totals, names = rows.class_totals, labels(rows.target.values, 22)
    named = np.argsort(-totals, kind="stable")[: min(_MOST_NAMED, np.count_nonzero(totals))]
    return [
        (Line2D([], [], marker="o", linestyle="", markersize=5, color=colours[code]), names[code])
        for code in sorted(named)
    ]


def _draw_overruling(
    ax: "Axes", across: Floats, up: Floats, assorted: Floats, overruled: np.ndarray
) -> list[tuple[Any, str]]:
    """Gives the legend's entries."""
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    guesses = assorted.argmax(axis=2)
    # The last class's boundary is already drawn as its neighbours'.
    for code in np.unique(guesses)[:-1]:
        lead = assorted[..., code] - np.delete(assorted, code, axis=2).max(axis=2)
        # Only later classes' borders, or two sets of dashes would fill each other's gaps.
        lead = np.ma.masked_where(guesses < code, lead)
        ax.contour(across, up, lead, [0], colors=style.INK, linewidths=1.2, linestyles="--")
    key: list[tuple[Any, str]] = [(Line2D([], [], color=style.INK, ls="--", lw=1.2), "assorter")]
    if overruled.any():
        ax.contour(across, up, overruled, [0.5], colors=style.INK, linewidths=0.5)
        key.append((Patch(fc=(style.MUTED, 0.45), ec=style.INK, lw=0.5), "overruled"))
    return key
