"""Pruning C4.5's tests by their estimated errors, with subtree raising, and filling in leaves."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from secondguess.learners.trees.growing import TOLERANCE
from secondguess.learners.trees.tree import ROW, Ranked, Tree
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.kernels import inner, kernel

# A test, linked to the tests below it; -1 is none, and a column of -1 is a test pruned away.
# ``estimate`` is its subtree's estimated errors over the ``weight`` that reached it.
LINKED = np.dtype(
    [(name, np.intp) for name in ("column", "cut", "branch", "child", "sibling")]
    + [(name, np.float64) for name in ("saving", "estimate", "weight")]
)
# A simpler tree wins unless it is estimated to be worse by this many errors.
MARGIN = 0.1

# A test, the rows that came down its branch, those with a missing value, and its share of those.
_Visit = tuple[int, np.ndarray, np.ndarray, float]


class _Bound(NamedTuple):
    """The confidence of the upper bound on a leaf's errors, and its normal deviate."""

    confidence: float
    z: float


def finish(
    tests: np.ndarray, ranked: Ranked, rows: np.ndarray, confidence: float | None, raising: bool
) -> Tree:
    """Drop tests that save no training errors, prune unless ``confidence`` is None, add leaves."""
    nodes = np.empty(len(tests), dtype=LINKED)
    _link(tests, nodes)
    has_test = len(nodes) > 0 and nodes["column"][0] >= 0
    if has_test and confidence is not None:
        bound = _Bound(float(confidence), -float(ndtri(confidence)))
        _prune(nodes, ranked, rows, bound, bool(raising))
    links, weights = _fill(nodes, ranked, rows)
    column, cut, branch, first_child, n_children = links.reshape(-1, 5).T.astype(np.int32, "C")
    threshold = np.full(len(cut), np.nan)
    threshold[cut >= 0] = ranked.values[column[cut >= 0], cut[cut >= 0]]
    class_weights = weights[: len(cut) * ranked.n_classes].reshape(len(cut), -1).copy()
    return Tree(column, threshold, branch, first_child, n_children, class_weights)


@kernel
def _link(tests: np.ndarray, nodes: np.ndarray) -> None:
    for i in range(len(tests)):
        nodes[i]["child"], nodes[i]["saving"] = -1, tests[i]["saving"]
    for i in range(len(tests) - 1, -1, -1):
        test, node = tests[i], nodes[i]
        node["column"] = test["column"] if node["saving"] > 1e-3 else -1
        node["cut"], node["branch"] = test["cut"], test["branch"]
        if i:
            parent = nodes[test["parent"]]
            parent["saving"] += node["saving"]
            node["sibling"], parent["child"] = parent["child"], i


@kernel
def _prune(
    nodes: np.ndarray, ranked: Ranked, rows: np.ndarray, bound: _Bound, raising: bool
) -> None:
    """Visit each test twice: on the way down to weigh its branches, on the way up to judge it."""
    pending = [(0, rows, rows[:0], 0.0)]
    weighed = [(-1, -1, 0.0)]
    while len(pending):
        index, known, missing, share = pending.pop()
        node = nodes[index]
        if weighed[-1][0] != index:
            rows = _gather(known, missing, share)
            pending.append((index, rows, rows[:0], 0.0))
            visits, _, sums = _send_down(nodes, index, ranked, rows)
            node["estimate"], node["weight"] = 0.0, _weight(sums[-1])
            heaviest, most = -1, 0.0
            for i in range(len(visits)):
                if _weight(sums[i]) > most - TOLERANCE:
                    heaviest, most = visits[i][0], _weight(sums[i])
                if visits[i][0] < 0:
                    node["estimate"] += _leaf_errors(sums[i], bound)
                else:
                    pending.append(visits[i])
            weighed.append((index, heaviest, _leaf_errors(sums[-1], bound)))
            continue
        _, heaviest, as_leaf = weighed.pop()
        as_tree, as_raised, child = node["estimate"], math.inf, node["child"]
        while child >= 0:
            as_tree += nodes[child]["estimate"] if nodes[child]["column"] >= 0 else 0.0
            child = nodes[child]["sibling"]
        if raising and heaviest >= 0 and nodes[heaviest]["column"] >= 0:
            as_raised = _errors_below(nodes, heaviest, ranked, known, bound, as_tree + MARGIN)
        node["estimate"] = as_tree
        if as_leaf < as_tree + MARGIN + TOLERANCE and as_leaf < as_raised + MARGIN + TOLERANCE:
            node["column"] = -1
            if weighed[-1][0] >= 0:
                nodes[weighed[-1][0]]["estimate"] += as_leaf
        elif as_raised < as_tree + MARGIN + TOLERANCE:
            raised = nodes[heaviest]
            node["column"], node["cut"] = raised["column"], raised["cut"]
            node["child"] = raised["child"]
            pending.append((index, known, missing, share))


