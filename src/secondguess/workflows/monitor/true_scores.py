"""The true scores and base rates of labelled rows, beside those that the model promised.

Both are uncertain, so a gap is judged by both intervals, combined as in Newcombe's method.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from secondguess.core.estimators.profile import MEAN
from secondguess.core.scoring.metrics import Metric, Predictions
from secondguess.core.splitting.folds import design_effect, effective_rows
from secondguess.evaluation.scores.intervals import (
    CONFIDENCE,
    CROSS_VALIDATED,
    Estimate,
    wilson,
)
from secondguess.runtime.arrays import Codes, Floats, Mask
from secondguess.workflows.monitor.estimating import MIN_SCORED_ROWS, Scorer, estimates_of

# The chance of a false alarm from any score, and from any base rate. With that of the columns'
# tests, it stays under 1 in 20.
_SCORE_LEVEL, _RATE_LEVEL = 0.03, 0.01
_TAIL = (1 - CONFIDENCE) / 2
_Z = -ndtri(_TAIL)
# A score holds if the labels rule out a fall this large: of a share, or as a part of the promise.
_FALL_OF_SHARE, _FALL_OF_LOSS, _FALL_IN_UNITS = 0.05, 0.2, 0.1
# With fewer rows of a class, resampling finds too little spread in that class's scores.
_LEAST_OF_CLASS = 10
_LEAST_TO_HOLD, _FEW_UNLABELLED = 100, 0.5
# A season has a promise of its own if its losses are this many standard errors from the others'.
_SEASONS_DIFFER = 1.65
_MOST_BANDS, _ROWS_A_BAND = 20, 50
_MOST_UNMATCHED = 0.1
BASE_RATE = "base_rate"


@dataclass(frozen=True)
class Check:
    """A figure of the labelled rows. A base rate's ``metric`` has a sign of 0, and comes with the
    mean of what was ``predicted``. ``level`` is the chance of a false finding.
    """

    metric: Metric
    found: Estimate
    promised: Estimate | None = None
    level: float = 0.0
    # Few groups make for intervals with longer tails.
    degrees_of_freedom: float = np.inf
    predicted: float = np.nan
    # For a base rate: that of the reference rows whose predictions were like these.
    of_like_rows: Estimate | None = None

    @property
    def is_rate(self) -> bool:
        return not self.metric.sign

    @property
    def direction(self) -> int:
        """1 if it is above the promise by more than chance, -1 if below, and else 0."""
        return self.direction_from(self.promised)

    @property
    def fails(self) -> bool:
        """A score that has risen is no alarm."""
        return self.direction not in (0, self.metric.sign)

    def holds(self, unlabelled_share: float) -> bool:
        """Whether the score of all the rows is known to be at most a little below the promise."""
        if self.promised is None or self.fails or not self.level:
            return False
        metric, promised = self.metric, self.promised.score
        slack = (_FALL_IN_UNITS if metric.has_units else _FALL_OF_LOSS) * abs(promised)
        slack = _FALL_OF_SHARE if metric.is_share else slack
        doubt = self._reach(Estimate(*[promised] * 3), -metric.sign, 1 - CONFIDENCE)
        fall = metric.sign * (promised - self.found.score)
        return bool(fall + max(doubt * np.sqrt(unlabelled_share), slack / 2) <= slack)

    def direction_from(self, other: Estimate | None) -> int:
        if other is None or not self.level:
            return 0
        side = int(np.sign(gap := self.found.score - other.score))
        return side * bool(abs(gap) > self._reach(other, -side, self.level))

    def _reach(self, other: Estimate, side: int, chance: float) -> float:
        """How far the true gap from ``other`` may be above (1) or below (-1) what was found."""
        found, freedom = self.found, self.degrees_of_freedom
        own, theirs = (found.high, other.low) if side > 0 else (found.low, other.high)
        stretch = stdtrit(freedom, chance) / stdtrit(freedom, _TAIL)
        return float(np.hypot(own - found.score, theirs - other.score) * stretch)


@dataclass(frozen=True, eq=False)
class LabelledPredictions:
    """Of ``n_rows`` rows, or of a sample of them. The rows of one of the ``groups`` go together.

    ``difference`` says how they are unlike the rows without a label, if they are.
    """

    rows: Predictions
    n_rows: int
    groups: Codes | None = None
    difference: str = ""
    are_picked: bool = False
    trained_share: float = 0.0

    @property
    def degrees_of_freedom(self) -> float:
        return np.inf if self.groups is None else max(len(np.unique(self.groups)) - 1, 1)


@dataclass(frozen=True)
class TrueScores:
    """``unpromised`` says why the scores have nothing to be compared with, if so."""

    n_rows: int
    unlabelled_share: float
    checks: tuple[Check, ...]
    difference: str = ""
    unpromised: str = ""
    trained_share: float = 0.0
    n_scored: int = 0
    has_other_exposures: bool = False

    @property
    def scores(self) -> list[Check]:
        return [check for check in self.checks if not check.is_rate]

    @property
    def hold(self) -> bool:
        is_fair = self.n_rows >= _LEAST_TO_HOLD and not (self.difference or self.trained_share)
        return (
            is_fair
            and bool(self.scores)
            and all(x.holds(self.unlabelled_share) for x in self.scores)
        )

    @property
    def need_no_more(self) -> bool:
        """Whether more labels would tell little more."""
        has_most = self.unlabelled_share < _FEW_UNLABELLED
        return self.n_rows >= MIN_SCORED_ROWS and (has_most or bool(self.unpromised))


def true_scores(
    labelled: LabelledPredictions,
    n_rows: int,
    scorer: Scorer,
    season: Mask | None,
    share: float,
    seed: int,
    has_other_exposures: bool = False,
) -> TrueScores:
    """Of the labelled among ``n_rows`` rows. ``season`` marks the reference rows of their time of
    year, and ``share`` is their part of the run's chance of a false alarm.
    """
    in_season = scorer if season is None else scorer.take(season)
    if season is not None and _has_own_score(scorer, season):
        scorer = in_season
    known, new, groups = scorer.reference, labelled.rows, labelled.groups
    is_tested = len(new.truth) >= MIN_SCORED_ROWS
    old, unpromised = scorer.predictions.take(scorer.scored), scorer.unscored(scorer.scored)
    alike = None if unpromised or not is_tested else _like(old, new)
    figures = scorer.figures
    if has_other_exposures:
        # A deviance hangs on the few rows that have a claim.
        if alike is not None and np.count_nonzero(alike.truth) >= MIN_SCORED_ROWS:
            old, figures = alike, _without_luck(scorer, alike)
        else:
            unpromised = unpromised or "the reference has too few rows of a like exposure"
    elif labelled.difference and alike is not None:  # As when only approved loans get an outcome.
        old, figures = alike, {}
    found = estimates_of(
        scorer.true_metrics, new, seed, {}, groups=groups, is_stratified=labelled.are_picked
    )
    promised: dict[Metric, Estimate] = {}
    if not unpromised:
        # The reference keeps no groups, so its rows are taken to go together as the new ones do.
        costs = scorer.objective.row_costs(new)
        inflation = design_effect(costs - costs.mean(), groups)
        if known.is_profile and (profile := known.model.profile_):
            inflation = CROSS_VALIDATED * max(inflation, profile.design_effect)
        promised = estimates_of(found, old, seed, figures, inflation=inflation)
    tested = [x for x in promised if is_tested and _has_enough(x, new) and _has_enough(x, old)]
    level = share * _SCORE_LEVEL / max(len(tested), 1)
    freedom = labelled.degrees_of_freedom
    checks = [Check(x, found[x], promised.get(x), level * (x in tested), freedom) for x in found]
    usual, mean = in_season.predictions.take(in_season.reference.has_truth), None
    if has_other_exposures:
        mean = float(np.average(new.predicted, None, new.weights))
    elif old is alike:
        usual = old
    else:
        mean = in_season.reference.figures.get(MEAN)
    rate_level = share * _RATE_LEVEL * is_tested
    checks += _base_rates(labelled, scorer, usual, alike, rate_level, mean, has_other_exposures)
    doubts = labelled.difference, unpromised, labelled.trained_share
    unlabelled = max(1 - labelled.n_rows / n_rows, 0)
    return TrueScores(
        labelled.n_rows, unlabelled, tuple(checks), *doubts, len(new.truth), has_other_exposures
    )


def _without_luck(scorer: Scorer, alike: Predictions) -> dict[str, float]:
    """The scores of some of a profile's rows, scaled by how all training rows differ from those.

    A profile that drew few large claims would else promise too much, in every run.
    """
    sample = scorer.predictions.take(scorer.scored)
    return {
        x.name: x.compute(alike) * scorer.figures[x.name] / of_sample
        for x in scorer.true_metrics
        if x.name in scorer.figures and (of_sample := x.compute(sample))
    }


def _has_own_score(scorer: Scorer, season: Mask) -> bool:
    """If not, all the rows make a surer promise than the season's few."""
    if scorer.unscored(scorer.scored & season) or scorer.unscored(scorer.scored & ~season):
        return False
    costs = scorer.objective.row_costs(scorer.predictions.take(scorer.scored))
    own, others = costs[season[scorer.scored]], costs[~season[scorer.scored]]
    error = costs.std() * np.sqrt(1 / len(own) + 1 / len(others))
    return bool(abs(own.mean() - others.mean()) > _SEASONS_DIFFER * error)


