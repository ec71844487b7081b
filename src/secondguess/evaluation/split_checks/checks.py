"""Finding drift, entities and overlapping labels, by a quick model's scores on stricter splits.

If a target sums up a window of time, such as "buys in the next 90 days", an entity's rows whose
windows overlap have alike targets. They grow apart steadily until the rows are a window apart, and
then hardly at all. So the gap is the lag at which their variogram levels off.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

from secondguess.core.scoring.metrics import METRICS, Metric, Predictions
from secondguess.core.scoring.regression_metrics import REGRESSION_METRICS, numeric_predictions
from secondguess.core.splitting.folds import Fold, inner_folds
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.parallel import random_generator, spawn_seeds
from secondguess.table.examples import Examples
from secondguess.table.preparing.dates import are_dates, seconds_of
from secondguess.table.preparing.planning import is_time_name, name_words
from secondguess.table.schema import Column
from secondguess.table.text.near_copies import has_long_texts

PROBE_ROWS = 3000
PROBE_FOLDS = 4
_TREES = 12
_MAX_TRIED_COLUMNS = 12
_STANDARD_ERRORS = 3.0
# A fall matters if it adds this share to what the score lacked of 1, or to an error.
_MIN_RELATIVE_FALL = 0.2


@dataclass(frozen=True)
class Fall:
    """A score on ``n_rows`` rows, and a worse one under a stricter test."""

    metric: Metric
    before: float
    after: float
    n_rows: int

    @property
    def size(self) -> float:
        return self.metric.sign * (self.before - self.after)


def shuffled_predictions(examples: Examples) -> Predictions:
    """Any groups stay whole."""
    return held_out_predictions(examples, inner_folds(examples, PROBE_FOLDS, 0))


def held_out_predictions(examples: Examples, folds: Iterable[Fold]) -> Predictions:
    """From a few extremely randomised trees. They are scikit-learn's, which need no compiling."""
    cells = _ranks(examples.table.cells)
    n_tried = min((cells.shape[1] + 1) // 2, _MAX_TRIED_COLUMNS)
    sums = np.zeros((len(examples), examples.n_outputs))
    tested = np.zeros(len(examples), bool)
    kind = ExtraTreeRegressor if examples.is_numeric else ExtraTreeClassifier
    for train, test in folds:
        known, y, new = cells[train], examples.y[train], cells[test]
        tested[test] = True
        for seed in spawn_seeds(0, _TREES):
            tree = kind(max_features=n_tried, random_state=seed)
            tree.fit(known, y, examples.weights[train], check_input=False)
            if examples.is_numeric:
                sums[test, 0] += tree.predict(new, check_input=False)
            else:
                sums[np.ix_(test, tree.classes_)] += tree.predict_proba(new, check_input=False)
    if examples.is_numeric:
        return numeric_predictions(examples.y, sums[:, 0] / _TREES, examples.weights).take(tested)
    likeliest = sums.argmax(axis=1).astype(np.int32)
    return Predictions(examples.y, likeliest, sums / _TREES, examples.weights).take(tested)


def find_fall(
    before: Predictions,
    after: Predictions,
    min_fall: float = 0.03,
    strictness: float = 1.0,
    n_errors: float = _STANDARD_ERRORS,
) -> Fall | None:
    """A fall too large to ignore or to put down to chance: in accuracy, AUC or MAE.

    ``strictness`` scales the least fall that matters, and chance explains ``n_errors`` standard
    errors.
    """
    falls = _rises_in_error if before.is_numeric else _falls_in_score
    for fall, least, error in falls(before, after, min_fall):
        if fall.size > max(strictness * least, n_errors * error):
            return fall
    return None


def _falls_in_score(
    before: Predictions, after: Predictions, min_fall: float
) -> Iterator[tuple[Fall, float, float]]:
    sizes = [np.bincount(rows.truth) for rows in (before, after)]
    evidence = {"accuracy": [each.sum() for each in sizes]}
    if all(np.count_nonzero(each) == 2 for each in sizes):  # A rare class hides in accuracy.
        evidence["auc"] = [each[each > 0].min() for each in sizes]
    for name, n_rows in evidence.items():
        scores = np.array([METRICS[name].compute(rows) for rows in (before, after)])
        # For the AUC, with the rarer class's rows, this bounds the standard error.
        error = np.sqrt((scores * (1 - scores) / n_rows).sum())
        least = max(min_fall, _MIN_RELATIVE_FALL * (1 - scores[0]))
        yield (
            Fall(METRICS[name], float(scores[0]), float(scores[1]), len(before.truth)),
            least,
            error,
        )


def _rises_in_error(
    before: Predictions, after: Predictions, min_fall: float
) -> Iterator[tuple[Fall, float, float]]:
    """By the MAE, which a few wild rows move less than the RMSE."""
    metric = REGRESSION_METRICS["mae"]
    fall = Fall(metric, metric.compute(before), metric.compute(after), len(before.truth))
    # If most predictions err one way, as for sparse claims, the luck of their level counts too.
    # It is about twice that of a mean, since the leaves that large amounts rule vary in size.
    errors = before.predicted - before.truth
    of_level = 2 * abs(np.sign(errors).mean()) * errors.std() / np.sqrt(len(errors))
    of_rows = (np.abs(x.predicted - x.truth).std() / np.sqrt(len(x.truth)) for x in (before, after))
    error = np.hypot(*(x + of_level for x in of_rows))
    spread = np.abs(before.truth - np.median(before.truth)).mean()
    yield fall, max(min_fall * spread, _MIN_RELATIVE_FALL * fall.before), error


def _ranks(cells: Floats) -> np.ndarray:
    """Each cell's place among its column's values, missing ones last. Any scale fits a float32."""
    places = [np.unique(column, return_inverse=True)[1] for column in cells.T]
    return np.column_stack(places).astype(np.float32)


# Dates that say nothing of when a row was made.
_OTHER_DATE = re.compile(r"\b(?:birth\w*|born|dob|built|founded)\b")
_MAX_DATE_COLUMNS = 2
# A file is sorted by class if the class changes this rarely, as a share of how often it would by
# chance. That allows for a few sorted files joined together.
_SORTED_CHANGES = 0.25


def find_drift(examples: Examples, may_be_in_order: bool) -> tuple[int | None, Fall] | None:
    """The time column, or None for the rows' order, whose latest rows the probe scores worse on."""
    random, shuffled = random_generator(0), None
    sample = examples.take(random.permutation(len(examples))[:PROBE_ROWS])
    for column, times in _orders(examples, may_be_in_order):
        if _is_sorted_by_target(examples, times) or times.min() == times.max():
            continue
        # The last fold alone, since it can learn from as many rows as a shuffled one does.
        *_, latest = inner_folds(replace(examples, times=times), PROBE_FOLDS - 1, 0)
        train = random.permutation(latest.train)[: PROBE_ROWS - PROBE_ROWS // PROBE_FOLDS]
        rows = np.append(train, random.permutation(latest.test)[:PROBE_ROWS])
        fold = Fold(*np.split(np.arange(len(rows)), [len(train)]))
        shuffled = shuffled or shuffled_predictions(sample)
        if fall := find_fall(shuffled, held_out_predictions(examples.take(rows), [fold])):
            return column, fall
    return None


def _orders(examples: Examples, may_be_in_order: bool) -> Iterator[tuple[int | None, Floats]]:
    table, n_dates = examples.table, 0
    for position, column in enumerate(table.schema):
        cells = table.cells[:, position]
        is_sorted = _is_sorted(column, cells)
        is_named = is_time_name(column.name)
        is_time = _holds_dates(column) or (is_sorted and is_named and not column.is_nominal)
        if is_time and not _OTHER_DATE.search(name_words(column.name)):
            times = seconds_of(column, cells)
            if not np.isnan(times).any() and (n_dates := n_dates + 1) <= _MAX_DATE_COLUMNS:
                yield position, times
        # Sorting by a feature makes the last rows differ too, and has nothing to do with time.
        may_be_in_order &= not is_sorted or (is_named and column.is_nominal)
    if may_be_in_order:
        yield None, np.arange(len(table), dtype=np.float64)


def _holds_dates(column: Column) -> bool:
    return column.kind == "date" or (column.is_nominal and are_dates(list(column.values)))


def _is_sorted(column: Column, cells: Floats) -> bool:
    """Whether the rows go by this column: numbers in order, or each category in one run."""
    steps = _directions(known := cells[~np.isnan(cells)])
    n_changes = int(np.count_nonzero(steps))
    if column.is_nominal:
        return 0 < n_changes < len(np.unique(known))
    return n_changes > 0 and bool((steps >= 0).all() or (steps <= 0).all())


def _is_sorted_by_target(examples: Examples, times: Floats) -> bool:
    y = examples.y
    in_order = y[np.lexsort((random_generator(0).random(len(y)), times))]
    if examples.is_numeric:  # A trend goes up and down on its way.
        rises, falls = (np.count_nonzero(_directions(in_order) == sign) for sign in (1, -1))
        return bool(min(rises, falls) < _SORTED_CHANGES * max(rises, falls))
    by_chance = 1 - np.square(np.bincount(y) / len(y)).sum()
    return bool(np.mean(in_order[1:] != in_order[:-1]) < _SORTED_CHANGES * by_chance)


def _directions(numbers: np.ndarray) -> np.ndarray:
    """The sign of each step. Not by subtracting, which can overflow."""
    return (numbers[1:] > numbers[:-1]).astype(np.int8) - (numbers[1:] < numbers[:-1])


_ENTITY_NAME = re.compile(
    r"\b(?:id|code|key|no|nr|number|customer|client|user|patient|subject|participant|person|speaker"
    r"|site|hospital|clinic|school|store|device|machine|batch)$"
)
# Categories are fewer than this, and their sizes vary by more than this share of the mean.
_MOST_CATEGORIES, _UNEVEN = 100, 0.5
_MIN_ENTITIES = 8
# A commoner value is a category, which new rows will have too.
_MAX_SHARE = 0.2
_MIN_REPEATED_SHARE = 0.3
_PAIRS = 2000
# How much closer the rows of one value must be than those of neighbouring values.
_MIN_CLOSENESS = 0.15
_SUSPECTS = 2
# Holding out the values of any useful column costs a little.
_MIN_FALL = 0.05
# An identifier that repeats is known to name an entity, so this share of the usual fall is enough.
_OF_IDENTIFIERS = 1 / 3
# With fewer values than this, or more rows to each, a column that predicts is just a good feature.
_MANY_ENTITIES, _FEW_ROWS_EACH = 50, 30


def find_entity(examples: Examples, used: Collection[str]) -> tuple[int, Fall] | None:
    """The column whose values, when held out whole, lower the probe's score the most.

    A smaller fall will do for an identifier, which is a column that the model has not ``used``.
    """
    names = examples.table.schema.names
    falls = {x: _fall(examples, x, names[x] not in used) for x in suspects(examples)}
    found = [(column, fall) for column, fall in falls.items() if fall is not None]
    return max(found, key=lambda pair: pair[1].size, default=None)


def suspects(examples: Examples, fractions: bool = False) -> list[int]:
    """The columns of many repeated values whose rows are the most alike.

    They hold labels or whole numbers, unless ``fractions`` may stand in for an identifier.
    """
    found = []
    for position, column in enumerate(examples.table.schema):
        cells = examples.table.cells[:, position]
        is_fraction = bool((cells % 1 > 0).any())
        if column.kind == "date" or (is_fraction and not fractions):
            continue
        _, codes, sizes = np.unique(cells, return_inverse=True, return_counts=True)
        is_spread = len(sizes) >= _MIN_ENTITIES and sizes.max() <= _MAX_SHARE * len(cells)
        if is_spread and sizes[sizes > 1].sum() >= _MIN_REPEATED_SHARE * len(cells):
            found.append((is_fraction, -_closeness(examples, position, codes), position))
    return [column for _, far, column in sorted(found) if -far > _MIN_CLOSENESS][:_SUSPECTS]


def may_be_feature(column: Column, cells: Floats) -> bool:
    """Whether a column's few values may be sizes or categories, which new rows will have too.

    A few entities are named as such, or else have about as many rows each.
    """
    values, sizes = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if _ENTITY_NAME.search(name_words(column.name)) or _are_many_and_small(sizes):
        return False
    is_coded = column.is_nominal or 2 * len(values) > np.ptp(values)
    is_uneven = len(sizes) < _MOST_CATEGORIES and sizes.std() > _UNEVEN * sizes.mean()
    return bool(is_uneven or not is_coded)


def _are_many_and_small(sizes: Indices, share: float = 1.0) -> bool:
    """Of a table of which this ``share`` of the rows is at hand."""
    if len(sizes) < _MANY_ENTITIES:
        return False
    return bool(1 + (np.median(np.repeat(sizes, sizes)) - 1) / share <= _FEW_ROWS_EACH)


def _closeness(examples: Examples, column: int, codes: Indices) -> float:
    """How much more alike two rows of one value are than two of neighbouring values, up to 1.

    Neighbours are the yardstick because a measurement's are alike too, and an identifier's are not.
    """
    random, sizes = random_generator(0), np.bincount(codes)
    order, starts = np.argsort(codes, kind="stable"), np.cumsum(sizes) - sizes
    places = random.choice(np.flatnonzero(sizes[codes[order]] > 1), _PAIRS)
    own = codes[order[places]]
    beside = np.where(own + 1 < len(sizes), own + 1, own - 1)
    others = (places - starts[own] + random.integers(1, sizes[own])) % sizes[own]
    rows, same = order[places], order[starts[own] + others]
    different = order[starts[beside] + random.integers(sizes[beside])]

    strata = examples.strata

    def distances(partners: Indices) -> np.ndarray:
        """The mean in each column, and lastly in the target."""
        a, b = examples.table.cells[rows], examples.table.cells[partners]
        apart = np.nan_to_num(np.abs(a / 2 - b / 2)) / _PAIRS
        apart = np.where(examples.table.schema.is_nominal, (apart > 0) / _PAIRS, apart)
        steps = np.abs(strata[rows] - strata[partners])
        of_target = np.mean(steps if examples.is_numeric else steps > 0)
        return np.append(np.delete(apart.sum(axis=0), column), of_target)

    within, between = distances(same), distances(different)
    gains = np.where(between > 0, 1 - within / np.where(between > 0, between, 1), 0)
    # A few columns are enough to recognise an entity by.
    of_columns = np.sort(gains[:-1])[-3:].mean() if len(gains) > 1 else 0.0
    return float(max(gains[-1], of_columns))


def _fall(examples: Examples, column: int, is_identifier: bool) -> Fall | None:
    _, codes, sizes = np.unique(
        examples.table.cells[:, column], return_inverse=True, return_counts=True
    )
    sample = replace(examples, groups=codes.astype(np.int32)).take(_whole_groups(codes, sizes))
    share = len(examples) / examples.whole.n_rows if examples.whole else 1.0
    if is_identifier or not _are_many_and_small(sizes, share):
        # Then it is an entity only if the other columns give it away.
        if len(sample.table.schema) == 1:
            return None
        others = np.delete(np.arange(len(sample.table.schema)), column)
        sample = sample.with_table(sample.table.select(others))
    elif has_long_texts(sample.table.schema[column]):
        # A model learns such a text by heart, which the probe does only if it has nothing else.
        sample = sample.with_table(sample.table.select([column]))
    strict = held_out_predictions(sample, inner_folds(sample, PROBE_FOLDS, 0))
    shuffled = shuffled_predictions(replace(sample, groups=None))
    return find_fall(shuffled, strict, _MIN_FALL, _OF_IDENTIFIERS if is_identifier else 1)


def _whole_groups(codes: Indices, sizes: Indices) -> Indices:
    """A sample that keeps small groups whole, and thins large ones so that many are in it."""
    random = random_generator(0)
    most = max(PROBE_ROWS / len(sizes), _FEW_ROWS_EACH)
    rows = np.flatnonzero(random.random(len(codes)) * sizes[codes] < most)
    return rows[np.argsort(random.permutation(len(sizes))[codes[rows]], kind="stable")][:PROBE_ROWS]


_MOST_ROWS, _MIN_PAIRS, _CLASSES, _SPANS = 50_000, 50, 4, 50
# Each row is paired with those of its entity that are this many rows later.
_STEPS = np.unique(np.geomspace(1, 1000, 60).round().astype(np.intp))
# Of the whole span of time. A longer gap would leave too little to score by.
_LONGEST = 0.7
# A rise under this share of that from no lag to the shortest is slow change, not overlap.
_LEVEL = 0.1
_RISE_STANDARD_ERRORS = 3.0
# Targets that stay alike for longer than this do so by nature, as salaries do.
_MOST_YEARS = 3


def find_gap(examples: Examples, entities: Codes | Indices, clock: Column | None) -> float:
    """In the units of the times, or 0 if the targets show no overlap."""
    assert examples.times is not None
    chosen = np.argsort(random_generator(0).permutation(entities.max() + 1)[entities])[:_MOST_ROWS]
    rows = chosen[np.lexsort((examples.times[chosen], entities[chosen]))]
    pairs = _pairs(entities[rows], examples.times[rows], _residuals(examples.take(rows)))
    pairs = pairs[(pairs["lag"] > 0) & (pairs["lag"] <= _LONGEST * np.ptp(examples.times))]
    if len(pairs) < 2 * _MIN_PAIRS:
        return 0.0
    # Lags count in usual steps, so that months of any length fall together.
    step = pairs["lag"][pairs["rows"] == pairs["rows"].min()].median()
    band = np.searchsorted(_STEPS, (pairs["lag"] / step).round())
    bands = pairs.groupby(band).agg(
        lag=("lag", "mean"),
        least=("lag", "min"),
        apart=("apart", "mean"),
        error=("apart", "sem"),
        size=("apart", "size"),
    )
    lag, least, apart, error, _ = bands[bands["size"] >= _MIN_PAIRS].to_numpy().T
    if len(lag) < 2:
        return 0.0
    end = int(np.argmax(apart - error - _LEVEL * apart[0] * lag / step))
    is_clear = apart[end] - apart[0] > _RISE_STANDARD_ERRORS * np.hypot(error[0], error[end])
    is_credible = least[end] <= _MOST_YEARS * _year(examples.times, clock)
    return float(least[end]) if is_clear and is_credible else 0.0


def _year(times: Floats, clock: Column | None) -> float:
    """A year in the units of the times, or infinity if they do not tell."""
    if clock is not None and clock.kind == "date":
        return 366 * 86_400
    return 1 if times.min() >= 1800 and times.max() <= 2200 else np.inf


def _residuals(examples: Examples) -> Floats:
    """The target's ranks or its commonest classes, without what all rows of a time share."""
    if examples.is_numeric:
        values = rankdata(examples.y)[:, None] / len(examples)
    else:
        values = examples.y[:, None] == np.argsort(-examples.class_totals)[:_CLASSES]
    spans = rankdata(examples.times, "min") * min(_SPANS, len(examples) // 100) // len(examples)
    frame = pd.DataFrame(values, dtype=float)
    return (frame - frame.groupby(spans).transform("mean")).to_numpy()


def _pairs(entities: Codes | Indices, times: Floats, residuals: Floats) -> pd.DataFrame:
    """Of rows that are sorted by entity and time: how far apart in ``rows``, time and target."""
    parts = []
    for step in _STEPS:
        first = np.flatnonzero(entities[step:] == entities[:-step])
        apart = np.square(residuals[first + step] - residuals[first]).sum(axis=1)
        lag = times[first + step] - times[first]
        parts.append(pd.DataFrame({"rows": step, "lag": lag, "apart": apart}))
        if not len(first):
            break
    return pd.concat(parts, ignore_index=True)
