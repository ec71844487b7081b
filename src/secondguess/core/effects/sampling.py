"""Shapley values of any model, estimated by sampling.

A walk starts at a background row, and turns it into the explained row a step at a time. Each
column is credited with the change that its step made. A sample is a walk and its reverse.

A model can afford few samples. So a surrogate, which costs next to nothing, walks from every
background row, and the model's own walks only measure where it misses: a control variate.

A model can afford few steps, too. In a wide table, each column of which the surrogate is unsure
has a step, and takes the surer ones near it along. They share the step's miss by their doubts.
"""

import copy
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from secondguess.core.effects.scales import OF_CLASSES, OF_ONE_CLASS, scale_of_numbers
from secondguess.core.effects.shapley import Shapley, outputs_in_use, scattered
from secondguess.core.effects.surrogate import Imitation, Surrogate
from secondguess.core.estimators.members import set_threads
from secondguess.core.model import TableModel
from secondguess.runtime.arrays import Floats, Indices, batch_slices
from secondguess.runtime.parallel import random_generator, single_threaded_blas
from secondguess.table.columns import by_row
from secondguess.table.preparing.steps import present_labels
from secondguess.table.schema import Schema
from secondguess.table.table import Table

# By default a row's walks take at most about this many steps, however many columns there are.
_STEPS = 320
_FEWEST_SAMPLES, _USUAL_MOST_SAMPLES = 10, 50
# Among very many columns, more steps tell hardly more of them apart.
_MOST_STEPS, _VERY_MANY, _STEPS_OF_VERY_MANY = 12, 150, 9
_SURROGATE_SAMPLES = 200
# A few samples can all miss a rare interaction, so each column's variance gains this share of the
# mean over the columns.
_POOLED_SHARE = 0.15
# Of a column's error in a shared step, this part is the same in every sample.
_SHARED = 0.5
_CELLS_AT_ONCE = 2**22
_TILE, _MOST_TILES, _TILED_CELLS = 192, 8, 2**21


