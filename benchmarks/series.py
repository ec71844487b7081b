"""The recurrent networks beside simple forecasts, and on a task that needs a long memory.

    python -m benchmarks.series forecasts memory --cells gru,elman,jordan --seeds 3

"forecasts" gives the RMSE one step ahead on the last fifth of each series, with everything fitted
on the rest. "memory" gives the accuracy at recalling a sign across 30 steps of noise.
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error

import secondguess as sg
from benchmarks.tables import table_file
from benchmarks.timing import cpu_timed

WINDOW = 30
SEASONS = {"daily-max-temperatures": [7, 365], "monthly-sunspots": [12, 132]}


def simple_forecasts(values, start, seasons):
    """By name, forecasts of each value from ``start`` on."""
    windows = sliding_window_view(values[:-1], WINDOW)
    linear = LinearRegression().fit(windows[: start - WINDOW], values[WINDOW:start])
    return {
        "last value": values[start - 1 : -1],
        **{f"{season} steps before": values[start - season : -season] for season in seasons},
        "autoregression": linear.predict(windows[start - WINDOW :]),
    }


def forecasts(cells, seeds):
    for name, seasons in SEASONS.items():
        values = sg.read_table(table_file(f"series/{name}.csv")).iloc[:, -1].to_numpy()
        start = len(values) - len(values) // 5
        for label, predicted in simple_forecasts(values, start, seasons).items():
            yield name, label, root_mean_squared_error(values[start:], predicted), np.nan
        for cell, shortcut, seed in product(cells, [True, False], seeds):
            model = sg.RecurrentRegressor(cell=cell, random_state=seed)
            fit = partial(model.fit_series, values[:start], window=WINDOW, linear_shortcut=shortcut)
            seconds, _ = cpu_timed(fit)
            label = cell if shortcut else f"{cell}, no shortcut"
            predicted = model._forecasts_from(model._history(values), np.arange(start, len(values)))
            yield name, label, root_mean_squared_error(values[start:], predicted), seconds


def memory(cells, seeds):
    X = np.random.default_rng(0).choice([-1.0, 1.0], (2000, WINDOW + 1))
    y = X[:, 0] > 0
    for cell, seed in product(cells, seeds):
        model = sg.RecurrentClassifier(cell=cell, random_state=seed)
        seconds, _ = cpu_timed(lambda m=model: m.fit(X[:1000], y[:1000]))
        yield "first of 31 signs", cell, model.score(X[1000:], y[1000:]), seconds


def main():
    parts = {"forecasts": forecasts, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--cells", default="gru")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    for part in arguments.parts:
        rows = parts[part](arguments.cells.split(","), range(arguments.seeds))
        results = pd.DataFrame(rows, columns=["task", "model", "score", "cpu_seconds"])
        summary = results.groupby(["task", "model"], sort=False).agg(
            {"score": ["mean", "min", "max"], "cpu_seconds": "min"}
        )
        print(summary.round(3).to_string(na_rep=""), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
