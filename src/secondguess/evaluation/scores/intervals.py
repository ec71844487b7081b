"""How far a score on some rows may be from the score on all such rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri, softmax, stdtrit

from secondguess.core.scoring.metrics import Metric, Predictions, calibration_bins
from secondguess.core.scoring.regression_metrics import Ratio
from secondguess.core.splitting.folds import effective_rows
from secondguess.evaluation.scores.tails import tail_reach
from secondguess.runtime.arrays import Codes, Floats, Indices

# More rows or groups than this are bundled at random, which keeps every error in the sums.
_MOST_UNITS = 1000
_STUDENTIZED_DRAWS = 1000
# With fewer rows or groups, draws repeat themselves too much to show the spread.
MIN_UNITS = 20
# The least variance that a draw is taken to have, as a share of that of all rows.
_LEAST_VARIANCE = 1e-3


class Resampling:
    """The bootstrap-t, with the same draws of rows, or of whole ``groups``, for any score.

    A sample that lacks its share of large errors looks both better and surer than it is, which
    plain resampling cannot see. Scaling each draw by its own spread can.
    """

    def __init__(self, rows: Predictions, groups: Codes | None, rng: np.random.Generator) -> None:
        unit_of = np.arange(len(rows.truth)) if groups is None else np.unique_inverse(groups)[1]
        n_units = min(n_distinct := int(unit_of.max()) + 1, _MOST_UNITS)
        self._rows, self._unit_of = rows, (rng.permutation(n_distinct) % n_units)[unit_of]
        self._counts = (
            rng.multinomial(n_units, np.full(n_units, 1 / n_units), _STUDENTIZED_DRAWS) * 1.0
        )

    def interval(self, ratio: Ratio, tail: float, variance_factor: float) -> Floats:
        """The low and high ends, each of which the true score passes with a chance of ``tail``."""
        terms = ratio.terms(self._rows)
        above, below = (
            np.bincount(self._unit_of, self._rows.weights * x).astype(float) for x in terms
        )
        if not below.any() or np.isnan(above).any():
            return np.full(2, np.nan)
        score = above.sum() / below.sum()
        parts = above - score * below
        error = np.sqrt(np.square(parts).sum()) / below.sum()
        steps = np.zeros(2)
        if error:
            steps = np.quantile(self._t_values(parts, below), [tail, 1 - tail])
            # A sample with more than its share of large errors is no surer than a normal one.
            steps = np.array([min(steps[0], ndtri(tail)), max(steps[1], ndtri(1 - tail))])
        reach = -steps * error * np.sqrt(variance_factor)
        if (above < 0).any():
            return np.sort(score + reach)
        # One huge error would take the low end to 0, though the draws that lack it score far more.
        sums = np.einsum("du,su->sd", self._counts, [above, below])
        least = np.divide(*sums[:, sums[1] > 0]).min(initial=score)
        floor = score * (least / score) ** np.sqrt(max(variance_factor, 1)) if score > 0 else 0
        ends = np.maximum(score + reach, floor)
        return np.sort([ratio.finish(end) for end in ends])

    def _t_values(self, parts: Floats, below: Floats) -> Floats:
        """How far each draw's ratio is from that of all rows, in its own standard errors."""
        sums = np.einsum(
            "du,su->sd", self._counts, [parts, below, parts**2, parts * below, below**2]
        )
        sums = sums[:, sums[1] > 0]
        shifts = sums[0] / sums[1]
        squares = sums[2] - 2 * shifts * sums[3] + shifts**2 * sums[4]
        # A draw of rows that are all alike has no spread of its own.
        return sums[0] / np.sqrt(np.maximum(squares, _LEAST_VARIANCE * np.square(parts).sum()))


