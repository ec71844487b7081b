"""Kernels that find a node's best split."""

import math

import numpy as np

from secondguess.learners.forest.histograms import (
    Histogram,
    excess_in_bin,
    gather,
    gather_within,
    is_sharp,
    move_bin,
    scan,
    tally_categories,
    tally_ranks,
    tally_steps,
)
from secondguess.learners.forest.primitives import after, count_ones, i64, inner_kernel, uniform
from secondguess.learners.forest.ranking import (
    Binned,
    Ranks,
    last_rank_in_bin,
    ranks_in,
    steps_around,
    steps_between,
)
from secondguess.learners.forest.trees import MISSING_LEFT, MISSING_RIGHT
from secondguess.learners.forest.weighing import add_up
from secondguess.learners.forest.workspace import N_BINS, Growth, Node, Scratch, Split, Stretch

# By chance alone, the best of n cuts in a fixed order gains about 1 + 0.7 ln(n) times as much as
# one cut. If the target chooses the order, it gains about n times as much.
_LUCK_OF_CUTS = 1 + 0.7 * np.log(np.maximum(np.arange(N_BINS), 1))
# A node makes bins for its own range unless it fills more of the column's than this, or than half
# the count of its rows.
_FEWEST_BINS = 24
# A sample has this many rows times the kurtosis, so that it sees rare classes and long tails. It is
# drawn from a node with some times as many, and rules out columns that lag by some standard errors.
_SAMPLE_ROWS, _TIMES_AS_MANY, _STANDARD_ERRORS = 256, 3, 1.5
_LEAST_SAMPLED_SHARE = 1 / 40
# A sharp cut between merged bins is sought again, within one part in so many of their range.
# Near a step in the target the gain falls by more than this share, but not on a slope.
_ZOOM, _SHARP_SHARE = 30, 0.04
# With so many rows, and some in the next bin, the gap at a cut is too small to seek its middle.
_DENSE_ROWS = 256


@inner_kernel
def between(low: float, high: float, fraction: float) -> float:
    """A threshold that parts two numbers, however near or far apart they are."""
    threshold = low * (1 - fraction) + high * fraction
    return threshold if low <= threshold < high else low


@inner_kernel
def _random_cut(
    s: Scratch, table: Binned, column: int, lowest: int, highest: int
) -> tuple[int, float]:
    """The last rank to go left, and the threshold."""
    first = table.level_starts[column]
    threshold = between(
        table.levels[first + lowest], table.levels[first + highest], uniform(s.random)
    )
    while highest - lowest > 1:
        middle = (lowest + highest) >> 1
        is_left = table.levels[first + middle] <= threshold
        lowest, highest = (middle, highest) if is_left else (lowest, middle)
    return lowest, threshold


@inner_kernel
def _order_categories(
    s: Scratch, node: Node, stretch: Stretch, n_categories: int, at_random: bool
) -> int:
    """Move the categories into bins by their scores, which sorts them at a fixed cost for each.

    A score is random, or a category's mean, or its share of one class. Gives the filled bins.
    """
    label = stretch.amounts[i64(uniform(s.random) * stretch.n_rows)] >> 32 if node.width > 1 else 0
    low, high, filled = math.inf, -math.inf, 0
    for i in range(n_categories):
        if at_random:
            score = uniform(s.random)
        else:  # The root makes bins narrow near the node's mean, where the best cut usually is.
            score = excess_in_bin(s, node, N_BINS + s.categories[i], label)
            score = math.copysign(math.sqrt(abs(score)), score)
        s.scores[i], low, high = score, min(low, score), max(high, score)
    scale = (N_BINS - 0.5) / (high - low)
    for i in range(n_categories):
        at = s.ranks[i] = i64((s.scores[i] - low) * scale) if high > low else i & N_BINS - 1
        move_bin(s, node, N_BINS + s.categories[i], at)
        filled |= 1 << at
    return filled


@inner_kernel
def _keep_subset(s: Scratch, n_categories: int, last_left: int) -> int:
    """Put the categories in ``subset``, and count those that go left."""
    n_left = 0
    for i in range(n_categories):
        s.subset[n_left] = s.subset[n_categories - 1 - i + n_left] = s.categories[i]
        n_left += s.ranks[i] <= last_left
    return n_left


