"""Choosing features within a budget, by what they add for a small booster on held-out rows.

The first round tries a few of each column, and a later one every way with the best columns. A
feature's worth is the gain of its splits, measured on rows that did not grow them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from secondguess.io.feature_plan import Feature
from secondguess.related.candidates import Candidates
from secondguess.related.joins import Joins
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.deadline import current_deadline, time_share
from secondguess.table.examples import Examples

# A round works out at most this many cells, and between so many features.
_CELLS, _FEWEST_TRIED, _MOST_TRIED = 4_000_000, 60, 800
# For each effort, the number of rounds and the multiple of that budget.
_EFFORTS = {"quick": (1, 1), "normal": (2, 1), "best": (3, 2)}
# Under a time limit, a round starts from so many features, and works them out in this share.
_AT_FIRST, _BUILDING_SHARE = 30, 0.4
_CARRIED = 100
_FEWEST_KEPT, _MOST_KEPT = 4, 64
# Features are kept until they hold this share of the worth of all.
_ENOUGH = 0.99
_MOST_CLASSES = 5
_MOST_CATEGORIES = 255
_BOOSTING = {
    "learning_rate": 0.2,
    "num_leaves": 12,
    "max_bin": 31,
    "feature_fraction": 0.3,
    "lambda_l2": 10.0,
    "max_cat_threshold": 8,
    "cat_smooth": 30.0,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}
_MOST_ROUNDS, _PATIENCE = 150, 15


class Found(NamedTuple):
    features: list[Feature]
    n_tried: int


@dataclass(frozen=True, eq=False)
class Search:
    """``examples`` are these ``rows`` of the main table, with their own columns. ``folds`` are
    pairs of positions among them: those to learn from, and those to measure on.
    """

    joins: Joins
    examples: Examples
    rows: Indices
    folds: Sequence[tuple[Indices, Indices]]
    seed: int

    def run(self, candidates: Candidates, effort: str) -> Found:
        """It ends early where a further round would pass the current deadline."""
        n_rounds, scale = _EFFORTS[effort]
        budget = max(int(scale * min(_CELLS // len(self.rows), _MOST_TRIED)), _FEWEST_TRIED)
        deadline, wanted = current_deadline(), candidates.first()[:budget]
        tried, cells, worth = (
            dict[Feature, float](),
            dict[Feature, Floats](),
            dict[Feature, float](),
        )
        for _ in range(n_rounds):
            start = deadline.spent
            with time_share(_BUILDING_SHARE) as building:
                for size in building.batches(ceil(len(wanted) / _AT_FIRST), budget):
                    some, wanted = wanted[: size * _AT_FIRST], wanted[size * _AT_FIRST :]
                    cells = self._cells(some, cells)
                    tried |= dict.fromkeys(some, 0.0)
            worth = self._worth(cells)
            tried = dict.fromkeys(tried, 0.0) | worth
            cells = {x: cells[x] for x in list(worth)[:_CARRIED]}
            wanted = candidates.second(tried)[:budget]
            if not wanted or deadline.left < deadline.spent - start:
                break
        if deadline.left > (deadline.spent - start) / 2:  # Fewer rivals give a truer worth.
            worth = self._worth(cells)
        shares = np.cumsum(np.maximum(list(worth.values()), 0))
        n_kept = np.searchsorted(shares, _ENOUGH * shares[-1]) + 1 if len(shares) else 0
        kept = list(worth)[: np.clip(n_kept, _FEWEST_KEPT, _MOST_KEPT)]
        return Found(kept or list(tried)[:1], len(tried))

    def _cells(
        self, features: Sequence[Feature], known: dict[Feature, Floats]
    ) -> dict[Feature, Floats]:
        """Without those that are constant, or equal to an earlier one."""
        frame, cells = self.joins.features(features, self.rows), dict(known)
        seen = {values.tobytes() for values in cells.values()}
        for feature in features:
            column = frame.pop(feature.name)
            if _is_category(feature):
                column = pd.Series(pd.factorize(column, sort=True)[0]).where(column.notna())
            elif column.dtype.kind == "M":
                column = column.rank()
            with np.errstate(over="ignore"):
                values = column.to_numpy(np.float32, na_value=np.nan)
            if column.nunique(dropna=False) > 1 and values.tobytes() not in seen:
                seen.add(values.tobytes())
                cells[feature] = values
        return cells

    def _worth(self, cells: dict[Feature, Floats]) -> dict[Feature, float]:
        """The best first."""
        import lightgbm

        if not cells:
            return {}
        table, (y, options) = self.examples.table, _target(self.examples)
        own = np.flatnonzero(table.schema.n_values <= _MOST_CATEGORIES)
        matrix = np.column_stack([*cells.values(), table.cells[:, own].astype(np.float32)])
        is_category = [*map(_is_category, cells), *table.schema.is_nominal[own]]
        options |= _BOOSTING | {"seed": self.seed % 2**31}
        options["min_data_in_leaf"] = int(np.clip(len(y) // 200, 5, 40))
        weights = self.examples.weights / self.examples.weights.mean()
        categories = np.flatnonzero(is_category).tolist()
        data = lightgbm.Dataset(
            matrix, y, weight=weights, categorical_feature=categories, params=options
        )
        gains = np.zeros(matrix.shape[1])
        for train, test in self.folds:
            stop = lightgbm.early_stopping(_PATIENCE, verbose=False)
            learned, held = (data.subset(rows.tolist()) for rows in (train, test))
            booster = lightgbm.train(options, learned, _MOST_ROUNDS, [held], callbacks=[stop])
            gains += held_out_gains(booster, matrix[test], y[test], weights[test])
        order = np.argsort(-gains[: len(cells)], kind="stable")
        return {list(cells)[at]: float(gains[at]) for at in order}


def _is_category(feature: Feature) -> bool:
    is_label = feature.of is not None and feature.of.kind == "category"
    return is_label and feature.statistic != "distinct"


def _target(examples: Examples) -> tuple[Floats, dict[str, Any]]:
    """Without a number's wildest values, or more than a few classes."""
    if examples.is_numeric:
        y = examples.y.clip(*np.quantile(examples.y, [0.001, 0.999]))
        return (y - y.mean()) / (y.std() or 1), {"objective": "l2"}
    ranks = np.argsort(np.argsort(-examples.class_totals, kind="stable"))
    y = np.minimum(ranks[examples.y], _MOST_CLASSES - 1).astype(float)
    if y.max() <= 1:
        return y, {"objective": "binary"}
    return y, {"objective": "multiclass", "num_class": int(y.max()) + 1}