CONFIDENCE = 0.95
_UPPER = (1 + CONFIDENCE) / 2
# Folds share training rows, so out-of-fold errors are not independent, and the final model is not
# any fold's. This much more variance allows for both.
CROSS_VALIDATED = 1.5
_DRAWS = 400
# More groups than this are bundled at random, since each costs a pass over the rows.
_MOST_BUNDLES = 50
# More rows than this are not resampled: the spread on a sample is scaled down instead.
_RESAMPLED_CELLS = 20_000
_MIN_RESAMPLED_ROWS = 2000
# How far periods' true scores differ, in one row's standard deviations. Any order of size between
# these is as likely beforehand.
_USUAL_DRIFT = 0.01, 1.0
_PERIODS_FOR_STUDENT = 4
_FEW_RANKED = 50


@dataclass(frozen=True)
class Estimate:
    score: float
    low: float
    high: float


def widest(first: Estimate, second: Estimate) -> Estimate:
    low, high = np.fmin(first.low, second.low), np.fmax(first.high, second.high)
    return Estimate(first.score, float(low), float(high))


def wilson(share: float, n_rows: float) -> Estimate:
    """Wilson's interval, which stays honest near 0 and 1, where resampling finds no spread."""
    if not n_rows or np.isnan(share):
        return Estimate(share, np.nan, np.nan)
    slack = ndtri(_UPPER) ** 2 / n_rows
    centre, reach = share + slack / 2, np.sqrt(slack * share * (1 - share) + slack**2 / 4)
    return Estimate(share, (centre - reach) / (1 + slack), (centre + reach) / (1 + slack))


def estimate(
    scores: dict[Metric, float],
    rows: Predictions,
    seed: int,
    *,
    groups: Codes | None = None,
    n_rows: int | None = None,
    inflation: float = 1.0,
    is_stratified: bool = False,
) -> dict[Metric, Estimate]:
    """Each score with its interval.

    ``rows`` gave the scores, or are a sample of the ``n_rows`` that did. With ``groups``, those
    are what is independent, and not the rows. ``inflation`` multiplies every variance.
    ``is_stratified`` says that the rows of each weight were drawn from a stratum of their own.
    """
    if not len(rows.truth):
        return {metric: Estimate(score, np.nan, np.nan) for metric, score in scores.items()}
    rng, scale = np.random.default_rng(seed), (n_rows or len(rows.truth)) / len(rows.truth)
    counts = {name: count * scale / inflation for name, count in share_counts(rows).items()}
    if is_stratified and not rows.is_numeric:
        counts["accuracy"] = _stratified_count(rows) * scale / inflation
    if rows.is_numeric:
        estimates = _of_numbers(scores, rows, groups, counts, inflation / scale, rng)
        estimates = _allowing_for_tails(estimates, rows)
    elif groups is not None:
        estimates = _by_jackknife(scores, rows, groups, counts, inflation, rng)
    else:
        others = {metric: score for metric, score in scores.items() if metric.name not in counts}
        estimates = _by_bootstrap(others, rows, scale, inflation, rng)
        estimates |= {m: wilson(scores[m], counts[m.name]) for m in scores.keys() - others}
    for metric, found in estimates.items():
        if metric.name == "cost":
            found = widest(found, _allowing_for_unseen(metric, found.score, counts["accuracy"]))
        elif metric.name == "top_tenth":  # If it holds all of a few rows, so does every draw.
            found = widest(found, wilson(found.score, counts["recall"] / scale))
        elif metric.name in ("auc", "gini") and rows.positive is not None:
            sizes = (counts[name] / scale for name in ("recall", "false_alarm_rate"))
            found = widest(found, _of_few_ranks(metric, found.score, *sizes))
        # Even true probabilities miss their bins by chance, so that error is measured too high.
        slack = _calibration_noise(rows) / np.sqrt(scale) if metric.basis == "bins" else 0
        low, high = np.clip([found.low - slack, found.high], *metric.bounds).tolist()
        estimates[metric] = Estimate(found.score, min(low, found.score), max(high, found.score))
    return {metric: estimates[metric] for metric in scores}


