"""Training rows with features from related tables, and the rows that may score them.

Rows that chose the features would flatter any model of them, so they are learned from but never
scored.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from secondguess.core.splitting.folds import Fold
from secondguess.evaluation.experiments.problem import Problem, encode_sample
from secondguess.evaluation.leaks import Leak, find_leaks
from secondguess.io.datasets import Dataset, Input, as_names
from secondguess.io.feature_plan import Feature, FeaturePlan, route_name
from secondguess.related.candidates import Candidates
from secondguess.related.naming import matched_text
from secondguess.related.tables import RelatedTables, with_features
from secondguess.runtime.arrays import Mask
from secondguess.runtime.deadline import time_limit
from secondguess.runtime.errors import (
    DataError,
    OptionError,
    counted,
    notice,
    without_notices,
)
from secondguess.runtime.progress import waiting
from secondguess.table.encoding import as_pandas, encode
from secondguess.workflows.features.choosing import choose_features
from secondguess.workflows.features.linking import (
    barring,
    link_main,
    tell_of_unknown,
    usable_candidates,
)

# Of a model's time limit.
_TIME_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class Featured:
    """``unscored`` marks the rows of ``data`` that chose its features, or are too near those.

    ``time`` is the option to split by. A time that all rows share only says what they may see.
    """

    data: Dataset
    time: Any
    unscored: Mask | None = None
    seconds: float = 0.0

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
    model: Any = None,
) -> Featured:
    """All rows, with the features that a search finds. ``stated`` gives a target's kind.

    The search goes by the effort and the time limit of any ``model`` that has them.
    """
    data, related = table.read(), table.related
    if not isinstance(related, RelatedTables):
        return Featured(data, time)
    data = _with_names(data)
    with without_notices():
        weights, numeric = data.weights, stated(data.y)
        sample = encode_sample(data.X, data.y, weights, groups, time, (), numeric, gap)
    effort, limit = getattr(model, "effort", "normal"), getattr(model, "time_limit", None)
    with waiting("Building features"), time_limit(limit and _TIME_SHARE * limit) as deadline:
        joins, own = link_main(table, data, related)
        candidates = usable_candidates(joins, own, sample, data, as_names(drop))
        features, n_tried, unscored = choose_features(
            joins, candidates, sample, data, drop, seed, effort
        )
        plan = replace(joins.plan, features=tuple(map(_without_spare_values, features)))
        plan = plan.only(plan.names)
        frame = joins.features(plan.features)
    tell_of_unknown([x for x in as_names(drop) if related.names_feature(x)], joins, candidates)
    _tell(joins.plan, plan, n_tried)
    data = replace(
        data,
        X=with_features(data.X, frame),
        frame=with_features(data.frame, frame),
        signature=replace(data.signature, related=plan),
    )
    times = sample.examples.times
    return Featured(
        data, False if times is not None and not np.ptp(times) else time, unscored, deadline.spent
    )


def inspect_links(
    table: Input, data: Dataset, related: RelatedTables, numeric: bool | None
) -> tuple[FeaturePlan, list[Leak]]:
    """The links, and those columns of their lookups that give the target away."""
    data = _with_names(data)
    joins, own = link_main(table, data, related)
    with without_notices():
        try:
            sample = encode_sample(data.X, data.y, data.weights, numeric=numeric)
        except DataError:  # The report says what is wrong with the target.
            return joins.plan, []
    features = Candidates(joins, barring(own, data, table.drop), {}).first()
    if not (values := [x for x in features if joins.plan.link(x.route).is_lookup]):
        return joins.plan, []
    looked_up = encode(joins.features(values, sample.rows))
    return joins.plan, find_leaks(sample.examples.with_table(looked_up))


def _with_names(data: Dataset) -> Dataset:
    X = as_pandas(data.X)
    if not all(isinstance(name, str) for name in X):
        raise OptionError("Related tables are linked by name, so every column of X needs one.")
    return replace(data, X=X, frame=as_pandas(data.frame))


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
