"""Finding a column of entities, whose rows give each other away."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from secondguess.core.splitting.folds import inner_folds
from secondguess.evaluation.split_checks.probe import (
    PROBE_FOLDS,
    PROBE_ROWS,
    Fall,
    find_fall,
    held_out_predictions,
    shuffled_predictions,
)
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples
from secondguess.table.preparing.planning import name_words
from secondguess.table.schema import Column
from secondguess.table.text.near_copies import has_long_texts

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