def _allowing_for_unseen(metric: Metric, cost: float, n_rows: float) -> Estimate:
    """Few rows may all lack some kind of mistake, and resampling then finds no spread. So about
    two more rows may have had either extreme of cost.
    """
    unseen = wilson(0, n_rows).high / 2
    low, high = (cost + unseen * (bound - cost) for bound in metric.bounds)
    return Estimate(cost, low, high)


def _of_few_ranks(metric: Metric, score: float, n_inside: float, n_outside: float) -> Estimate:
    """A class of few rows may lack any that ranks badly, which resampling cannot make up for.

    The AUC is the mean of those rows' ranks, and a rank varies a third as much as a coin's toss.
    """
    if not 0 < min(n_inside, n_outside) < _FEW_RANKED:
        return Estimate(score, score, score)
    least, span = metric.bounds[0], np.ptp(metric.bounds)
    found = wilson((score - least) / span, 3 * n_inside * n_outside / (n_inside + n_outside))
    return Estimate(score, least + span * found.low, least + span * found.high)


def across_folds(metric: Metric, scores: Floats, overlap: float, n_rows: int) -> Estimate:
    """The mean of the folds' scores, with the interval of the corrected resampled t-test.

    ``overlap`` is as for that test; at 1, the interval is for one more independent fold. Folds can
    agree by luck, so accuracy is never taken as surer than its ``n_rows`` allow.
    """
    known = scores[~np.isnan(scores)]
    if len(known) < 2:
        return Estimate(float(known[0]) if len(known) else np.nan, np.nan, np.nan)
    score, variance = float(known.mean()), known.var(ddof=1) * (1 / len(known) + overlap)
    low, high = _around(metric, score, stdtrit(len(known) - 1, _UPPER) * np.sqrt(variance))
    if metric.name == "accuracy":
        least = wilson(score, n_rows / CROSS_VALIDATED)
        low, high = min(low, least.low), max(high, least.high)
    return Estimate(score, *np.clip([low, high], *metric.bounds).tolist())


def for_next_period(
    estimates: dict[Metric, Estimate], n_rows: float, rows: Predictions, period_of: Codes
) -> dict[Metric, Estimate]:
    """Widened to hold the score of one more period. As they are, they are for ``n_rows`` rows."""
    left_out, widened = without_each(list(estimates), rows, period_of), dict(estimates)
    n_periods = len(left_out)
    variances = left_out.var(axis=0) * n_periods * (n_periods - 1)
    for (metric, found), variance in zip(estimates.items(), variances, strict=True):
        sides = [x for x in (found.score - found.low, found.high - found.score) if np.isfinite(x)]
        if any(sides) and np.isfinite(variance):
            of_row = np.mean(sides) / ndtri(_UPPER) * np.sqrt(n_rows)
            reach = of_row * _drift_reach(variance / of_row**2, n_periods, len(period_of))
            ends = np.clip(_around(metric, found.score, reach), *metric.bounds)
            widened[metric] = widest(found, Estimate(found.score, *ends))
    return widened


def _drift_reach(variance: float, n_periods: int, n_rows: int) -> float:
    """Half the predictive interval of a random-effects model, in one row's standard deviations.

    The ``variance`` of the periods' scores is partly their rows' luck, and partly drift. Student's
    t treats it all as unknown, and of two periods allows for drift far beyond any that occurs. With
    more periods it is a floor, since real drift comes in trends and jumps, which the model lacks.
    """
    drifts = np.geomspace(1e-4, 10 * max(np.sqrt(variance), 1), 400)
    totals, (least, most) = drifts**2 + n_periods / n_rows, _USUAL_DRIFT
    log_prior = -np.log1p((least / drifts) ** 2) - np.log1p((drifts / most) ** 2)
    chances = softmax(log_prior - (n_periods - 1) / 2 * (np.log(totals) + variance / totals))
    errors = np.sqrt(drifts**2 + totals / n_periods)
    reach = np.interp(_UPPER, ndtr(drifts[:, None] / errors) @ chances, drifts)
    student = stdtrit(n_periods - 1, _UPPER) * np.sqrt(variance * (1 + 1 / n_periods))
    return float(max(reach, student) if n_periods >= _PERIODS_FOR_STUDENT else reach)


