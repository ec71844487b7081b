"""Boosting on all rows of a large table, on one machine or many. A sample settles the rest."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from secondguess.learners.boosted_trees.driver import units_of
from secondguess.learners.boosted_trees.encodings import (
    ENCODING_FOLDS,
    Crossing,
    TargetEncoding,
    encoded_classes,
    encoded_targets,
    encoding_from_sums,
)
from secondguess.learners.boosted_trees.estimator import Boosting, FoldModel, best_round
from secondguess.learners.boosted_trees.shards import Block, Shards, Targets
from secondguess.learners.boosted_trees.tree_arrays import read_trees
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.deadline import time_share
from secondguess.table.examples import Examples

# Every cell of a crossing has its sums, so one of several columns may have no more than this.
_MOST_CELLS = 2**15
_LARGEST = float(np.finfo(np.float32).max)


class Stored(NamedTuple):
    """Where a block lies, and its rows: all, and those that each fit may learn from."""

    place: str
    number: int
    n_rows: int
    n_free: Indices


@dataclass(frozen=True, eq=False)
class Packer:
    """Makes blocks of any rows that have the sample's columns and classes."""

    model: Boosting
    units: Floats
    mean_weight: float

    def block(self, rows: Examples, fold_of: Codes, barred: Mask) -> Block:
        table = rows.table.conform(self.model.schema_)
        cells = (table.cells / self.units).clip(-_LARGEST, _LARGEST).astype(np.float32)
        keys = np.array([x.keys(table) for x in self.model.crossings_], np.int32)
        y, weights = self.model._labels_to_boost(rows), rows.weights / self.mean_weight
        keys, fold_of = keys.reshape(-1, len(rows)).T, fold_of.astype(np.int8)
        return Block(cells, keys, y.astype(np.float32), weights.astype(np.float32), fold_of, barred)


class LargeBoosting:
    """Fits ``model``, which is then like any other, with one fold.

    There is a fit for each set of the sample's ``held`` rows, and the first chooses the number of
    rounds. If the encodings go ``forward``, their folds are in time order.
    """

    def __init__(self, model: Boosting, sample: Examples, held: list[Mask], forward: bool) -> None:
        model._remember_examples(sample)
        self._sample, self._loss, _ = model._boosting_task(sample, held[0])
        self._outputs = model._boosting_task(sample, np.any(held, axis=0)).outputs
        self._held, self._forward, self._n_outputs = held, forward, sample.n_outputs
        # A column that is constant here may have been blanked, and need not be so in new rows.
        varies = (sample.table.cells != sample.table.cells[0]).any(axis=0)
        model.crossings_ = [
            crossing
            for crossing in model._choose_crossings(self._sample)
            if all(varies[axis.column] for axis in crossing.axes)
            and (len(crossing.axes) == 1 or _size(crossing) <= _MOST_CELLS)
        ]
        directions = sample.directions
        self._is_categorical = (sample.table.schema.n_values > 2) & (directions == 0)
        units = units_of(sample.table.cells, self._is_categorical)
        self.model, self.packer = model, Packer(model, units, float(sample.weights.mean()))
        self._typical = self.packer.block(sample, np.zeros(len(sample), np.int32), held[0])

    def fit(self, shards: Shards, blocks: list[Stored], refits: bool) -> list[Floats]:
        """Gives each fit's held-out outputs. If it ``refits``, the model has all rows.

        Otherwise it is the last fit that was scored.
        """
        model, n_scores = self.model, self._n_outputs if self._n_outputs > 2 else 1
        places, encodings = self._start(shards, blocks, 0)
        with time_share(0.9 / (len(self._held) + 1.25 * refits)):
            advance = partial(self._advance, shards, places, self._held[0])
            first, model.n_rounds_ = best_round(advance, self._loss, n_scores)
        held_out = [first]
        for fit, held in enumerate(self._held[1:], 1):
            places, encodings = self._start(shards, blocks, fit)
            held_out.append(self._advance(shards, places, held, model.n_rounds_))
        if refits:
            places, encodings = self._start(shards, blocks, None)
            shards.call("advance", dict.fromkeys(places, (model.n_rounds_, False)))
        (text,) = shards.call("text", {places[0]: (model.n_rounds_,)}).values()
        n_added = sum(x.statistics.shape[1] for x in encodings)
        trees = read_trees(text, np.append(self.packer.units, np.ones(n_added)), n_scores)
        model.models_ = [FoldModel(trees, encodings)]
        pairs = zip(held_out, self._held, strict=True)
        return [self._outputs(outputs) * held[:, None] for outputs, held in pairs]

    def _advance(self, shards: Shards, places: list[str], held: Mask, rounds: int) -> Floats:
        own = shards.call("advance", {x: (rounds, x == places[0]) for x in places})[places[0]]
        outputs, is_binary = np.zeros((len(held), self._n_outputs)), self._n_outputs == 2
        outputs[held] = np.column_stack([1 - own, own] if is_binary else [own])
        return outputs

    def _start(
        self, shards: Shards, blocks: list[Stored], fit: int | None
    ) -> tuple[list[str], tuple[TargetEncoding, ...]]:
        """Bin the rows, and join the places that have any."""
        sizes: dict[str, dict[int, int]] = {}
        for block in blocks:
            if size := block.n_rows if fit is None else int(block.n_free[fit]):
                sizes.setdefault(block.place, {})[block.number] = size
        places = list(sizes)
        shards.call("choose", {place: (own, fit) for place, own in sizes.items()})

        encodings, lookups = self._encodings(shards, places)
        pairs = zip(encodings, self._typical.keys.T, strict=True)
        typical = np.hstack([self._typical.cells, *(x.of(keys) for x, keys in pairs)], dtype="f4")
        binning = typical, self._is_categorical, lookups, self._settings(typical.shape[1])
        shards.call("bin", dict.fromkeys(places, binning))

        machines = []
        if len(places) > 1:
            machines = list(shards.call("address", dict.fromkeys(places, ())).values())
        watched = None
        if fit is not None:
            watched = typical[self._held[fit]], self._typical.y[self._held[fit]]
        shards.call(
            "start", {x: (machines, at, None if at else watched) for at, x in enumerate(places)}
        )
        return places, encodings

    def _encodings(
        self, shards: Shards, places: list[str]
    ) -> tuple[tuple[TargetEncoding, ...], list[Floats]]:
        """Those for new rows, and lookups for the rows of each fold."""
        sample, sizes = self._sample, [_size(x) for x in self.model.crossings_]
        means = np.average(encoded_targets(sample), axis=0, weights=sample.weights)
        targets = Targets(None if sample.is_numeric else encoded_classes(sample), means)
        sums = shards.call("sums", dict.fromkeys(places, (targets, sizes, ENCODING_FOLDS)))
        found = [
            encoding_from_sums(np.sum(x, axis=0), self._forward)
            for x in zip(*sums.values(), strict=True)
        ]
        return tuple(x for x, _ in found), [x.astype(np.float32) for _, x in found]

    def _settings(self, n_columns: int) -> dict[str, Any]:
        settings = self.model._settings(self._sample) | {"seed": self.model.random_state}
        if (directions := self._sample.directions).any():
            padded = np.pad(directions, (0, n_columns - len(directions)))
            settings["monotone_constraints"] = padded.tolist()
        return settings


def _size(crossing: Crossing) -> int:
    return math.prod(axis.size for axis in crossing.axes)
