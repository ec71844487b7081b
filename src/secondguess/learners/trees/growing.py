"""Growing C4.5's tree: the search for each node's test, and the division of its rows.

Numeric columns are sorted once. Dividing a node's sorted lists keeps them sorted.
"""

import math
from typing import NamedTuple

import numpy as np

from secondguess.learners.trees.tree import ROW, Ranked, Sorted
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.kernels import inner, kernel

# Weights and gains that differ by less than this are equal.
TOLERANCE = 1e-6
# Neighbouring numbers nearer than this (times the column's range, if below 1) are not cut apart.
MIN_GAP = 1e-5
LN2 = math.log(2)

# An inner node. Leaves are not stored: every branch that leads to no test is one. ``cut`` is the
# highest rank that goes left, or -1 for a nominal column. ``known`` is the weight of the rows that
# have a value, and ``saving`` is the training error that this test alone removes.
TEST = np.dtype(
    [(name, np.intp) for name in ("parent", "branch", "depth", "column", "cut")]
    + [("known", np.float64), ("saving", np.float64)],
    align=True,
)
# A column's best test at a node. The gain is negative if there is none.
CANDIDATE = np.dtype(
    [("gain", np.float64), ("split_info", np.float64), ("known", np.float64), ("cut", np.intp)]
)


# A test, and the rows and sorted lists of some of its branches.
_Part = tuple[int, np.ndarray, Indices, Indices]


class _Search(NamedTuple):
    """The settings of the search for a test, and its scratch space."""

    min_leaf: float
    max_depth: int
    in_average: Mask  # (columns,)
    x_log_x: Floats  # At whole numbers.
    rows: np.ndarray  # The node's rows by index, for the sorted lists to look up.
    sides: np.ndarray  # By index: bit 0 for a row that goes left, bit 1 for right.
    by_class: Floats  # (4, classes)
    by_value: Floats  # (most values, classes + 1), and all zeros between uses.
    present: Indices  # (most values,)
    candidates: np.ndarray  # (columns,)


def grow(
    ranked: Ranked, lists: Sorted, rows: np.ndarray, min_leaf: float, max_depth: int | None
) -> np.ndarray:
    """The unpruned tree's tests, each after its parent."""
    many_valued = ranked.is_nominal & (ranked.n_codes >= 0.3 * len(rows) - TOLERANCE)
    most_values = ranked.n_codes[ranked.is_nominal].max(initial=0)
    whole = np.arange(len(rows) + 1.0)
    search = _Search(
        min_leaf=float(min_leaf),
        max_depth=-1 if max_depth is None else int(max_depth),
        in_average=~many_valued | many_valued.all(),
        x_log_x=whole * np.log(np.maximum(whole, 1)),
        rows=rows.copy(),
        sides=np.empty(len(rows), dtype=np.uint8),
        by_class=np.empty((4, ranked.n_classes)),
        by_value=np.zeros((most_values, ranked.n_classes + 1)),
        present=np.empty(most_values, dtype=np.intp),
        candidates=np.empty(len(ranked.codes), dtype=CANDIDATE),
    )
    return _grow(ranked, search, rows, *lists)


@kernel
def _grow(
    ranked: Ranked, search: _Search, rows: np.ndarray, entries: Indices, starts: Indices
) -> np.ndarray:
    tests, n_tests = np.empty(64, TEST), 0
    pending = [(-1, rows, entries, starts)]
    while len(pending):
        parent, rows, entries, starts = pending.pop()
        branch = depth = 0
        if parent >= 0:
            test = tests[parent]
            branch, last, known = _branches(ranked, test, rows)
            if branch < last:
                # Halving the branches, the smaller half first, keeps few lists alive at a time.
                cut = test["cut"] if test["cut"] >= 0 else (branch + last) // 2
                codes = ranked.codes[test["column"]]
                larger, smaller = _divide(codes, cut, parent, rows, entries, starts, search.sides)
                pending.append(larger)
                pending.append(smaller)
                continue
            _share_missing(ranked.codes[test["column"]], rows, known / test["known"])
            depth = test["depth"] + 1
        weight, errors = _weigh(rows, search)
        if parent >= 0:
            tests[parent]["saving"] -= errors
        too_light = weight < 2 * search.min_leaf - TOLERANCE
        if too_light or errors < TOLERANCE or depth == search.max_depth:
            continue
        column = _best_column(ranked, search, rows, entries, starts, weight)
        if column < 0:
            continue
        if n_tests == len(tests):
            full, tests = tests, np.empty(2 * n_tests, TEST)
            for i in range(n_tests):
                tests[i] = full[i]
        test, best = tests[n_tests], search.candidates[column]
        test["parent"], test["branch"], test["depth"] = parent, branch, depth
        test["column"], test["cut"] = column, best["cut"]
        test["known"], test["saving"] = best["known"], errors
        pending.append((n_tests, rows, entries, starts))
        n_tests += 1
    return tests[:n_tests]