def share_counts(rows: Predictions) -> dict[str, float]:
    """For each metric that is a plain share of some rows, how many rows those are worth."""
    among = {"covered" if rows.is_numeric else "accuracy": np.ones(len(rows.truth), bool)}
    if rows.positive is not None:
        inside = rows.truth == rows.positive
        among |= {"precision": rows.predicted == rows.positive, "selection_rate": among["accuracy"]}
        among |= {"recall": inside, "miss_rate": inside, "false_alarm_rate": ~inside}
    weights = {name: rows.weights[chosen] for name, chosen in among.items()}
    return {name: effective_rows(w) if w.any() else 0.0 for name, w in weights.items()}


def _stratified_count(rows: Predictions) -> float:
    """How many random rows would give the accuracy as closely as this stratified sample does."""
    weights, stratum, sizes = np.unique(rows.weights, return_inverse=True, return_counts=True)
    shares = weights * sizes / rows.weights.sum()
    hits = np.bincount(stratum, rows.truth == rows.predicted)
    overall = shares @ (hits / sizes)
    # One more row of the overall kind, since a stratum with no errors here may yet have some.
    rates = (hits + overall) / (sizes + 1)
    variance = shares**2 @ (rates * (1 - rates) / sizes)
    return float(
        overall * (1 - overall) / variance if variance > 1e-20 else 1 / (shares**2 @ (1 / sizes))
    )


def _of_numbers(
    scores: dict[Metric, float],
    rows: Predictions,
    groups: Codes | None,
    counts: dict[str, float],
    inflation: float,
    rng: np.random.Generator,
) -> dict[Metric, Estimate]:
    units = np.arange(len(rows.truth), dtype=np.int32) if groups is None else groups
    ratios = {m: m.compute for m in scores if isinstance(m.compute, Ratio)}
    if len(np.unique(units)) < MIN_UNITS:
        return _by_jackknife(scores, rows, units, counts, inflation, rng)
    estimates, draws = {}, Resampling(rows, groups, rng)
    for metric, ratio in ratios.items():
        ends = draws.interval(ratio, 1 - _UPPER, inflation) + (scores[metric] - ratio(rows))
        estimates[metric] = Estimate(scores[metric], *ends)
    others = {metric: score for metric, score in scores.items() if metric not in ratios}
    if groups is None and all(metric.name in counts for metric in others):
        return estimates | {m: wilson(score, counts[m.name]) for m, score in others.items()}
    return estimates | _by_jackknife(others, rows, units, counts, inflation, rng)


def _allowing_for_tails(
    estimates: dict[Metric, Estimate], rows: Predictions
) -> dict[Metric, Estimate]:
    """Only the scores of squared errors are at the mercy of a few rows."""
    reach, widened = tail_reach(rows), dict(estimates)
    for metric, found in estimates.items() if reach else []:
        if metric.name == "rmse":
            widened[metric] = replace(found, high=max(found.high, found.score * (1 + reach)))
        elif metric.name == "r2" and found.score < 1:
            # A huge target adds to the variance too, so at worst nothing is explained.
            least = max(1 - (1 - found.score) * (1 + reach) ** 2, min(found.score, 0))
            widened[metric] = replace(found, low=min(found.low, least))
    return widened


