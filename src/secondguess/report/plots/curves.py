"""How well probabilities rank the rows, whether they come true, and what thresholds trade."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from secondguess.core.scoring.metrics import (
    Predictions,
    calibration_bins,
    precision_recall_area,
    roc_area,
)
from secondguess.core.scoring.objective import objective_of
from secondguess.evaluation.scores.scorecard import found_in_top
from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.model_outputs import class_probabilities
from secondguess.report.plots.style import label, labels
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import OptionError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Of more classes than this, only the weakest few are coloured and named.
MOST_NAMED = 6
N_WEAKEST = 4


class _Curve(NamedTuple):
    x: Floats
    y: Floats
    area: float


def roc_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    positive: Any = None,
    sample_weight: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The ROC curve of the ``positive`` class: by default the rarer of two, or each of more."""
    return style.draw(roc_picture(*class_probabilities(model, X, y, sample_weight, positive)), ax)


def precision_recall_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    positive: Any = None,
    sample_weight: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Precision against recall for ``positive``: by default the rarer of two, or each of more."""
    return style.draw(
        precision_recall_picture(*class_probabilities(model, X, y, sample_weight, positive)), ax
    )


def calibration_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    positive: Any = None,
    sample_weight: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """How often a probability comes true.

    It is that of the ``positive`` class: by default the rarer of two, or of more, the likeliest.
    """
    return style.draw(
        calibration_picture(*class_probabilities(model, X, y, sample_weight, positive)), ax
    )


def roc_picture(predictions: Predictions, classes: Sequence[Any]) -> Picture:
    def draw(ax: "Axes") -> None:
        _draw_curves(ax, predictions, classes, _roc, "AUC", "lower right")
        diagonal(ax)
        unit_square(ax, "false positive rate", "true positive rate")

    caption = "The nearer the top left corner, the better. The dashed line is chance."
    return Picture("ROC curve", draw, caption=caption + _grey_note(predictions))


def precision_recall_picture(predictions: Predictions, classes: Sequence[Any]) -> Picture:
    def draw(ax: "Axes") -> None:
        _draw_curves(ax, predictions, classes, _precision_recall, "AP", "best")
        unit_square(ax, "recall", "precision")

    caption = "The nearer the top right corner, the better. AP is the average precision."
    return Picture("Precision and recall", draw, caption=caption + _grey_note(predictions))


def calibration_picture(predictions: Predictions, classes: Sequence[Any]) -> Picture:
    positive = predictions.positive

    def draw(ax: "Axes") -> None:
        bins = calibration_bins(predictions)
        totals, expected, observed = bins[:, bins[0] > 0]
        x, y = expected / totals, observed / totals
        ax.plot(x, y, color=style.BLUE, linewidth=1.2)
        areas = 12 + 150 * totals / totals.max()
        ax.scatter(x, y, areas, style.BLUE, edgecolors="white", zorder=3, clip_on=False)
        diagonal(ax)
        subject = "the likeliest class" if positive is None else label(classes[positive])
        unit_square(ax, f"probability given to {subject}", "how often that was true")

    caption = "On the dashed line, probabilities mean what they say. Larger dots hold more rows."
    return Picture("Calibration", draw, caption=caption)


def _roc(hits: Floats, alarms: Floats) -> _Curve:
    x, y = np.append(0, alarms / alarms[-1]), np.append(0, hits / hits[-1])
    return _Curve(x, y, roc_area(hits, alarms))


def _precision_recall(hits: Floats, alarms: Floats) -> _Curve:
    recall, precision = np.append(0, hits / hits[-1]), hits / (hits + alarms)
    # In steps, since precision does not change linearly between thresholds.
    return _Curve(recall.repeat(2)[1:-1], precision.repeat(2), precision_recall_area(hits, alarms))


def _draw_curves(
    ax: "Axes",
    predictions: Predictions,
    classes: Sequence[Any],
    trace: Callable[[Floats, Floats], _Curve],
    area_name: str,
    corner: str,
) -> None:
    rows = predictions.take(predictions.weights > 0)
    if len(np.unique(rows.truth)) < 2 or not len(rows.scored_classes):
        ax.text(0.5, 0.6, "Needs rows in and out of the class", ha="center", color=style.MUTED)
        return
    curves = {code: trace(*rows.counts_above(code)[1:]) for code in rows.scored_classes}
    named = list(curves)
    if len(named) > MOST_NAMED:
        named = sorted(named, key=lambda code: curves[code].area)[:N_WEAKEST]
    for code in sorted(curves.keys() - named):
        ax.plot(*curves[code][:2], color=style.FAINT, linewidth=0.8)
    lines = [
        ax.plot(*curves[code][:2], color=colour, linewidth=1.7)[0]
        for code, colour in zip(named, style.colours(len(named)), strict=True)
    ]
    names = labels((classes[code] for code in named), 22)
    entries = [f"{n}: {area_name} {curves[c].area:.3f}" for n, c in zip(names, named, strict=True)]
    style.legend(ax, lines, entries, loc=corner, frameon=True, edgecolor="none", framealpha=0.85)


def _grey_note(predictions: Predictions) -> str:
    is_crowded = len(predictions.scored_classes) > MOST_NAMED
    return f" The {N_WEAKEST} weakest classes are named; the rest are grey." if is_crowded else ""


def diagonal(ax: "Axes") -> None:
    ax.plot([0, 1], [0, 1], color=style.MUTED, linestyle="--", linewidth=0.8, zorder=1)


def unit_square(ax: "Axes", across: str, up: str) -> None:
    ax.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    style.percent_ticks(ax.xaxis, ax.yaxis)
    ax.grid(color=style.GRID)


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
