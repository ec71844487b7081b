"""The reference and the new rows side by side, to be compared whole or period by period."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.objective import objective_of
from secondguess.io.sampling_weights import SAMPLING_WEIGHT
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import counted, notice
from secondguess.runtime.parallel import spawn_seeds
from secondguess.table.labels import LabelIndex
from secondguess.table.preparing.steps import Drop
from secondguess.workflows.monitor.comparison import Comparison
from secondguess.workflows.monitor.estimating import Scorer
from secondguess.workflows.monitor.picking import error_chances, pick_rows
from secondguess.workflows.monitor.reference import Reference
from secondguess.workflows.monitor.result import Period
from secondguess.workflows.monitor.rows import Rows, in_common_terms
from secondguess.workflows.monitor.sampling import Sample, some_of

COMPARED_ROWS = 10_000
# Rows are picked from at least this many times as many.
_CANDIDATES_A_PICK = 5


class Watch:
    """``time`` and ``groups`` name columns of the new rows. By default, those of training."""

    def __init__(
        self,
        known: Reference,
        sample: Sample,
        seed: int,
        *,
        time: Any,
        groups: Any,
        positive: Any,
        costs: Any,
    ) -> None:
        model = known.model
        tables = in_common_terms(known.table, model._encode(sample.X))
        # New groups have new names, which is no change.
        steps = zip(known.table.schema.names, known.steps, strict=True)
        compared = tuple(Drop("") if name == groups else step for name, step in steps)
        self._old, self._new = (Rows(table, compared) for table in tables)
        self._known, self._sample, self._time = known, sample, time or model.time_column_
        self._groups = groups or model.group_column_
        self._seed, of_rows = spawn_seeds(seed, 2)
        self._rng = np.random.default_rng(of_rows)
        self._old_answers = self._answers(self._old) if known.held_out is None else known.held_out
        objective, n_classes = objective_of(model), len(model.target_.values)
        totals = np.bincount(known.truth + 1, minlength=n_classes + 1)[1 : n_classes + 1]
        if totals.any():
            options = (positive, None, costs, model.seen_classes_)
            objective = objective.with_options(model.target_, totals.astype(float), *options)
        self._scorer = Scorer(known, objective, self._old_answers)
        self._old_answers = self._old_answers[self._old_answers.any(axis=1)]

    def period(self, name: str, rows: Indices, level: float) -> Period:
        """The findings on these rows of the sample."""
        n_rows = round(len(rows) * self._sample.n_rows / len(self._new))
        rows = some_of(rows, COMPARED_ROWS, self._rng)
        new = self._new.take(rows)
        respond = self._answers if self._known.has_model else None
        # A profile's answers came from other folds' models, so new ones are not compared with them.
        answers = self._old_answers[:0] if self._known.is_profile else self._answers(new)
        comparison = Comparison(
            self._old, new, self._old_answers, answers, respond, self._time, level, self._seed
        )
        if self._groups is not None:
            comparison = replace(comparison, n_groups=self._count_groups(rows, n_rows))
        return Period(name, n_rows, comparison, self._scorer.expect(comparison, n_rows))

    def pick(self, size: int, whole: Period) -> pd.DataFrame:
        """The rows as they came, with their weights and a column for their classes."""
        if size > len(self._new):
            notice(f"There are only {counted(len(self._new), 'row')}, so all are picked.")
        n_candidates = max(COMPARED_ROWS, _CANDIDATES_A_PICK * size)
        candidates = some_of(np.arange(len(self._new)), n_candidates, self._rng)
        rows = self._new.take(candidates)
        chances = error_chances(self._scorer, self._old, rows, self._answers(rows))
        unlike = whole.expectation.unvouched_share if whole.comparison.alarm else 0.0
        picks, weights = pick_rows(chances, size, unlike, self._rng)
        frame = self._sample.frame.iloc[candidates[picks]].assign(**{SAMPLING_WEIGHT: weights})
        target = self._known.spec.target
        if target and target.name and LabelIndex(list(frame)).find(target.name) < 0:
            frame[target.name] = None
        return frame

    def _count_groups(self, rows: Indices, n_rows: int) -> tuple[float, float]:
        """The reference keeps no groups, so its own are taken to be as large as the new ones."""
        frame = self._sample.frame
        if (at := LabelIndex(list(frame)).find(self._groups)) < 0:
            return len(self._old), len(rows)
        sizes = frame.iloc[rows, at].value_counts(dropna=False).to_numpy()
        n_new = sizes.sum() ** 2 / (sizes @ sizes)
        return max(self._known.n_rows * n_new / n_rows, n_new), n_new

    def _answers(self, rows: Rows) -> Floats:
        return self._known.model._proba_encoded(rows.table)
