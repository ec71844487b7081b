"""How a column's effect varies with its value."""

from typing import TYPE_CHECKING, Any

import numpy as np

from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.bars import name_rows
from secondguess.report.plots.style import label
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import random_generator
from secondguess.table.schema import Column
from secondguess.table.temporal import DAY
from secondguess.workflows.explain.table_effects import TableEffects

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES = 5
_MOST_VALUES = 10


def axis_unit(effects: TableEffects) -> str:
    scale = effects.explainer.scale
    if effects.model._is_numeric:
        return f"units of {label(effects.model.target_.name)}"
    return f"{scale.unit} of {scale.name}" if scale.unit else scale.name


def effect_picture(effects: TableEffects, position: int) -> Picture:
    """A dot for each row. With no class of interest, a colour for each common prediction."""
    model, sample = effects.model, effects.sample
    column, cells = sample.schema[position], sample.cells[:, position]
    # As the model reads it: text may stand for numbers, dates or times.
    if not (step := model._column_steps()[position]).needs_values and step.is_used:
        column, cells = step.measure(column, cells)
    decided, counts = np.unique(effects.outputs(sample), return_counts=True)
    codes = np.sort(decided[np.argsort(-counts, kind="stable")[:_MOST_CLASSES]]).tolist()
    target = model.target_
    names = [
        label(repr(target.values[x])) if target.is_nominal else "the prediction" for x in codes
    ]

    def draw(ax: "Axes") -> None:
        factor = effects.explainer.scale.factor
        series = [effects.of_sample(x).values[:, position] * factor for x in codes]
        title = (
            f"effect on {names[0] if len(names) == 1 else 'each class'}, in {axis_unit(effects)}"
        )
        by_kind = _draw_categories if column.is_nominal else _draw_numbers
        handles = by_kind(ax, column, cells, series, title)
        if len(names) > 1:
            style.legend(
                ax, handles, names, loc="upper center", bbox_to_anchor=(0.5, -0.25), ncols=2
            )

    caption = (
        "Each dot is a row. Where one value's dots spread, its effect depends on other columns."
    )
    return Picture(
        f"The effect of {sample.schema[position].name}",
        draw,
        (style.HALF_WIDTH, 3.4 if len(codes) == 1 else 4),
        caption,
    )


def _draw_numbers(
    ax: "Axes", column: Column, cells: Floats, series: list[Floats], title: str
) -> list[object]:
    is_known, is_date = ~np.isnan(cells), column.kind == "date"
    places = _within_reach(cells[is_known]) if is_date else cells[is_known]
    ax.axhline(0, color=style.FAINT, linewidth=1, zorder=0)
    ax.set(xlabel=label(column.name), ylabel=title.replace(", in ", ",\nin "))
    if is_date:
        style.date_ticks(ax.xaxis)
        if (places != cells[is_known].astype(places.dtype)).any():
            ax.set_xlabel(f"{label(column.name)}, with far dates drawn at the edge")
    else:
        ax.locator_params(axis="x", nbins=6)
    handles = _dots(ax, [(places, values[is_known]) for values in series])
    if not is_known.all():
        # Missing values stand in a strip of their own, to the left of the numbers.
        low, high = ax.get_xlim()
        place = low - 0.08 * (high - low)
        _dots(ax, [(np.full((~is_known).sum(), place), values[~is_known]) for values in series])
        ax.axvline(low, color=style.FAINT, linewidth=1, linestyle=":")
        ticks = [tick for tick in ax.get_xticks() if low <= tick <= high]
        ax.set_xticks(ticks)
        ax.set_xlim(low - 0.16 * (high - low), high)
        look: dict[str, Any] = {
            "ha": "center",
            "rotation": 90,
            "color": style.MUTED,
            "fontsize": 7.5,
        }
        ax.text(place, -0.02, "missing", transform=ax.get_xaxis_transform(), va="top", **look)
    return handles


def _within_reach(seconds: Floats) -> np.ndarray:
    """A stand-in such as 9999-12-31 would squash the other dates, so it goes just beyond them."""
    low, high = np.array(["1000", "3000"], "datetime64[s]").astype(np.float64)
    if len(near := seconds[(low < seconds) & (seconds < high)]):
        margin = np.ptp(near) / 10 + DAY
        low, high = near.min() - margin, near.max() + margin
    return seconds.clip(low, high).astype("datetime64[s]")


def _draw_categories(
    ax: "Axes", column: Column, cells: Floats, series: list[Floats], title: str
) -> list[object]:
    """The commonest values, with the greatest effect on top; then all others."""
    codes, places, counts = np.unique(np.fmax(cells, -1), return_inverse=True, return_counts=True)
    shown = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    shown = shown[np.argsort(-(np.bincount(places, series[0]) / counts)[shown], kind="stable")]
    names = ["(missing)" if codes[x] < 0 else column.spell(codes[x]) for x in shown]
    heights = np.full(len(codes), float(len(shown)))
    heights[shown] = np.arange(len(shown))
    jittered = heights[places] + random_generator(0).uniform(-0.15, 0.15, len(cells))
    ax.axvline(0, color=style.FAINT, linewidth=1, zorder=0)
    handles = _dots(ax, [(values, jittered) for values in series])
    name_rows(ax, names + ["(others)"] * (len(shown) < len(codes)))
    ax.set_xlabel(title)
    return handles


def _dots(ax: "Axes", series: list[tuple[np.ndarray, Floats]]) -> list[object]:
    coloured = zip(series, style.colours(len(series)), strict=True)
    return [
        ax.scatter(*xy, s=12, color=colour, alpha=0.55, linewidths=0) for xy, colour in coloured
    ]
