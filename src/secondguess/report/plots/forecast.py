"""A series with its forecast, and how the backtest went."""

from typing import TYPE_CHECKING, Any

import numpy as np

from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.style import label
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import OptionError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEAST_HISTORY = 60
MOST_BACKTEST_STEPS = 150


def forecast(
    model: Any, history: Any = None, *, steps: int | None = None, ax: "Axes | None" = None
) -> "Axes":
    """The end of a series, and how a ``RecurrentRegressor`` continues it.

    The model was fitted by ``fit_series``. ``history`` and ``steps`` are as in its ``forecast``.
    """
    if getattr(model, "framing_", None) is None:
        raise OptionError("This plot needs a RecurrentRegressor that was fitted by fit_series.")
    future = model.forecast(steps, history)
    position = model.design_.numeric[model.framing_.target]
    past = (model.recent_[1:] if history is None else model._history(history).cells)[:, position]
    ahead = np.arange(1 - len(past), len(future) + 1)
    ax = style.draw(forecast_picture(model.schema_[position].name, ahead, past, future), ax)
    ax.set_xlabel("steps ahead")
    return ax


def forecast_picture(
    name: str,
    times: np.ndarray,
    past: Floats,
    future: Floats,
    interval: tuple[Floats, Floats, float] | None = None,
    series: str | None = None,
) -> Picture:
    """``times`` covers the past and then the future. ``interval`` is low, high and coverage."""
    now = len(past)
    shown = slice(max(now - max(LEAST_HISTORY, 4 * len(future)), 0), now)

    def draw(ax: "Axes") -> None:
        (known,) = ax.plot(times[shown], past[shown], color=style.INK, linewidth=1.1)
        # From the last known value, so that the two lines join.
        ahead, joined = times[now - 1 :], np.append(past[-1], future)
        (line,) = ax.plot(ahead, joined, "o-", color=style.BLUE, markevery=[-1], markersize=4)
        handles, names = [known, line], ["known", "forecast"]
        if interval is not None:
            low, high, coverage = interval
            ends = np.append(past[-1], low), np.append(past[-1], high)
            band: Any = ax.fill_between(ahead, *ends, color=style.BLUE, alpha=0.16, linewidth=0)
            handles, names = [*handles, band], [*names, f"{100 * coverage:g}% range"]
        _finish(ax, name, times, handles, names)

    if series is not None:
        return Picture(series, draw, (style.HALF_WIDTH, 2.6))
    return Picture(f"The forecast of {name}", draw, (style.HALF_WIDTH, 3.4))


def backtest_picture(name: str, times: np.ndarray, truth: Floats, predicted: Floats) -> Picture:
    shown = slice(-MOST_BACKTEST_STEPS, None)

    def draw(ax: "Axes") -> None:
        (known,) = ax.plot(times[shown], truth[shown], color=style.MUTED, linewidth=0.9)
        (line,) = ax.plot(times[shown], predicted[shown], color=style.BLUE, linewidth=1.4)
        _finish(ax, name, times, [known, line], ["what happened", "forecast"])

    caption = "The end of the backtest. Each step was forecast from those before it."
    return Picture("One step ahead", draw, (style.HALF_WIDTH, 3.4), caption)


def errors_picture(errors: dict[str, Floats], noun: str, measure: str) -> Picture:
    """``errors`` has each method's ``measure`` for each step ahead."""

    def draw(ax: "Axes") -> None:
        lines = [
            ax.plot(np.arange(1, len(error) + 1), error, color=colour)[0]
            for error, colour in zip(errors.values(), style.colours(len(errors)), strict=True)
        ]
        ax.locator_params(axis="x", integer=True)
        ax.set(xlabel=f"{noun}s ahead", ylim=(0, 1.08 * ax.get_ylim()[1]))
        _finish(ax, measure, np.empty(0), lines, list(errors))

    return Picture("Error by distance ahead", draw, (style.HALF_WIDTH, 3.4), "Lower is better.")


def _finish(ax: "Axes", name: str, times: np.ndarray, handles: list[Any], names: list[str]) -> None:
    if times.dtype.kind == "M":
        style.date_ticks(ax.xaxis)
    ax.set_ylabel(label(name, 40))
    ax.grid(axis="y", color=style.GRID)
    ax.margins(x=0.01)
    style.legend(ax, handles, names, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3)
