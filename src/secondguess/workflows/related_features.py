"""Training rows with features from related tables, and the rows that may score them.

Rows that chose the features would flatter any model of them, so they are learned from but never
scored. They are those of half the entities, or else the earlier rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.splitting.copies import find_copies
from secondguess.core.splitting.folds import Fold, inner_folds
from secondguess.evaluation.experiments.problem import Problem, UsableRows, encode_sample
from secondguess.evaluation.leaks import Leak, find_leaks
from secondguess.evaluation.split_checks.checks import find_gap
from secondguess.io.batches import Reading
from secondguess.io.datasets import Dataset, Input, as_names
from secondguess.io.feature_plan import Feature, FeaturePlan, Link, Route, route_name
from secondguess.related.candidates import Candidates
from secondguess.related.cells import Cells
from secondguess.related.declaring import Related
from secondguess.related.history import copy_of_target
from secondguess.related.joins import Joins
from secondguess.related.linking import link_tables
from secondguess.related.naming import matched_text, span_text
from secondguess.related.search import Search
from secondguess.related.tables import RelatedTables, with_features
from secondguess.runtime.arrays import Codes, Mask
from secondguess.runtime.errors import (
    DataError,
    OptionError,
    counted,
    notice,
    suggestion,
    without_notices,
)
from secondguess.runtime.parallel import random_generator, spawn_seeds
from secondguess.runtime.progress import waiting
from secondguess.table.encoding import as_pandas, encode
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import Column
from secondguess.table.split_keys import is_among

# With fewer rows or candidates, the plainest features are taken unseen, and every row is scored.
_FEWEST_ROWS, _FEWEST_CANDIDATES, _ROWS_A_FEATURE = 400, 12, 12
_CHOOSING_SHARE, _EARLIER_SHARE, _LEAST_SHARE = 0.5, 0.6, 0.1
# The search takes at most this many rows, and fewer where they have more events than this.
_MOST_ROWS, _ENOUGH_ROWS, _MOST_EVENTS = 40_000, 5000, 2_000_000
# A key of this many values names entities, whose rows are alike. More can stand in for later rows.
_FEWEST_KEYS, _MANY_KEYS = 20, 100
_FOLDS = 3


@dataclass(frozen=True, eq=False)
class Featured:
    """``unscored`` marks the rows of ``data`` that chose its features, or are too near those.

    ``time`` is the option to split by. A time that all rows share only says what they may see.
    """

    data: Dataset
    time: Any
    unscored: Mask | None = None

    def scored_apart(self, problem: Problem) -> Problem:
        """With folds that test only the other rows."""
        if self.unscored is None or not self.unscored.any():
            return problem
        is_free = ~self.unscored[problem.rows]
        folds = [Fold(train, test[is_free[test]]) for train, test in problem.folds]
        if len(folds := [fold for fold in folds if len(fold.test)]) < 2:
            raise DataError(
                "The rows that did not choose the related tables' features fill too few folds. "
                "Give more folds, or rows of more times."
            )
        kept = "" if len(folds) == len(problem.folds) else f"the last {len(folds)} of "
        description = (
            f"{kept}{problem.description}, scored on rows that did not choose the features"
        )
        return replace(problem, folds=folds, description=description)


def read_featured(
    table: Input,
    stated: Any,
    groups: Any = None,
    time: Any = None,
    gap: Any = None,
    drop: Any = None,
    seed: int = 0,
) -> Featured:
    """All rows, with the features that a search finds. ``stated`` gives a target's kind."""
    data, related = table.read(), table.related
    if not isinstance(related, RelatedTables):
        return Featured(data, time)
    data = _with_names(data)
    with without_notices():
        weights, numeric = data.weights, stated(data.y)
        sample = encode_sample(data.X, data.y, weights, groups, time, (), numeric, gap)
    with waiting("Building features"):
        joins, own = _link_main(table, data, related)
        candidates = _candidates(joins, own, sample, data, as_names(drop))
        features, n_tried, unscored = _choose(joins, candidates, sample, data, drop, seed)
        plan = replace(joins.plan, features=tuple(map(_without_spare_values, features)))
        plan = plan.only(plan.names)
        frame = joins.features(plan.features)
    _tell_of_unknown([x for x in as_names(drop) if related.names_feature(x)], joins, candidates)
    _tell(joins.plan, plan, n_tried)
    data = replace(
        data,
        X=with_features(data.X, frame),
        frame=with_features(data.frame, frame),
        signature=replace(data.signature, related=plan),
    )
    times = sample.examples.times
    return Featured(data, False if times is not None and not np.ptp(times) else time, unscored)


