"""The reference and the new rows side by side, compared whole, by period or by season."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.effects.shapley import outputs_in_use
from secondguess.core.scoring.objective import Objective, objective_of
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.external.models import prediction_first
from secondguess.io.labels import Labels
from secondguess.io.settings import SAMPLING_WEIGHT
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.runtime.errors import counted, notice
from secondguess.runtime.parallel import spawn_seeds
from secondguess.table.preparing.steps import Drop
from secondguess.table.table import Table
from secondguess.workflows.losses import judged_by_loss, require_loss
from secondguess.workflows.monitor.comparison import Groups, RowComparison
from secondguess.workflows.monitor.estimating import Scorer
from secondguess.workflows.monitor.features import Rows, comparing_steps, in_common_terms
from secondguess.workflows.monitor.harm import find_stakes
from secondguess.workflows.monitor.labelled import LabelledSample
from secondguess.workflows.monitor.periods import Period
from secondguess.workflows.monitor.picking import find_risks, pick_rows
from secondguess.workflows.monitor.reference import Reference
from secondguess.workflows.monitor.sampling import DrawnRows, column_named, some_of
from secondguess.workflows.monitor.texts import is_unseen, reference_words
from secondguess.workflows.monitor.times import same_season
from secondguess.workflows.monitor.true_scores import rate_metrics, true_scores
from secondguess.workflows.options import refuse_class_options

COMPARED_ROWS = 10_000
# Rows are picked from at least this many times as many.
_CANDIDATES_A_PICK = 5


class Watch:
    """``time`` and ``groups`` name columns of the new rows. By default, those of training."""

    def __init__(
        self,
        known: Reference,
        sample: DrawnRows,
        seed: int,
        *,
        time: Any,
        groups: Any,
        positive: Any,
        costs: Any,
        loss: Any,
        labels: Labels | None,
    ) -> None:
        model = known.model
        tables = in_common_terms(known.table, new := known.encode(sample.X))
        own = comparing_steps(model, known.steps, new) if known.is_synthetic else known.steps
        # New groups have new names, which is no change.
        steps = zip(known.table.schema.names, own, strict=True)
        compared = tuple(Drop("") if name == groups else step for name, step in steps)
        strays = model.profile_.stray_share if known.is_synthetic and model.profile_ else 0.0
        self._groups = groups or model.signature_.group_column
        self._old = Rows(tables[0], compared, known.is_synthetic, strays)
        self._new = Rows(tables[1], compared)
        self._known, self._sample, self._time = known, sample, time or model.signature_.time_column
        self._seed, of_rows = spawn_seeds(seed, 2)
        self._rng = np.random.default_rng(of_rows)
        outputs = self._outputs(self._old) if known.held_out is None else known.held_out
        texts = reference_words(known, compared, outputs, self._groups is not None)
        self._old = replace(self._old, texts=texts)
        self._is_unseen = bool(texts) and is_unseen(known)
        self._scorer = Scorer(known, _objective(known, positive, costs, loss), outputs)
        usual = outputs if known.held_out is None else outputs[known.scored]
        self._stakes = find_stakes(
            usual if len(usual) else self._outputs(self._old), self._scorer.squared_error
        )
        self.table = new
        self._labelled = LabelledSample(
            sample, new, self._scorer, labels, self._groups, self._time, self._outputs_of
        )

    @property
    def figure_names(self) -> list[str]:
        """Of the scores and the base rates that labels can show."""
        scorer = self._scorer
        return [x.name for x in (*scorer.true_metrics, *rate_metrics(scorer).values())]

    def period(self, name: str, rows: Indices, level: float, label_share: float) -> Period:
        """The findings on these rows of the sample, which are all of them if it has no name.

        ``label_share`` is its part of the chance that labels raise a false alarm.
        """
        n_rows = round(len(rows) * self._sample.n_rows / len(self._new))
        labelled = self._labelled.among(rows) if name else self._labelled.whole
        rows = some_of(rows, COMPARED_ROWS, self._rng)
        new, scorer = self._new.take(rows), self._scorer
        comparison = RowComparison(
            self._old,
            new,
            scorer.outputs,
            self._outputs(new),
            self._stakes,
            None if self._known.model._prediction_columns else self._outputs,
            self._time,
            level,
            self._seed,
            self._groups_of(rows, n_rows),
            self._is_unseen,
        )
        season = self._season(comparison)
        if season is not None:
            comparison = comparison.among(season, np.ones(len(new), bool))
            scorer = scorer.take(season)
        truth = None
        if labelled:
            moved = self._known.model._exposure_column in [x.column for x in comparison.changes]
            options = season, label_share, self._seed, moved
            truth = true_scores(labelled, n_rows, self._scorer, *options)
        means, expected = comparison.new_outputs.mean(axis=0), scorer.expect(comparison, n_rows)
        earlier = self._before_corrections(comparison)
        return Period(
            name,
            n_rows,
            earlier or comparison,
            expected,
            season is not None or earlier is not None,
            {metric: float(means[at]) for at, metric in rate_metrics(scorer).items()},
            truth,
        )

    def pick(self, size: int, whole: Period) -> pd.DataFrame:
        """The rows as they came, with their weights and a column for their target."""
        if size > len(self._new):
            notice(f"There are only {counted(len(self._new), 'row')}, so all are picked.")
        n_candidates = max(COMPARED_ROWS, _CANDIDATES_A_PICK * size)
        candidates = some_of(np.arange(len(self._new)), n_candidates, self._rng)
        rows = self._new.take(candidates)
        risks = find_risks(self._scorer, self._old, rows, self._outputs(rows))
        unlike = whole.expectation.unvouched_share if whole.comparison.alarm else 0.0
        picks, weights = pick_rows(risks, size, unlike, self._rng)
        frame = self._sample.frame.iloc[candidates[picks]].assign(**{SAMPLING_WEIGHT: weights})
        target = self._known.signature.target
        if target and target.name and column_named(frame, target.name) is None:
            frame[target.name] = None
        return frame

    def _season(self, comparison: RowComparison) -> Mask | None:
        """The reference rows of the same time of year, if they would raise the alarm themselves."""
        old, outputs = self._old, self._scorer.outputs
        if not comparison.alarm or (rows := same_season(old, comparison.new, self._time)) is None:
            return None
        itself = replace(comparison, new=old, new_outputs=outputs, groups=None)
        return rows if itself.among(~rows, rows).alarm else None

    def _before_corrections(self, comparison: RowComparison) -> RowComparison | None:
        """With the first model's rows of the same time of year, if the new ones are nearer those.

        They have no scores of the corrected model, so it promises nothing by them.
        """
        model = self._known.model
        profile = model.first_profile_ if isinstance(model, CorrectedModel) else None
        if profile is None or not (self._known.is_profile and comparison.alarm) or self._old.texts:
            return None
        tables = in_common_terms(profile.sample, comparison.new.table)
        old = Rows(tables[0], self._old.steps, True, profile.stray_share)
        new = replace(comparison.new, table=tables[1])
        if (rows := same_season(old, new, self._time)) is None:
            return None
        old = old.take(rows)
        found = replace(comparison, old=old, new=new, old_outputs=self._outputs(old))
        return found if found.harm < comparison.harm else None

    def _groups_of(self, rows: Indices, n_rows: int) -> Groups | None:
        if self._groups is None:
            return None
        if (cells := column_named(self._sample.frame, self._groups)) is None:
            return Groups(np.arange(len(rows)), self._known.n_rows / n_rows)
        codes = pd.factorize(cells.iloc[rows], use_na_sentinel=False)[0]
        return Groups(codes, self._known.n_rows / n_rows)

    def _outputs(self, rows: Rows) -> Floats:
        return self._outputs_of(rows.table)

    def _outputs_of(self, table: Table) -> Floats:
        """Where a model from elsewhere decides by a rule of its own, its class ranks first."""
        model = self._known.model
        predictions, outputs = model._predict_with_outputs(table)
        if model._is_numeric or model._saw_training:
            return outputs
        return prediction_first(outputs, predictions.astype(np.int32))


def _objective(known: Reference, positive: Any, costs: Any, loss: Any) -> Objective:
    model = known.model
    objective, target = judged_by_loss(objective_of(model), model.target_, loss), model.target_
    if model._is_numeric:
        refuse_class_options(model, positive=positive, costs=costs)
        if known.scored.any():
            require_loss(model, loss)
        return objective
    totals = np.bincount(known.truth[known.scored], minlength=len(target.values))[
        : len(target.values)
    ]
    if not totals.any():
        return objective
    found = objective.with_options(
        target, totals.astype(float), positive, None, costs, outputs_in_use(model)
    )
    # A profile's scored rows may be of a few weeks, whose luck must not choose the lead metric.
    is_own = known.is_profile and found.positive == objective.positive
    return replace(found, is_rare=objective.is_rare) if is_own else found