@inner
def _errors_below(
    nodes: np.ndarray, top: int, ranked: Ranked, rows: np.ndarray, bound: _Bound, limit: float
) -> float:
    """A pruned subtree's estimated errors on more rows than its own, or any figure over a limit."""
    errors = 0.0
    pending = [(top, rows, rows[:0], 0.0)]
    while len(pending) and errors < limit + TOLERANCE:
        index, known, missing, share = pending.pop()
        visits, _, sums = _send_down(nodes, index, ranked, _gather(known, missing, share))
        for i in range(len(visits)):
            child = visits[i][0]
            if child < 0:
                errors += _leaf_errors(sums[i], bound)
            elif abs(_weight(sums[i]) - nodes[child]["weight"]) < 1e-9:  # No new row came this way.
                errors += nodes[child]["estimate"]
            else:
                pending.append(visits[i])
    return errors


@kernel
def _fill(nodes: np.ndarray, ranked: Ranked, rows: np.ndarray) -> tuple[Indices, Floats]:
    """Flat lists: each node's column, cut, branch, first child and children; its class weights."""
    n_classes, n_nodes = ranked.n_classes, 1
    links, weights = np.empty(5, np.intp), np.empty(n_classes, np.float64)
    links[0], links[1], links[2], links[3], links[4] = -1, -1, -1, 0, 0
    for y in range(n_classes):
        weights[y] = 0.0
    for i in range(len(rows)):
        weights[rows[i]["y"]] += rows[i]["weight"]
    if not len(nodes) or nodes[0]["column"] < 0:
        return links, weights
    pending, places = [(0, rows, rows[:0], 0.0)], [0]
    while len(pending):
        index, known, missing, share = pending.pop()
        visits, branches, sums = _send_down(nodes, index, ranked, _gather(known, missing, share))
        links = _with_room(links, 5 * (n_nodes + len(visits)))
        weights = _with_room(weights, n_classes * (n_nodes + len(visits)))
        link = links[5 * places.pop() :]
        link[0], link[1], link[3] = nodes[index]["column"], nodes[index]["cut"], n_nodes
        for i in range(len(visits)):
            if _weight(sums[i]) < TOLERANCE:
                continue
            child = links[5 * n_nodes :]
            child[0], child[1], child[2], child[3], child[4] = -1, -1, branches[i], 0, 0
            for y in range(n_classes):
                weights[n_nodes * n_classes + y] = sums[i, y]
            if visits[i][0] >= 0:
                pending.append(visits[i])
                places.append(n_nodes)
            link[4] += 1
            n_nodes += 1
    return links[: 5 * n_nodes], weights


@inner
def _with_room(array: np.ndarray, size: int) -> np.ndarray:
    if size <= len(array):
        return array
    larger = np.empty(2 * size, array.dtype)
    for i in range(len(array)):
        larger[i] = array[i]
    return larger


@inner
def _gather(known: np.ndarray, missing: np.ndarray, share: float) -> np.ndarray:
    if not len(missing):
        return known
    rows = np.empty(len(known) + len(missing), ROW)
    for i in range(len(known)):
        rows[i] = known[i]
    for i in range(len(missing)):
        rows[len(known) + i] = missing[i]
        rows[len(known) + i]["weight"] *= share
    return rows