def _by_bootstrap(
    scores: dict[Metric, float],
    rows: Predictions,
    scale: float,
    inflation: float,
    rng: np.random.Generator,
) -> dict[Metric, Estimate]:
    few = _thinned(rows, rng)
    draws = (rng.poisson(1.0, len(few.truth)) for _ in range(_DRAWS))
    redrawn = (few.reweighted(few.weights * draw) for draw in draws if draw.any())
    spread = np.array([[metric.compute(each) for metric in scores] for each in redrawn])
    estimates = {}
    for (metric, score), found in zip(scores.items(), spread.T, strict=True):
        found = found[~np.isnan(found)]
        ends = np.quantile(found, [1 - _UPPER, _UPPER]) if len(found) else np.full(2, np.nan)
        n_scored = len(rows.truth) * (1 if metric.basis == "ranking" else scale)
        reach = (ends - metric.compute(few)) * np.sqrt(inflation * len(few.truth) / n_scored)
        estimates[metric] = Estimate(score, *(score + reach))
    return estimates


def without_each(metrics: list[Metric], rows: Predictions, unit_of: Codes | Indices) -> Floats:
    """The jackknife's scores, of shape (units, metrics)."""
    rests = (rows.reweighted(rows.weights * (unit_of != unit)) for unit in np.unique(unit_of))
    return np.array([[metric.compute(rest) for metric in metrics] for rest in rests])


def _by_jackknife(
    scores: dict[Metric, float],
    rows: Predictions,
    groups: Codes,
    counts: dict[str, float],
    inflation: float,
    rng: np.random.Generator,
) -> dict[Metric, Estimate]:
    """Student's t on the scores without each group. Resampling few groups finds too little."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    n = min(len(distinct), _MOST_BUNDLES)
    if n < 2:
        return {metric: Estimate(score, np.nan, np.nan) for metric, score in scores.items()}
    bundle_of = (rng.permutation(len(distinct)) % n)[group_of]
    spread = without_each(list(scores), rows, bundle_of)
    variances, t = (n - 1) * spread.var(axis=0) * inflation, stdtrit(n - 1, _UPPER)
    estimates = {}
    for (metric, score), variance in zip(scores.items(), variances, strict=True):
        if metric.name in counts:
            # As many independent rows as would vary so much. If nothing varies, one for a group.
            worth = score * (1 - score) / variance if variance > 1e-20 else len(distinct)
            worth = min(worth, counts[metric.name]) * (ndtri(_UPPER) / t) ** 2
            estimates[metric] = wilson(score, worth)
        else:
            estimates[metric] = Estimate(score, *_around(metric, score, t * np.sqrt(variance)))
    return estimates


def _around(metric: Metric, score: float, reach: float) -> Floats:
    """``score`` give or take ``reach``, and further away from a bound, where scores are skewed."""
    (least, most), sides = metric.bounds, np.array([-reach, reach])
    if not (least < score < most and np.isfinite(least)):
        return score + sides
    if np.isinf(most):
        # An error varies by factors, so it stays clear of 0.
        low, high = least + (score - least) * np.exp(np.clip(sides / (score - least), -2, 1))
        return np.array([low, max(high, score + reach)])
    share, span = (score - least) / (most - least), most - least
    steps = np.clip(sides / span / (share * (1 - share)), -1, 1)
    skewed = least + span * expit(logit(share) + steps)
    return np.array([min(skewed[0], score - reach), max(skewed[1], score + reach)])


def _calibration_noise(rows: Predictions) -> float:
    """The calibration error that these probabilities would show if they were true."""
    squares, expected, _ = calibration_bins(replace(rows, weights=rows.weights**2))
    variances = expected * (1 - expected / np.where(squares > 0, squares, 1))
    return float(np.sqrt(2 / np.pi * variances.clip(0)).sum() / rows.weights.sum())


def _thinned(sample: Predictions, rng: np.random.Generator) -> Predictions:
    """Few enough rows to resample quickly, but if possible a hundred of the rarest class."""
    sizes = np.bincount(sample.truth)
    wanted = max(_RESAMPLED_CELLS // max(len(sample.scored_classes), 1), _MIN_RESAMPLED_ROWS)
    wanted = max(wanted, min(100 * len(sample.truth) // sizes[sizes > 0].min(), 5 * wanted))
    return sample.take(rng.permutation(len(sample.truth))[:wanted])
