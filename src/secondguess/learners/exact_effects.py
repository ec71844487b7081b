"""Exact Shapley values of trees and linear models: which learners have them, and on what scale.

Where the row and a background row part ways, the walk follows each, and notes whose cell that
column then has. A leaf is reached by just the coalitions that hold all the row's columns and none
of the other's, and such a game has Shapley values in closed form. Background rows that have made
the same choices go down together, as the bits of one mask.

The part of a row that reaches a leaf is a product with a factor for each column on the path. If
the row's factors are a, and a background row's are b, column j's Shapley value in that product is

    (a_j - b_j) ∫₀¹ ∏_{k ≠ j} (t a_k + (1 - t) b_k) dt

which Gauss-Legendre quadrature gives exactly.
"""

from collections.abc import Callable, Iterator
from functools import cache, singledispatch
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secondguess.core.effects.shapley import Shapley, outputs_in_use
from secondguess.core.estimators.members import as_seen_inside, column_sources, unwrapped
from secondguess.core.model import TableModel
from secondguess.learners.boosted_trees.estimator import BoostedTrees, FoldModel
from secondguess.learners.boosted_trees.tree_arrays import TreeArrays
from secondguess.learners.forest.estimators import RandomForestClassifier, RandomForestRegressor
from secondguess.learners.forest.trees import (
    COLUMN,
    LEFT,
    MISSING_LEFT,
    MISSING_RIGHT,
    RIGHT,
    ROOT,
    RULE,
    Trees,
    in_runs,
    leaf_votes,
)
from secondguess.learners.linear import LinearRegressor
from secondguess.learners.logistic import LogisticClassifier
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.learners.trees.tree import Tree
from secondguess.runtime.arrays import Floats, Indices, batch_slices
from secondguess.runtime.kernels import inner, kernel
from secondguess.table.design import Design
from secondguess.table.table import Table

_BITS = 64
# Whose cell a column has.
_OPEN, _ROW, _BACKGROUND = 0, 1, 2


def add_tree_effects(
    trees: Trees, cells: Floats, background: Floats, sources: Indices, out: Floats
) -> None:
    """Add the Shapley values of the trees' sum to ``out``, of shape (rows, columns, outputs).

    ``sources`` gives the column of ``out`` that each column of the cells stands for.
    """
    for tree in in_runs(trees, 1):
        for rows in batch_slices(len(background), _BITS):
            _add_tree(tree, cells, background[rows], sources, 1 / len(background), out)


@inner(inline="always")
def _goes_left(tree: Trees, split: int, cell: float) -> bool:
    rule = tree.splits[split, RULE]
    if rule < 0:
        return cell <= tree.thresholds[split] or (rule == MISSING_LEFT and cell != cell)
    wanted, is_listed = int(cell) + 1 if cell == cell else 0, False
    for at in range(rule + 1, rule + 1 + tree.subsets[rule]):
        is_listed |= tree.subsets[at] == wanted
    return is_listed


@inner
def _count_bits(mask: np.uint64) -> int:
    count = 0
    while mask:
        mask &= mask - np.uint64(1)
        count += 1
    return count


@inner
def _left_masks(tree: Trees, background: Floats) -> NDArray[np.uint64]:
    """For each split, a bit for each background row that it sends left."""
    masks = np.zeros(len(tree.splits), np.uint64)
    for split in range(len(masks)):
        for row in range(len(background)):
            is_left = _goes_left(tree, split, background[row, tree.splits[split, COLUMN]])
            masks[split] |= np.uint64(is_left) << np.uint64(row)
    return masks