@inner
def _branches(ranked: Ranked, test: np.void, rows: np.ndarray) -> tuple[int, int, float]:
    """The first and last of a test's branches that the rows take, and the weight that takes one."""
    codes, cut = ranked.codes[test["column"]], test["cut"]
    first, last, known = 2**31, -1, 0.0
    for i in range(len(rows)):
        code = codes[rows[i]["index"]]
        if code >= 0:
            first = code if code < first else first
            last = code if code > last else last
            known += rows[i]["weight"]
    return (int(first > cut), int(last > cut), known) if cut >= 0 else (first, last, known)


@inner
def _divide(
    codes: Codes,
    cut: int,
    parent: int,
    rows: np.ndarray,
    entries: Indices,
    starts: Indices,
    sides: np.ndarray,
) -> tuple[_Part, _Part]:
    """Split the rows and their sorted lists, the larger part first. Missing values go to both."""
    n_left = n_right = 0
    for i in range(len(rows)):
        code = codes[rows[i]["index"]]
        left, right = code <= cut, (code > cut) | (code < 0)
        sides[rows[i]["index"]] = left + 2 * right
        n_left += left
        n_right += right
    # Every item is written to both sides and kept by one, which avoids a mispredicted branch.
    left_rows, right_rows = np.empty(n_left + 1, ROW), np.empty(n_right + 1, ROW)
    to_left = to_right = 0
    for i in range(len(rows)):
        side = sides[rows[i]["index"]]
        left_rows[np.uintp(to_left)] = right_rows[np.uintp(to_right)] = rows[i]
        to_left += side & 1
        to_right += side >> 1
    n_lists = 0
    for column in range(len(starts) - 1):
        n_lists += starts[column] < starts[column + 1]
    left_entries = np.empty(n_left * n_lists + 1, np.intp)
    right_entries = np.empty(n_right * n_lists + 1, np.intp)
    left_starts, right_starts = np.empty(len(starts), np.intp), np.empty(len(starts), np.intp)
    to_left = to_right = left_starts[0] = right_starts[0] = 0
    for column in range(len(starts) - 1):
        part = entries[starts[column] : starts[column + 1]]
        if len(part) and part[0] >> 32 < part[-1] >> 32:  # A constant column is of no more use.
            for i in range(len(part)):
                side = sides[np.uint32(part[i])]
                left_entries[np.uintp(to_left)] = right_entries[np.uintp(to_right)] = part[i]
                to_left += side & 1
                to_right += side >> 1
        left_starts[column + 1], right_starts[column + 1] = to_left, to_right
    left_part = (parent, left_rows[:n_left], left_entries, left_starts)
    right_part = (parent, right_rows[:n_right], right_entries, right_starts)
    return (left_part, right_part) if n_left > n_right else (right_part, left_part)


@inner
def _share_missing(codes: Codes, rows: np.ndarray, share: float) -> None:
    for i in range(len(rows)):
        if codes[rows[i]["index"]] < 0:
            rows[i]["weight"] *= share


@inner
def _weigh(rows: np.ndarray, search: _Search) -> tuple[float, float]:
    """Enter a node: its weight, and the part of that outside its heaviest class."""
    totals, by_index = search.by_class[0], search.rows
    for y in range(len(totals)):
        totals[y] = 0.0
    for i in range(len(rows)):
        totals[rows[i]["y"]] += rows[i]["weight"]
        by_index[rows[i]["index"]]["weight"] = rows[i]["weight"]
    weight = heaviest = 0.0
    for y in range(len(totals)):
        weight += totals[y]
        heaviest = totals[y] if totals[y] > heaviest else heaviest
    return weight, weight - heaviest


@inner
def _best_column(
    ranked: Ranked,
    search: _Search,
    rows: np.ndarray,
    entries: Indices,
    starts: Indices,
    weight: float,
) -> int:
    """The column of the highest gain ratio among those of at least average gain, or -1."""
    candidates = search.candidates
    total_gain = n_averaged = 0.0
    for column in range(len(candidates)):
        candidate = candidates[column]
        candidate["gain"] = -1.0
        if ranked.is_nominal[column]:
            _try_categories(ranked.codes[column], rows, weight, search, candidate)
        elif starts[column] < starts[column + 1]:
            values = ranked.values[column][: ranked.n_codes[column]]
            _try_cuts(
                values, entries[starts[column] : starts[column + 1]], weight, search, candidate
            )
        if candidate["gain"] >= 0 and search.in_average[column]:
            total_gain += candidate["gain"]
            n_averaged += 1
    best, best_ratio = -1, 0.0
    for column in range(len(candidates) if n_averaged else 0):
        gain, split_info = candidates[column]["gain"], candidates[column]["split_info"]
        is_eligible = gain >= total_gain / n_averaged - 1e-3 and split_info * weight >= TOLERANCE
        if is_eligible and gain / split_info > best_ratio + TOLERANCE:
            best, best_ratio = column, gain / split_info
    return best