def inspect_links(
    table: Input, data: Dataset, related: RelatedTables, numeric: bool | None
) -> tuple[FeaturePlan, list[Leak]]:
    """The links, and those columns of their lookups that give the target away."""
    data = _with_names(data)
    joins, own = _link_main(table, data, related)
    with without_notices():
        try:
            sample = encode_sample(data.X, data.y, data.weights, numeric=numeric)
        except DataError:  # The report says what is wrong with the target.
            return joins.plan, []
    features = Candidates(joins, _barring(own, data, table.drop), {}).first()
    if not (values := [x for x in features if joins.plan.link(x.route).is_lookup]):
        return joins.plan, []
    looked_up = encode(joins.features(values, sample.rows))
    return joins.plan, find_leaks(sample.examples.with_table(looked_up))


def _with_names(data: Dataset) -> Dataset:
    X = as_pandas(data.X)
    if not all(isinstance(name, str) for name in X):
        raise OptionError("Related tables are linked by name, so every column of X needs one.")
    return replace(data, X=X, frame=as_pandas(data.frame))


def _link_main(table: Input, data: Dataset, related: RelatedTables) -> tuple[Joins, list[Route]]:
    """The joins, and the routes of those tables that are the main table's own history."""
    kept = data.frame.iloc[:, :0] if data.kept is None else data.kept
    tables, declared = related.read(), dict(related.declared)
    target, own = getattr(data.y, "name", None), []
    keys = [x for route, link in declared.items() if not route[1:] for x, _ in link._pairs]
    if is_among(target, keys) and not is_among(target, list(data.X)):
        raise OptionError(f"{target!r} is the target, so it cannot be a related table's key.")
    # Neither the target nor a dropped column may pick out related rows.
    known = [x for x in data.frame if x in data.X or is_among(x, [*keys, related.time])]
    main = Cells.of(
        table.name, [Reading(data.frame[known], None, data.signature.conventions, kept)]
    )
    for route, cells in tables.items():
        shared = [name for name in data.X if is_among(name, cells.names)]
        is_alike = len(shared) > data.X.shape[1] / 2 or is_among(related.time, cells.names)
        if is_alike and is_among(target, cells.names):
            own.append(route)
            if (link := declared[route]).time is None and is_among(related.time, cells.names):
                declared[route] = Related(link.table, link.on, time=related.time)
    return link_tables(declared, {(): main, **tables}, related.time), own


def _candidates(
    joins: Joins, own: list[Route], sample: UsableRows, data: Dataset, drop: tuple[Any, ...]
) -> Candidates:
    """The main table's history gives its targets only once they are known."""
    plan, target, untimed = joins.plan, sample.examples.target.name, []
    delays: dict[tuple[Route, str], int] = {}
    targets = {route: joins.tables[route].find([target])[0] for route in own}
    for link in plan.children(()):
        # Without a gap, a timed table's rows are known at their time, as it says.
        is_doubtful = sample.keys.gap is not None or not link.time or not hasattr(data.y, "name")
        if link.route not in own and is_doubtful:
            copy = copy_of_target(joins, link, sample.rows, sample.examples)
            targets |= {link.route: copy} if copy else {}
    for route, column in targets.items():
        link, names = plan.link(route), joins.tables[route].names
        if not plan.is_timed(route):
            untimed += _column_names(route, column)
            notice(f"{link.name!r} has the target but no time, so {column!r} is not used there.")
        elif not _says_when_known(plan, link, names):
            # What a main row does not know of itself may be an outcome too.
            later = [column, *(x for x in names if not is_among(x, list(data.X)))]
            delays |= dict.fromkeys(((route, x) for x in later), _delay(joins, route, sample))
    own = list(targets)
    return Candidates(joins, _barring(own, data, [*drop, *untimed]), delays, list(map(str, drop)))


