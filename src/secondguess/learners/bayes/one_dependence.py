"""What TAN and AODE share: each column depends on the class and on one other column."""

from collections.abc import Iterable
from typing import ClassVar, Self

import numpy as np
from scipy.special import xlogy

from secondguess.learners.bayes.counting import (
    CountingClassifier,
    count_by_class,
    moved,
    probabilities,
    smoothed,
)
from secondguess.learners.bayes.pairs import (
    CELL_BUDGET,
    PairCounts,
    ValueCounts,
    add_log_conditionals,
    count_pairs,
    largest_whole,
    whole_lengths,
)
from secondguess.runtime.arrays import Codes, Floats, Indices, batch_slices, within
from secondguess.runtime.derived import derived
from secondguess.runtime.errors import DataError
from secondguess.runtime.options import Rule, number, one_of
from secondguess.table.binning import mdl_binning
from secondguess.table.examples import Examples
from secondguess.table.schema import Schema
from secondguess.table.table import Table


def add_pairs(first: PairCounts, second: PairCounts, sizes: Indices, n_classes: int) -> PairCounts:
    """The sum of two counts of the same pairs."""
    if not len(first.keys) and not len(second.keys):
        return first._replace(counts=first.counts + second.counts)
    entries: Iterable[np.ndarray] = map(np.append, _entries(first), _entries(second))
    return _gathered(first.columns, whole_lengths(first.columns, sizes, n_classes), *entries)


def move_pairs(
    pairs: PairCounts, codes: list[Codes], sizes: Indices, classes: Codes, n_classes: int
) -> PairCounts:
    """``codes[j]`` gives each old code's new one among ``sizes[j]``; ``classes`` does likewise."""
    old_sizes = np.array([len(of_column) for of_column in codes])
    starts, stacked = np.cumsum(old_sizes) - old_sizes, np.concatenate(codes).astype(np.intp)
    pair, cell, weight = _entries(pairs)
    first, second = pairs.columns[pair].T
    combination, label = np.divmod(cell, len(classes))
    a, b = np.divmod(combination, old_sizes[second])
    combination = stacked[starts[first] + a] * sizes[second] + stacked[starts[second] + b]
    lengths = whole_lengths(pairs.columns, sizes, n_classes)
    return _gathered(pairs.columns, lengths, pair, combination * n_classes + classes[label], weight)


def _entries(pairs: PairCounts) -> tuple[Indices, Indices, Floats]:
    """The pair, the cell's number and the count, for every count above zero."""
    places = np.flatnonzero(pairs.counts)
    pair = np.searchsorted(pairs.starts, places, side="right") - 1
    cell = places - pairs.starts[pair]
    keyed = np.diff(pairs.key_starts)[pair] > 0
    cell[keyed] = pairs.keys[pairs.key_starts[pair[keyed]] + cell[keyed]]
    return pair, cell, pairs.counts[places]


def _gathered(
    columns: Indices, lengths: Indices, pair: Indices, cell: Indices, weight: Floats
) -> PairCounts:
    """From entries, of which several may name one cell. ``lengths`` are the whole pairs'."""
    offsets = np.append(0, np.cumsum(lengths))
    numbers = offsets[pair] + cell
    order = np.argsort(numbers, kind="stable")  # Quick on runs that are already sorted.
    firsts = np.flatnonzero(np.diff(numbers[order], prepend=-1))
    pair, cell = pair[order[firsts]], cell[order[firsts]]
    weight = np.add.reduceat(weight[order], firsts)
    n_occurring = np.bincount(pair, minlength=len(columns))
    is_whole = lengths <= largest_whole(n_occurring)
    starts = np.append(0, np.cumsum(np.where(is_whole, lengths, n_occurring)))
    ranks = np.arange(len(pair)) - (np.cumsum(n_occurring) - n_occurring)[pair]
    counts = np.zeros(starts[-1])
    counts[starts[pair] + np.where(is_whole[pair], cell, ranks)] = weight
    key_starts = np.append(0, np.cumsum(n_occurring * ~is_whole))
    return PairCounts(columns, counts, starts, cell[~is_whole[pair]], key_starts)


