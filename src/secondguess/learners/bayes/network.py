"""What TAN and AODE share: each column depends on the class and on one other column."""

from typing import ClassVar

import numpy as np
from scipy.special import xlogy

from secondguess.arrays import Codes, Floats, Indices
from secondguess.core.classifier import TableClassifier
from secondguess.learners.bayes.pairs import PairCounts, ValueCounts, add_log_conditionals
from secondguess.learners.bayes.scores import count_by_class, probabilities, smoothed
from secondguess.options import Rule, number, one_of
from secondguess.table.binning import mdl_binning
from secondguess.table.examples import Examples
from secondguess.table.table import Table

_ROWS_AT_ONCE = 16_384


class OneDependenceClassifier(TableClassifier):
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

    def _fit_pairs(self, codes: Codes, examples: Examples) -> None:
        """Choose pairs of columns and count them. ``codes`` has shape (columns, rows)."""
        raise NotImplementedError

    def _log_scores(self, codes: Codes, shares: Floats) -> Floats:
        """Log P(row, class), given P(value | class) in the layout of ``values_.counts``."""
        raise NotImplementedError

    def _fit(self, examples: Examples) -> None:
        self.class_totals_ = examples.class_totals
        self.binning_ = mdl_binning(examples)
        codes = self.binning_.codes(examples.table)
        n_values = self.binning_.n_values(self.schema_).astype(np.intp)
        self.gap_codes_ = n_values.astype(np.int32)
        if self.missing == "fill":
            for position, column in enumerate(codes):
                totals = np.bincount(column + 1, examples.weights, 2)
                self.gap_codes_[position] = totals[1:].argmax()
        n_known = n_values + ((codes < 0).any(axis=1) & (self.missing == "value"))
        codes, sizes = self._place_gaps(codes), n_values + 1
        counts = [count_by_class(*column, examples) for column in zip(codes, sizes, strict=True)]
        stacked = np.concatenate([np.empty((0, examples.n_classes)), *counts])
        self.values_ = ValueCounts(stacked, np.cumsum(sizes) - sizes, sizes, n_known)
        self._fit_pairs(codes, examples)

    def _proba(self, table: Table) -> Floats:
        shares = np.ones_like(self.values_.counts)
        for position, start in enumerate(self.values_.starts):
            known = self.values_.known(position)
            shares[start : start + len(known)] = smoothed(known, self.alpha)
        result = np.empty((len(table), len(self.class_totals_)))
        for start in range(0, len(table), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            codes = self._place_gaps(self.binning_.codes(table.take(rows)))
            result[rows] = probabilities(self._log_scores(codes, shares))
        return result

    def _place_gaps(self, codes: Codes) -> Codes:
        return np.where(codes < 0, self.gap_codes_[:, None], codes)

    def _naive_scores(self, codes: Codes, shares: Floats, columns: Indices) -> Floats:
        """The log prior, plus the evidence of columns that depend on the class alone."""
        prior = np.log(smoothed(self.class_totals_, self.alpha))
        scores, logs = np.tile(prior, (codes.shape[1], 1)), np.log(shares)
        for column in columns:
            scores += logs.take(self.values_.starts[column] + codes[column], axis=0)
        return scores

    def _add_edges(self, scores: Floats, codes: Codes, shares: Floats, edges: Indices) -> None:
        smoothing = float(self.alpha), float(self.backoff)
        add_log_conditionals(scores, codes, edges, self.values_, self.pairs_, shares, *smoothing)

    def _class_information(self) -> Floats:
        """Each column's mutual information with the class, in bits."""
        total, starts = self.class_totals_.sum(), self.values_.starts
        joint, prior = self.values_.counts / total, self.class_totals_ / total
        margin = joint.sum(axis=1)
        by_value = xlogy(joint, joint).sum(axis=1) - xlogy(margin, margin)
        nats = np.add.reduceat(by_value, starts) - xlogy(prior, prior).sum()
        return np.maximum(nats, 0) / np.log(2)

    def _column_words(self, position: int) -> str:
        """A column's name, with its cuts if it holds numbers."""
        column, cuts = self.schema_[position], self.binning_.cuts[position]
        if cuts is None:
            return column.name
        if len(cuts) > 6:
            return f"{column.name} ({len(cuts) + 1} bins)"
        edges = ", ".join(map(column.spell, cuts))
        return f"{column.name} (cut at {edges})" if edges else f"{column.name} (one bin)"
