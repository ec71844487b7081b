"""The effects of a table's rows, each worked out when it is first wanted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from secondguess.core.effects.shapley import (
    Shapley,
)
from secondguess.core.model import TableModel
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.parallel import random_generator
from secondguess.table.table import Table
from secondguess.workflows.explain.explainer import Effects, Explainer, predicted_outputs
from secondguess.workflows.explain.words import WordFinder, leading_words

# Summaries and pictures come from this many rows.
SAMPLE_ROWS = 300
_WORD_ROWS = 1000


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

    @cached_property
    def words(self) -> pd.DataFrame:
        finder = WordFinder(self.model, self.sample)
        size = _WORD_ROWS if self.model._text_readers() else SAMPLE_ROWS
        rows = self.table.take(random_generator(self.seed).permutation(len(self.table))[:size])
        if not finder.positions:
            rows = rows.take(slice(1))
        return leading_words(finder, rows, self.outputs(rows), self.model.target_)

    def subjects(self) -> np.ndarray:
        """What each row's effects are about: a class, or the number that was predicted."""
        if self.model._is_numeric:
            return self.model._rounded(self.model._outputs_encoded(self.table)[:, 0])
        return self.model._labels(self.outputs(self.table))

    def frame(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values, self.index, self.model.schema_.names, copy=True)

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
