"""Permutation importances: what a model loses when a column is shuffled."""

from __future__ import annotations

import numpy as np
import pandas as pd

from secondguess.core.estimators.text_profile import with_scores
from secondguess.core.model import TableModel
from secondguess.core.scoring.metrics import METRICS, Metric, Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.regression_metrics import REGRESSION_METRICS, quantity_text
from secondguess.report.document import Cell, Grid, Part
from secondguess.report.numbers import (
    first_of_text,
    next_text,
    score_text,
    share_text,
    spread_text,
)
from secondguess.report.plots.bars import MOST_COLUMNS, importances_picture
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import in_threads, random_generator
from secondguess.runtime.progress import progress_bar
from secondguess.table.examples import Examples
from secondguess.table.table import Table

N_SHUFFLES = 5
MAX_ROWS = 2000
MIN_ROWS = 200
# A wide table gets fewer rows, so that there are about this many to predict in all.
_PREDICTIONS = 300_000


def sample_for_importance(model: TableModel, examples: Examples, seed: int) -> Examples:
    allowed = _PREDICTIONS // (N_SHUFFLES * len(model._used_positions()))
    rows = random_generator(seed).permutation(np.flatnonzero(examples.weights))
    return examples.take(rows[: np.clip(allowed, MIN_ROWS, MAX_ROWS)])


def harm_column(metric: Metric) -> str:
    return f"{metric.name}_{'lost' if metric.sign > 0 else 'added'}"


def ordering_metric(objective: Objective) -> Metric:
    """The objective's lead. Log loss stands in for accuracy, as it sees smaller changes."""
    return METRICS["log_loss"] if objective.lead == METRICS["accuracy"] else objective.lead


def usual_metrics(model: TableModel) -> tuple[Metric, Metric]:
    """Those that are measured whatever the objective. The first breaks ties."""
    if model._is_numeric:
        return REGRESSION_METRICS["rmse"], REGRESSION_METRICS["mae"]
    return METRICS["log_loss"], METRICS["accuracy"]


def permutation_importance(
    model: TableModel, examples: Examples, objective: Objective, seed: int, n_jobs: int | None
) -> pd.DataFrame:
    """A row a ``column``: the ``harm_column`` of each metric, with its ``_sd``.

    An exposure has none, since the model has learned nothing from it.
    """
    metrics = list(dict.fromkeys([*usual_metrics(model), objective.lead]))
    table, random = with_scores(examples.table, model._text_readers()), random_generator(seed)
    shuffles = [random.permutation(len(table)) for _ in range(N_SHUFFLES)]

    def losses(cells: Floats) -> list[float]:
        known = model._outputs_encoded(Table(table.schema, cells))
        outputs = np.pad(known, [(0, 0), (0, examples.n_outputs - known.shape[1])])
        found = Predictions(
            examples.y, model._decide(known), outputs, examples.weights, objective.positive
        )
        return [-metric.sign * metric.compute(found) for metric in metrics]

    def when_shuffled(position: int) -> Floats:
        cells, found = table.cells.copy(), []
        for shuffle in shuffles:
            cells[:, position] = table.cells[shuffle, position]
            found.append(losses(cells))
        return np.array(found) - before

    is_feature = [name != model._exposure_column for name in table.schema.names]
    before = np.array(losses(table.cells))
    positions = [at for at in model._used_positions() if is_feature[at]]
    changes = np.zeros((len(table.schema), N_SHUFFLES, len(metrics)))
    with progress_bar(len(positions), verb="Shuffling") as advance:
        each = in_threads(when_shuffled, positions, n_jobs)
        for position, change in zip(positions, each, strict=True):
            changes[position] = change
            advance()
    frame = pd.DataFrame({"column": table.schema.names})
    for measure, name in enumerate(map(harm_column, metrics)):
        frame[name] = changes[..., measure].mean(axis=1)
        frame[f"{name}_sd"] = changes[..., measure].std(axis=1, ddof=1)
    order = [harm_column(ordering_metric(objective)), harm_column(metrics[0])]
    return frame[is_feature].sort_values(
        list(dict.fromkeys(order)), ascending=False, kind="stable", ignore_index=True
    )


_NAMED_IN_FINDING = 3


def shuffling_parts(model: TableModel, importances: pd.DataFrame, metric: Metric) -> list[Part]:
    harm, measure = harm_column(metric), f"{_harm_title(metric)} when shuffled"
    names, spreads = list(importances["column"]), importances[f"{harm}_sd"]
    beside = next(x for x in reversed(usual_metrics(model)) if x != metric)
    picture = importances_picture(names, importances[harm], spreads, measure)
    return [_grid(importances, metric, beside), picture]


def _harm_title(metric: Metric) -> str:
    return f"{metric.title} {'lost' if metric.sign > 0 else 'added'}"


def importance_finding(importances: pd.DataFrame, metric: Metric) -> str:
    harm = harm_column(metric)
    error = importances[f"{harm}_sd"] / np.sqrt(N_SHUFFLES)
    least = 1e-9 * (importances[harm].abs().max() if metric.has_units else 1)
    clear = importances[importances[harm] > 2 * error + least][:_NAMED_IN_FINDING]
    if clear.empty:
        return "On these rows, shuffling any one column does the model no clear harm."
    first, *others = clear["column"]
    if metric.name == "log_loss":
        lost = 100 * clear["accuracy_lost"].iloc[0]
        cost = f": shuffling it costs {lost:.1f} points of accuracy" if lost >= 0.05 else ""
    else:
        change = "lowers" if metric.sign > 0 else "raises"
        amount = spread_text(metric, clear[harm].iloc[0]) + " points" * metric.is_share
        cost = f": shuffling it {change} the {metric.title} by {amount}"
    return f"The model relies most on {first}{cost}.{next_text(others)}"


def _grid(importances: pd.DataFrame, metric: Metric, beside: Metric) -> Grid:
    beside_text = share_text if beside.is_share else quantity_text
    harm = harm_column(metric)
    rows = [
        [
            Cell(found.column),
            Cell(score_text(metric, getattr(found, harm))),
            Cell(spread_text(metric, getattr(found, f"{harm}_sd")), "faint"),
            Cell(beside_text(getattr(found, harm_column(beside)))),
        ]
        for found in importances[:MOST_COLUMNS].itertuples()
    ]
    some = first_of_text(len(rows), len(importances))
    header = ["column", _harm_title(metric), "sd", _harm_title(beside)]
    return Grid(header, rows, f"When a column is shuffled{some}")
