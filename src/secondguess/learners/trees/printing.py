"""A tree as text, in the layout of Weka's J48."""

import math

import numpy as np

from secondguess.learners.trees.growing import TOLERANCE
from secondguess.learners.trees.tree import Tree
from secondguess.runtime.arrays import Floats
from secondguess.table.schema import Column, Schema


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
