"""Permutation importance: what a model loses when one of the user's own columns is shuffled."""

import numpy as np
import pandas as pd

from secondguess.core.estimators.model import TableModel
from secondguess.core.scoring.metrics import METRICS, Metric, Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.regression_metrics import REGRESSION_METRICS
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
    """A row a ``column``: the ``harm_column`` of each metric, with its ``_sd``."""
    metrics = list(dict.fromkeys([*usual_metrics(model), objective.lead]))
    table, random = examples.table, random_generator(seed)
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

    before, positions = np.array(losses(table.cells)), model._used_positions()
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
    return frame.sort_values(
        list(dict.fromkeys(order)), ascending=False, kind="stable", ignore_index=True
    )