def held_out_gains(booster: Any, matrix: Floats, y: Floats, weights: Floats) -> Floats:
    """For each column, how far its splits moved these rows' scores the way that lowers the loss.

    A split of noise then loses a little, where its gain in training is always positive.
    """
    model, gains = booster.dump_model(), np.zeros(matrix.shape[1])
    trees, n_outputs = model["tree_info"], model["num_tree_per_iteration"]
    leaves = booster.predict(matrix, pred_leaf=True, num_threads=1).reshape(len(y), -1)
    truth = y[:, None] == np.arange(n_outputs) if n_outputs > 1 else y[:, None]
    scores = np.zeros((len(y), n_outputs))

    def total(node: dict[str, Any], residuals: Floats) -> tuple[float, float]:
        """The node's value, and the sum of its rows' residuals."""
        if "split_feature" not in node:
            return node["leaf_value"], residuals[node.get("leaf_index", 0)]
        children = [total(node[side], residuals) for side in ("left_child", "right_child")]
        gains[node["split_feature"]] += sum((x - node["internal_value"]) * r for x, r in children)
        return node["internal_value"], children[0][1] + children[1][1]

    for start in range(0, len(trees), n_outputs):
        for at in range(start, start + n_outputs):
            values = [booster.get_leaf_output(at, x) for x in range(trees[at]["num_leaves"])]
            scores[:, at - start] += np.take(values, leaves[:, at])
        if n_outputs > 1:
            predicted = softmax(scores, axis=1)
        else:
            predicted = expit(scores) if model["objective"].startswith("binary") else scores
        missed = truth - predicted
        missed = (missed - np.average(missed, axis=0, weights=weights)) * weights[:, None]
        for at in range(start, start + n_outputs):
            sums = np.bincount(leaves[:, at], missed[:, at - start], trees[at]["num_leaves"])
            total(trees[at]["tree_structure"], sums.astype(float))
    return gains