@inner
def _x_log_x(x: float, table: Floats) -> float:
    if x < len(table) and int(x) == x:
        return table[np.uintp(x)]
    return x * math.log(x) if x >= TOLERANCE else 0.0


@inner
def _try_categories(
    codes: Codes, rows: np.ndarray, weight: float, search: _Search, candidate: np.void
) -> None:
    """Score a branch for each value. Only values that occur are visited."""
    by_value, present, table = search.by_value, search.present, search.x_log_x
    totals = search.by_class[0]
    n_present, n_classes = 0, len(totals)
    for i in range(len(rows)):
        row = rows[i]
        code = codes[row["index"]]
        if code >= 0 and row["weight"] > 0:
            if by_value[code, n_classes] == 0:
                by_value[code, n_classes] = 1
                present[n_present] = code
                n_present += 1
            by_value[code, row["y"]] += row["weight"]
    for y in range(n_classes):
        totals[y] = 0.0
    known = of_branches = of_cells = 0.0
    n_heavy = 0
    for i in range(n_present):
        code, branch_weight = present[i], 0.0
        for y in range(n_classes):
            cell = by_value[code, y]
            by_value[code, y] = 0.0
            totals[y] += cell
            branch_weight += cell
            of_cells += _x_log_x(cell, table)
        by_value[code, n_classes] = 0.0
        known += branch_weight
        of_branches += _x_log_x(branch_weight, table)
        n_heavy += branch_weight > search.min_leaf - TOLERANCE
    if n_heavy < 2:
        return
    before = _x_log_x(known, table)
    for y in range(n_classes):
        before -= _x_log_x(totals[y], table)
    gain = (before - of_branches + of_cells) / (LN2 * weight)
    of_branches += _x_log_x(weight - known, table)
    candidate["gain"] = gain if gain * known >= TOLERANCE else 0.0
    candidate["split_info"] = (_x_log_x(weight, table) - of_branches) / (LN2 * weight)
    candidate["known"], candidate["cut"] = known, -1


@inner
def _try_cuts(
    values: Floats, entries: Indices, weight: float, search: _Search, candidate: np.void
) -> None:
    """Score the best cut. A class's term is worked out again only once its weight has moved."""
    by_index, table, by_class = search.rows, search.x_log_x, search.by_class
    totals, left, scored, terms = by_class[0], by_class[1], by_class[2], by_class[3]
    for y in range(len(totals)):
        totals[y] = left[y] = scored[y] = 0.0
    for i in range(len(entries)):
        row = by_index[np.uint32(entries[i])]
        totals[row["y"]] += row["weight"]
    known = before = 0.0
    for y in range(len(totals)):
        terms[y] = _x_log_x(totals[y], table)
        known += totals[y]
        before -= terms[y]
    before += _x_log_x(known, table)
    least = 0.1 * known / len(totals)
    least = 25.0 if least > 25 else least
    least = (search.min_leaf if least < search.min_leaf else least) - TOLERANCE
    if len(entries) < 2 * least:
        return
    extent = values[-1] - values[0]
    min_gap = MIN_GAP * extent if extent < 1 else MIN_GAP
    # Gains are in nats times weight until the end.
    best_gain = best_left = left_weight = 0.0
    best = n_cuts = 0
    for i in range(len(entries) - 1):
        row = by_index[np.uint32(entries[i])]
        left[row["y"]] += row["weight"]
        left_weight += row["weight"]
        rank, next_rank = np.uintp(entries[i] >> 32), np.uintp(entries[i + 1] >> 32)
        if rank == next_rank or left_weight < least or values[rank] + min_gap >= values[next_rank]:
            continue
        if known - left_weight < least:
            break
        n_cuts += 1
        gain = before - _x_log_x(left_weight, table) - _x_log_x(known - left_weight, table)
        for y in range(len(totals)):
            if left[y] != scored[y]:
                scored[y] = left[y]
                terms[y] = _x_log_x(left[y], table) + _x_log_x(totals[y] - left[y], table)
            gain += terms[y]
        if gain > best_gain + TOLERANCE * LN2 * weight:
            best_gain, best_left, best = gain, left_weight, i
    gain = (best_gain - math.log(n_cuts)) / (LN2 * weight) if n_cuts else 0.0
    if gain < TOLERANCE:
        return
    # The threshold is the whole table's last value up to the midpoint.
    low, high = entries[best] >> 32, entries[best + 1] >> 32
    midpoint = values[low] / 2 + values[high] / 2 + min_gap * (TOLERANCE / MIN_GAP)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if values[middle] <= midpoint else (low, middle)
    of_branches = _x_log_x(best_left, table) + _x_log_x(known - best_left, table)
    of_branches += _x_log_x(weight - known, table)
    candidate["gain"], candidate["known"], candidate["cut"] = gain, known, low
    candidate["split_info"] = (_x_log_x(weight, table) - of_branches) / (LN2 * weight)
