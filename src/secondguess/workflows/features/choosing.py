"""The rows that choose the features: those of half the entities, or else the earlier ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.splitting.copies import find_copies
from secondguess.core.splitting.folds import inner_folds
from secondguess.evaluation.experiments.problem import UsableRows
from secondguess.io.datasets import Dataset, as_names
from secondguess.io.feature_plan import Feature, Link
from secondguess.related.candidates import Candidates
from secondguess.related.joins import Joins
from secondguess.related.search import Search
from secondguess.runtime.arrays import Codes, Mask
from secondguess.runtime.errors import (
    DataError,
)
from secondguess.runtime.parallel import random_generator, spawn_seeds
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import Column

# With fewer rows or candidates, the plainest features are taken unseen, and every row is scored.
_FEWEST_ROWS, _FEWEST_CANDIDATES, _ROWS_A_FEATURE = 400, 12, 12
_CHOOSING_SHARE, _EARLIER_SHARE, _LEAST_SHARE = 0.5, 0.6, 0.1
# The search takes at most this many rows, and fewer where they have more events than this.
_MOST_ROWS, _ENOUGH_ROWS, _MOST_EVENTS = 40_000, 5000, 2_000_000
# A key of this many values names entities, whose rows are alike. More can stand in for later rows.
_FEWEST_KEYS, _MANY_KEYS = 20, 100
_FOLDS = 3


def choose_features(
    joins: Joins,
    candidates: Candidates,
    sample: UsableRows,
    data: Dataset,
    drop: Any,
    seed: int,
    effort: str,
) -> tuple[list[Feature], int, Mask | None]:
    """The features, how many were tried, and the rows that must not be scored."""
    examples, first = sample.examples, candidates.first()
    if not first:
        raise DataError(
            "The related tables have no column to learn from, but only keys, names or free text."
        )
    if len(first) <= _FEWEST_CANDIDATES or len(examples) < _FEWEST_ROWS:
        plain = first[: max(_FEWEST_CANDIDATES, len(examples) // _ROWS_A_FEATURE)]
        return plain, len(plain), None
    of_rows, of_folds, of_search = spawn_seeds(seed, 3)
    entities = _entities(joins, sample)
    ranks = random_generator(of_rows).permutation(entities.max() + 1)[entities]
    earlier = None if _keeps_apart(joins, sample, entities) else _earlier(examples)
    rows = np.flatnonzero(earlier[0] if earlier else _lowest(ranks, _CHOOSING_SHARE))
    n_events = sum(joins.matches(link).mean() for link in joins.plan.children(()))
    n_rows = int(np.clip(_MOST_EVENTS / n_events, _ENOUGH_ROWS, _MOST_ROWS))
    rows = np.sort(rows[np.argsort(ranks[rows], kind="stable")[:n_rows]])
    some = examples.take(rows)
    table = TablePreparer()._without_dropped(sample.keys.features(some.table, as_names(drop)))
    if some.times is not None:  # Or a feature that only tells the time would seem to help.
        table = table.with_columns([Column("")], some.times[:, None] - some.times.min())
    if not earlier:
        some = replace(some, groups=entities[rows], times=None, gap=0.0)
    folds = [x for x in inner_folds(some, _FOLDS, of_folds) if len(x.train)]
    search = Search(joins, some.with_table(table), sample.rows[rows], folds, of_search)
    unscored = np.zeros(len(data.X), bool)
    unscored[sample.rows] = earlier[1] if earlier else np.isin(entities, entities[rows])
    return *search.run(candidates, effort), unscored


def _keys(joins: Joins, sample: UsableRows, link: Link) -> Codes:
    """Of the main rows, for the first link on the way to this one. A missing key is its own."""
    codes = joins.codes(joins.plan.link(link.route[:1]))[0][sample.rows]
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0].astype(np.int32)


def _entities(joins: Joins, sample: UsableRows) -> Codes:
    """Rows that stay on one side: the user's groups, those of one key, or copies.

    The fewer values a key has, the more a choice among its features would flatter.
    """
    examples, links = sample.examples, joins.plan.links
    if examples.groups is not None:
        return examples.groups
    keys = [_keys(joins, sample, x) for x in [x for x in links if x.time] or links]
    keys = [x for x in keys if x.max() >= _FEWEST_KEYS and np.bincount(x).max() < len(x) / 4]
    if keys:
        return min(keys, key=np.max)
    copies = find_copies(examples.table, TablePreparer())
    return np.arange(len(examples), dtype=np.int32) if copies is None else copies


def _keeps_apart(joins: Joins, sample: UsableRows, entities: Codes) -> bool:
    """Whether some entities can choose at all times, and tell nothing of the others' future.

    That is better than the earlier rows, since what matters changes over time.
    """
    if sample.examples.groups is not None:
        return True
    for link in (link for link in joins.plan.links if link.time):
        keys = _keys(joins, sample, link)
        is_shared = pd.Series(entities).groupby(keys).nunique().max() > 1
        if is_shared or joins.plan.link(link.route[:1]).is_lookup:
            return False
    return bool(entities.max() >= _MANY_KEYS)


def _earlier(examples: Examples) -> tuple[Mask, Mask] | None:
    """The rows that may choose, and all that must then go unscored, if the times allow that."""
    if (times := examples.times) is None:
        return None
    may_choose = _lowest(times, _EARLIER_SHARE)
    is_near = may_choose | (times < times[may_choose].max() + examples.gap)
    return (may_choose, is_near) if _LEAST_SHARE <= is_near.mean() <= 1 - _LEAST_SHARE else None


def _lowest(values: np.ndarray, share: float) -> Mask:
    """At most about this share, without parting equal values."""
    return np.asarray((values < np.quantile(values, share)) | (values == values.min()))
