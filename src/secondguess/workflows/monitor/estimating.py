"""The score to expect on new rows, and when none can be promised."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import ks_2samp, mannwhitneyu

from secondguess.core.scoring.metrics import METRICS, Metric, Predictions
from secondguess.core.scoring.objective import Objective, objective_of
from secondguess.core.scoring.regression_metrics import rmse
from secondguess.evaluation.scores.intervals import CROSS_VALIDATED, Estimate, estimate
from secondguess.runtime.arrays import Floats, Mask, Targets
from secondguess.workflows.monitor.columns import Kind
from secondguess.workflows.monitor.comparison import RowComparison
from secondguess.workflows.monitor.reference import Reference, true_noun
from secondguess.workflows.monitor.relations import fit_trees, predict_trees, stacked
from secondguess.workflows.monitor.texts import unseen_share

_ROUNDS = 60
_MIN_ROWS = 100
_LEAST_GAP = 0.05
_ROUGHER = 1.1


def differ_in_confidence(comparison: RowComparison) -> bool:
    """A classifier is surer of the rows that it learned from."""
    was, now = (x.max(axis=1) for x in (comparison.old_outputs, comparison.new_outputs))
    test = ks_2samp(was, now, method="asymp")
    return bool(test.pvalue < comparison.level / 5 and test.statistic > _LEAST_GAP)


def differ_in_roughness(comparison: RowComparison) -> bool:
    """A regressor's predictions for its training rows hold some of their noise, so trees
    imitate them less well than its predictions for other rows.
    """
    old, new = comparison.old, comparison.new
    outputs = np.append(comparison.old_outputs, comparison.new_outputs)
    is_held = np.append(old.hashes, new.hashes) % 2 == 0  # Copies of a row stay together.
    is_old = (np.arange(len(outputs)) < len(old))[is_held]
    if min(is_old.sum(), (~is_old).sum(), (~is_held).sum()) < _MIN_ROWS / 2 or not np.ptp(outputs):
        return False
    table, y = stacked(old.features, new.features), (outputs - outputs.mean()) / outputs.std()
    trees = fit_trees(table.take(~is_held), y[~is_held], _ROUNDS)
    misses = np.abs(y[is_held] - predict_trees(trees, table.take(is_held)))
    was, now = misses[is_old], misses[~is_old]
    is_sure = mannwhitneyu(was, now, alternative="greater").pvalue < comparison.level
    return bool(is_sure and was.mean() > _ROUGHER * now.mean())


UNLIKE = "they do not resemble the reference rows"
_UNSEEN_ROWS = "If the model was trained on those, give rows that it has not seen as --reference"
MIN_SCORED_ROWS = 30
# Up to this share of rows may be unfamiliar, since accuracy can then be no further off.
_MOST_UNFAMILIAR = 0.03
# A model that leans on a date this many times as much as raises the alarm does not predict later
# rows as it did earlier ones.
_MOST_HARM_OF_TIME = 10
# Predictions far out of range may add up to this share to a regressor's squared error.
_MOST_FAR_ERROR = 0.1
_LEAST_PART = 0.2
# Of the rows that a part is scored on, this share may still differ from the old.
_MOST_EXCESS_IN_PART = 0.1
# If new topics could spoil a smaller share of the predictions, they hardly widen an interval.
_NOTABLE_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Expectation:
    """``rows`` stand for the new ones but for ``unvouched_share``. ``reason`` says why not all.

    ``figures`` are of all the rows that those were drawn from. ``unseen_share`` of the rows may
    have texts on new topics, which would cost as much as if ``blind_share`` got random predictions.
    """

    unvouched_share: float
    reason: str = ""
    rows: Predictions | None = None
    metrics: tuple[Metric, ...] = ()
    inflation: float = 1.0
    seed: int = 0
    figures: dict[str, float] = field(default_factory=dict)
    unseen_share: float = 0.0
    blind_share: float = 0.0

    @property
    def is_whole(self) -> bool:
        return self.rows is not None and not self.unvouched_share

    @property
    def may_hide_topics(self) -> bool:
        return self.blind_share >= _NOTABLE_SHARE

    @cached_property
    def estimates(self) -> dict[Metric, Estimate]:
        if self.rows is None:
            return {}
        rows, seed = self.rows, self.seed
        found = estimates_of(self.metrics, rows, seed, self.figures, inflation=self.inflation)
        if not self.blind_share:
            return found
        blinded = _partly_blind(rows, self.blind_share, seed)
        return {m: _widened(m, x, m.compute(blinded) - m.compute(rows)) for m, x in found.items()}


def _partly_blind(rows: Predictions, share: float, seed: int) -> Predictions:
    """Each row twice: with its own prediction, and for this share of its weight with another's."""
    own = np.arange(len(rows.truth))
    mixed = rows.take(np.append(own, np.random.default_rng(seed).permutation(own)))
    weights = np.append((1 - share) * rows.weights, share * rows.weights)
    return replace(mixed, truth=np.tile(rows.truth, 2), weights=weights)