@kernel
def _add_tree(
    tree: Trees, cells: Floats, background: Floats, sources: Indices, scale: float, out: Floats
) -> None:
    n_columns, n_outputs = out.shape[1:]
    left_masks, size = _left_masks(tree, background), 2 * len(tree.splits) + 1
    # A stack of visits: the link, how many columns were settled before it, and the one it settles.
    visits, masks = np.empty((size, 4), np.intp), np.empty(size, np.uint64)
    owners, settled = np.zeros(n_columns, np.intp), np.empty(n_columns, np.intp)
    # After each settled column: how many are the row's, r; and r! b! / (r + b)!.
    n_of_row, weights = np.zeros(n_columns + 1, np.intp), np.full(n_columns + 1, scale)
    depth = 0
    for row in range(len(cells)):
        visits[0, 0], visits[0, 1], visits[0, 3] = tree.sizes[0, ROOT], 0, _OPEN
        masks[0], height = ~np.uint64(0) >> np.uint64(_BITS - len(background)), 1
        while height:
            height -= 1
            link, mask, owner = visits[height, 0], masks[height], visits[height, 3]
            while depth > visits[height, 1]:
                depth -= 1
                owners[settled[depth]] = _OPEN
            if owner != _OPEN:
                settled[depth], owners[visits[height, 2]] = visits[height, 2], owner
                n_alike = n_of_row[depth] if owner == _ROW else depth - n_of_row[depth]
                weights[depth + 1] = weights[depth] * (n_alike + 1) / (depth + 1)
                n_of_row[depth + 1] = n_of_row[depth] + (owner == _ROW)
                depth += 1

            while link >= 0 and mask:
                column = tree.splits[link, COLUMN]
                source, is_left = sources[column], _goes_left(tree, link, cells[row, column])
                taken = tree.splits[link, LEFT if is_left else RIGHT]
                other = tree.splits[link, RIGHT if is_left else LEFT]
                parting = mask & (~left_masks[link] if is_left else left_masks[link])
                link = taken
                if not parting or owners[source] == _ROW:
                    continue
                is_open = owners[source] == _OPEN
                for side in range(1 + is_open):
                    visits[height, 0], masks[height] = taken if side else other, parting
                    visits[height, 1], visits[height, 2] = depth, source
                    visits[height, 3] = _ROW if side else _BACKGROUND if is_open else _OPEN
                    height += 1
                mask ^= parting

            if not mask or not depth:
                continue
            weight = weights[depth] * _count_bits(mask)
            gain, loss = weight / n_of_row[depth], -weight / (depth - n_of_row[depth])
            at, is_last = ~link - n_outputs, False
            while not is_last:
                output, amount = (~link, 1.0) if at < 0 else (tree.classes[at], tree.shares[at])
                is_last = at < 0 or output < 0
                output = ~output if output < 0 else output
                for source in settled[:depth]:
                    out[row, source, output] += amount * (gain if owners[source] == _ROW else loss)
                at += 1


def add_c45_effects(
    tree: Tree, smoothing: float, cells: Floats, background: Floats, sources: Indices, out: Floats
) -> None:
    """As ``add_tree_effects``, for the tree's probabilities."""
    for factors, shares in _endings(tree, smoothing, np.vstack([cells, background]), sources):
        ours, theirs = np.split(np.column_stack(list(factors.values())), [len(cells)])
        points, weights = _quadrature(len(factors))
        _add_leaf(ours, theirs, np.array(list(factors)), shares, points, weights, out)


def _endings(
    tree: Tree, smoothing: float, cells: Floats, sources: Indices
) -> Iterator[tuple[dict[int, Floats], Floats]]:
    """Each place below the root where rows can end: their factors by column, and its shares."""
    totals = tree.class_weights.sum(axis=1)
    pending: list[tuple[int, dict[int, Floats], Floats]] = []
    if tree.column[0] >= 0:
        pending.append((0, {}, tree.class_weights[0] / totals[0]))
    while pending:
        node, factors, shares = pending.pop()
        if tree.column[node] < 0:
            yield factors, shares
            continue
        source, tested = sources[tree.column[node]], cells[:, tree.column[node]]
        is_missing, threshold = np.isnan(tested), tree.threshold[node]
        branches = tested if np.isnan(threshold) else tested > threshold
        so_far, stops = factors.get(source, 1.0), ~is_missing
        for child in tree.children(node):
            is_taken = branches == tree.branch[child]
            stops &= ~is_taken
            parts = so_far * np.where(is_missing, totals[child] / totals[node], is_taken)
            if parts.any():
                counts = tree.class_weights[child] + smoothing * shares
                below = counts / (totals[child] + smoothing)
                pending.append((child, factors | {source: parts}, below))
        if stops.any():  # No training row here had their value.
            yield factors | {source: so_far * stops}, shares


