"""Quinlan's C4.5 decision tree, and its text in the layout of Weka's J48."""

import math
from typing import ClassVar

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.learners.trees.growing import TOLERANCE, grow
from secondguess.learners.trees.pruning import finish
from secondguess.learners.trees.rules import Rule, leaf_rules
from secondguess.learners.trees.tree import Tree, rank_table, root_rows
from secondguess.runtime import options
from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.examples import Examples
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table


def print_tree(tree: Tree, schema: Schema, target: Column, title: str) -> str:
    """A line for each branch, empty ones too, then the number of leaves and of nodes."""

    def leaf(class_weights: Floats, is_empty: bool = False) -> str:
        best = int(np.argmax(class_weights > class_weights.max() - TOLERANCE))
        weight = 0.0 if is_empty else class_weights.sum()
        errors = weight - class_weights[best]
        counts = _two_decimals(weight) + (f"/{_two_decimals(errors)}" if errors > TOLERANCE else "")
        return f": {target.spell(best)} ({counts})"

    lines, n_leaves, n_nodes = [], 0, 0
    pending: list[tuple[str, int, int, int]] = [("", 0, 0, 0)]
    while pending:
        text, node, parent, depth = pending.pop()
        n_nodes += 1
        if node < 0 or tree.column[node] < 0:
            lines.append(text + leaf(tree.class_weights[parent if node < 0 else node], node < 0))
            n_leaves += 1
            continue
        lines.append(text)
        children = {int(tree.branch[child]): child for child in tree.children(node)}
        tests = _branch_texts(schema[tree.column[node]], float(tree.threshold[node]))
        for branch, test in reversed(list(enumerate(tests))):
            pending.append(("|   " * depth + test, children.get(branch, -1), node, depth + 1))
    totals = ["", f"Number of Leaves  : \t{n_leaves}", "", f"Size of the tree : \t{n_nodes}"]
    return "\n".join([title, "-" * 18, *lines, *totals])


def _branch_texts(column: Column, threshold: float) -> list[str]:
    if column.is_nominal:
        return [f"{column.name} = {value}" for value in column.values]
    if column.kind == "date" or not 1e-3 <= abs(threshold) < 1e15:
        text = column.spell(threshold)
    else:
        text = f"{threshold:.6f}".rstrip("0").removesuffix(".")
    return [f"{column.name} <= {text}", f"{column.name} > {text}"]


def _two_decimals(weight: float) -> str:
    return str(math.floor(weight * 100 + 0.5) / 100)


class C45Classifier(TableClassifier):
    """A decision tree with a branch for each category, and thresholds for numbers.

    A row with a missing value is shared among the branches. At its defaults it grows the tree
    that Weka's J48 grows.

    Parameters
    ----------
    min_samples_leaf : float
        The weight that at least two branches of every test must have. Weights count as rows, so
        weights that sum to 1 give a lone leaf.
    max_depth : int, optional
        The most tests on a path.
    prune : bool
        Whether to prune by estimated errors. Tests that save no training error always go.
    confidence : float
        The confidence of those estimates, up to 0.5. Lower prunes more.
    subtree_raising : bool
        Whether pruning may replace a test by the subtree of its heaviest branch.
    smoothing : float
        The m of an m-estimate: each node counts this much more weight, divided among the classes
        as in its parent. 0 gives plain class shares; about 4 gives far better probabilities.
    class_weight : "balanced" or dict, optional
        A factor for the weight of each class's rows.
    """

    _rules: ClassVar = {
        "min_samples_leaf": options.number(above=0),
        "max_depth": options.whole(1) | options.NONE,
        "prune": options.FLAG,
        "confidence": options.number(above=0, at_most=0.5),
        "subtree_raising": options.FLAG,
        "smoothing": options.number(at_least=0),
    }

    def __init__(
        self,
        *,
        min_samples_leaf: float = 2,
        max_depth: int | None = None,
        prune: bool = True,
        confidence: float = 0.25,
        subtree_raising: bool = True,
        smoothing: float = 0.0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.prune = prune
        self.confidence = confidence
        self.subtree_raising = subtree_raising
        self.smoothing = smoothing
        self.class_weight = class_weight

    def _fit(self, examples: Examples) -> None:
        ranked, lists = rank_table(examples)
        rows = root_rows(examples)
        tests = grow(ranked, lists, rows, self.min_samples_leaf, self.max_depth)
        confidence = self.confidence if self.prune else None
        self.tree_ = finish(tests, ranked, rows, confidence, self.subtree_raising)

    def _proba(self, table: Table) -> Floats:
        return self.tree_.probabilities(table, self.smoothing)

    def _is_sound(self) -> bool:
        return self.tree_.fits(self.schema_, len(self.seen_classes_))

    def _describe(self) -> str:
        title = "J48 pruned tree" if self.prune else "J48 unpruned tree"
        return print_tree(self.tree_, self.schema_, self.target_, title)

    def _leaf_rules(self) -> list[Rule]:
        return leaf_rules(self.tree_, self.schema_)

    def _nodes_reached(self, table: Table) -> Indices:
        return self.tree_.nodes_reached(table.conform(self.schema_))