def _widened(metric: Metric, found: Estimate, move: float) -> Estimate:
    """For a ``move`` that the score may have made, besides its luck."""
    score = found.score
    low = score - np.hypot(score - found.low, min(move, 0))
    high = score + np.hypot(found.high - score, max(move, 0))
    return Estimate(score, *np.clip([low, high], *metric.bounds).tolist())


def estimates_of(
    metrics: Iterable[Metric], rows: Predictions, seed: int, known: dict[str, float], **options: Any
) -> dict[Metric, Estimate]:
    """A score that is ``known`` takes only the width of its interval from the rows."""
    scores = {metric: known.get(metric.name) or metric.compute(rows) for metric in metrics}
    return estimate({m: x for m, x in scores.items() if not np.isnan(x)}, rows, seed, **options)


@dataclass(frozen=True, eq=False)
class Scorer:
    """The reference rows, with the predictions that they got."""

    reference: Reference
    objective: Objective
    outputs: Floats

    @property
    def scored(self) -> Mask:
        return self.reference.scored

    @property
    def is_numeric(self) -> bool:
        return self.reference.model._is_numeric

    @property
    def figures(self) -> dict[str, float]:
        """Those that training reported, if the loss is still the model's own."""
        is_own = self.objective == objective_of(self.reference.model)
        return self.reference.figures if is_own else {}

    def take(self, rows: Mask) -> "Scorer":
        return Scorer(self.reference.take(rows), self.objective, self.outputs[rows])

    @cached_property
    def predictions(self) -> Predictions:
        return self.beside_truth(self.outputs, self.reference.truth, self.reference.weights)

    def beside_truth(self, outputs: Floats, truth: Targets, weights: Floats) -> Predictions:
        n_lacking = 0 if self.is_numeric else max(truth.max() + 1 - outputs.shape[1], 0)
        padded, decided = (
            np.pad(outputs, [(0, 0), (0, n_lacking)]),
            self.reference.model._decide(outputs),
        )
        return Predictions(truth, decided, padded, weights, self.objective.positive)

    @cached_property
    def has_probabilities(self) -> bool:
        model = self.reference.model
        return (
            not self.is_numeric
            and model._has_probabilities
            and not np.isin(self.outputs, [0, 1]).all()
        )

    def unscored(self, scored: Mask) -> str:
        """Why these reference rows promise no score, if they do not."""
        if self.reference.unscored or scored.sum() >= MIN_SCORED_ROWS:
            return self.reference.unscored
        noun = true_noun(self.reference.model)
        return f"fewer than {MIN_SCORED_ROWS} reference rows have true {noun}"

    @cached_property
    def squared_error(self) -> float | None:
        """A regressor's mean one, if it can be measured."""
        if not self.is_numeric or self.scored.sum() < MIN_SCORED_ROWS:
            return None
        return rmse(self.predictions.take(self.scored)) ** 2

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        """The objective's first."""
        lead = self.objective.lead
        if self.is_numeric:
            return tuple(dict.fromkeys([lead, *map(self.objective.metric, ["rmse", "mae"])]))
        wanted = dict.fromkeys([lead, METRICS["accuracy"]])
        return tuple(x for x in wanted if self.has_probabilities or x.basis == "predicted")

    @property
    def true_metrics(self) -> list[Metric]:
        """What labels are checked by. Log loss sees a fall that accuracy misses.

        A model of a quantile or of counts promised nothing of its RMSE.
        """
        if self.is_numeric and self.metrics[0].name not in ("rmse", "mae"):
            return [self.metrics[0]]
        return list(dict.fromkeys([*self.metrics, *[METRICS["log_loss"]] * self.has_probabilities]))

    def expect(self, comparison: RowComparison, n_rows: int) -> Expectation:
        """For the ``n_rows`` that the comparison's new rows were drawn from."""
        seen = comparison.resemblance
        old, new = seen.familiar
        unfamiliar = max(old.mean() - new.mean(), 0) if seen.excess else 0.0
        if not comparison.alarm and unfamiliar <= _MOST_UNFAMILIAR:
            if reason := self._obstacle(comparison, self.scored):
                return Expectation(1.0, reason)
            return self._from(self.scored, 0.0, "", comparison, n_rows)
        harmful = [change for change in comparison.changes if change.harm >= comparison.harm / 10]
        share = max([seen.excess, *(x.share for x in harmful)]) or 1.0
        reason = UNLIKE
        if not seen.excess and not harmful:
            reason = "their predictions differ from those of the reference rows"
        # The other rows can be scored only if the change ends where the unfamiliar rows do.
        if (
            _LEAST_PART <= new.mean() < 1 - _MOST_UNFAMILIAR
            and share <= unfamiliar + _MOST_EXCESS_IN_PART * new.mean()
            and not self._obstacle(part := comparison.among(old, new), self.scored & old)
            and not part.alarm
        ):
            return self._from(self.scored & old, float(1 - new.mean()), reason, comparison, n_rows)
        return Expectation(float(share), reason)

    def _obstacle(self, comparison: RowComparison, scored: Mask) -> str:
        """What forbids an estimate even for rows that resemble the old."""
        if reason := self.unscored(scored):
            return reason
        for change in comparison.changes:
            if (
                change.kind == Kind.MOVES_ON
                and change.harm > _MOST_HARM_OF_TIME * comparison.stakes.alarm
            ):
                return f"the predictions depend on {change.column!r}, which has moved on"
        given = comparison.new.table.cells[:, self.reference.model._prediction_columns]
        if np.isnan(given).any(axis=1).mean() > _MOST_UNFAMILIAR:
            return "some of them have no prediction"
        was, now = comparison.old_outputs, comparison.new_outputs
        if self.squared_error is not None:
            # One such row can outweigh all the others, and be too rare for any test of shares.
            beyond = (np.abs(now - (was.max() + was.min()) / 2) - np.ptp(was)).clip(0)
            if (beyond**2).mean() > _MOST_FAR_ERROR * self.squared_error:
                return "some predictions lie far outside those of the reference rows"
        # A profile's predictions are out of fold. Trees need columns to imitate a model from.
        if self.reference.is_profile or (self.is_numeric and not comparison.old.positions):
            return ""
        if self.is_numeric and differ_in_roughness(comparison):
            return f"the reference rows' predictions look learned by heart. {_UNSEEN_ROWS}"
        if not self.is_numeric and differ_in_confidence(comparison):
            return f"the model is more or less sure of them than of the reference. {_UNSEEN_ROWS}"
        return ""

    def _from(
        self, rows: Mask, unvouched: float, reason: str, comparison: RowComparison, n_rows: int
    ) -> Expectation:
        # The new rows' own score varies by chance too, and the more the fewer they are.
        inflation = CROSS_VALIDATED if self.reference.is_profile else 1.0
        inflation += rows.sum() / (n_rows * (1 - unvouched))
        if comparison.groups:
            inflation *= len(comparison.old) / comparison.evidence.n_old
        scored = self.predictions.take(rows)
        figures, seed = {} if unvouched else self.figures, comparison.seed
        unseen = unseen_share(comparison.old, comparison.evidence)
        topics = unseen, unseen * comparison.share_from_texts
        return Expectation(
            unvouched, reason, scored, self.metrics, inflation, seed, figures, *topics
        )
