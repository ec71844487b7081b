"""The new rows that have a label, with the model's predictions for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.estimators.exposure import exposures_in
from secondguess.core.scoring.objective import loss_of
from secondguess.evaluation.new_rows import trained_share
from secondguess.io.labels import Labels
from secondguess.io.settings import SAMPLING_WEIGHT
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.errors import DataError, counted, notice, without_notices
from secondguess.table.table import Table
from secondguess.workflows.label_coverage import difference_of, difference_text
from secondguess.workflows.labelled import predicted_rows
from secondguess.workflows.monitor.estimating import Scorer
from secondguess.workflows.monitor.reference import encode_truth
from secondguess.workflows.monitor.sampling import DrawnRows, column_named, has_label, some_of
from secondguess.workflows.monitor.true_scores import LabelledPredictions

_COMPARED_ROWS = 2000
# Fewer times than this are snapshots, which cannot show how much the rows of one time are alike.
_LEAST_TIMES = 20


@dataclass(frozen=True, eq=False)
class LabelledSample:
    """``table`` is the ``sample`` as the model takes it. ``groups`` and ``time`` name columns."""

    sample: DrawnRows
    table: Table
    scorer: Scorer
    labels: Labels | None
    groups: Any
    time: Any
    respond: Callable[[Table], Floats]

    def among(self, rows: Indices) -> LabelledPredictions | None:
        """Of these rows of the sample."""
        if self.whole is None or self.sample.y is None:
            return None
        rows = rows[has_label(self.sample.y)[rows]]
        n_rows = round(len(rows) * self.sample.n_rows / len(self.table))
        some = replace(self.sample, y=self.sample.y.iloc[rows], frame=self.sample.frame.iloc[rows])
        try:
            with without_notices():
                found = self._predicted(replace(some, n_rows=n_rows), self.table.take(rows))
        except DataError:  # They are all of a class that the model lacks.
            return None
        return found and replace(found, difference=self.whole.difference)

    @cached_property
    def whole(self) -> LabelledPredictions | None:
        if (rows := self.sample.labelled) is None:
            return None
        known = self.scorer.reference
        try:
            found = self._predicted(rows, known.encode(rows.X))
        except DataError as error:
            if self.labels:
                raise
            notice(f"The new rows' labels are not used. {error}")
            return None
        if found is None:
            return None
        share = trained_share(known.model, known.model._encode(rows.X))
        return replace(found, difference=self._difference(rows), trained_share=share)

    def _predicted(self, rows: DrawnRows, table: Table) -> LabelledPredictions | None:
        if rows.y is None or not len(table):
            return None
        model = self.scorer.reference.model
        (truth, is_known), weights = encode_truth(model, rows.y), self._weights(rows.frame)
        counts = is_known & (weights > 0) & predicted_rows(model, table)
        if model._is_numeric:
            counts &= ~self._impossible(table, np.where(counts, truth, np.nan))
        if not counts.any():
            return None
        found = self.scorer.beside_truth(
            self.respond(table.take(counts)), truth[counts], weights[counts]
        )
        n_rows, groups = round(rows.n_rows * counts.mean()), self._groups(rows.frame[counts])
        return LabelledPredictions(found, n_rows, groups, are_picked=self._are_picked)

    def _impossible(self, table: Table, truth: Floats) -> Mask:
        """Such as a refund among costs. A watch goes on without them, where evaluate stops."""
        model, objective = self.scorer.reference.model, self.scorer.objective
        found = loss_of(objective).cannot_score(truth)
        if n_rows := int(found.sum()):
            notice(
                f"Left out {counted(n_rows, 'labelled row')} with a {model.target_.name!r} as low "
                f"as {truth[found].min():g}, which has no {objective.lead.title}."
            )
        if (exposures := exposures_in(table, model._exposure_column)) is not None:
            is_idle = (exposures == 0) & (np.abs(truth) > 0)
            if n_rows := int(is_idle.sum()):
                notice(
                    f"Left out {counted(n_rows, 'labelled row')} with an amount but no exposure."
                )
            found |= is_idle
        return found

    @property
    def _are_picked(self) -> bool:
        return bool(self.labels and self.labels.has_weights)

    def _weights(self, frame: pd.DataFrame) -> Floats:
        """Rows count as those of the reference do, and a profile's count alike."""
        known, weights = self.scorer.reference, np.ones(len(frame))
        names = [SAMPLING_WEIGHT] * self._are_picked
        for name in names + [known.signature.weight_column] * (not known.is_profile):
            if (cells := column_named(frame, name)) is not None:
                numbers = pd.to_numeric(cells.astype(str).str.replace(",", "."), errors="coerce")
                weights *= numbers.to_numpy(float, na_value=1.0)
        return weights

    def _groups(self, frame: pd.DataFrame) -> Codes | None:
        """With none, the rows of one time go together, as those of one day share its weather."""
        for name, least in [(self.groups, 1), (self.time, _LEAST_TIMES)]:
            if (cells := column_named(frame, name)) is not None:
                codes, distinct = pd.factorize(cells, use_na_sentinel=False)
                if least <= len(distinct) < len(codes):
                    return codes.astype(np.int32)
        return None

    def _difference(self, labelled: DrawnRows) -> str:
        known, rng = self.scorer.reference, np.random.default_rng(0)
        if self.labels:  # They know which rows only repeat another.
            return difference_of(self.labels, known.model)
        assert self.sample.y is not None
        others = some_of(np.flatnonzero(~has_label(self.sample.y)), _COMPARED_ROWS, rng)
        own = some_of(np.arange(len(labelled.X)), _COMPARED_ROWS, rng)
        X = pd.concat([labelled.X.iloc[own], self.sample.X.iloc[others]])
        return difference_text(
            known.model, known.model._encode(X), np.arange(len(X)) < len(own), []
        )