def _says_when_known(plan: FeaturePlan, link: Link, names: list[str]) -> bool:
    """Whether a history has the main table's time, and yet was linked by another."""
    is_other = link.time is not None and not is_among(link.time.column, [plan.time])
    return is_other and is_among(plan.time, names)


def _barring(own: list[Route], data: Dataset, drop: Sequence[Any]) -> Callable[[Route, str], bool]:
    """Which columns not to use. The main table's history has none of its dropped ones."""

    def is_barred(route: Route, column: str) -> bool:
        if route in own and is_among(column, [*drop, data.signature.weight_column]):
            return True
        return any(is_among(name, drop) for name in _column_names(route, column))

    return is_barred


def _column_names(route: Route, column: str) -> list[str]:
    """The ways to name a related table's column, as in "lines: products price"."""
    ends = range(1, len(route) + 1)
    return [f"{route_name(route[:at])}: {' '.join([*route[at:], column])}" for at in ends]


def _tell_of_unknown(drop: list[Any], joins: Joins, candidates: Candidates) -> None:
    """A misspelled name would leave in a column that gives the target away."""
    links = joins.plan.links
    columns = [y for x in links for name in x.columns.names for y in _column_names(x.route, name)]
    for name in drop:
        if not is_among(name, [*columns, *candidates.left_out]):
            notice(
                f"Warning: --drop names {name!r}, which is no column of a related table and no "
                f"feature that was tried.{suggestion(name, columns)}"
            )


def _delay(joins: Joins, route: Route, sample: UsableRows) -> int:
    """The gap that was given, or else any that the targets of one key show."""
    plan, gap, link = joins.plan, sample.keys.gap, joins.plan.link(route[:1])
    if gap is not None:
        return round(gap * plan.ticks)
    keys = joins.codes(link)[0][sample.rows] + 1
    delay = round(find_gap(sample.examples, keys, sample.keys.clock) * plan.ticks)
    when = f"after {span_text(plan, delay)}, since nearer ones overlap" if delay else "at once"
    notice(
        f"Past targets in {route_name(route)!r} are taken as known {when}. If they take longer, "
        "give --gap, or the scores will not hold."
    )
    return delay


def _choose(
    joins: Joins, candidates: Candidates, sample: UsableRows, data: Dataset, drop: Any, seed: int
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
    return *search.run(candidates), unscored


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


def _without_spare_values(feature: Feature) -> Feature:
    """Only a feature that is itself a category needs to know the common ones."""
    parts = {"where": feature.where, "same": feature.same}
    parts |= {"of": feature.of} if feature.statistic == "distinct" else {}
    emptied: Any = {name: replace(x, values=()) for name, x in parts.items() if x is not None}
    return replace(feature, **emptied)


def _tell(whole: FeaturePlan, plan: FeaturePlan, n_tried: int) -> None:
    used = [x.route for x in plan.links]
    for link in whole.links:
        rows = f"the rows of {route_name(link.route[:-1])!r}" if link.route[1:] else "the rows"
        unused = " No feature of it helps, so the model does without it." * (link.route not in used)
        notice(f"{matched_text(link)} of {rows} have a match in {link.name!r}.{unused}")
    kept = counted(len(plan.features), "feature")
    tried = f" of the {n_tried:,} tried" * (n_tried > len(plan.features))
    notice(f"Kept {kept}{tried}, such as {plan.names[0]!r}.")
