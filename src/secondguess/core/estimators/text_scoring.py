"""Fitting a preparer for a learner, which also gets scores and directions of each text column.

A training row's scores come from a linear model that saw neither it, nor its group, nor later rows.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse, stats
from sklearn.base import clone

from secondguess.core.estimators.text_profile import remember_held_out
from secondguess.core.splitting.crossfit import DEFAULT_FOLDS
from secondguess.core.splitting.folds import inner_folds
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.deadline import time_limit, time_share
from secondguess.runtime.parallel import random_generator, single_threaded_blas
from secondguess.table.examples import Examples
from secondguess.table.preparing.planning import SENTENCE_PIECES, is_identifier_name
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import (
    GroupRare,
    Step,
    group_others,
    present_labels,
)
from secondguess.table.preparing.text import TextFeatures
from secondguess.table.schema import Column
from secondguess.table.summaries import FEWEST_ROWS, smoothed_values
from secondguess.table.table import Table
from secondguess.table.text.embeddings import Encoder, find_encoder
from secondguess.table.text.linear import Splits, Targets, cross_fit_scores
from secondguess.table.text.ngrams import Factored, Tokens, Vocabulary, learn_vocabulary
from secondguess.table.text.scores import TextScores, matrix_of
from secondguess.table.text.words import split_at_spaces, split_words, typical_pieces

# With fewer values, a column is only a category.
_MANY_VALUES = 40
# A short string is a category too if this share of the rows have a common value, and a code is a
# text too if this share have a rare one.
_COMMON_SHARE, _RARE_SHARE = 0.2, 0.1
# The z-score that scores need out of fold: those of a text, and of what may be a name or a code.
_TELLING, _CLEARLY_TELLING = 2.0, 4.5
# The rows that decide whether a would-be identifier is a text, and that give the directions.
_SAMPLE = 10_000
# Of each kind of term; fewer with many classes, to bound the file's size.
_MOST_TERMS, _FEWEST_TERMS, _MOST_SLOPES = 30_000, 2000, 1_000_000
# An ONNX file lists a hundred spellings of each.
_MOST_WORDS_ALONE = 5000
# A column has a direction for so many distinct texts, up to a limit for it and one for the table.
_TEXTS_A_DIRECTION, _MOST_DIRECTIONS, _ALL_DIRECTIONS = 100, 16, 48
# By auto's effort. A learner without one is fitted again in each of its own folds, so it gets few.
_FOLDS = {"quick": 3, "normal": 5, "best": 10}
_SKEWNESS = 1.0
_TIME_SHARE = 0.35
_DIGITS = re.compile(r"\d+")


def plan_for_learner(preparer: TablePreparer | None, examples: Examples) -> TablePreparer:
    """A fitted copy, with the last word on which short strings are text."""
    fitted = clone(preparer or TablePreparer())._fit_encoded(examples)
    asked, steps = fitted._overrides(fitted.schema_), list(fitted.steps_)
    for at, step in enumerate(steps):
        if at not in asked and (isinstance(step, TextFeatures) or not step.is_used):
            steps[at] = _reconsidered(step, at, fitted, examples)
    return fitted if steps == fitted.steps_ else fitted._with_steps(steps, examples.table.schema)


def _reconsidered(step: Step, position: int, preparer: TablePreparer, examples: Examples) -> Step:
    if not examples.table.schema[position].holds_text or not preparer.max_words:
        return step
    if not step.is_used and len(examples) > _SAMPLE:
        examples = examples.take(np.sort(random_generator(0).permutation(len(examples))[:_SAMPLE]))
    strings = _Strings.of(examples, position)
    if len(strings.texts) <= _MANY_VALUES or not 2 <= strings.pieces < SENTENCE_PIECES:
        return step
    if not step.is_used:
        # No one word is telling, but all together may be, as in the names of products.
        if is_identifier_name(strings.column.name) or _n_patterns(strings.texts) <= _MANY_VALUES:
            return step
        found = _Scorer(examples, preparer, n_folds=3).ngrams(strings, _CLEARLY_TELLING, 0)
        return step if found is None else TextFeatures(())
    is_common = strings.counts >= preparer.min_frequency
    if strings.counts[is_common].sum() < _COMMON_SHARE * strings.counts.sum():
        return step
    common = replace(strings.column, values=tuple(np.array(strings.texts, object)[is_common]))
    return group_others(common, int((~is_common).sum()), preparer.min_frequency)


def fit_for_learner(
    preparer: TablePreparer | None, examples: Examples, model: Any = None
) -> tuple[TablePreparer, Table]:
    """A fitted copy, and the table to learn from. New rows go through its ``_for_learner``.

    The ``model`` that is to learn, or any part of it, may have options that apply here too.
    """
    return score_texts(plan_for_learner(preparer, examples), examples, model)


def score_texts(
    fitted: TablePreparer, examples: Examples, model: Any = None
) -> tuple[TablePreparer, Table]:
    """The rest of ``fit_for_learner``, for a preparer that may have been planned on more rows."""
    candidates = list(text_columns(fitted, examples)) if fitted.max_words else []
    if not candidates:
        return fitted, fitted._transform(examples.table)
    given = {} if model is None else model.get_params()
    options = {name.split("__")[-1]: x for name, x in reversed(given.items()) if x is not None}
    n_folds = _FOLDS.get(options.get("effort", ""), _FOLDS["quick"])
    if examples.times is not None:
        # With other cuts in time, a score would know of rows that are later than the model's own.
        n_folds = options.get("cv", DEFAULT_FOLDS)
    scorer = _Scorer(examples, fitted, n_folds)
    embed, n_jobs = fitted.embed or options.get("embed"), options.get("n_jobs")
    encoder, scores, cells = find_encoder(embed) if embed else None, {}, {}
    costs = np.array([sum(map(len, x.texts)) + 20.0 * len(examples) for _, x, _ in candidates])
    with time_limit(options.get("time_limit")), time_share(_TIME_SHARE), single_threaded_blas():
        for n_done, (at, strings, among) in enumerate(candidates):
            is_prose = isinstance(fitted.steps_[at], TextFeatures)
            n_directions = min(len(strings.texts) // _TEXTS_A_DIRECTION, _MOST_DIRECTIONS)
            n_directions = min(n_directions, _ALL_DIRECTIONS // len(candidates))
            least = _TELLING if among is None else _CLEARLY_TELLING
            with time_share(costs[n_done] / costs[n_done:].sum()):
                found = [scorer.ngrams(strings, least, n_directions, among)]
                if encoder and among is None:
                    found.append(scorer.embeddings(strings, encoder, n_directions // 2, n_jobs))
            if (kept := [x for x in found if x is not None]) or is_prose:
                scores[at], cells[at] = tuple(x for x, _ in kept), [x for _, x in kept]
            for each, held_out in kept:
                remember_held_out(each, strings.texts, strings.codes, held_out)
    fitted.scores_ = scores
    return fitted, fitted._for_learner(examples.table, cells=cells)


class _Strings(NamedTuple):
    """A column's distinct values, and each row's position among them (-1 if missing)."""

    column: Column
    texts: list[Any]
    codes: Codes
    counts: Indices
    pieces: float

    @classmethod
    def of(cls, examples: Examples, position: int) -> "_Strings":
        column, cells = examples.table.schema[position], examples.table.cells[:, position]
        texts, codes = present_labels(column, np.ascontiguousarray(cells))
        counts = np.bincount(codes[(codes >= 0) & (examples.weights > 0)], minlength=len(texts))
        return cls(column, list(map(str, texts)), codes, counts, typical_pieces(texts))


def text_columns(
    preparer: TablePreparer, examples: Examples
) -> Iterator[tuple[int, _Strings, Mask | None]]:
    """With the rows on which a code must prove to be a text: those whose value is rare."""
    for at, step in enumerate(preparer.steps_):
        if isinstance(step, TextFeatures):
            yield at, _Strings.of(examples, at), None
        elif isinstance(step, GroupRare) and examples.table.schema[at].holds_text:
            if len(step.grouped.values) + step.n_rare <= _MANY_VALUES:
                continue
            strings = _Strings.of(examples, at)
            is_rare = np.append(strings.counts < preparer.min_frequency, False)[strings.codes]
            if is_identifier_name(strings.column.name) or _n_patterns(strings.texts) == 1:
                continue
            # Common values are known by name, and rare ones that are only numbered add no words.
            rare = list(compress(strings.texts, strings.counts < preparer.min_frequency))
            if len(rare) > _MANY_VALUES and _n_patterns(rare) == 1:
                continue
            if strings.pieces >= 2:
                yield at, strings, None
            elif is_rare.mean() >= _RARE_SHARE:
                yield at, strings, is_rare


def _n_patterns(texts: list[str]) -> int:
    """In a sample, with those that differ only in their digits as one: "shop 12" and "shop 340"."""
    return len({_DIGITS.sub("", x) for x in texts[:: len(texts) // 500 + 1]})


class _Scorer:
    """Fits the linear models of one table's text columns."""

    def __init__(self, examples: Examples, preparer: TablePreparer, n_folds: int) -> None:
        self._examples, self._preparer = examples, preparer
        self._splits = _splits(examples, n_folds)
        self._targets, self._labels, self._is_learned = _targets(examples)
        self._holder_of = examples.holders

    def ngrams(
        self, strings: _Strings, least_z: float, n_directions: int, among: Mask | None = None
    ) -> tuple[TextScores, Floats] | None:
        """With each row's columns. None if the scores tell nothing of the rows ``among``."""
        rows = np.flatnonzero((strings.codes >= 0) & (self._examples.weights > 0))
        if not len(rows) or not self._labels:
            return None
        holder_of = np.unique_inverse(self._holder_of[rows])[1].astype(np.int32)
        marks = np.ones(len(rows), np.float32), (holder_of, strings.codes[rows])
        holders = sparse.csr_array(marks, (holder_of.max() + 1, len(strings.texts)))
        words_alone = self._preparer.ngrams == "words"
        tokens = Tokens.of(strings.texts, split_at_spaces if words_alone else split_words)
        most = int(np.clip(_MOST_SLOPES // len(self._labels), _FEWEST_TERMS, _MOST_TERMS))
        most = min(most, _MOST_WORDS_ALONE) if words_alone else most
        least = self._preparer.min_frequency
        vocabulary = learn_vocabulary(tokens, holders, least, most, words_alone)
        if not len(vocabulary):
            return None
        matrix = vocabulary.matrix(tokens)
        del tokens
        return self._fit(vocabulary, matrix, strings.codes, least_z, n_directions, among)

    def embeddings(
        self, strings: _Strings, encoder: Encoder, n_directions: int, n_jobs: int | None
    ) -> tuple[TextScores, Floats] | None:
        if not strings.texts or not self._labels:
            return None
        matrix = matrix_of(encoder, strings.texts, n_jobs)
        return self._fit(encoder, matrix, strings.codes, _TELLING, n_directions, None)

    def _fit(
        self,
        reader: Vocabulary | Encoder,
        matrix: Factored,
        codes: Codes,
        least_z: float,
        n_directions: int,
        among: Mask | None,
    ) -> tuple[TextScores, Floats] | None:
        has_text = codes >= 0
        is_learned = has_text & self._is_learned
        splits = [(x[is_learned[x]], test[has_text[test]]) for x, test in self._splits]
        if not (splits := [(x, test) for x, test in splits if len(x) and len(test)]):
            return None
        may_screen = isinstance(reader, Vocabulary)
        fit = cross_fit_scores(
            matrix, codes, self._targets, splits, np.flatnonzero(is_learned), may_screen
        )
        if self._z_score(fit.held_out, is_learned & (True if among is None else among)) < least_z:
            return None
        vectors, centres = _directions(matrix, n_directions)
        slopes, offsets = np.hstack([fit.slopes, vectors]), np.append(fit.offsets, centres)
        directions = TextScores(reader, vectors, centres, ()).of_matrix(matrix)[codes]
        cells = np.hstack([fit.held_out, directions * has_text[:, None]])
        return TextScores(reader, slopes, offsets, self._labels), cells

    def _z_score(self, scores: Floats, rows: Mask) -> float:
        """Of the scores' covariance with the targets. A group's rows count as one."""
        if not rows.any():
            return 0.0
        values, weights = self._targets.values[rows], self._targets.weights[rows]
        values, scores = (x - np.average(x, 0, weights) for x in (values, scores[rows]))
        products = weights * (values * scores).sum(axis=1, dtype=np.float64)
        sums = np.bincount(self._holder_of[rows], products)
        return float(sums.sum() / (np.linalg.norm(sums) + 1e-30))


def _splits(examples: Examples, n_folds: int) -> Splits:
    """Every row is tested once. Those that no fold in time tests go by the earliest rows."""
    folds = inner_folds(examples, n_folds, 0)
    splits = [(train, test) for train, test in folds]
    if folds.tested.all() or not splits:
        return splits
    earliest = splits[0][0]
    within = inner_folds(replace(examples.take(earliest), times=None, gap=0.0), 3, 0)
    first = [(earliest[train], earliest[test]) for train, test in within]
    return [*first, (earliest, np.setdiff1d(np.flatnonzero(~folds.tested), earliest)), *splits]


def _targets(examples: Examples) -> tuple[Targets, tuple[str, ...], Mask]:
    """With a label for each score, and the rows to learn from."""
    y, is_learned = examples.y, examples.weights > 0
    weights = (examples.weights / examples.weights[is_learned].mean()).astype(np.float32)
    if examples.is_numeric:
        # Smoothed, since the slopes for one far target would be its text.
        y = np.where(is_learned, y, 0) / (np.abs(y[is_learned]).max() or 1)
        y[is_learned] = known = smoothed_values(y[is_learned])
        if known.min() >= 0 and np.ptp(known) > 1e-9 and stats.skew(known) > _SKEWNESS:
            y = np.log(y + known.mean() / 10)
        y = (y - y[is_learned].mean()) / (y[is_learned].std() or 1)
        values = y[:, None].astype(np.float32)
        return Targets(values, weights, False), (examples.target.name,), is_learned
    # So would the slopes of a class of too few rows be, and the others' add up to them.
    is_common = np.bincount(y[is_learned], minlength=examples.n_classes) >= FEWEST_ROWS
    classes = np.flatnonzero(is_common)[int(is_common.sum() <= 2) :]
    labels = tuple(str(examples.target.values[code]) for code in classes)
    values = (y[:, None] == classes).astype(np.float32)
    return Targets(values, weights, True), labels, is_learned & is_common[y]


def _directions(matrix: Factored, n_directions: int) -> tuple[Floats, Floats]:
    """Principal components, by subspace iteration, and the mean text's place along each.

    One that a single text leads is nearly that text, and is left out.
    """
    random, (n_texts, n_terms) = random_generator(0), (matrix.left.shape[0], matrix.right.shape[1])
    if not n_directions:
        return np.empty((n_terms, 0), np.float32), np.empty(0, np.float32)
    matrix = matrix.take(np.sort(random.permutation(n_texts)[:_SAMPLE]))
    of_terms: Any = random.standard_normal((n_terms, n_directions + 6), np.float32)
    for _ in range(3):
        of_texts = matrix.times(of_terms)
        basis = linalg.qr(of_texts - of_texts.mean(axis=0), mode="economic")[0]
        of_terms = matrix.transposed_times(basis - basis.mean(axis=0))
    vectors, sizes, turn = linalg.svd(of_terms, full_matrices=False)
    is_shared = FEWEST_ROWS * np.square(basis @ turn.T).max(axis=0) < 1
    vectors = vectors[:, is_shared & (sizes > 1e-3 * sizes[0])][:, :n_directions]
    return vectors, matrix.times(vectors).mean(axis=0)
