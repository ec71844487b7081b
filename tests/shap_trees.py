"""Our trees in the form that the shap package takes, for tables of numbers with none missing."""

import numpy as np

from secondguess.learners.forest.trees import COLUMN, LEFT, RIGHT, ROOT, in_runs


def _as_shap(root, node_of):
    """``node_of`` gives a split's column, threshold and two children, or a leaf's values."""
    links, splits, leaves = [root], {}, {}
    for place, link in enumerate(links):
        node = node_of(link)
        if isinstance(node, tuple):
            splits[place] = (*node[:2], len(links), len(links) + 1)
            links += node[2:]
        else:
            leaves[place] = node
    table = np.array([splits.get(place, (-1, 0, -1, -1)) for place in range(len(links))])
    nothing = 0 * next(iter(leaves.values()))
    return {
        "features": table[:, 0].astype(np.int32),
        "thresholds": table[:, 1].astype(float),
        "children_left": table[:, 2].astype(np.int32),
        "children_default": table[:, 2].astype(np.int32),
        "children_right": table[:, 3].astype(np.int32),
        "values": np.array([leaves.get(place, nothing) for place in range(len(links))]),
        "node_sample_weight": np.ones(len(links)),
    }


def forest_for_shap(model):
    n_classes, n_trees = len(model.classes_), len(model.trees_.sizes)

    def convert(tree):
        def node_of(link):
            if link >= 0:
                column, left, right = tree.splits[link, [COLUMN, LEFT, RIGHT]]
                return column, tree.thresholds[link], left, right
            if ~link < n_classes:
                return np.eye(n_classes)[~link] / n_trees
            first = ~link - n_classes
            leaf = slice(first, first + 1 + np.argmax(tree.classes[first:] < 0))
            classes = np.maximum(tree.classes[leaf], ~tree.classes[leaf])
            return np.bincount(classes, tree.shares[leaf], n_classes) / n_trees

        return _as_shap(tree.sizes[0, ROOT], node_of)

    return {"trees": list(map(convert, in_runs(model.trees_, 1)))}


def c45_for_shap(model):
    tree = model.tree_

    def node_of(node):
        if tree.column[node] < 0:
            return tree.class_weights[node] / tree.class_weights[node].sum()
        return tree.column[node], tree.threshold[node], *tree.children(node)

    return {"trees": [_as_shap(0, node_of)]}


def boosted_for_shap(model):
    def convert(arrays):
        def node_of(node):
            column, left, right, _ = arrays.links[node]
            if left == node:
                return arrays.bounds[node, :1] / len(model.models_)
            return column, arrays.bounds[node, 1], left, right

        return [_as_shap(root, node_of) for root in arrays.roots]

    return {"trees": [tree for fold in model.models_ for tree in convert(fold.trees)]}
