"""The score to expect on new rows: that of the reference rows, as far as they resemble them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.stats import ks_2samp

from secondguess.core.metrics import METRICS, Metric, Predictions
from secondguess.core.objective import Objective
from secondguess.evaluation.intervals import CROSS_VALIDATED, Estimate, estimate
from secondguess.runtime.arrays import Floats, Mask
from secondguess.workflows.monitor.columns import Kind
from secondguess.workflows.monitor.comparison import Comparison
from secondguess.workflows.monitor.reference import Reference

MIN_SCORED_ROWS = 30
# Up to this share of rows may be unfamiliar, since the score can then be no further off.
_MOST_UNFAMILIAR = 0.03
# A model that leans on a date this much does not answer later rows as it did earlier ones.
_MOST_HARM_OF_TIME = 0.1
_LEAST_PART = 0.2
# Of the rows that a part is scored on, this share may still differ from the old.
_MOST_EXCESS_IN_PART = 0.1


@dataclass(frozen=True, eq=False)
class Expectation:
    """``rows`` stand for the new ones but for ``unvouched_share``. ``reason`` says why not all."""

    unvouched_share: float
    reason: str = ""
    rows: Predictions | None = None
    metrics: tuple[Metric, ...] = ()
    inflation: float = 1.0
    seed: int = 0

    @property
    def is_whole(self) -> bool:
        return self.rows is not None and not self.unvouched_share

    @cached_property
    def estimates(self) -> dict[Metric, Estimate]:
        if self.rows is None:
            return {}
        scores = {metric: metric.compute(self.rows) for metric in self.metrics}
        scores = {metric: score for metric, score in scores.items() if not np.isnan(score)}
        return estimate(scores, self.rows, self.seed, inflation=self.inflation)


@dataclass(frozen=True, eq=False)
class Scorer:
    """The reference rows that have a class, with the answers that they got."""

    reference: Reference
    objective: Objective
    answers: Floats

    @cached_property
    def scored(self) -> Mask:
        return self.reference.truth >= 0

    @cached_property
    def predictions(self) -> Predictions:
        truth, decided = self.reference.truth, self.reference.model._decide(self.answers)
        n_lacking = max(truth.max() + 1 - self.answers.shape[1], 0)
        probabilities = np.pad(self.answers, [(0, 0), (0, n_lacking)])
        rows = Predictions(truth, decided, probabilities, np.ones(len(truth)))
        return replace(rows, positive=self.objective.positive)

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        """The objective's first."""
        has_probabilities = not np.isin(self.answers, [0, 1]).all()
        wanted = dict.fromkeys([self.objective.lead, METRICS["accuracy"]])
        return tuple(x for x in wanted if has_probabilities or x.basis == "answers")

    def expect(self, comparison: Comparison, n_rows: int) -> Expectation:
        """For the ``n_rows`` that the comparison's new rows were drawn from."""
        seen = comparison.resemblance
        old, new = seen.familiar
        unfamiliar = max(old.mean() - new.mean(), 0) if seen.excess else 0.0
        if not comparison.alarm and unfamiliar <= _MOST_UNFAMILIAR:
            if reason := self._obstacle(comparison):
                return Expectation(1.0, reason)
            return self._from(self.scored, 0.0, "", comparison, n_rows)
        harmful = [change for change in comparison.changes if change.harm >= comparison.harm / 10]
        share = max([seen.excess, *(x.share for x in harmful)]) or 1.0
        reason = "they do not resemble the reference rows"
        if not seen.excess and not harmful:
            reason = "their answers differ from those of the reference rows"
        # The other rows can be scored only if the change ends where the unfamiliar rows do.
        if (
            _LEAST_PART <= new.mean() < 1 - _MOST_UNFAMILIAR
            and share <= unfamiliar + _MOST_EXCESS_IN_PART * new.mean()
            and not self._obstacle(comparison, old, new)
        ):
            return self._from(self.scored & old, float(1 - new.mean()), reason, comparison, n_rows)
        return Expectation(float(share), reason)

    def _obstacle(
        self, comparison: Comparison, old: Mask | slice = np.s_[:], new: Mask | slice = np.s_[:]
    ) -> str:
        """What forbids an estimate even for rows that resemble the old."""
        if self.reference.unscored:
            return self.reference.unscored
        if self.scored[old].sum() < MIN_SCORED_ROWS:
            return f"fewer than {MIN_SCORED_ROWS} reference rows have a true class"
        for change in comparison.changes:
            if change.kind == Kind.MOVES_ON and change.harm > _MOST_HARM_OF_TIME:
                return f"the answers depend on {change.column!r}, which has moved on"
        if not self.reference.is_profile:
            was, now = comparison.old_answers[old], comparison.new_answers[new]
            test = ks_2samp(was.max(axis=1), now.max(axis=1), method="asymp")
            if test.pvalue < comparison.level / 5 and test.statistic > 0.05:
                return (
                    "the model is not as sure of them as of the reference rows, or is surer. "
                    "If it was trained on those, give rows that it has not seen as --reference"
                )
        return ""

    def _from(
        self, rows: Mask, unvouched: float, reason: str, comparison: Comparison, n_rows: int
    ) -> Expectation:
        # The new rows' own score varies by chance too, and the more the fewer they are.
        inflation = CROSS_VALIDATED if self.reference.is_profile else 1.0
        inflation += rows.sum() / (n_rows * (1 - unvouched))
        if comparison.n_groups:
            inflation *= len(comparison.old) / comparison.evidence.n_old
        scored = self.predictions.take(rows)
        return Expectation(unvouched, reason, scored, self.metrics, inflation, comparison.seed)
