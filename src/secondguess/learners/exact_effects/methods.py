"""Which learners have exact effects, and on what scale."""

from collections.abc import Callable
from functools import singledispatch
from typing import NamedTuple

import numpy as np

from secondguess.core.effects.outputs import outputs_in_use
from secondguess.core.effects.shapley import Shapley
from secondguess.core.estimators.model import TableModel
from secondguess.core.estimators.unwrapping import as_seen_inside, column_sources, unwrapped
from secondguess.learners.boosted_trees.estimator import BoostedTrees, FoldModel
from secondguess.learners.boosted_trees.tree_arrays import TreeArrays
from secondguess.learners.exact_effects.trees import add_c45_effects, add_tree_effects
from secondguess.learners.forest.classifier import RandomForestClassifier
from secondguess.learners.forest.regressor import RandomForestRegressor
from secondguess.learners.forest.trees import MISSING_LEFT, MISSING_RIGHT, Trees, leaf_votes
from secondguess.learners.linear import LinearRegressor
from secondguess.learners.logistic import LogisticClassifier
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.design import Design
from secondguess.table.table import Table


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
    if model._loss.name == "poisson":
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