@inner
def _send_down(
    nodes: np.ndarray, index: int, ranked: Ranked, rows: np.ndarray
) -> tuple[list[_Visit], Indices, Floats]:
    """Group rows in place by a test's branches.

    For each branch that they take, gives a visit (to the test -1 if it is a leaf), its number and
    its class weights. The last row of class weights is for the node itself.
    """
    node, n_classes = nodes[index], ranked.n_classes
    codes, cut = ranked.codes[node["column"]], node["cut"]
    n_branches = 2 if cut >= 0 else ranked.n_codes[node["column"]]
    # Missing values make one more group, after the branches.
    ends, below = np.empty(n_branches + 1, np.intp), np.empty(n_branches, np.intp)
    groups, copies = np.empty(len(rows), np.intp), np.empty(len(rows), ROW)
    ends[n_branches] = 0
    for branch in range(n_branches):
        ends[branch], below[branch] = 0, -1
    for i in range(len(rows)):
        code = codes[rows[i]["index"]]
        group = n_branches if code < 0 else code if cut < 0 else int(code > cut)
        groups[i], copies[i] = group, rows[i]
        ends[np.uintp(group)] += 1
    branches, n_taken, start = np.empty(n_branches + 1, np.intp), 0, 0
    for group in range(n_branches + 1):
        branches[n_taken] = group
        n_taken += ends[group] > 0 and group < n_branches
        ends[group], start = start, start + ends[group]
    for i in range(len(rows)):
        group = np.uintp(groups[i])
        rows[np.uintp(ends[group])] = copies[i]
        ends[group] += 1

    child = node["child"]
    while child >= 0:
        if nodes[child]["column"] >= 0:
            below[nodes[child]["branch"]] = child
        child = nodes[child]["sibling"]
    sums, start, known = np.empty((n_taken + 1, n_classes), np.float64), 0, 0.0
    for i in range(n_taken + 1):
        for y in range(n_classes):
            sums[i, y] = 0.0
        group = rows[start : ends[branches[i]]]
        for j in range(len(group)):
            sums[i, group[j]["y"]] += group[j]["weight"]
        known += _weight(sums[i]) if i < n_taken else 0.0
        start += len(group)
    visits, start = [], 0
    missing = rows[ends[n_branches - 1] :]
    for i in range(n_taken):
        share = _weight(sums[i]) / known
        for y in range(n_classes):
            sums[i, y] += share * sums[n_taken, y]
        visits.append((below[branches[i]], rows[start : ends[branches[i]]], missing, share))
        start = ends[branches[i]]
    for y in range(n_classes):
        sums[n_taken, y] = 0.0
        for i in range(n_taken):
            sums[n_taken, y] += sums[i, y]
    return visits, branches, sums


@inner
def _weight(class_weights: Floats) -> float:
    weight = 0.0
    for y in range(len(class_weights)):
        weight += class_weights[y]
    return weight


@inner
def _leaf_errors(class_weights: Floats, bound: _Bound) -> float:
    """The upper confidence bound on a leaf's errors."""
    n, heaviest = _weight(class_weights), 0.0
    if n < TOLERANCE:
        return 0.0
    for y in range(len(class_weights)):
        heaviest = class_weights[y] if class_weights[y] > heaviest else heaviest
    errors = n - heaviest
    # The normal approximation fails below one error: interpolate from the exact bound at none.
    counted = errors if errors > 1 else 1.0
    if counted + 0.5 >= n:
        upper = n if n > counted else counted
    else:
        f, z2 = (counted + 0.5) / n, bound.z * bound.z
        spread = bound.z * math.sqrt(f / n - f * f / n + z2 / (4 * n * n))
        upper = n * (f + z2 / (2 * n) + spread) / (1 + z2 / n)
    if errors >= 1:
        return upper
    at_none = n * (1 - math.exp(math.log(bound.confidence) / n))
    return at_none + errors * (upper - at_none)
