"""The runs in a history, as a table and as pictures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from secondguess.core.scoring.regression_metrics import quantity_text
from secondguess.report.document import Cell, Grid, Part, Picture
from secondguess.report.numbers import share_text
from secondguess.report.plots import style
from secondguess.workflows.monitor.history import Figure, Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RUNS_IN_BRIEF, _RUNS_SHOWN = 12, 120
_RATES_DRAWN, _TICKS, _VERSIONS_NAMED = 4, 12, 8
_VERSION_LENGTH = 7
_STEPS = {"mend": "mend data", "label": "get labels", "correct": "correct model"}
_SIZE = (style.HALF_WIDTH, 3.2)


def harm_text(harm: float) -> str:
    return f"{harm:.2%}" if 0.00005 <= harm < 0.001 else share_text(harm)


def figure_text(unit: str, value: float) -> str:
    if np.isnan(value):
        return ""
    return {"share": share_text, "quantity": quantity_text}.get(unit, "{:z.3f}".format)(value)


def trend_frame(runs: Sequence[Run]) -> pd.DataFrame:
    def record(run: Run) -> dict[str, Any]:
        rates = (x for x in run.figures if x.is_rate)
        return {
            "period": run.key.period,
            "version": run.version or None,
            "rows": run.key.n_rows,
            "labelled": run.n_labelled,
            "alarm": run.next_step is not None,
            "next_step": run.next_step,
            "harm": run.harm,
            **{f"predicted_{x.name}": x.predicted for x in rates},
            **{x.name: x.score for x in run.figures},
        }

    return pd.DataFrame(map(record, runs))


def trend_parts(runs: Sequence[Run]) -> list[Part]:
    if not runs:
        return []
    runs = runs[-_RUNS_SHOWN:]
    latest = {x.name: x for run in reversed(runs) for x in run.figures}.values()
    rates, scores = [x for x in latest if x.is_rate], [x for x in latest if not x.is_rate]
    pictures: list[Part] = []
    if len(runs) > 1:
        pictures = [_harm_picture(runs), _rates_picture(runs, rates[:_RATES_DRAWN])]
        pictures += [_score_picture(runs, score) for score in scores]
    return [_grid(runs, rates[:1], scores[:1]), *pictures]


def _of(run: Run, like: Figure) -> Figure:
    return next((x for x in run.figures if x.name == like.name), Figure(*like[:4]))


def _grid(runs: Sequence[Run], rates: list[Figure], scores: list[Figure]) -> Grid:
    shown = [*rates, *scores] if any(run.n_labelled for run in runs) else []

    def row(run: Run) -> list[Cell]:
        figures = [_of(run, like) for like in shown]
        return [
            Cell(run.key.period),
            Cell(run.version),
            Cell(_STEPS.get(run.next_step or "", ""), "strong"),
            Cell(f"{run.key.n_rows:,}"),
            Cell(harm_text(run.harm)),
            *(Cell(figure_text(x.unit, _of(run, x).predicted)) for x in rates),
            *(
                Cell(figure_text(x.unit, x.score), "strong" if x.is_alarm else "plain")
                for x in figures
            ),
            Cell(f"{run.n_labelled:,}"),
        ]

    header = ["period", "version", "alarm", "rows", "harm", *["predicted"] * len(rates)]
    header += [*("true" if x.is_rate else x.title for x in shown), "labels"]
    title = "History, from the latest" + "".join(f"; predicted and true {x.title}" for x in rates)
    return Grid(header, [row(run) for run in reversed(runs)], title, 3, _RUNS_IN_BRIEF)


def _harm_picture(runs: Sequence[Run]) -> Picture:
    def draw(ax: Axes) -> None:
        colours = [style.ORANGE if run.next_step else style.BLUE for run in runs]
        places, harms = range(len(runs)), [run.harm for run in runs]
        ax.bar(places, harms, 0.6, color=colours)
        ax.scatter(places, harms, 18, colours, clip_on=False, zorder=3)  # A bar of 0 is unseen.
        _steps(ax, [run.alarm_harm for run in runs])
        _finish(ax, runs, "harm", "share")

    caption = "Orange periods raised the alarm. Above the dashed line, a change can raise it."
    return Picture("Harm over time", draw, _SIZE, caption)


def _rates_picture(runs: Sequence[Run], rates: list[Figure]) -> Picture:
    def draw(ax: Axes) -> None:
        lines = []
        for like, colour in zip(rates, style.colours(len(rates)), strict=True):
            figures = [_of(run, like) for run in runs]
            lines += ax.plot([x.predicted for x in figures], color=colour, marker=".")
            _points(ax, figures, colour if len(rates) > 1 else style.INK)
        if len(rates) > 1:
            names = style.labels([x.title.removeprefix("share of ") for x in rates], 12)
            style.legend(ax, lines, names, loc="upper center", ncols=len(rates))
            ax.margins(y=0.2)
        _finish(ax, runs, rates[0].title if len(rates) == 1 else "share of rows", rates[0].unit)

    caption = "The line is the mean prediction, and the points are what the labels show."
    return Picture("Predictions over time", draw, _SIZE, caption)


def _score_picture(runs: Sequence[Run], like: Figure) -> Picture:
    def draw(ax: Axes) -> None:
        figures = [_of(run, like) for run in runs]
        _steps(ax, [x.promised for x in figures])
        _points(ax, figures, style.BLUE)
        _finish(ax, runs, like.title, like.unit)

    caption = "With 95% intervals, in orange for an alarm. The dashed line is what was promised."
    return Picture(f"True {like.title} over time", draw, _SIZE, caption)


def _steps(ax: Axes, levels: list[float]) -> None:
    places = np.arange(len(levels))
    ax.hlines(levels, places - 0.5, places + 0.5, style.MUTED, "dashed", linewidth=1)


def _points(ax: Axes, figures: list[Figure], colour: str) -> None:
    colours = [style.ORANGE if x.is_alarm else colour for x in figures]
    scores, lows, highs = np.array([(x.score, x.low, x.high) for x in figures]).T
    places = np.arange(len(figures))
    ax.vlines(places, lows, np.where(np.isinf(highs), scores, highs), colours, linewidth=1.2)
    ax.scatter(places, scores, 18, colours, zorder=3)


def _finish(ax: Axes, runs: Sequence[Run], title: str, unit: str) -> None:
    """The periods go below, and above them each version from where it starts."""
    ticks = range(len(runs))[:: -(-len(runs) // _TICKS)]
    names = [style.label(runs[at].key.period, 24) for at in ticks]
    ax.set_xticks(ticks, names, rotation=35, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.6, len(runs) - 0.4)
    ax.set_ylabel(style.label(title, 32))
    ax.grid(axis="y", color=style.GRID)
    (style.percent_ticks if unit == "share" else style.quantity_ticks)(ax.yaxis)
    starts = [at for at, run in enumerate(runs) if not at or run.version != runs[at - 1].version]
    for at, end in zip(starts, [*starts[1:], len(runs)], strict=True):
        if at:
            ax.axvline(at - 0.5, color=style.FAINT, linewidth=1, zorder=0)
        if (end - at) * _VERSIONS_NAMED >= len(runs):
            name = style.label(runs[at].version[:_VERSION_LENGTH])
            above = {"transform": ax.get_xaxis_transform(), "va": "bottom"}
            ax.text(at - 0.45, 1.01, name, above, color=style.MUTED, size=style.SMALL_FONT_SIZE)