_ROWS_AT_ONCE = 32_768


class OneDependenceClassifier(CountingClassifier):
    """Bins numbers and counts values. Subclasses write ``_fit_pairs`` and ``_log_scores``."""

    _rules: ClassVar[dict[str, Rule]] = {
        "alpha": number(above=0),
        "backoff": number(at_least=0),
        "missing": one_of("value", "skip", "fill"),
    }

    alpha: float
    backoff: float
    missing: str
    pairs_: PairCounts
    parents_: Indices

    def _fit_pairs(self, codes: Codes, examples: Examples) -> None:
        """Choose pairs of columns and count them. ``codes`` has shape (columns, rows)."""
        raise NotImplementedError

    def _log_scores(self, codes: Codes) -> Floats:
        """Log P(row, class)."""
        raise NotImplementedError

    def _fit(self, examples: Examples) -> None:
        self.class_totals_ = examples.class_totals
        self.binning_ = mdl_binning(examples)
        codes = self.binning_.codes(examples.table)
        self.gap_codes_ = self.binning_.n_values(self.schema_)
        if self.missing == "fill":
            for position, column in enumerate(codes):
                totals = np.bincount(column + 1, examples.weights, 2)
                self.gap_codes_[position] = totals[1:].argmax()
        codes = self._codes_to_count(codes, examples)
        self._count_values(codes, examples)
        self._fit_pairs(codes, examples)

    def _codes_to_count(self, codes: Codes, examples: Examples) -> Codes:
        return self._code_missing(codes)

    def _count(self, examples: Examples) -> None:
        codes = self._codes_to_count(self.binning_.codes(examples.table), examples)
        self._count_values(codes, examples)
        self.pairs_ = count_pairs(self.pairs_.columns, codes, self.values_.sizes, examples)

    def _count_values(self, codes: Codes, examples: Examples) -> None:
        sizes = self._sizes(self.schema_)
        counts = [count_by_class(*column, examples) for column in zip(codes, sizes, strict=True)]
        self._keep_values(np.concatenate([np.empty((0, examples.n_classes)), *counts]), sizes)

    def _sizes(self, schema: Schema) -> Indices:
        """How many codes each column has, the last of them for missing values."""
        return self.binning_.n_values(schema).astype(np.intp) + 1

    def _keep_values(self, counts: Floats, sizes: Indices) -> None:
        ends = np.cumsum(sizes)
        missing_is_value = counts[ends - 1].any(axis=1) & (self.missing == "value")
        self.values_ = ValueCounts(counts, ends - sizes, sizes, sizes - 1 + missing_is_value)

    def _add(self, other: Self) -> None:
        cuts = zip(self.schema_.names, self.binning_.cuts, other.binning_.cuts, strict=True)
        for name, ours, theirs in cuts:
            if ours is not theirs and not np.array_equal(ours, theirs):  # type: ignore[arg-type]
                raise DataError(
                    f"The models cut column {name!r} into different bins. Cut all rows with one "
                    "MDLDiscretizer before fitting, or use partial_fit."
                )
        if not np.array_equal(self.pairs_.columns, other.pairs_.columns):
            raise DataError("The models counted different pairs of columns. Use partial_fit.")
        sizes, n_classes = self.values_.sizes, len(self.class_totals_)
        self._keep_values(self.values_.counts + other.values_.counts, sizes)
        self.pairs_ = add_pairs(self.pairs_, other.pairs_, sizes, n_classes)

    def _move_counts(self, schema: Schema, classes: Codes, n_classes: int) -> None:
        sizes = self._sizes(schema)
        codes = [
            np.append(new.codes_of(old.values), size - 1) if old.is_nominal else np.arange(size)
            for old, new, size in zip(self.schema_, schema, sizes, strict=True)
        ]
        places = np.concatenate(list(map(np.add, codes, np.cumsum(sizes) - sizes)))
        counts = moved(self.values_.counts, [places, classes], [sizes.sum(), n_classes])
        self._keep_values(counts, sizes)
        self.pairs_ = move_pairs(self.pairs_, codes, sizes, classes, n_classes)
        self.gap_codes_ = np.array(list(map(np.take, codes, self.gap_codes_)), dtype=np.int32)

    def _is_sound(self) -> bool:
        values, sizes, n_classes = self.values_, self._sizes(self.schema_), len(self.seen_classes_)
        return (
            [cuts is None for cuts in self.binning_.cuts] == self.schema_.is_nominal.tolist()
            and np.array_equal(values.sizes, sizes)
            and np.array_equal(values.starts, np.cumsum(sizes) - sizes)
            and values.counts.shape == (sizes.sum(), n_classes)
            and self.class_totals_.shape == (n_classes,)
            and self.gap_codes_.shape == values.n_known.shape == sizes.shape
            and within(self.gap_codes_, 0, sizes)
            and within(values.n_known, 0, sizes + 1)
            and self.pairs_.fits(sizes, n_classes)
        )

    @derived("values_", "alpha")
    def _shares(self) -> Floats:
        """P(value | class), in the layout of ``values_.counts``."""
        shares = np.ones_like(self.values_.counts)
        for position, start in enumerate(self.values_.starts):
            known = self.values_.known(position)
            shares[start : start + len(known)] = smoothed(known, self.alpha)
        return shares

    def _proba(self, table: Table) -> Floats:
        result = np.empty((len(table), len(self.class_totals_)))
        for rows in batch_slices(len(table), _ROWS_AT_ONCE):
            codes = self._code_missing(self.binning_.codes(table.take(rows)))
            result[rows] = probabilities(self._log_scores(codes))
        return result

    def _code_missing(self, codes: Codes) -> Codes:
        return np.where(codes < 0, self.gap_codes_[:, None], codes)

    def _naive_scores(self, codes: Codes, columns: Indices) -> Floats:
        """The log prior, plus the evidence of columns that depend on the class alone."""
        prior = np.log(smoothed(self.class_totals_, self.alpha))
        scores, logs = np.tile(prior, (codes.shape[1], 1)), np.log(self._shares)
        for column in columns:
            scores += logs.take(self.values_.starts[column] + codes[column], axis=0)
        return scores

    def _add_edges(self, scores: Floats, codes: Codes, edges: Indices) -> None:
        """``scores`` has shape (models, rows, classes), and an edge ends with its model."""
        _, n_rows, n_classes = scores.shape
        # A larger memo would take longer to clear for each edge than it could save.
        n_slots = max(min(4 * n_rows, CELL_BUDGET // 16 // n_classes), 1)
        cache = np.empty((n_slots + 1, n_classes)), np.empty(n_slots, dtype=np.intp)
        counts = self.values_, self.pairs_, self._shares
        smoothing = float(self.alpha), float(self.backoff)
        add_log_conditionals(scores, codes, edges, *counts, *smoothing, *cache)

    def _class_information(self) -> Floats:
        """Each column's mutual information with the class, in bits."""
        total, starts = self.class_totals_.sum(), self.values_.starts
        joint, prior = self.values_.counts / total, self.class_totals_ / total
        margin = joint.sum(axis=1)
        by_value = xlogy(joint, joint).sum(axis=1) - xlogy(margin, margin)
        nats = np.add.reduceat(by_value, starts) - xlogy(prior, prior).sum()
        return np.maximum(nats, 0) / np.log(2)

    def _column_text(self, position: int | np.integer) -> str:
        """A column's name, with its cuts if it holds numbers."""
        column, cuts = self.schema_[position], self.binning_.cuts[position]
        if cuts is None:
            return column.name
        if len(cuts) > 6:
            return f"{column.name} ({len(cuts) + 1} bins)"
        edges = ", ".join(map(column.spell, cuts))
        return f"{column.name} (cut at {edges})" if edges else f"{column.name} (one bin)"