@inner_kernel
def _search(
    s: Scratch, node: Node, stretch: Stretch, end: int, table: Binned, n_passed: int, growth: Growth
) -> tuple[Split, int, int]:
    """The best split in some random columns, passing over the first so many.

    Constant columns join those, and the ones that are tried go to the end. Also gives where the
    former now end, and where the latter start. For ``end``, see ``Scratch.narrow_until``.
    """
    best, untried_end = Split(-1, -math.inf, 0, 0, 0.0, 0, 0, 0), table.n_columns
    histogram = Histogram(s.histogram, s.counts, s.left, s.cut_gains)
    counts, ones = growth.min_leaf > 1, Stretch(stretch.rows, s.ones, stretch.n_rows)
    drawn, is_redone = 0, False
    while n_passed < untried_end and (
        table.n_columns - untried_end < growth.n_tries or best.column < 0
    ):
        if not is_redone:
            drawn = n_passed + i64(uniform(s.random) * (untried_end - n_passed))
        column = s.columns[drawn]
        as_bins = end > s.narrow_until[column] and not growth.extra
        ranks = ranks_in(table, column, as_bins, stretch.n_rows)
        lowest, highest, threshold, n_categories = 1, table.last_ranks[column], math.nan, 0
        steps = steps_between(lowest, highest, False)
        if table.is_nominal[column]:
            if counts:
                tally_categories(s, s.counts, 1, ones, ranks, highest)
            n_categories = tally_categories(s, s.histogram, node.width, stretch, ranks, highest)
            filled = _order_categories(s, node, stretch, n_categories, growth.extra)
        elif as_bins:
            if counts:
                tally_ranks(s.counts, 1, ones, ranks)
            filled = tally_ranks(s.histogram, node.width, stretch, ranks)
        else:
            lowest, highest = gather(stretch, ranks, s.ranks)
            steps = steps_between(lowest, highest, False)
            if growth.extra and lowest < highest:
                cut, threshold = _random_cut(s, table, column, lowest, highest)
                steps = steps_around(cut)
            if counts:
                tally_steps(s.counts, 1, ones, s.ranks, steps)
            filled = tally_steps(s.histogram, node.width, stretch, s.ranks, steps)

        n_cuts, has_missing = count_ones(filled) - 1, filled & (n_categories == 0)
        gain, at, rule = -math.inf, 0, 0
        for goes_right in range(has_missing & (n_cuts > 1), -1, -1):  # The missing values.
            bins, clears = filled - goes_right, not goes_right
            found, found_at = scan(histogram, node, stretch.n_rows, bins, growth.min_leaf, clears)
            if found >= gain:
                gain, at = found, found_at
                rule = has_missing * (MISSING_RIGHT if goes_right else MISSING_LEFT)
        is_redone = as_bins and steps.are_merged and not n_categories
        is_redone &= 2 * (n_cuts + 1) <= min(stretch.n_rows, 2 * _FEWEST_BINS)
        if is_redone:
            s.narrow_until[column] = end
            continue
        if not n_cuts:
            s.columns[drawn], s.columns[n_passed] = s.columns[n_passed], column
            n_passed += 1
            continue
        untried_end -= 1
        s.columns[drawn], s.columns[untried_end] = s.columns[untried_end], column

        luck = n_categories - 1 if n_categories and not growth.extra else _LUCK_OF_CUTS[n_cuts]
        gain -= node.chance_gain * luck
        s.gains[column], s.lucks[column] = gain, luck
        if gain > best.gain:
            span, last_bin = 0, 0
            if n_categories:
                cut = _keep_subset(s, n_categories, at)
            elif at:
                cut = last_rank_in_bin(steps, at)
                if steps.are_merged and is_sharp(histogram, node, filled, at, _SHARP_SHARE):
                    span = highest - lowest + 1
                elif as_bins and stretch.n_rows > _DENSE_ROWS and filled >> at & 2:
                    last_bin = at
            else:  # Missing values against all the others.
                cut, threshold, rule = highest, math.inf, MISSING_RIGHT
            best = Split(column, gain, cut, n_categories, threshold, rule, span, last_bin)
    return best, n_passed, untried_end


