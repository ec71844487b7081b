"""A self-organising map: its clusters, its borders, or one column across it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.model_outputs import fitted_attribute
from secondguess.report.plots.style import label, labels
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError
from secondguess.table.schema import Column, find_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_IN_LEGEND = 12


def som_map(model: Any, column: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """A ``SelfOrganizingMap``'s units, coloured by cluster, with a disc for each one's rows.

    With ``column``, the colours show that column's value at each unit instead.
    """
    fitted_attribute(model, "unit_labels_", "a SelfOrganizingMap")
    return style.draw(map_picture(model) if column is None else column_picture(model, column), ax)


def map_picture(model: Any) -> Picture:
    def draw(ax: "Axes") -> None:
        from matplotlib.collections import EllipseCollection
        from matplotlib.colors import to_rgba_array

        palette = style.colours(model.n_clusters_)
        colours = to_rgba_array(palette)[model.unit_labels_]
        _draw_units(ax, model, 1 - 0.2 * (1 - colours))
        # In the grid's own units, so that discs never overlap, whatever the figure's size.
        across = 0.86 * np.sqrt(model.unit_sizes_ / model.unit_sizes_.max()).ravel()
        centres = np.indices(model.unit_labels_.shape)[::-1].reshape(2, -1).T
        discs = EllipseCollection(
            across, across, 0, units="xy", offsets=centres, offset_transform=ax.transData
        )
        discs.set(facecolor=colours.reshape(-1, 4), linewidth=0)
        ax.add_collection(discs, autolim=False)
        _key(ax, palette, [f"cluster {cluster}" for cluster in range(len(palette))])

    caption = "Neighbouring units hold similar rows. A disc's area shows how many."
    return Picture("The map", draw, _size(model), caption)


def borders_picture(model: Any) -> Picture:
    """Known as the U-matrix."""

    def draw(ax: "Axes") -> None:
        image = _draw_units(ax, model, neighbour_distances(model.units_), style.shades(style.MUTED))
        _scale(ax, image, "mean distance to neighbours")

    caption = "Dark ridges part unlike rows. A border that follows one is a clear border."
    return Picture("How distinct the clusters are", draw, _size(model), caption)


def column_picture(model: Any, name: str) -> Picture:
    (position,) = find_columns([name], model.schema_.names)
    column: Column = model.schema_[position]
    if position not in model.design_.sources:
        raise DataError(f"Column {name!r} had only one value, so the map holds nothing of it.")
    cells = model._unit_cells(position)

    def draw(ax: "Axes") -> None:
        from matplotlib.colors import to_rgba_array

        if column.is_nominal:
            codes, places = np.unique(cells, return_inverse=True)
            palette = style.colours(len(codes))
            _draw_units(ax, model, to_rgba_array(palette)[places.reshape(cells.shape)])
            _key(ax, palette, labels(map(column.spell, codes), 18))
            return
        scale = _scale(ax, _draw_units(ax, model, cells, style.shades()), label(column.name))
        if column.kind == "date":
            ends = [cells.min(), cells.max()]
            scale.set_ticks(ends, labels=[column.spell(end)[:10] for end in ends])

    return Picture(f"{column.name} across the map", draw, _size(model))


def neighbour_distances(units: Floats) -> Floats:
    """Each unit's mean distance to those above, below and beside it."""
    totals, counts = np.zeros((2, *units.shape[:2]))
    for axis, sides in enumerate([(np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])]):
        for side in sides:
            totals[side] += np.linalg.norm(np.diff(units, axis=axis), axis=2)
            counts[side] += 1
    return totals / np.maximum(counts, 1)


def _size(model: Any) -> tuple[float, float]:
    height, width = model.unit_labels_.shape
    return style.HALF_WIDTH, 1.2 + 4.1 * min(height / width, 1)


def _draw_units(ax: "Axes", model: Any, values: Floats, shades: Any = None) -> Any:
    """Colour each unit's square, and draw the borders between clusters."""
    clusters = model.unit_labels_
    places = [np.arange(size + 1) - 0.5 for size in clusters.shape]
    image = ax.pcolormesh(places[1], places[0], values, cmap=shades)
    line: dict[str, Any] = {"color": style.INK, "linewidth": 1.3, "capstyle": "projecting"}
    y, x = np.nonzero(np.diff(clusters, axis=0))
    ax.hlines(y + 0.5, x - 0.5, x + 0.5, **line)
    y, x = np.nonzero(np.diff(clusters, axis=1))
    ax.vlines(x + 0.5, y - 0.5, y + 0.5, **line)
    ax.set(aspect="equal", xlim=places[1][[0, -1]], ylim=places[0][[-1, 0]], anchor="N")
    ax.set(xlabel="map column", ylabel="map row")
    ax.locator_params(integer=True, min_n_ticks=1)
    ax.spines[:].set_visible(False)
    return image


def _below(ax: "Axes", points: float) -> Any:
    """The axis' own coordinates, lowered by a distance that its size does not change."""
    from matplotlib.transforms import offset_copy

    return offset_copy(ax.transAxes, ax.figure, y=-points, units="points")  # type: ignore[arg-type]


def _key(ax: "Axes", colours: list[str], names: list[str]) -> None:
    from matplotlib.patches import Patch

    handles = [Patch(color=colour) for colour in colours[:MOST_IN_LEGEND]]
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": _below(ax, 30)}
    style.legend(ax, handles, names[:MOST_IN_LEGEND], ncols=3, **place)


def _scale(ax: "Axes", image: Any, name: str) -> Any:
    scale = ax.figure.colorbar(
        image, ax=ax, location="bottom", panchor=False, shrink=0.6, aspect=30, pad=0.03
    )
    scale.set_label(name, color=style.MUTED, fontsize=style.SMALL_FONT_SIZE)
    scale.ax.tick_params(color=style.FAINT, labelcolor=style.INK, labelsize=style.SMALL_FONT_SIZE)
    scale.ax.spines[:].set_visible(False)
    return scale