def _has_enough(metric: Metric, rows: Predictions) -> bool:
    if rows.positive is None or not (
        metric.is_per_class or metric.name in ("cost", "mcc", "kappa")
    ):
        return True
    return bool((rows.truth == rows.positive).sum() >= _LEAST_OF_CLASS)


def rate_metrics(scorer: Scorer) -> dict[int, Metric]:
    """By the column of outputs that predicts each: the mean of a number, or classes' shares."""
    target = scorer.reference.model.target_

    def metric(name: str, title: str) -> Metric:
        is_share = target.is_nominal
        return Metric(name, title, lambda _: np.nan, is_share, sign=0, has_units=not is_share)

    if scorer.is_numeric:
        return {0: metric(BASE_RATE, f"mean {target.name or 'target'}")}
    if len(target.values) == 2:
        code = 1 if scorer.objective.positive is None else scorer.objective.positive
        return {code: metric(BASE_RATE, f"share of {target.values[code]!r}")}
    commonest = np.argsort(-scorer.outputs.mean(axis=0), kind="stable").tolist()
    labels = {code: target.values[code] for code in commonest}
    return {code: metric(f"{BASE_RATE}({x})", f"share of {x!r}") for code, x in labels.items()}


def _base_rates(
    labelled: LabelledPredictions,
    scorer: Scorer,
    usual: Predictions,
    alike: Predictions | None,
    level: float,
    mean: float | None,
    is_scaled: bool,
) -> list[Check]:
    """A ``mean`` is promised in place of the ``usual`` rows' own. It is that of all the rows that
    those were drawn from, or else it ``is_scaled`` to the new rows' exposures.
    """
    new, groups, metrics = labelled.rows, labelled.groups, rate_metrics(scorer)
    freedom = labelled.degrees_of_freedom
    checks = []
    for code, metric in metrics.items():
        values = _outcomes(new, code)
        effect = design_effect(
            new.weights * (values - np.average(values, None, new.weights)), groups
        )
        # A few groups give only a rough idea of how much they differ.
        effect *= (1 + 1 / freedom) * (stdtrit(freedom, _TAIL) / _Z) ** 2
        # A sample that lacks the rare large values looks surer than it is.
        spreads = [_outcomes(x, code).std() if len(x.truth) else 0.0 for x in (new, usual)]
        factor = 1.0
        if is_scaled and mean is not None and usual.truth.any():
            factor = abs(mean / usual.truth.mean())
        # A total's variance grows with its exposure, as its mean does.
        spread = max(spreads[0], spreads[1] * np.sqrt(factor))
        found, of_like_rows = (
            _mean(x, code, spread, effect) if x is new or _is_enough(x) else None
            for x in (new, alike)
        )
        assert found is not None
        promised = None
        if _is_enough(usual):
            promised = _mean(usual, code, spread / np.sqrt(factor or 1), effect)
            if mean is not None:
                reach = (promised.high - promised.score) * factor
                promised = Estimate(mean, mean - reach, mean + reach)
        predicted = float(np.average(new.probabilities[:, code], None, new.weights))
        each = level / 2 / len(metrics)
        checks.append(Check(metric, found, promised, each, freedom, predicted, of_like_rows))
    return checks


