"""A forecast's report: the outlook, what earned its weight, and the errors to expect."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from secondguess.ensembles.forecasting.members import (
    LAST_VALUE,
    LEARNERS,
    MEMBERS,
    NETWORK,
    SEASONAL,
    SMOOTHING,
    THETA,
    TREES,
    Settings,
)
from secondguess.ensembles.forecasting.pool import POOL, Pool
from secondguess.report.document import Cell, Document, Grid, Part, Picture
from secondguess.report.plots.forecast import backtest_picture, errors_picture, forecast_picture
from secondguess.report.text import printable
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import counted, listing
from secondguess.workflows.forecast.timeline import Timeline

SHOWN_STEPS = 60
SHOWN_SERIES, BRIEF_SERIES, DRAWN_SERIES = 50, 10, 6
_BASELINES = {LAST_VALUE: "repeating the last value", SEASONAL: "repeating the last season"}


class _Figures:
    """Writes all figures to the same place: about a hundredth of the usual error."""

    def __init__(self, error: float, level: float) -> None:
        size = max(np.nan_to_num(error), level / 1e3) or 1.0
        places = max(2 - math.floor(math.log10(size)), 0)
        self._format = f"z,.{places}f" if places < 10 and level < 1e15 else ".4g"

    def __call__(self, value: float) -> str:
        return "n/a" if math.isnan(value) else format(value, self._format)


def _by_step(values: Floats) -> Floats:
    """The mean at each step ahead, or NaN where none was tested."""
    return np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)


def _overall(values: Floats) -> float:
    """Near steps were tested from more origins, but in a forecast each step counts the same."""
    return float(_by_step(_by_step(values)[:, None])[0])


@dataclass(frozen=True, eq=False)
class ForecastReport:
    timeline: Timeline
    pool: Pool
    settings: Settings
    coverage: float

    def document(self) -> Document:
        timeline, pool = self.timeline, self.pool
        records = self.records(timeline.clock.spelled)
        if self._is_many:
            outlook, evidence = self._of_many()
        else:
            outlook, evidence = self._of_one(records)
        evidence += [self._methods(), *self._effects()]
        if timeline.panel.horizon > 1:
            shown = {
                x: _by_step(self._sizes(x)) for x in dict.fromkeys([self._ours, *self._rivals])
            }
            evidence.append(errors_picture(shown, timeline.frequency.noun, self._measure.upper()))
        facts = {
            "target": timeline.target,
            "series": len(timeline.panel),
            "coverage": self.coverage,
            "window": self.settings.window,
            "season": round(pool.history.baseline_season),
            "backtest": json.loads(self.scores.to_json(orient="index", double_precision=15)),
            "expected_error": self.expected_error,
            "effects": self._mean_effects,
        }
        headline = f"{outlook} {self._promise()} {self._verdict()}"
        return Document(headline, evidence, self._notes(), records, facts)

    def records(self, dated: Callable[[np.ndarray], pd.DataFrame]) -> pd.DataFrame:
        timeline, panel = self.timeline, self.timeline.panel
        rows = panel.ahead(panel.ends).ravel()
        figures = {"forecast": self.pool.forecasts, "low": self._bounds[0], "high": self._bounds[1]}
        keys, times = timeline.keys.iloc[panel.series[rows]], dated(timeline.times(rows))
        labels = [
            keys.reset_index(drop=True).rename(columns={x: f"{x} (series)" for x in figures}),
            times.rename(columns=dict.fromkeys(figures, "time")),
        ]
        return pd.concat(labels, axis=1).assign(**{name: x.ravel() for name, x in figures.items()})

    @cached_property
    def _bounds(self) -> tuple[Floats, Floats]:
        return self.pool.bounds(self.coverage)

    @cached_property
    def scores(self) -> pd.DataFrame:
        rows = {}
        for name, errors in self._errors.items():
            weight = np.mean(self.pool.weights.get(name, 1.0 * (name == POOL)))
            rows[name] = {
                "weight": weight,
                "mae": _overall(np.abs(errors)),
                "rmse": math.sqrt(_overall(errors**2)),
                "mase": _overall(self._scaled(errors)),
                "rmse_one_step": math.sqrt(_by_step(errors**2)[0]),
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")

    @cached_property
    def expected_error(self) -> dict[str, float]:
        scales = self.pool.history.usual_changes
        scaled = self._expected[scales > 0] / scales[scales > 0]
        mase = float(scaled.mean()) if len(scaled) else math.nan
        return {"mae": float(self._expected.mean()), "mase": mase}

    @cached_property
    def _expected(self) -> Floats:
        return self.pool.expected_errors().mean(axis=1)

    @property
    def _is_many(self) -> bool:
        return len(self.timeline.panel) > 1

    @property
    def _ours(self) -> str:
        return POOL if len(self.pool.weights) > 1 else next(iter(self.pool.weights))

    @property
    def _rivals(self) -> list[str]:
        return [name for name in _BASELINES if name in self._errors]

    @property
    def _measure(self) -> str:
        """Absolute errors would favour a forecast of zero for intermittent series."""
        if self.pool.history.is_intermittent.mean() > 0.5:
            return "rmse"
        return "mase" if self._is_many and self.pool.history.usual_changes.any() else "mae"

    @cached_property
    def _errors(self) -> dict[str, Floats]:
        backtest = self.pool.backtest
        found = {POOL: self.pool.tested} if self._ours == POOL else {}
        methods = backtest.members.methods
        found |= {x: methods[x] for x in [*MEMBERS, LAST_VALUE] if x in methods}
        return {name: x - backtest.truth for name, x in found.items()}

    def _scaled(self, errors: Floats) -> Floats:
        scales = self.pool.history.usual_changes[self.pool.backtest.series, None]
        return np.abs(errors) / np.where(scales > 0, scales, np.nan)

    def _sizes(self, method: str) -> Floats:
        errors = self._errors[method]
        if self._measure == "rmse":
            return np.sqrt(_by_step(errors**2))[None]
        return self._scaled(errors) if self._measure == "mase" else np.abs(errors)

    @cached_property
    def _figures(self) -> _Figures:
        return _Figures(self.scores.at[self._ours, "mae"], np.abs(self.pool.forecasts).max())

    def _promise(self) -> str:
        mae, mase = self.expected_error.values()
        scaled = f" (MASE {mase:.2f})" * (self._measure == "mase")
        return f"Expect to miss by {self._figures(mae)} on average{scaled}."

    def _verdict(self) -> str:
        scores = self.scores[self._measure]
        if np.isnan(ours := scores[self._ours]):
            return "Take care: nothing could be tested."
        rival = scores[self._rivals].idxmin()
        if ours < 0.995 * scores[rival]:
            gain = min(1 - ours / scores[rival], 0.99)
            return f"In the backtest the error was {gain:.0%} lower than from {_BASELINES[rival]}."
        who = f"the {self._ours}" if self._ours in (POOL, *LEARNERS) else "it"
        return f"Take care: in the backtest {who} did no better than {_BASELINES[rival]}."

    def _picture(self, series: int) -> Picture:
        timeline, pool, panel = self.timeline, self.pool, self.timeline.panel
        rows = panel.rows(series)
        return forecast_picture(
            timeline.target,
            timeline.times(rows),
            panel.values[rows][: -panel.horizon],
            pool.forecasts[series],
            (self._bounds[0][series], self._bounds[1][series], self.coverage),
            printable(timeline.names(np.array([series]))[0]) if self._is_many else None,
        )

    def _of_one(self, records: pd.DataFrame) -> tuple[str, list[Part]]:
        timeline, backtest, figures = self.timeline, self.pool.backtest, self._figures
        panel, values = timeline.panel, self.pool.forecasts[0]
        times = timeline.clock.words(timeline.times(panel.ahead(panel.ends)[0]))
        prefix = "step " if timeline.clock.name == "step" else ""
        first, last = (f"{figures(values[i])} for {prefix}{times[i]}" for i in (0, -1))
        outlook = f"{timeline.target} is forecast at {first}{f', and {last}' * (len(times) > 1)}."
        rows = [
            [Cell(time), Cell(figures(value)), *(Cell(figures(end), "faint") for end in ends)]
            for time, (value, *ends) in zip(
                times[:SHOWN_STEPS], records.iloc[:, -3:].to_numpy(), strict=False
            )
        ]
        cut = f": the first {len(rows)} of {len(times):,} steps (--format csv gives all)"
        header = [timeline.clock.name, "forecast", "low", "high"]
        steps = Grid(header, rows, "Forecast" + cut * (len(rows) < len(times)))
        one_step = backtest.truth[:, 0], self.pool.tested[:, 0]
        tested = backtest_picture(timeline.target, timeline.times(backtest.origins), *one_step)
        return outlook, [self._picture(0), steps, tested]

    def _of_many(self) -> tuple[str, list[Part]]:
        timeline, panel, forecasts = self.timeline, self.timeline.panel, self.pool.forecasts
        ahead = counted(panel.horizon, timeline.frequency.noun)
        outlook = f"{timeline.target} is forecast {ahead} ahead, for {len(panel):,} series."
        largest = np.argsort(-np.abs(forecasts).mean(axis=1), kind="stable")
        pictures = [self._picture(series) for series in largest[:DRAWN_SERIES]]
        return outlook, [self._series(largest[:SHOWN_SERIES]), *pictures]

    def _series(self, shown: Indices) -> Grid:
        timeline, pool, panel = self.timeline, self.pool, self.timeline.panel
        latest, rows = timeline.clock.words(timeline.times(panel.ends[shown] - 1)), []
        for series, name, time in zip(shown, timeline.names(shown), latest, strict=True):
            error = self._expected[series]
            figures = _Figures(error, np.abs(self._bounds[1][series]).max())
            last, ahead = panel.values[panel.ends[series] - 1], pool.forecasts[series]
            ends = (Cell(figures(x[series, 0]), "faint") for x in self._bounds)
            rows.append(
                [Cell(name), Cell(time), Cell(figures(last)), Cell(figures(ahead[0])), *ends]
                + [Cell(figures(ahead.mean()))] * (panel.horizon > 1)
                + [Cell(figures(error))]
            )
        header = [", ".join(timeline.keys), "up to", "last", "next", "low", "high"]
        header += [f"mean of {panel.horizon:,}"] * (panel.horizon > 1) + ["usual miss"]
        title = "The series, largest first (--format csv gives every step of all)"
        return Grid(header, rows, title, n_labels=2, n_brief=BRIEF_SERIES)

    def _methods(self) -> Grid:
        scores, horizon, noun = (
            self.scores,
            self.timeline.panel.horizon,
            self.timeline.frequency.noun,
        )
        names = {
            SMOOTHING: "exponential smoothing",
            THETA: "Theta",
            SEASONAL: f"seasonal ({counted(round(self.pool.history.baseline_season), noun)})",
            NETWORK: f"network ({self.settings.cell})",
            TREES: "boosted trees",
        }
        columns: dict[str, Callable[[float], str]] = {"mae": self._figures, "rmse": self._figures}
        if self._is_many:
            columns["mase"] = _Figures(1, 1)
        rows = []
        for method, row in scores.iterrows():
            weight = "" if method in (POOL, LAST_VALUE) else f"{row['weight']:.0%}"
            errors = [
                Cell(write(row[x]), "strong" if row[x] == scores[x].min() else "plain")
                for x, write in columns.items()
            ]
            rows.append([Cell(names.get(method, method)), Cell(weight), *errors])
        ahead = counted(self._reach, noun) if horizon == 1 else f"1 to {counted(self._reach, noun)}"
        return Grid(
            ["method", "weight", *map(str.upper, columns)], rows, f"Backtest, {ahead} ahead"
        )

    @property
    def _reach(self) -> int:
        """The furthest step ahead that the backtest tried."""
        return int(min(self.pool.backtest.steps_left.max(), self.timeline.panel.horizon))

    @property
    def _mean_effects(self) -> dict[str, float]:
        effects = self.pool.history.effects.mean(axis=0).tolist()
        return dict(zip(self.timeline.known, effects, strict=True))

    def _effects(self) -> list[Grid]:
        if not self.timeline.known:
            return []
        panel = self.timeline.panel
        levels = panel.means(np.abs(panel.values), panel.ends)[:, None]
        shares = np.median(self.pool.history.effects / np.where(levels, levels, np.inf), axis=0)
        rows = [
            [Cell(name), Cell("+" * (x > 0) + _Figures(abs(x), abs(x))(x)), Cell(f"{share:+z.1%}")]
            for (name, x), share in zip(self._mean_effects.items(), shares, strict=True)
        ]
        header = ["mean change", "in the median series"] if self._is_many else ["change", "share"]
        title = f"What one unit more of a known input does to {self.timeline.target}"
        return [Grid(["input", *header], rows, title)]

    def _notes(self) -> list[str]:
        timeline, backtest, panel = self.timeline, self.pool.backtest, self.timeline.panel
        noun, held = timeline.frequency.noun, backtest.steps_left.max()
        notes = [
            f"The backtest forecasts from {counted(len(backtest.origins), 'starting point')} in "
            f"the last {counted(held, noun)}{' of each series' * self._is_many}, each from only "
            "what came before it. For the forecast, the methods were fitted again on everything.",
        ]
        if n_untested := len(panel) - len(np.unique(backtest.series)):
            notes.append(f"{n_untested:,} of the series ended too early for it, or had one step.")
        notes.append(f"Low to high should hold {100 * self.coverage:g}% of the values.")
        if self._reach < panel.horizon:
            notes.append(
                f"The history is too short to test more than {counted(self._reach, noun)} ahead. "
                "Expect larger errors beyond that."
            )
        if self._is_many:
            notes.append(
                "MASE is a series' mean error over its usual change from one season to the next, "
                "so that small and large series count alike."
            )
        if n_intermittent := self.pool.history.is_intermittent.sum():
            which = f"{n_intermittent:,} of the series" if self._is_many else "The series"
            notes.append(
                f"{which} {'is' if n_intermittent == 1 else 'are'} often zero. There, a forecast "
                "is the mean to expect, and low is 0 unless returns are common."
            )
        if n_closed := len(np.unique(panel.series[self.pool.history.outer.factor == 0])):
            which = f"{n_closed:,} of the series" if self._is_many else "The series"
            notes.append(
                f"{which} {'is' if n_closed == 1 else 'are'} zero on the same {noun}s of each "
                "season, as when a shop is closed. Those are forecast as 0."
            )
        if self.settings.learners and not any(name in self._errors for name in LEARNERS):
            notes.append("There are too few steps for the network and the trees to learn from.")
        elif self.settings.learners and timeline.past:
            inputs = dict.fromkeys(name.partition(" = ")[0] for name in timeline.past)
            notes.append(f"The network and the trees also read the past of {listing(inputs)}.")
        return notes
