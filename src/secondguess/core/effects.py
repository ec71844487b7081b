"""Shapley values: each column's share in a row's output, estimated for any model by sampling.

A walk starts at a background row, and turns it into the explained row a column at a time. Each
column is credited with the change that its step made. A sample is a walk and its reverse.

A model can afford few samples. So an additive surrogate, which costs next to nothing, walks from
every background row, and the model's own walks only measure where it differs from that: a control
variate. All rows take the same walks.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import exprel, log_softmax, softmax, stdtrit

from secondguess.core.estimators.members import set_threads
from secondguess.core.estimators.profile import Profile
from secondguess.core.estimators.text_profile import with_scores
from secondguess.core.model import TableModel
from secondguess.runtime.arrays import Floats, Indices, Mask, batch_slices
from secondguess.runtime.parallel import random_generator, single_threaded_blas
from secondguess.table.columns import by_row
from secondguess.table.preparing.steps import present_labels
from secondguess.table.schema import Schema
from secondguess.table.table import Table


class Shapley(NamedTuple):
    """Of shape (rows, columns, outputs). ``errors`` are 95% margins, and zero if exact."""

    values: Floats
    errors: Floats

    @classmethod
    def exact(cls, values: Floats) -> "Shapley":
        return cls(values, np.zeros_like(values))


class Method(Protocol):
    """A row's values add up to its outputs less ``baseline``, their mean on the background.

    They depend on no other row.
    """

    baseline: Floats
    # Whether the outputs are scores that a softmax turns into probabilities.
    is_log_odds: bool

    def __call__(self, table: Table) -> Shapley: ...


def as_probabilities(values: Floats, baseline: Floats) -> tuple[Floats, Floats]:
    """Effects on scores as effects on their softmax, which add up exactly; and its baseline.

    A probability's change is its logarithm's change times the logarithmic mean of its two ends.
    With two classes, that only rescales a row's effects.
    """
    start, end = log_softmax(baseline), log_softmax(baseline + values.sum(axis=1), axis=1)
    means = (np.exp(np.maximum(start, end)) * exprel(-np.abs(end - start)))[:, None]
    shared = (means * values).sum(axis=2, keepdims=True) / means.sum(axis=2, keepdims=True)
    return means * (values - shared), softmax(baseline)


# By default a row gets as many samples as take about this many steps, within these limits.
_STEPS = 320
MIN_SAMPLES, _USUAL_MOST_SAMPLES = 6, 50
_SURROGATE_SAMPLES = 200
# The surrogate's term for a cell is the mean output when it is put into this many background rows.
_ANCHORS = 2
# A few samples can all miss a rare interaction, so each column's variance gains this share of the
# mean over the columns.
_POOLED_SHARE = 0.15
_CELLS_AT_ONCE = 2**21
_TILE, _MOST_TILES = 192, 8
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class AdditiveScale(NamedTuple):
    """To and from the scale on which columns roughly add up. Outputs are on the last axis."""

    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]


class _Mixes(NamedTuple):
    """A walk's start, with the row's cells in the columns of turns ``first`` to ``last``."""

    walk: Indices
    first: Indices
    last: Indices


class SampledShapley:
    """``outputs`` gives a table's, of shape (rows, outputs). Only the ``used`` columns count."""

    is_log_odds = False

    def __init__(
        self,
        outputs: Callable[[Table], Floats],
        link: AdditiveScale,
        background: Table,
        used: Indices,
        n_samples: int | None = None,
    ) -> None:
        self._outputs, self._link, self._background, self._used = outputs, link, background, used
        n_rows, n_steps = len(background), len(used)
        usual = int(np.clip(_STEPS // (2 * n_steps), MIN_SAMPLES, _USUAL_MOST_SAMPLES))
        self._n_samples = n_samples or usual
        # Each background row starts a sample in each round. Two rounds show the orders' noise.
        self._n_rounds = max(2, -(-max(self._n_samples, _SURROGATE_SAMPLES) // n_rows))
        # The background is sorted by output, and any first few of these are spread over it.
        scattered = np.argsort(np.argsort((0.5 + _GOLDEN_RATIO * np.arange(n_rows)) % 1))
        self._starts = np.tile(scattered, self._n_rounds).repeat(2)
        turns = np.tile(np.arange(n_steps), (n_rows * self._n_rounds, 1))
        turns = random_generator(0).permuted(turns, axis=1)
        self._turns = np.stack([turns, n_steps - 1 - turns], axis=1).reshape(-1, n_steps)
        self._orders = np.argsort(self._turns, axis=1)

        walks, steps = np.divmod(np.arange(2 * self._n_samples * n_steps), n_steps)
        along = _Mixes(walks, np.zeros_like(steps), steps)
        anchors = 2 * np.arange(_ANCHORS)
        alone = _Mixes(anchors.repeat(n_steps), *[self._turns[anchors].ravel()] * 2)
        self._mixes = _Mixes(*map(np.concatenate, zip(alone, along, strict=True)))

        self._of_background = outputs(background)
        self.baseline = self._of_background.mean(axis=0)
        self._background_terms = np.stack(list(map(self._terms, self._mixed(background, alone))))

    def __call__(self, table: Table) -> Shapley:
        found = Shapley.exact(np.zeros((*table.cells.shape, len(self.baseline))))
        table = _coded_after(self._background.schema, table)
        for row, outputs in enumerate(self._mixed(table, self._mixes)):
            of_row = self._of_row(table.cells[row], outputs)
            found.values[row, self._used], found.errors[row, self._used] = of_row
        return found

    def _of_row(self, row: Floats, outputs: Floats) -> tuple[Floats, Floats]:
        n_walks, n_steps = 2 * self._n_samples, len(self._used)
        alone, along = np.split(outputs, [_ANCHORS * n_steps])
        imitated = self._surrogate_credits(row, self._terms(alone), along[-1])
        misses = self._credits(along.reshape(n_walks, n_steps, -1)) - imitated[: self._n_samples]

        variance = misses.var(axis=0, ddof=1) / self._n_samples
        by_round = imitated.reshape(self._n_rounds, -1, *variance.shape)
        variance += by_round.var(axis=0, ddof=1).mean(axis=0) / len(imitated)
        variance += _POOLED_SHARE * variance.mean(axis=0)
        errors = stdtrit(self._n_samples - 1, 0.975) * np.sqrt(variance)
        return imitated.mean(axis=0) + misses.mean(axis=0), errors

    def _terms(self, at_anchors: Floats) -> Floats:
        return self._link.forward(at_anchors).reshape(_ANCHORS, len(self._used), -1).mean(axis=0)

    def _surrogate_credits(self, row: Floats, terms: Floats, of_row: Floats) -> Floats:
        """Its walks start and end at the model's own outputs, so the effects add up exactly."""
        moves, starts = terms - self._background_terms, self._link.forward(self._of_background)
        ours, theirs = row[self._used], self._background.cells[:, self._used]
        differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
        # What the terms leave unexplained is shared by how much each column moves.
        shares = np.abs(moves).sum(axis=2) + 1e-12 * differs + 1e-24
        shares /= shares.sum(axis=1, keepdims=True)
        unexplained = self._link.forward(of_row) - starts - moves.sum(axis=1)
        moves += shares[..., None] * unexplained[:, None]
        along = moves[self._starts[:, None], self._orders].cumsum(axis=1)
        return self._credits(self._link.inverse(along + starts[self._starts, None]))

    def _credits(self, along: Floats) -> Floats:
        """From the outputs after each step of the first walks, to (samples, columns, outputs)."""
        walks = np.arange(len(along))
        changes = np.diff(along, axis=1, prepend=self._of_background[self._starts[walks], None])
        credits = changes[walks[:, None], self._turns[walks]]
        return (credits[::2] + credits[1::2]) / 2

    def _mixed(self, table: Table, mixes: _Mixes) -> Iterator[Floats]:
        """For each row, the model's outputs on its mixes."""
        n_columns, n_mixes = len(table.schema), len(mixes.walk)
        n_at_once = max(1, _CELLS_AT_ONCE // n_columns)
        for rows in batch_slices(len(table), max(1, n_at_once // n_mixes)):
            found = []
            for part in batch_slices(n_mixes, n_at_once):
                walk, first, last = (array[part] for array in mixes)
                turns, is_taken = self._turns[walk], np.zeros((len(walk), n_columns), bool)
                is_taken[:, self._used] = (first[:, None] <= turns) & (turns <= last[:, None])
                starts = self._background.cells[self._starts[walk]]
                cells = np.where(is_taken, table.cells[rows, None], starts)
                outputs = self._distinct_outputs(Table(table.schema, cells.reshape(-1, n_columns)))
                found.append(outputs.reshape(*cells.shape[:2], -1))
            yield from np.concatenate(found, axis=1)

    def _distinct_outputs(self, table: Table) -> Floats:
        """Many mixes are equal, and are predicted once.

        BLAS rounds differently in a smaller matrix and at its ragged edge, so every batch is
        filled to one size, of whole tiles. In double precision, that keeps every digit the same.
        """
        as_bytes = table.cells.view(np.dtype((np.void, table.cells[0].nbytes))).ravel()
        _, distinct, places = np.unique(as_bytes, return_index=True, return_inverse=True)
        size = _TILE * int(np.clip(_CELLS_AT_ONCE // len(table.schema) // _TILE, 1, _MOST_TILES))
        batches = np.resize(distinct, (-(-len(distinct) // size), size))
        return np.concatenate([self._outputs(table.take(rows)) for rows in batches])[places]


def _coded_after(known: Schema, table: Table) -> Table:
    """In the codes of ``known``, which go on for the values that only these rows have."""
    columns, cells = list(known), table.cells.copy()
    for position in np.flatnonzero(known.is_nominal):
        column, theirs = known[position], table.schema[position]
        if theirs.values is not column.values:
            labels, rows = present_labels(theirs, cells[:, position])
            codes = column.codes_of(labels)
            # Codes match loosely, but free text counts as it is spelled.
            new = [i for i, x in enumerate(codes) if x < 0 or column.values[x] != labels[i]]
            codes[new] = len(column.values) + np.arange(len(new))
            cells[:, position] = by_row(codes, rows)
            if new:
                values = (*column.values, *(labels[i] for i in new))
                columns[position] = replace(column, values=values)
    return Table(replace(known, columns=tuple(columns)), cells)


BACKGROUND_ROWS = 100
_SAMPLED_CELLS, _FEWEST_ROWS = 20_000, 12
_CANDIDATE_ROWS = 2000
_IMPORTANCE_ROWS, _IMPORTANCE_CELLS = 200, 10_000
# Keeps the logarithm of a probability of zero finite.
_FLOOR = 1e-4
_SWAPS = 200
_importances: WeakKeyDictionary[Profile, Floats] = WeakKeyDictionary()


def outputs_in_use(model: TableModel) -> Mask:
    """Those of the classes that were seen, or a regressor's one."""
    return getattr(model, "seen_classes_", np.ones(1, bool))


def typical_rows(model: TableModel, rows: Table, size: int = BACKGROUND_ROWS) -> Table:
    """Rows at even steps through the model's predictions, whose mean is then that of all."""
    rows = rows.take(random_generator(0).permutation(len(rows))[:_CANDIDATE_ROWS])
    rows = with_scores(rows, model._text_readers())
    outputs = model._outputs_encoded(rows)
    highest = (outputs.max(axis=1) / (np.abs(outputs).max() or 1)).round(6 + 3 * model._is_numeric)
    order = np.lexsort([highest, outputs.round(6).argmax(axis=1)])
    size = min(size, len(rows))
    return rows.take(order[((np.arange(size) + 0.5) * len(rows) / size).astype(np.intp)])


def sampled_background(model: TableModel, rows: Table) -> Table:
    """A wide table gets fewer rows, as sampling first tries each of their cells."""
    size = _SAMPLED_CELLS // len(model._used_positions())
    return typical_rows(model, rows, int(np.clip(size, _FEWEST_ROWS, BACKGROUND_ROWS)))


def sampled_shapley(
    model: TableModel, background: Table, n_samples: int | None = None
) -> SampledShapley:
    """On the ``outputs_in_use``."""
    # Rows are explained side by side, and each is too little work to share out.
    model = copy.deepcopy(model)
    set_threads(model, 1)

    def outputs(table: Table) -> Floats:
        return model._outputs_encoded(table)[:, outputs_in_use(model)]

    with single_threaded_blas():
        link = _of_numbers(outputs, background) if model._is_numeric else _OF_PROBABILITIES
        return SampledShapley(
            outputs, link, background, np.array(model._used_positions()), n_samples
        )


class EffectImportances:
    """Gives a model ``feature_importances_``, at no cost in fitting."""

    @property
    def feature_importances_(self: Any) -> Floats:
        """Each column's share in the mean size of the effects, on up to 200 rows of the profile.

        They are computed when first read.
        """
        if (profile := self.profile_) is None:
            raise AttributeError(
                "feature_importances_ needs a fitted model with a profile of its training rows. "
                "Without one, use explain with a reference."
            )
        if profile not in _importances:
            method = sampled_shapley(self, sampled_background(self, profile.scored_sample))
            size = max(_FEWEST_ROWS, _IMPORTANCE_CELLS // len(self._used_positions()))
            rows = typical_rows(self, profile.scored_sample, min(size, _IMPORTANCE_ROWS))
            with single_threaded_blas():
                values = method(rows).values
            sizes = np.abs(values / (np.abs(values).max() or 1)).sum(axis=(0, 2)).round(9)
            _importances[profile] = sizes / (sizes.sum() or 1)
        return _importances[profile].copy()


def _of_numbers(outputs: Callable[[Table], Floats], background: Table) -> AdditiveScale:
    """A plain scale if the columns add up, or a logarithmic one if they rather multiply.

    When two rows swap some cells, the sum of their outputs stays the same on the right scale.
    """
    random, usual = random_generator(0), outputs(background)
    unit, least = np.ptp(usual) or 1.0, np.quantile(np.abs(usual), 0.05) / 4
    links = [AdditiveScale(lambda x: x / unit, lambda x: x * unit)]
    if least > 1e-12 * unit:  # Like a logarithm, but it takes any number.
        links.append(AdditiveScale(lambda x: np.arcsinh(x / least), lambda x: np.sinh(x) * least))
    pairs = random.integers(len(background), size=(2, _SWAPS))
    cells = background.cells[pairs]
    swapped = np.where(random.random(cells[0].shape) < 0.5, cells, cells[::-1])
    one, other = (outputs(Table(background.schema, x)) for x in swapped)

    def miss(link: AdditiveScale) -> float:
        expected = link.inverse(link.forward(usual[pairs]).sum(axis=0) - link.forward(one))
        return float(np.abs(expected - other).mean())

    return min(links, key=miss)


def _scores(probabilities: Floats) -> Floats:
    logs = np.log(probabilities + _FLOOR)
    return logs - logs.mean(axis=-1, keepdims=True)


def _probabilities(scores: Floats) -> Floats:
    # NumPy is slow to reduce along a short last axis.
    by_class = np.ascontiguousarray(np.moveaxis(scores, -1, 0))
    raised = np.exp(by_class - by_class.max(axis=0))
    return np.moveaxis(raised / raised.sum(axis=0) * (1 + len(raised) * _FLOOR) - _FLOOR, 0, -1)


_OF_PROBABILITIES = AdditiveScale(_scores, _probabilities)