@cache
def _quadrature(n_factors: int) -> tuple[Floats, Floats]:
    points, weights = np.polynomial.legendre.leggauss((n_factors + 1) // 2)
    return (points + 1) / 2, weights / 2


@kernel
def _add_leaf(
    ours: Floats,
    theirs: Floats,
    columns: Indices,
    shares: Floats,
    points: Floats,
    weights: Floats,
    out: Floats,
) -> None:
    mixed, credits = np.empty(len(columns)), np.empty(len(columns))
    for row in range(len(ours)):
        credits[:] = 0
        for other in range(len(theirs)):
            for point in range(len(points)):
                t, product = points[point], weights[point] / len(theirs)
                for j in range(len(columns)):
                    mixed[j] = t * ours[row, j] + (1 - t) * theirs[other, j]
                    product *= mixed[j]
                    if not product:
                        break
                if not product:  # No mix of these two rows gets here.
                    break
                for j in range(len(columns)):
                    credits[j] += (ours[row, j] - theirs[other, j]) * product / mixed[j]
        for j in range(len(columns)):
            for output in range(len(shares)):
                out[row, columns[j], output] += credits[j] * shares[output]


class _Form(NamedTuple):
    """``add`` adds a table's values to zeros of shape (rows, user's columns, outputs)."""

    add: Callable[[Table, Floats], None]
    baseline: Floats
    is_log_odds: bool = False


class ExactShapley:
    """Its outputs are those of the classes that were seen, or a regressor's one prediction."""

    def __init__(self, model: TableModel, form: _Form) -> None:
        self._model, self._add, self.is_log_odds = model, form.add, form.is_log_odds
        self._seen = outputs_in_use(model)
        self.baseline = form.baseline[self._seen]

    def __call__(self, table: Table) -> Shapley:
        values = np.zeros((*table.cells.shape, len(self._seen)))
        self._add(_inside(self._model, table), values)
        return Shapley.exact(values.compress(self._seen, axis=2))


def exact_shapley(model: TableModel, background: Table) -> ExactShapley | None:
    """None if the model's effects must be sampled."""
    if model._exposure_column is not None:  # It multiplies the other effects.
        return None
    sources = column_sources(model, background)
    form = _form(unwrapped(model), _inside(model, background), sources)
    return None if form is None else ExactShapley(model, form)


def _inside(model: TableModel, table: Table) -> Table:
    return as_seen_inside(model, table).conform(unwrapped(model).schema_)


@singledispatch
def _form(model: TableModel, background: Table, sources: Indices) -> _Form | None:
    return None


@_form.register
def _of_c45(model: C45Classifier, background: Table, sources: Indices) -> _Form:
    def add(table: Table, out: Floats) -> None:
        add_c45_effects(model.tree_, model.smoothing, table.cells, background.cells, sources, out)

    return _Form(add, model._outputs_encoded(background).mean(axis=0))


@_form.register
def _of_forest(model: RandomForestClassifier, background: Table, sources: Indices) -> _Form:
    trees = model.trees_
    if model.voting == "hard":
        trees = trees._replace(shares=leaf_votes(trees))
    return _mean_of_trees(model, trees, 1.0, background, sources)


@_form.register
def _of_regression_forest(
    model: RandomForestRegressor, background: Table, sources: Indices
) -> _Form | None:
    if model.quantile_ is not None:
        return None  # A quantile is no sum over the trees.
    return _mean_of_trees(model, model.trees_, model.levels_[0], background, sources)


def _mean_of_trees(
    model: TableModel, trees: Trees, unit: float, background: Table, sources: Indices
) -> _Form:
    def add(table: Table, out: Floats) -> None:
        add_tree_effects(trees, table.cells, background.cells, sources, out)
        out *= unit / len(trees.sizes)

    return _Form(add, model._outputs_encoded(background).mean(axis=0))


@_form.register
def _of_logistic(model: LogisticClassifier, background: Table, sources: Indices) -> _Form | None:
    n_classes = len(model.seen_classes_)
    if len(model.present_) < model.seen_classes_.sum():  # A class of no weight has no score.
        return None
    slopes, intercepts = np.zeros((model.design_.width, n_classes)), np.zeros(n_classes)
    slopes[:, model.present_], intercepts[model.present_] = model.slopes_.T, model.intercepts_
    form = _weighted_sum(model.design_, slopes, intercepts, background, sources)
    return form._replace(is_log_odds=True)


@_form.register
def _of_ridge(model: LinearRegressor, background: Table, sources: Indices) -> _Form | None:
    if model._loss.power:
        return None  # Its terms multiply.
    intercepts = np.array([model.intercept_])
    return _weighted_sum(model.design_, model.slopes_[:, None], intercepts, background, sources)


def _weighted_sum(
    design: Design, slopes: Floats, intercepts: Floats, background: Table, sources: Indices
) -> _Form:
    owners = sources[design.sources]
    usual = design.sparse(background).mean(axis=0)[:, None] * slopes

    def add(table: Table, out: Floats) -> None:
        terms = design.sparse(table).tocoo()
        np.add.at(out, (terms.row, owners[terms.col]), terms.data[:, None] * slopes[terms.col])
        by_column = np.zeros(out.shape[1:])
        np.add.at(by_column, owners, usual)
        out -= by_column

    return _Form(add, intercepts + usual.sum(axis=0))


@_form.register
def _of_boosted_trees(model: BoostedTrees, background: Table, sources: Indices) -> _Form | None:
    if any(len(crossing.axes) > 1 for crossing in model.crossings_):
        return None  # A split on several columns at once belongs to none of them.
    n_classes, encoded = len(model.seen_classes_), [x.axes[0].column for x in model.crossings_]
    folds = [(fold, _as_forest_trees(fold.trees, n_classes)) for fold in model.models_]

    def matrix(fold: FoldModel, table: Table) -> Floats:
        return fold.matrix(table, [crossing.keys(table) for crossing in model.crossings_])

    def add(table: Table, out: Floats) -> None:
        for fold, trees in folds:
            widths = [encoding.statistics.shape[1] for encoding in fold.leanings]
            owners = np.append(sources, sources[encoded].repeat(widths))
            add_tree_effects(trees, matrix(fold, table), matrix(fold, background), owners, out)
        out /= len(folds)

    scores = np.mean([fold.trees.scores(matrix(fold, background)) for fold, _ in folds], (0, 1))
    return _Form(add, np.pad(scores, (n_classes - len(scores), 0)), is_log_odds=True)


def _as_forest_trees(arrays: TreeArrays, n_classes: int) -> Trees:
    """Each leaf becomes a mixed leaf of one class. A lone score is that of the second class."""
    nodes = np.arange(len(arrays.links))
    tree_of = np.searchsorted(arrays.roots, nodes, side="right") - 1
    columns, left, right, missing = arrays.links.T
    (low, high), is_leaf = arrays.bounds.T, left == nodes
    is_nominal = ~is_leaf & np.isfinite(low)

    def places(is_counted: np.ndarray) -> np.ndarray:
        before = np.cumsum(is_counted) - is_counted
        return before - before[arrays.roots[tree_of]]

    links = np.where(is_leaf, ~(places(is_leaf) + n_classes), places(~is_leaf))
    rules = np.where(missing == left, MISSING_LEFT, MISSING_RIGHT)
    rules = np.where(is_nominal, 2 * places(is_nominal), rules)
    counts = [np.bincount(tree_of, x) for x in (~is_leaf, 2 * is_nominal, is_leaf)]
    classes = tree_of % arrays.n_scores + n_classes - arrays.n_scores
    return Trees(
        sizes=np.column_stack([links[arrays.roots], *counts]).astype(np.int32),
        splits=np.column_stack([columns, rules, links[left], links[right]])[~is_leaf].astype(
            np.int32
        ),
        thresholds=high[~is_leaf],
        subsets=np.column_stack([np.ones(len(low)), low + 1])[is_nominal].ravel().astype(np.int32),
        classes=~classes[is_leaf].astype(np.int32),
        shares=low[is_leaf],
    )