@inner_kernel
def _draw_sample(
    s: Scratch, node: Node, stretch: Stretch, n_rows: int, start: int
) -> tuple[Node, Stretch]:
    """Evenly spaced rows."""
    sample = Stretch(after(s.rows, start), after(s.amounts, start), n_rows)
    spacing, shift = (stretch.n_rows - 1) / n_rows, uniform(s.random)
    for i in range(n_rows):
        at = i64((i + shift) * spacing)
        sample.rows[i], sample.amounts[i] = stretch.rows[at], stretch.amounts[at]
    whole = after(s.whole, node.width)
    weight, total, _ = add_up(sample, node.width, whole)
    unit = node.unit * weight / node.weight
    return Node(node.width, whole, weight, total, unit, node.chance_gain, node.kurtosis), sample


@inner_kernel
def _shortlist(s: Scratch, node: Node, best_gain: float, first_tried: int, n_columns: int) -> int:
    """Move the columns that may yet be the best to the end, and give where they start."""
    first = n_columns
    for at in range(n_columns - 1, first_tried - 1, -1):
        column = s.columns[at]
        gain, luck = s.gains[column] / node.chance_gain, s.lucks[column]
        error = math.sqrt(4 * max(gain, 0.0) + 2 * luck)  # That of a χ² statistic.
        # Its luck is given back: a sample tells little of a column of many categories.
        if gain + luck + _STANDARD_ERRORS * error >= best_gain / node.chance_gain:
            first -= 1
            s.columns[at], s.columns[first] = s.columns[first], column
    return first


@inner_kernel
def best_split(
    s: Scratch,
    node: Node,
    stretch: Stretch,
    end: int,
    table: Binned,
    n_constant: int,
    growth: Growth,
) -> tuple[Split, int]:
    """The best split in some random columns, and how many columns are known to be constant.

    In a large node, a sample first rules out the columns that are clearly worse than another.
    """
    searched, rows, n_passed = node, stretch, n_constant
    n_sampled = max(_SAMPLE_ROWS * node.kurtosis, _LEAST_SAMPLED_SHARE * stretch.n_rows)
    if stretch.n_rows > _TIMES_AS_MANY * n_sampled and not growth.extra:
        searched, rows = _draw_sample(s, node, stretch, i64(n_sampled) + 1, 2 * table.n_rows)
    while True:  # A loop, so that the search is compiled once.
        best, constant_end, first_tried = _search(s, searched, rows, end, table, n_passed, growth)
        if rows.n_rows < stretch.n_rows:
            if best.column >= 0:
                n_passed = _shortlist(s, node, best.gain, first_tried, table.n_columns)
            searched, rows = node, stretch
        elif n_passed == n_constant:
            return best, constant_end
        elif best.column >= 0:
            return best, n_constant
        else:
            n_passed = n_constant


@inner_kernel
def sharpened_cut(
    s: Scratch, node: Node, stretch: Stretch, split: Split, ranks: Ranks, min_leaf: int
) -> int:
    """A numeric split's cut, found more exactly as long as it is sharp and its bins are merged."""
    cut, span, goes_right = split.cut, split.span, split.rule == MISSING_RIGHT
    histogram = Histogram(s.histogram, s.counts, s.left, s.cut_gains)
    while span >= N_BINS and stretch.n_rows > _FEWEST_BINS:
        low, high = max(cut - span // _ZOOM, 1), cut + 1 + span // _ZOOM
        gather_within(stretch, ranks, low, high, s.ranks)
        steps = steps_between(low, high, True)
        if min_leaf > 1:
            tally_steps(s.counts, 1, Stretch(stretch.rows, s.ones, stretch.n_rows), s.ranks, steps)
        filled = tally_steps(s.histogram, node.width, stretch, s.ranks, steps)
        found, at = scan(histogram, node, stretch.n_rows, filled - goes_right, min_leaf, True)
        move_bin(s, node, 0, 0)  # The scan may have passed over the missing values.
        if not at or found == -math.inf:
            break
        cut = last_rank_in_bin(steps, at)
        span = high - low + 1 if is_sharp(histogram, node, filled, at, 0.0) else 0
    return cut
