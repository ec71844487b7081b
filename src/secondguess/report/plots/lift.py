"""What acting on the top of a ranking gives, and what each threshold trades."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.objective import objective_of
from secondguess.evaluation.scores.lift import found_in_top
from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.curves import diagonal, unit_square
from secondguess.report.plots.labels import label
from secondguess.report.plots.model_outputs import class_probabilities
from secondguess.runtime.errors import OptionError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 500


def lift_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    positive: Any = None,
    sample_weight: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """How much of the ``positive`` class the likeliest rows hold, with the lift at each tenth."""
    return style.draw(lift_picture(*_of_one_class(model, X, y, sample_weight, positive)), ax)


def threshold_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    positive: Any = None,
    sample_weight: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Precision, recall and the share flagged as ``positive``, at every threshold."""
    rows, classes = _of_one_class(model, X, y, sample_weight, positive)
    own = objective_of(model).threshold if positive is None else None
    return style.draw(threshold_picture(rows, classes, own), ax)


def lift_picture(rows: Predictions, classes: Sequence[Any]) -> Picture:
    def draw(ax: "Axes") -> None:
        assert rows.positive is not None
        shares = np.arange(101) / 100
        found = found_in_top(rows, shares)
        ax.plot(shares, found, color=style.BLUE, linewidth=1.7, marker="o", markevery=10, ms=4)
        for x, y in zip(shares[10:60:10], found[10:60:10], strict=True):
            place: dict[str, Any] = {"xytext": (4, -12), "textcoords": "offset points"}
            ax.annotate(f"{y / x:.1f}x", (x, y), size=style.SMALL_FONT_SIZE, **place)
        diagonal(ax)
        unit_square(ax, "rows, from the likeliest", f"{label(classes[rows.positive])} found")

    caption = "The dashed line is chance. The lift is how many times as much is found."
    return Picture("Lift", draw, caption=caption)


def threshold_picture(rows: Predictions, classes: Sequence[Any], own: float | None) -> Picture:
    def draw(ax: "Axes") -> None:
        assert rows.positive is not None
        chances, hits, alarms = rows.take(rows.weights > 0).counts_above(rows.positive)
        flagged = hits + alarms
        curves = {
            "precision": hits / flagged,
            "recall": hits / (hits[-1] or np.nan),
            "flagged": flagged / flagged[-1],
        }
        shown = np.unique(np.geomspace(1, len(chances), _MOST_POINTS).round().astype(int)) - 1
        lines = [
            ax.step(chances[shown], curve[shown], where="post", color=colour, linewidth=1.7)[0]
            for curve, colour in zip(curves.values(), style.colours(3), strict=True)
        ]
        if own is not None:
            ax.axvline(own, color=style.MUTED, linestyle="--", linewidth=0.8)
        unit_square(ax, f"threshold for {label(classes[rows.positive])}", "")
        style.legend(ax, lines, list(curves), loc="best")

    caption = "A higher threshold flags fewer rows, and finds less of the class."
    in_use = "" if own is None else " The dashed line is the threshold in use."
    return Picture("Thresholds", draw, caption=caption + in_use)


def _of_one_class(
    model: Any, X: Any, y: Any, sample_weight: Any, positive: Any
) -> tuple[Predictions, tuple[Any, ...]]:
    rows, classes = class_probabilities(model, X, y, sample_weight, positive)
    if rows.positive is None:
        raise OptionError("This picture is about one class. Name it with positive=.")
    return rows, classes