class SampledShapley:
    """On the model's ``outputs_in_use``. With ``n_samples``, every column has a step of its own."""

    is_log_odds = False

    def __init__(self, model: TableModel, background: Table, n_samples: int | None = None) -> None:
        # Rows are explained side by side, and each is too little work to share out.
        self._model = copy.deepcopy(model)
        set_threads(self._model, 1)
        self._background, self._used = background, np.array(model._used_positions())
        # Of two classes, the first only mirrors the second.
        self._sampled = np.flatnonzero(outputs_in_use(model))
        self._is_mirrored = len(self._sampled) == 2
        self._sampled = self._sampled[int(self._is_mirrored) :]
        with single_threaded_blas():
            scale = OF_ONE_CLASS if self._is_mirrored else OF_CLASSES
            scale = scale_of_numbers(self._outputs, background) if model._is_numeric else scale
            self._surrogate = Surrogate(self._outputs, scale, background, self._used)
        mean = self._surrogate.outputs.mean(axis=0)
        self.baseline = np.append(1 - mean, mean) if self._is_mirrored else mean

        n_rows, n_columns = len(background), len(self._used)
        most = _MOST_STEPS if n_columns <= _VERY_MANY else _STEPS_OF_VERY_MANY
        self._n_steps = n_columns if n_samples else min(n_columns, most)
        usual = int(np.clip(_STEPS // (2 * n_columns), _FEWEST_SAMPLES, _USUAL_MOST_SAMPLES))
        self._n_samples = n_samples or usual
        # Each background row starts a sample in each round. Two rounds show the orders' noise.
        self._n_rounds = max(2, -(-max(self._n_samples, _SURROGATE_SAMPLES) // n_rows))
        # The background is sorted by output.
        self._starts = np.tile(scattered(n_rows), self._n_rounds)
        turns = np.tile(np.arange(n_columns), (len(self._starts), 1))
        self._turns = random_generator(0).permuted(turns, axis=1)
        orders = np.argsort(self._turns, axis=1)
        # The same as places in flat arrays, which NumPy takes from several times as fast.
        self._of_turns = self._starts[:, None] * n_columns + orders
        self._of_columns = np.arange(len(turns))[:, None] * n_columns + self._turns

    def __call__(self, table: Table) -> Shapley:
        found = Shapley.exact(np.zeros((*table.cells.shape, len(self.baseline))))
        table, surrogate = _coded_after(self._background.schema, table), self._surrogate
        size = _TILE * int(np.clip(_TILED_CELLS // len(table.schema) // _TILE, 1, _MOST_TILES))
        # A part's rows all but fill whole batches. All of a row's walks end alike.
        room = size * max(_CELLS_AT_ONCE // (size * len(table.schema)), 1)
        a_row = 2 * self._n_samples * max(self._n_steps - 1, 1) + 1
        for part in batch_slices(len(table), max(room // a_row, 1)):
            neighbours = list(map(surrogate.neighbours, table.cells[part]))
            probed = self._each(table.schema, [x.probes for x in neighbours], 2 * _TILE)
            imitations = list(map(surrogate.imitate, neighbours, probed))
            steps = [self._steps(x.doubts) for x in imitations]
            walked = self._walk(table.take(part), steps, size)
            for at, each in enumerate(zip(imitations, steps, walked, strict=True), part.start):
                found.values[at, self._used], found.errors[at, self._used] = self._of_row(*each)
        if self._is_mirrored:
            found.values[:, self._used, 0] *= -1
        return found

    def _steps(self, doubts: Floats) -> Indices:
        """Of shape (samples, columns): the step at which each column turns."""
        turns = self._turns[: self._n_samples]
        if self._n_steps == len(self._used):
            return turns
        sizes = np.sqrt(doubts.take(self._of_turns[: self._n_samples]))
        # The largest have one step each, and the others share the rest by their sizes.
        ranked = -np.sort(-sizes, axis=1)
        rests = ranked[:, ::-1].cumsum(axis=1)[:, ::-1][:, : self._n_steps]
        a_step = (rests / np.arange(self._n_steps, 0, -1)).min(axis=1, keepdims=True)
        lengths = np.minimum(sizes / a_step, 1)
        steps = (lengths.cumsum(axis=1) - lengths / 2).astype(np.intp).clip(max=self._n_steps - 1)
        return np.take_along_axis(steps, turns, axis=1)

    def _walk(self, table: Table, steps: list[Indices], size: int) -> Floats:
        """For each row, the outputs after each step of each sample's walk and of its reverse."""
        n_columns, n_steps = len(table.schema), self._n_steps
        of_all = np.zeros((len(table), self._n_samples, n_columns), np.int32)
        of_all[..., self._used] = steps
        found, mixes = [], np.arange(2 * self._n_samples * n_steps, dtype=np.int32)
        for part in batch_slices(len(mixes), max(2 * _CELLS_AT_ONCE // table.cells.size, 1)):
            samples, done = np.divmod(mixes[part], 2 * n_steps)
            first = np.where(done < n_steps, 0, 2 * n_steps - 1 - done)[:, None]
            starts = self._background.cells[self._starts[samples]]
            mixed = [
                np.where((first <= turns) & (turns <= done[:, None]), row, starts)
                for row, turns in zip(table.cells, of_all[:, samples], strict=True)
            ]
            found.append(self._each(table.schema, mixed, size))
        return np.concatenate(found, axis=1)

    def _of_row(
        self, imitation: Imitation, steps: Indices, outputs: Floats
    ) -> tuple[Floats, Floats]:
        n_samples, starts = self._n_samples, self._starts[: self._n_samples]
        imitated = self._surrogate_credits(imitation, outputs[-1])
        forth, back = outputs.reshape(n_samples, 2, self._n_steps, -1).swapaxes(0, 1)
        of_steps = self._changes(forth, back[:, ::-1], starts)
        # Over all the samples, the steps are numbered in one row.
        steps = steps + self._n_steps * np.arange(n_samples)[:, None]
        step_misses = of_steps.reshape(-1, of_steps.shape[2])
        np.subtract.at(step_misses, steps, imitated[:n_samples])
        doubts = imitation.doubts[starts]
        unit = np.square(step_misses).sum() / doubts.sum()
        doubts += _overlooked(step_misses[steps]) / (unit or 1)
        shares = (doubts / np.bincount(steps.ravel(), doubts.ravel())[steps])[..., None]
        misses = shares * step_misses[steps]

        variance = misses.var(axis=0, ddof=1) / n_samples
        by_round = imitated.reshape(self._n_rounds, -1, *variance.shape)
        variance += by_round.var(axis=0, ddof=1).mean(axis=0) / len(imitated)
        variance += _POOLED_SHARE * variance.mean(axis=0)
        variance += _SHARED * (shares * (1 - shares) * step_misses[steps] ** 2).mean(axis=0)
        errors = stdtrit(n_samples - 1, 0.975) * np.sqrt(variance)
        return imitated.mean(axis=0) + misses.mean(axis=0), errors

    def _surrogate_credits(self, imitation: Imitation, of_row: Floats) -> Floats:
        """Of shape (samples, columns, outputs).

        Its walks start and end at the model's own outputs, so the effects add up exactly.
        """
        scale, starts = self._surrogate.scale, self._surrogate.scores
        moves, doubts = imitation
        end = scale.forward(of_row)
        unexplained = end - starts - moves.sum(axis=1)
        shares = doubts / doubts.sum(axis=1, keepdims=True)
        moves = moves + shares[..., None] * unexplained[:, None]
        ordered = moves.reshape(-1, len(end)).take(self._of_turns, axis=0)
        along = ordered.cumsum(axis=1)
        forth, back = along + starts[self._starts, None], end - along + ordered
        credits = self._changes(scale.inverse(forth), scale.inverse(back), self._starts)
        return credits.reshape(-1, len(end)).take(self._of_columns, axis=0)

    def _changes(self, forth: Floats, back: Floats, starts: Indices) -> Floats:
        """Each step's mean change, from the outputs after it in each walk and in its reverse."""
        first = self._surrogate.outputs[starts, None]
        return (np.diff(forth, axis=1, prepend=first) - np.diff(back, axis=1, append=first)) / 2

    def _each(self, schema: Schema, parts: list[Floats], size: int) -> list[Floats]:
        """The outputs for each part's rows of cells. Many are equal, and are predicted once.

        BLAS rounds differently in a smaller matrix and at its ragged edge, so every batch is
        filled to one ``size``, of whole tiles. In double precision, that keeps every digit.
        """
        cells = np.concatenate(parts)
        as_bytes = cells.view(np.dtype((np.void, cells.itemsize * len(schema)))).ravel()
        _, distinct, places = np.unique(as_bytes, return_index=True, return_inverse=True)
        batches = np.resize(distinct, (-(-len(distinct) // size), size))
        found = [self._outputs(Table(schema, cells[rows])) for rows in batches]
        outputs = np.concatenate(found or [self._surrogate.outputs])[places]
        return np.split(outputs, np.cumsum([len(x) for x in parts])[:-1])

    def _outputs(self, table: Table) -> Floats:
        return self._model._outputs_encoded(table)[:, self._sampled]


def _overlooked(misses: Floats) -> Floats:
    """From the misses of each column's steps: the square of a miss that is the column's own.

    The probes can overlook a column, and about one in a row is expected. It shows by a like miss
    in whichever step it is.
    """
    n_samples, n_columns, _ = misses.shape
    own = np.square(misses.mean(axis=0)).sum(axis=1)
    total = np.square(misses).mean(axis=0).sum(axis=1)
    odds_against = n_columns * (1 - own / total.clip(1e-300)).clip(0) ** (n_samples / 2)
    return own / (1 + odds_against)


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
