"""The effects for a table's rows, computed when first asked for, and the reasons that they give."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.effects.shapley import Shapley
from secondguess.core.estimators.model import TableModel
from secondguess.report.plots.labels import shortened
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.parallel import random_generator
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.workflows.explain.explainer import Effects, Explainer, predicted_outputs

_LONGEST_VALUE = 60


def reason_columns(
    explainer: Explainer, table: Table, effects: Floats, count: int
) -> dict[str, Any]:
    """``effects`` are those of ``of_predictions``. A row may have fewer reasons.

    A class's reasons speak for it. A number's move it either way, and say by how much.
    """
    scale, is_numeric = explainer.prediction_scale, explainer.model._is_numeric
    strengths = (np.abs(effects) if is_numeric else effects) / scale.least
    ranking = np.argsort(-strengths.round(6), axis=1, kind="stable")  # Ties go by position.
    columns = {}
    for place, positions in enumerate(ranking.T[:count], start=1):
        reasons = np.full(len(table), None, object)
        for row in np.flatnonzero(strengths[np.arange(len(table)), positions] >= 1):
            at = positions[row]
            reasons[row] = _reason(table.schema[at], table.cells[row, at])
            if is_numeric:
                reasons[row] += f" ({scale.effect_text(effects[row, at])})"
        columns[f"reason {place}"] = pd.array(reasons, "string")
    return columns


def _reason(column: Column, cell: float) -> str:
    value = "missing" if np.isnan(cell) else " ".join(column.spell(cell).split())
    return f"{column.name} is {shortened(value, _LONGEST_VALUE)}"


# Summaries and pictures come from this many rows.
SAMPLE_ROWS = 300


@dataclass(frozen=True, eq=False)
class TableEffects:
    """The effects are on the class ``positive``, or if that is None on each row's own prediction,
    which may be a number.
    """

    model: TableModel
    table: Table
    index: pd.Index
    positive: int | None
    reference: Table | None
    n_samples: int | None
    seed: int
    n_jobs: int | None

    @property
    def has_background(self) -> bool:
        return self.reference is not None or self.model.profile_ is not None

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.model, self.reference, self.n_samples, self.n_jobs)

    def outputs(self, table: Table) -> Codes:
        if self.positive is None:
            return predicted_outputs(self.model, self.model._predict_encoded(table))
        return np.full(len(table), self.positive, np.int32)

    @cached_property
    def of_all(self) -> Effects:
        return self.explainer.effects(self.table, self.outputs(self.table))

    @cached_property
    def sample(self) -> Table:
        return self.table.take(
            random_generator(self.seed).permutation(len(self.table))[:SAMPLE_ROWS]
        )

    def of_sample(self, code: int | None = None) -> Effects:
        """On this output, if one is given."""
        sample = self.sample
        codes = self.outputs(sample) if code is None else np.full(len(sample), code, np.int32)
        return self.explainer.of_outputs(self._sample_shapley, codes)

    @cached_property
    def _sample_shapley(self) -> Shapley:
        return self.explainer.shapley(self.sample)

    def subjects(self) -> np.ndarray:
        """What each row's effects are about: a class, or the number that was predicted."""
        if self.model._is_numeric:
            return self.model._rounded(self.model._outputs_encoded(self.table)[:, 0])
        return self.model._labels(self.outputs(self.table))

    def frame(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values, self.index, self.model.schema_.names, copy=True)

    def reasons(self, count: int) -> pd.DataFrame:
        predictions = self.model._predict_encoded(self.table)
        found = self.explainer.of_predictions(self.table, predictions)
        return pd.DataFrame(
            reason_columns(self.explainer, self.table, found.values, count), self.index
        )

    def to_write(self) -> dict[str, np.ndarray]:
        """The columns of ``--output``."""
        found = self.of_all
        by_column = zip(self.model.schema_.names, found.values.T, strict=True)
        return {
            "prediction" if self.model._is_numeric else "class": self.subjects(),
            "baseline": found.baseline,
            **{f"effect({name})": values for name, values in by_column},
            "error": found.errors.max(axis=1),
        }