def _is_enough(rows: Predictions | None) -> bool:
    return rows is not None and len(rows.truth) >= MIN_SCORED_ROWS


def _outcomes(rows: Predictions, code: int) -> Floats:
    return np.asarray(rows.truth if rows.is_numeric else rows.truth == code, np.float64)


def _mean(rows: Any, code: int, spread: float, effect: float) -> Estimate:
    mean = float(np.average(_outcomes(rows, code), None, rows.weights))
    worth = effective_rows(rows.weights) / effect
    if not rows.is_numeric:
        return wilson(mean, worth)
    reach = _Z * spread / np.sqrt(worth)
    return Estimate(mean, mean - reach, mean + reach)


def _like(old: Predictions, new: Predictions) -> Predictions | None:
    """The old rows, weighted so that their predictions are spread as the new rows' are."""
    before, after = _places(old), _places(new)
    n_bands = np.clip(len(after) // _ROWS_A_BAND, 2, _MOST_BANDS)
    edges = np.unique(np.quantile(after, np.arange(1, n_bands) / n_bands, method="nearest"))
    weights = old.weights * ((before >= after.min()) & (before <= after.max()))
    bands = [np.searchsorted(edges, x, "right") for x in (before, after)]
    was, now = (
        np.bincount(*x, len(edges) + 1) for x in zip(bands, (weights, new.weights), strict=True)
    )
    if now[was == 0].sum() > _MOST_UNMATCHED * now.sum():
        return None
    weights = weights * (now / np.where(was > 0, was, 1))[bands[0]]
    found = replace(old, weights=weights).take(weights > 0)
    return found if _is_enough(found) else None


def _places(rows: Predictions) -> Floats:
    """On one line: by the number or the probability, or else by class and then by confidence."""
    outputs = rows.probabilities
    if rows.is_numeric or not outputs[:, 2:].any():
        return outputs[:, 0]
    return np.asarray(2 * rows.predicted + outputs.max(axis=1))
